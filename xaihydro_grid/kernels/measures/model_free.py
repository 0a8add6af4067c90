"""The seven measures of importance that need no model, on one sort of each feature."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from ..jit import Array
from .classes import Target, classes
from .ranks import average_ranks, kendall_tau, regression, standardise
from .shifts import class_p, correlation_p, departures, regression_p

CORRELATIONS = ("pearson", "spearman", "kendall")
CLASS_MEASURES = ("eta2", "delta", "beta_ks")
MODEL_FREE = (*CORRELATIONS, "src", *CLASS_MEASURES)

VALUE, NULL, P = range(3)

#: A year still counts as whole when this share of it is missing, as lags take a few rows.
_YEAR_SHORTFALL = 0.05


def model_free(
    X: Array, y: Array, names: Collection[str], *, steps: Array, steps_per_year: float | None, shifts: int
) -> dict[str, Array]:
    """Each named measure as a (3, feature) array: its value, null level and p-value, NaN where there is none.

    A feature with gaps is measured on the rows that it has, and ``src`` on the rows that all have.
    """
    series = np.empty((X.shape[1] + 1, len(y)))
    series[:-1], series[-1] = X.T, y
    results = {name: np.full((3, X.shape[1]), np.nan) for name in names}

    def fill(wanted: Collection[str], columns: Array, rows: Array | None = None) -> None:
        part, when = (series, steps) if rows is None else (series[np.r_[columns, -1]][:, rows], steps[rows])
        if len(columns) and len(when) > 2:
            sample = _Sample(np.ascontiguousarray(part), when, steps_per_year or 1, shifts)
            for name in wanted:
                for kind, values in sample.measure(name).items():
                    results[name][kind, columns] = values

    present = np.isfinite(series[:-1])
    if present.all():
        fill(names, np.arange(X.shape[1]))
        return results
    for column, rows in enumerate(present):
        fill(set(names) - {"src"}, np.array([column]), rows)
    columns = np.flatnonzero(present.any(axis=1))
    fill(set(names) & {"src"}, columns, np.all(present[columns], axis=0))
    return results


class _Sample:
    """Series without gaps, the target last. What measures share is computed once, when first needed."""

    def __init__(self, series: Array, steps: Array, steps_per_year: float, shifts: int) -> None:
        self.series, self.shifts = series, shifts
        per_day = max(1, round(steps_per_year / 365))  # so that leap years leave the time of day in place
        days, time_of_day = np.divmod(steps, per_day)
        self.phases = (days % (steps_per_year / per_day) // 1 * per_day + time_of_day).astype(np.uint32)
        self.rows_per_year = min(steps_per_year, float(np.count_nonzero(np.bincount(self.phases))))
        self.years = int(len(steps) / self.rows_per_year + _YEAR_SHORTFALL)
        if self.years < 2:  # the season is then shifted with the rest, which only the correlations allow for
            self.phases[:] = 0

    def measure(self, name: str) -> dict[int, Array]:
        if name in CLASS_MEASURES:
            return {kind: values[CLASS_MEASURES.index(name)] for kind, values in self.by_class.items()}
        if name == "src":
            tests = self.test(self.values, regression_p) if self.shifts else {}
            return {VALUE: regression(self.values)[0], **tests}
        if name == "kendall":  # under the null, tau and rho are proportional in all but short records
            return {VALUE: kendall_tau(self.ranks, self.order), **self.rank_test}
        if name == "spearman":
            return {VALUE: _correlations(self.standard_ranks), **self.rank_test}
        return {VALUE: _correlations(self.values), **self.test(self.values, correlation_p)}

    def test(self, standardised: Array, p_values: Callable[[Array], Array]) -> dict[int, Array]:
        return {P: p_values(departures(standardised, self.phases))}

    @cached_property
    def values(self) -> Array:
        return standardise(self.series)

    @cached_property
    def order(self) -> Array:
        return self.series.argsort(axis=1)

    @cached_property
    def ranks(self) -> Array:
        return average_ranks(self.series, self.order)

    @cached_property
    def standard_ranks(self) -> Array:
        return standardise(self.ranks)

    @cached_property
    def rank_test(self) -> dict[int, Array]:
        return self.test(self.standard_ranks, correlation_p)

    @cached_property
    def by_class(self) -> dict[int, Array]:
        target, labels = Target(self.series[-1], self.order[-1]), classes(self.ranks[:-1])
        results = {VALUE: target.measures(labels), NULL: target.null_levels(labels)}
        if self.shifts and self.years >= 2:
            rows = slice(round(self.years * self.rows_per_year))  # a broken year would put shifts out of step
            varies = np.any(departures(self.standard_ranks, self.phases), axis=1)
            p_values = class_p(self.series[:, rows], self.phases[rows], self.shifts)
            results[P] = np.where(varies[:-1] & varies[-1], p_values, 1.0)
        return results


def _correlations(standardised: Array) -> Array:
    return np.clip(standardised[:-1] @ standardised[-1], -1, 1)
