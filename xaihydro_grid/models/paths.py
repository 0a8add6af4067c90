"""A network's gradients, integrated along straight paths from a baseline to the windows of a record."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..kernels.batches import batches
from ..kernels.jit import Array
from ..kernels.quadrature import integrate_paths
from .histories import History
from .networks import Network

#: The completeness error, as a part of the prediction's distance from the baseline's. A window that is
#: shorter than the record may take a share of it.
_TOLERANCE, _WINDOW_SHARE = 0.01, 0.25
#: A backward pass holds far more for each step than a forward one does.
_GRADIENT_STEPS = 2**13


@dataclass(frozen=True, eq=False)
class Paths:
    history: History
    #: A row for each of the history's.
    baseline: Array
    first_lags: Array

    def integrate(self, ends: Array) -> tuple[Array, Array]:
        """The (row, feature, bin) credits of some positions, and their predictions for the baseline.

        A model that ran along the record may remember more than its warm-up. Its window is doubled until
        it gives the record's prediction.
        """
        history, n_features = self.history, self.baseline.shape[1]
        values, base = np.empty((len(ends), n_features, len(self.first_lags))), np.empty(len(ends))
        waiting, length = np.arange(len(ends)), history.warm_up + 1
        while len(waiting):
            own = ends[waiting]
            windows = _Windows(self, own, length)
            fits = np.ones(len(own), bool)
            if history.along:
                start, end = windows.answers_at_both_ends()
                fits = abs(history.predict(own) - end) <= _WINDOW_SHARE * _TOLERANCE * abs(end - start)
                fits |= history.ages[own] < length
            if fits.any():
                evaluate = partial(windows.evaluate, np.flatnonzero(fits))
                found = integrate_paths(evaluate, int(fits.sum()), (1 - _WINDOW_SHARE) * _TOLERANCE)
                values[waiting[fits]], base[waiting[fits]] = found
            waiting, length = waiting[~fits], min(2 * length, int(history.ages.max()) + 1)
        return values, base


class _Windows:
    """Windows of one length. One that meets the start of its spell is filled up after its end."""

    def __init__(self, paths: Paths, ends: Array, length: int) -> None:
        self.paths, self.ends, self.length, self.model = paths, ends, length, paths.history.model
        self.lasts = np.minimum(paths.history.ages[ends], length - 1)
        # Whole windows of a constant baseline are all the same, so one run serves them.
        self.starts_alike = (self.lasts == length - 1) & (not paths.baseline.strides[0])
        self.at_start = self._gradients(paths.baseline[None, :length].copy(), np.array([length - 1]))

    def answers_at_both_ends(self) -> tuple[Array, Array]:
        start, end = np.full((2, len(self.ends)), self.at_start[0])
        for answers, rows, which in (
            (start, self.paths.baseline, np.flatnonzero(~self.starts_alike)),
            (end, self.paths.history.rows, np.arange(len(self.ends))),
        ):
            for some in (which[part] for part in batches(len(which), self.length, self.model.steps_a_call)):
                answers[some] = _at(self.model.run(rows[self._positions(some)]), self.lasts[some])
        return start, end

    def evaluate(self, chosen: Array, paths: Array, fractions: Array) -> tuple[Array, Array]:
        windows, baseline, first_lags = chosen[paths], self.paths.baseline, self.paths.first_lags
        answers, slopes = np.empty(len(paths)), np.empty((len(paths), len(first_lags), baseline.shape[1]))
        is_known = (fractions == 0) & self.starts_alike[windows]
        for known, points in ((self.at_start, np.flatnonzero(is_known)), (None, np.flatnonzero(~is_known))):
            for some in (points[part] for part in batches(len(points), self.length, _GRADIENT_STEPS)):
                positions, lasts = self._positions(windows[some]), self.lasts[windows[some]]
                change = self.paths.history.rows[positions] - (start := baseline[positions])
                answers[some], gradients = known or self._gradients(
                    start + fractions[some, None, None] * change, lasts
                )
                # Steps after the end have no gradient, and so can stand for the lags before the start.
                by_lag = (gradients * change)[
                    np.arange(len(some))[:, None], lasts[:, None] - np.arange(self.length)
                ]
                slopes[some] = np.add.reduceat(by_lag, first_lags, axis=1, dtype=float)
        return answers, slopes.swapaxes(1, 2)

    def _positions(self, windows: Array) -> Array:
        return self.ends[windows, None] + np.minimum(np.arange(self.length) - self.lasts[windows, None], 0)

    def _gradients(self, series: Array, lasts: Array) -> tuple[Array, Array]:
        assert isinstance(self.model.function, Network)
        given = series.astype(self.paths.baseline.dtype, copy=False)
        return self.model.function.gradients(
            given, lambda result: _at(self.model.chosen(result, given.shape), lasts)
        )


def _at(answers: Any, lasts: Array) -> Any:
    return answers[np.arange(len(lasts)), lasts] if answers.ndim == 2 else answers
