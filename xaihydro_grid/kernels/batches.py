"""Slices: large calls in bounded memory, and quick copies."""

from collections.abc import Iterator

from .jit import Array

#: The values (rows times features) that a batch gives a model in one call. Larger calls leave the cache.
CALL_VALUES = 2**18
#: The most predictions that a method holds at once.
HELD_VALUES = 2**24


def batches(count: int, values_each: int, most: int = CALL_VALUES) -> Iterator[slice]:
    """Split ``range(count)`` so that each part holds at most so many values, or one item."""
    return slices(count, max(1, most // max(1, values_each)))


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(count, start + size)) for start in range(0, count, size))


def as_slice(positions: Array) -> Array | slice:
    """Increasing positions as a slice, if they have no gap: numpy copies a slice many times faster."""
    if len(positions) and positions.item(-1) - (first := positions.item(0)) == len(positions) - 1:
        return slice(first, first + len(positions))
    return positions
