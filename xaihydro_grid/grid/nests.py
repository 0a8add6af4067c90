"""Arrays in nests of named tuples, tuples and dictionaries, which keep their shape on the way to a block."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Nest = TypeVar("Nest")


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """The same nest with each of its arrays changed. None stays None."""
    if isinstance(nest, dict):
        return {key: map_leaves(function, item) for key, item in nest.items()}
    if isinstance(nest, tuple):
        return getattr(nest, "_make", tuple)(map_leaves(function, item) for item in nest)
    return None if nest is None else function(nest)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def with_leaves(nest: Nest, values: Iterable[Any]) -> Nest:
    waiting = iter(values)
    return map_leaves(lambda _: next(waiting), nest)
