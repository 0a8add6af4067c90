"""scikit-learn's searches: their candidates, and what they chose."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..user_code import is_instance
from .reading import predicts_as_library


def is_search(estimator: Any) -> bool:
    """Whether it picks the best of some candidates, and then predicts as that one does."""
    return is_instance(estimator, "sklearn", "BaseSearchCV") and predicts_as_library(estimator)


def _grids(search: Any) -> list[Mapping[str, Any]]:
    grids = getattr(search, "param_grid", None) or getattr(search, "param_distributions", {})
    return [grids] if isinstance(grids, Mapping) else list(grids)


def candidates(search: Any) -> Iterator[Any]:
    """Its estimator with each listed value in turn, and the first of every other list."""
    for grid in _grids(search):
        listed = {name: list(values) for name, values in grid.items() if not hasattr(values, "rvs")}
        first = {name: values[0] for name, values in listed.items()}
        for change in [{}, *({name: value} for name, values in listed.items() for value in values[1:])]:
            yield clone(search.estimator).set_params(**clone(first | change, safe=False))


def _search_in(estimator: Any) -> Any:
    last = estimator[-1] if type(estimator) is Pipeline else estimator
    return last if is_search(last) else None


def _label(value: Any) -> str:
    """An estimator goes by its class, as the search may set its parameters."""
    inner = getattr(value, "innermost", value)
    return type(inner).__name__ if hasattr(value, "fit") else getattr(value, "__name__", str(value))


def searched(estimator: Any) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """The parameters that it searches, each with the names of its values unless those are all numbers."""
    values: dict[str, list[Any]] = {}
    for grid in _grids(search) if (search := _search_in(estimator)) else ():
        for name, options in grid.items():
            values.setdefault(name, []).extend(() if hasattr(options, "rvs") else options)
    return tuple(
        (
            name,
            ()
            if all(isinstance(v, Real) and not isinstance(v, bool) for v in listed)
            else tuple(dict.fromkeys(map(_label, listed))),
        )
        for name, listed in values.items()
    )


def choice_of(estimator: Any) -> dict[str, Any]:
    """What a fitted search chose, as numbers or names. Empty for any other estimator."""
    best = getattr(_search_in(estimator), "best_params_", {})
    return {
        name: _label(best[name]) if classes else float(best[name])
        for name, classes in searched(estimator)
        if name in best
    }
