"""A cell's fitted predictors, and which of them answers for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..kernels.jit import Array
from .base import Predictor
from .composed import mean_of
from .seasons import Season

#: In ``held_out``: a time for the mean of the folds, and one that no predictor may answer for.
MEAN, NOBODY = -1, -2


class When(NamedTuple):
    """Where some rows lie in a model's training."""

    #: Each row's position among the training times, or -1.
    positions: Array
    #: The window of years that it falls in.
    windows: Array


@dataclass(frozen=True, eq=False)
class Fitted:
    """The model of a cell, a region or the grid: a predictor for each place, window and fold in turn."""

    folds: tuple[Predictor, ...]
    #: For each training time, the predictor that never saw it. None if no time is held out.
    held_out: Array | None = None
    season: Season = ()
    #: The window of each of one place's predictors. Empty without windows.
    windows: tuple[int, ...] = ()
    #: The space folds, if there are any. Then `at` gives the model to use.
    places: tuple[int, ...] = ()
    #: What a search chose for each predictor.
    choices: tuple[Mapping[str, Any], ...] = ()
    #: By their keys, the pooled cells whose season is not that of them all.
    own_seasons: Mapping[int, Season] = field(default_factory=dict)

    def season_at(self, key: int) -> Season:
        return self.own_seasons.get(key, self.season)

    def at(self, place: int) -> "Fitted":
        """The model that never saw a space fold. For a new place, the mean of them all."""
        if not self.places:
            return self
        size = len(self.folds) // len(self.places)
        if place not in self.places:
            return replace(self, folds=tuple(mean_of(self.folds[k::size]) for k in range(size)), places=())
        own = slice(start := self.places.index(place) * size, start + size)
        return replace(self, folds=self.folds[own], choices=self.choices[own], places=())

    @cached_property
    def _means(self) -> dict[int, Predictor]:
        return {}

    def _mean(self, window: int) -> Predictor:
        if window not in self._means:
            own = [fold for k, fold in enumerate(self.folds) if not self.windows or self.windows[k] == window]
            self._means[window] = own[0] if len(own) == 1 else mean_of(own)
        return self._means[window]

    def _fold_of(self, positions: Array) -> Array:
        if self.held_out is None:
            return np.full(len(positions), MEAN)
        is_known = (positions >= 0) & (positions < len(self.held_out))
        return np.where(is_known, self.held_out.take(positions, mode="clip"), MEAN)

    @cached_property
    def answers_always(self) -> bool:
        return not self.windows and (self.held_out is None or self.held_out.min() > NOBODY)

    def answers(self, when: When) -> Array:
        """False for rows outside its windows, and for those that a replicate without folds trained on."""
        return (self._fold_of(when.positions) != NOBODY) & (
            np.isin(when.windows, self.windows) | (not self.windows)
        )

    def split(self, when: When) -> list[tuple[Predictor, Array]]:
        """Share out rows: a training time goes to the fold that did not see it, any other to their mean."""
        if len(self.folds) == 1:
            return [(self.folds[0], np.arange(len(when.positions)))]
        fold_of = self._fold_of(when.positions)
        keys = np.where(fold_of >= 0, fold_of, len(self.folds) + when.windows * bool(self.windows))
        return [
            (
                self.folds[k] if k < len(self.folds) else self._mean(k - len(self.folds)),
                (keys == k).nonzero()[0],
            )
            for k in np.bincount(keys).nonzero()[0].tolist()
        ]

    @property
    def variance_inflation(self) -> float:
        return _inflation(len(self.folds) // max(1, len(set(self.windows))))


def _inflation(n_folds: int) -> float:
    """How much scores vary beyond what their blocks show, as folds share training rows.

    This is the correction of Nadeau and Bengio (2003).
    """
    return 1 + n_folds / (n_folds - 1) if n_folds > 1 else 1.0


@dataclass(frozen=True, eq=False)
class Joined:
    """The models of the cells that some pooled rows came from."""

    models: Sequence[Fitted]
    #: Each row's model.
    owners: Array
    #: The number of space folds among them.
    n_places: int

    def split(self, when: When) -> list[tuple[Predictor, Array]]:
        order = np.argsort(self.owners, kind="stable")
        owners, starts = np.unique(self.owners[order], return_index=True)
        return [
            (predictor, rows[index])
            for owner, rows in zip(owners, np.split(order, starts[1:]), strict=True)
            for predictor, index in self.models[owner].split(When(when.positions[rows], when.windows[rows]))
        ]

    @property
    def variance_inflation(self) -> float:
        return max(_inflation(self.n_places), *(model.variance_inflation for model in self.models))

    @property
    def choices(self) -> tuple[Mapping[str, Any], ...]:
        return tuple(choice for model in self.models for choice in model.choices)
