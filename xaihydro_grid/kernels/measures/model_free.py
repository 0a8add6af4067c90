"""The seven measures of importance that need no model, on one sort of each feature."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from ..jit import Array
from .classes import Target, classes
from .departures import MIN_FREEDOM, Timing
from .ranks import average_ranks, kendall_tau, regression, standardise
from .shifts import class_p, correlation_p, regression_p, to_length_one

CORRELATIONS = ("pearson", "spearman", "kendall")
CLASS_MEASURES = ("eta2", "delta", "beta_ks")
MODEL_FREE = (*CORRELATIONS, "src", *CLASS_MEASURES)

VALUE, NULL, P = range(3)

#: In a shorter record, one wet season can make a correlation, so the ranks must bear it out.
_FEW_YEARS = 5


def model_free(
    X: Array, y: Array, names: Collection[str], *, timing: Timing | None, times: Array, shifts: int
) -> dict[str, Array]:
    """Each named measure as a (3, feature) array: its value, null level and p-value, NaN where there is none.

    A feature with gaps is measured on the rows that it has, and ``src`` on the rows that all have.
    The rows lie at positions ``times`` of the ``timing``. Without that, nothing is tested.
    """
    series = np.empty((X.shape[1] + 1, len(y)))
    series[:-1], series[-1] = X.T, y
    results = {name: np.full((3, X.shape[1]), np.nan) for name in names}

    def fill(wanted: Collection[str], columns: Array, rows: Array | None = None) -> None:
        part, when = (series, times) if rows is None else (series[np.r_[columns, -1]][:, rows], times[rows])
        if len(columns) and len(when) > 2:
            sample = _Sample(np.ascontiguousarray(part), timing, when, shifts)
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

    def __init__(self, series: Array, timing: Timing | None, times: Array, shifts: int) -> None:
        self.series, self.timing, self.times, self.shifts = series, timing, times, shifts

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
        tests = self.test(self.values, correlation_p)
        if tests and self.timing and self.timing.record(self.times).n_years < _FEW_YEARS:
            tests[P] = np.maximum(tests[P], self.rank_test[P])
        return {VALUE: _correlations(self.values), **tests}

    def test(self, standardised: Array, p_values: Callable[[Array, int], Array]) -> dict[int, Array]:
        if not self.timing or (record := self.timing.record(self.times)).freedom < MIN_FREEDOM:
            return {}
        found = p_values(to_length_one(record.departures(standardised)), record.freedom)
        return {P: np.where(self.varies, found, np.nan)}

    @cached_property
    def varies(self) -> Array:
        """A feature that never changes cannot be tested in time."""
        return np.count_nonzero(self.values[:-1], axis=1) > 0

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
        return results | (self.class_test() if self.shifts else {})

    def class_test(self) -> dict[int, Array]:
        if not self.timing:
            return {}
        record = self.timing.record(self.times)
        if record.freedom < MIN_FREEDOM:
            return {}
        rows = record.sizes[record.phases] > 1  # a value that is alone in its phase has no rank there
        record = self.timing.record(self.times[rows])
        departs = np.count_nonzero(to_length_one(record.departures(self.values[:, rows])), axis=1) > 0
        found = np.where(departs[:-1] & departs[-1], class_p(self.series[:, rows], record, self.shifts), 1.0)
        return {P: np.where(self.varies, found, np.nan)}


def _correlations(standardised: Array) -> Array:
    return np.clip(standardised[:-1] @ standardised[-1], -1, 1)
