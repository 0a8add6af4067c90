"""A design says which rows train each model, and which it answers for."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kernels.jit import Array
from ..methods.base import require_count
from ..models.seasons import Clock, Season
from ..models.time_blocks import hold_out

#: A fold that keeps fewer rows than this to train on makes its cell too short.
MIN_TRAINING_ROWS = 5


@dataclass(frozen=True)
class Folds:
    """How `fit` holds out rows, so that each is predicted and explained by a model that never saw it.

    Parameters
    ----------
    time : int
        The number of folds. The record is cut into twice as many blocks, which are dealt back and forth
        (0 1 2 3 4 4 3 2 1 0), so that every fold has the same mean date.
    contiguous : bool
        Give each fold one block instead. Late times are then explained by a model of earlier ones, so a
        response that grows will seem to shrink.
    """

    time: int = 5
    contiguous: bool = False

    def __post_init__(self) -> None:
        require_count("cv", self.time, 2, 1000)
        if not isinstance(self.contiguous, bool):
            raise ValueError(f"Folds: contiguous must be True or False, not {self.contiguous!r}.")

    @classmethod
    def of(cls, cv: Any) -> "Folds | None":
        return cv if cv is None or isinstance(cv, Folds) else cls(cv)


class Splits(NamedTuple):
    """A design, applied to the times at which some rows are known."""

    #: As (fold, time): whether the fold trains on the time.
    trains: Array
    #: As in `Fitted`.
    held_out: Array | None
    season: Season


@dataclass(frozen=True, eq=False)
class Design:
    folds: Folds | None
    #: Time steps left out on each side of a held-out block.
    gap: int
    clock: Clock

    @property
    def n_models(self) -> int:
        return self.folds.time if self.folds else 1

    def splits(self, counts: Array) -> Splits | None:
        """For so many rows at each time. None if a fold would have too few to train on."""
        (times,) = counts.nonzero()
        trains, season = np.zeros((self.n_models, len(counts)), bool), self.clock.season_of(times)
        if not self.folds:
            return Splits(~trains, None, season)
        if len(times) < self.folds.time:
            return None
        fold_of, trains[:, times] = hold_out(
            self.clock.steps[times], self.folds.time, self.gap, self.folds.contiguous
        )
        if (trains @ counts.astype(int)).min() < MIN_TRAINING_ROWS:
            return None
        # A time without a target goes with the block that it lies in.
        held_out = np.append(np.full(times[0], -1), np.repeat(fold_of, np.diff(times, append=times[-1] + 1)))
        return Splits(trains, held_out.astype(np.int16), season)

    def describe(self, first_usable: int) -> dict[str, Any]:
        """For the provenance: the folds of a record that is whole from this position on."""
        if not self.folds:
            return {"cv": None, "gap": self.gap}
        splits = self.splits(np.arange(len(self.clock.steps)) >= first_usable)
        is_dealt = not self.folds.contiguous and (splits is None or splits.held_out[-1] == 0)  # type: ignore[index]
        return {"cv": self.folds.time, "gap": self.gap, "folds": "dealt" if is_dealt else "contiguous"}
