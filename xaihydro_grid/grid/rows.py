"""The usable rows of one block's cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..kernels.rows import usable_rows, varies
from ..methods.base import require_count
from ..models.seasons import Clock, Season
from .cells import refuse_fill_values
from .inputs import Data
from .status import Status


@dataclass(frozen=True)
class RowRules:
    """Which rows and cells are usable."""

    features: Sequence[str]
    target_name: str
    missing: str
    min_samples: int
    #: The features, and perhaps the target, that need no search for fill values.
    vetted: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.missing not in ("skip", "model"):
            raise ValueError(f'missing must be "skip" or "model", not {self.missing!r}.')
        require_count("min_samples", self.min_samples, 2)

    def read(self, data: Data[Array], wanted: Array | None = None) -> "Rows":
        values = data.X
        wanted = np.ones(len(values), bool) if wanted is None else wanted
        target = known = None
        if data.y is not None:
            target = np.array(data.y, float, order="C")
            if self.target_name not in self.vetted:
                refuse_fill_values(self.target_name, target, data.labels)
            known = np.isfinite(target)
            wanted = wanted & known.any(axis=1)
        rows = np.empty(values.shape, values.dtype)  # numpy asks for huge pages, which numba does not
        usable, suspect = usable_rows(values, wanted, self.missing == "model", rows)
        for column, name in enumerate(self.features if suspect else ()):
            if name not in self.vetted:
                refuse_fill_values(name, np.where(wanted[:, None], values[..., column], np.nan), data.labels)
        observed = usable if known is None else usable & known
        return Rows(rows, usable, target, observed, (observed != usable).any(axis=1))

    def status(self, target: Array | None, n_rows: int) -> Status:
        """Whether rows, whose target has no gaps, are fit for fitting and for statistics over time."""
        if n_rows < self.min_samples:
            return Status.TOO_FEW_SAMPLES if n_rows else Status.NO_DATA
        return Status.EXPLAINED if target is None or varies(target) else Status.CONSTANT_TARGET


@dataclass(eq=False, slots=True)
class Series:
    """Some rows of one cell, their positions on the time axis, and their target."""

    rows: Array
    times: Array
    target: Array | None

    def only(self, keep: Array) -> "Series":
        if keep.all():
            return self
        return Series(self.rows[keep], self.times[keep], None if self.target is None else self.target[keep])

    def with_target(self) -> "Series":
        return self if self.target is None else self.only(np.isfinite(self.target))


@dataclass(frozen=True, eq=False)
class Rows:
    """A cell whose target is empty has no usable rows."""

    #: As (cell, row, feature). Each cell's usable rows come first, and the rest is undefined.
    rows: Array
    #: As (cell, time), as are the next two.
    usable: Array
    target: Array | None
    #: The usable rows that have their target too, and the cells in which some do not.
    observed: Array
    has_gaps: Array

    @cached_property
    def _is_whole(self) -> Any:
        return self.usable.all(axis=1)

    @cached_property
    def _all_times(self) -> Array:
        return np.arange(self.usable.shape[1])

    def of(self, cell: int) -> Series:
        if self._is_whole[cell]:
            return Series(
                self.rows[cell], self._all_times, None if self.target is None else self.target[cell]
            )
        (times,) = self.usable[cell].nonzero()
        target = None if self.target is None else self.target[cell].take(times)
        return Series(self.rows[cell, : len(times)], times, target)

    def season(self, cell: int, clock: Clock) -> Season:
        """The times of year, or of day, at which the cell has predictors but never a target."""
        return clock.season_of(self.observed[cell].nonzero()[0]) if self.has_gaps[cell] else ()
