"""Cutting a record into blocks of time, and dealing those to folds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..kernels.jit import Array

#: Dealt blocks have twice as many gaps, and are given up if that costs half the training times.
_WORTH_KEEPING = 0.5
#: A bootstrap's blocks are long, to keep the data's memory. So few make intervals too narrow, by about
#: as much as drawing three fewer widens them.
_BLOCKS, _DRAWN = 16, 13


def hold_out(steps: Array, n_folds: int, gap: int, contiguous: bool | None = None) -> tuple[Array, Array]:
    """The fold that holds out each of some sorted time steps, and the (fold, step) mask that each trains on.

    Two blocks go to each fold, back and forth (0 1 2 2 1 0), so that all folds have the same mean date.
    Otherwise the late times would be explained by a model of early ones, and any change would be reversed.
    Unless ``contiguous`` says which to use, single blocks are taken where gaps would eat the dealt ones.
    """
    sizes = [len(block) for block in np.array_split(steps, n_folds)]
    plain = _with_gaps(steps, np.arange(n_folds), np.cumsum([0, *sizes]), gap)
    if contiguous or len(steps) < 2 * n_folds:
        return plain
    edges = np.linspace(0, len(steps), 2 * n_folds + 1).round().astype(int)
    dealt = _with_gaps(steps, np.r_[:n_folds, n_folds - 1 : -1 : -1], edges, gap)
    return (
        dealt
        if contiguous is False or dealt[1].sum(axis=1).min() >= _WORTH_KEEPING * plain[1].sum(axis=1).min()
        else plain
    )


def _with_gaps(steps: Array, folds: Array, edges: Array, gap: int) -> tuple[Array, Array]:
    trains = np.ones((folds.max() + 1, len(steps)), bool)
    starts = np.searchsorted(steps, steps[edges[:-1]] - gap)
    stops = np.searchsorted(steps, steps[edges[1:] - 1] + gap, side="right")
    for fold, start, stop in zip(folds, starts, stops, strict=True):
        trains[fold, start:stop] = False
    return np.repeat(folds, np.diff(edges)), trains


class TimeBlocks:
    """A scikit-learn splitter for rows in time order, of which several may share a time."""

    def __init__(self, n_splits: int, steps: Array, gap: int, has_classes: bool) -> None:
        self.n_splits, self.steps, self.gap, self.has_classes = n_splits, steps, gap, has_classes

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        return (self.fold(np.shape(X)[0], y, fold) for fold in range(self.n_splits))

    def fold(self, n_rows: int, y: Any, fold: int) -> tuple[Array, Array]:
        """The rows to train on, and those to validate on."""
        # Inside another splitter it gets some of the rows, still in order, and takes them as evenly spread.
        own = (
            self.steps
            if n_rows == len(self.steps)
            else self.steps[np.arange(n_rows) * len(self.steps) // n_rows]
        )
        steps, counts = np.unique(own, return_counts=True)
        if len(steps) < self.n_splits:
            raise ValueError(
                f"{len(steps)} times are too few to validate on {self.n_splits} blocks. Give cv= a splitter."
            )
        gap, (held_out, trains) = self.gap, hold_out(steps, self.n_splits, self.gap)
        while gap and trains.mean(axis=1).min() < 0.25:  # on a short record, gaps must not eat the rows
            held_out, trains = hold_out(steps, self.n_splits, gap := gap // 2)
        train = trains[fold].repeat(counts)
        if self.has_classes and y is not None:  # a class that only these blocks hold must still be learned
            train |= ~np.isin(y, np.asarray(y)[train])
        return np.flatnonzero(train), np.flatnonzero((held_out == fold).repeat(counts))


def resample(n_times: int, rng: np.random.Generator) -> Array:
    """How often each time is drawn, in blocks that wrap round the record."""
    length = max(1, round(n_times / _BLOCKS))
    starts = (n_times * rng.random(round(_DRAWN / _BLOCKS * n_times / length))).astype(int)
    return np.bincount((starts[:, None] + np.arange(length)).ravel() % n_times, minlength=n_times)
