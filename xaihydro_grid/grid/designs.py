"""A design says which rows train each model, and which it answers for."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..methods.base import require_count
from ..models.fitted import MEAN, NOBODY
from ..models.seasons import Clock
from ..models.time_blocks import hold_out, resample
from .cells import Labels

#: A fold that keeps fewer rows than this to train on makes its cell too short.
MIN_TRAINING_ROWS = 5
#: So does one that its gaps leave less than this share of the rows.
_LEAST_SHARE = 0.1
_TREND_YEARS = 2.9
REPLICATE = "replicate"


def without_replicates(labels: Labels) -> Labels:
    return {label: values for label, values in labels.items() if label.name != REPLICATE}


@dataclass(frozen=True, eq=False)
class Folds:
    """Cross-validation for `fit`, in blocks of time, in groups of places, or in both.

    Each row is predicted by a model that was trained on neither its time fold nor its spatial fold.

    Parameters
    ----------
    time : int or None
        The number of folds in time. The record is cut into twice as many blocks, which are assigned in
        mirrored order (0 1 2 3 4 4 3 2 1 0), so that every fold has the same mean date. With None, only
        places are held out.
    space : int or DataArray, optional
        The number of compact groups of cells, or a label for each cell. It needs a pooled or regional model.
    contiguous : bool
        Give each fold a single block of time instead. The last years are then explained by a model of the
        earlier ones, so a response that strengthens will appear to weaken.
    """

    time: int | None = 5
    space: int | xr.DataArray | None = None
    contiguous: bool = False

    def __post_init__(self) -> None:
        if self.time is None and self.space is None:
            raise ValueError("Folds needs time or space. To fit once, on everything, use cv=None.")
        if self.time is not None:
            require_count("cv", self.time, 2, 1000)
        if self.space is not None and not isinstance(self.space, xr.DataArray):
            require_count("Folds: space", self.space, 2, 1000)
        if not isinstance(self.contiguous, bool):
            raise ValueError(f"Folds: contiguous must be True or False, not {self.contiguous!r}.")

    @classmethod
    def of(cls, cv: Any) -> "Folds | None":
        return cv if cv is None or isinstance(cv, Folds) else cls(cv)


class Splits(NamedTuple):
    """A design, applied to the times at which some rows are known."""

    #: As (model, time): how often the model trains on the time.
    trains: Array
    #: As in `Fitted`.
    held_out: Array | None
    windows: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Design:
    """The part of a design that lies in time."""

    clock: Clock
    n_folds: int | None
    contiguous: bool
    #: Time steps left out on each side of a held-out block.
    gap: int
    #: Each time's window, if there are any, and the fewest rows that give a window a model.
    windows: Array | None
    min_samples: int
    replicates: int | None
    #: The number of space folds, or 0.
    n_places: int
    seed: int

    @property
    def n_models(self) -> int:
        """The most that one cell or region has, for each place and replicate."""
        return (self.n_folds or 1) * (1 if self.windows is None else len(np.unique(self.windows)))

    def splits(self, counts: Array, replicate: int = 0) -> Splits | None:
        """For so many rows at each time. A window with too few is left out; None if all are."""
        trains, held_out = [], np.full(len(counts), MEAN, np.int16)
        windows: list[int] = []
        window_of = np.zeros(len(counts), int) if self.windows is None else self.windows
        for window in np.unique(window_of[counts > 0]).tolist():
            (times,) = (counts * (window_of == window)).nonzero()
            if counts[times].sum() < self.min_samples or len(times) < (self.n_folds or 1):
                continue
            fold_of, own = self._split_window(times, (replicate, window))
            least = max(MIN_TRAINING_ROWS, 0 if self.contiguous else _LEAST_SHARE * counts[times].sum())
            if ((own > 0) @ counts[times].astype(int)).min() < least:
                continue
            # A time without a target goes with the block that it lies in.
            spread = np.repeat(fold_of, np.diff(times, append=times[-1] + 1))
            held_out[times[0] : times[-1] + 1] = np.where(spread >= 0, spread + len(windows), spread)
            trains.append(np.zeros((len(own), len(counts)), np.uint8))
            trains[-1][:, times] = own
            windows += [window] * len(own)
        if not trains:
            return None
        is_held_out = (held_out != MEAN).any()
        return Splits(
            np.vstack(trains),
            held_out if is_held_out else None,
            () if self.windows is None else tuple(windows),
        )

    def _split_window(self, times: Array, key: tuple[int, int]) -> tuple[Array, Array]:
        steps = self.clock.steps[times]
        fold_of, trains = np.full(len(times), MEAN), np.ones((1, len(times)), bool)
        if self.n_folds:
            # Windows, and records too short for a trend, have no change for single blocks to reverse.
            n_years = (steps[-1] - steps[0] + 1) / (self.clock.steps_per_year or 1)
            is_free = not self.contiguous and (self.windows is not None or n_years < _TREND_YEARS)
            fold_of, trains = hold_out(steps, self.n_folds, self.gap, None if is_free else self.contiguous)
        if not self.replicates:
            return fold_of, trains
        # One draw serves all folds and all cells. Separate ones would average out, and look too sure.
        drawn = resample(len(times), np.random.default_rng([self.seed, *key]))
        if not self.n_folds and not self.n_places:
            fold_of = np.where(drawn > 0, NOBODY, MEAN)
        return fold_of, trains * drawn

    def is_dealt(self, first_usable: int) -> bool:
        """Whether a record that is whole from this position on gets two blocks a fold."""
        splits = self.splits(np.arange(len(self.clock.steps)) >= first_usable)
        if self.contiguous or splits is None or splits.held_out is None:
            return not self.contiguous
        return bool((np.diff(splits.held_out[splits.held_out >= 0]) < 0).any())
