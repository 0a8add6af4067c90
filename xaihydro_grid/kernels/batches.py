"""Large calls, in bounded memory."""

from collections.abc import Iterator

#: The most values (rows times features) that one call of a model is given.
BATCH_VALUES = 2**21


def batches(count: int, values_each: int) -> Iterator[slice]:
    """Split ``range(count)`` so that each part holds a bounded number of values."""
    return slices(count, max(1, BATCH_VALUES // max(1, values_each)))


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(count, start + size)) for start in range(0, count, size))
