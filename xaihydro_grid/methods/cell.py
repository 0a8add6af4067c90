"""What a method is given: one cell's rows and model, and the facts that all cells share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..kernels.batches import as_slice
from ..kernels.jit import Array
from ..kernels.measures.departures import Timing
from ..models.base import Groups, Predictor, Traits
from ..models.fitted import Fitted, Joined, When
from ..models.histories import History

PerRow = TypeVar("PerRow", Array, tuple[Array, ...])

#: Standard errors leave out each of so many blocks of time in turn, and each of so many groups of places.
JACKKNIFE_GROUPS = 10


@dataclass(frozen=True, eq=False)
class Setup:
    """The facts of one ``explain`` call that are known before any cell is computed."""

    #: The names of the features, in the order of the columns of ``Cell.X``.
    features: tuple[str, ...]
    #: The variable that each feature was made from.
    drivers: tuple[str, ...]
    #: The units of each feature, or "" if unknown.
    feature_units: tuple[str, ...]
    #: The columns that hold classes rather than amounts.
    categorical: tuple[int, ...]
    #: The units of the model's predictions; "1" for a probability, "" if unknown.
    target_units: str
    #: The model's kind and link, or None when there is no model.
    model: Traits | None
    #: Each time's count of time steps since the first, so that gaps show.
    steps: Array
    #: Each time's calendar month, 1 to 12; None when time is a plain number.
    months: Array | None
    #: Time steps in a year; None when time is a plain number.
    steps_per_year: float | None
    #: Each time's phase of the year, and its date in years.
    timing: Timing
    #: The steps from the first time to the same date in each year, to beyond the last. Empty without dates.
    anniversaries: Array
    #: Each time's position on the model's training time axis, or -1.
    training_positions: Array
    #: Whether the model came from ``fit``, so that it can be fitted again.
    can_relearn: bool = False
    #: Each time's window of years, for a model that has them.
    windows: Array | None = None
    #: Whether statistics are taken over the rows of many cells.
    pools_cells: bool = False
    #: The times at which the model may answer for rows that it was trained on.
    in_sample: Array | None = None
    #: Whether ``where`` chose among the times.
    selects_times: bool = False
    #: Whether the target is known to be an anomaly, so that no score may divide by its mean.
    target_is_anomaly: bool = False

    def when(self, times: Array) -> When:
        """Where some positions on the time axis lie in the model's training."""
        return When(
            self.training_positions.take(times), times if self.windows is None else self.windows.take(times)
        )

    @property
    def n_times(self) -> int:
        return len(self.steps)

    @property
    def replacement_cost(self) -> float:
        """The rough cost of a prediction with one feature replaced, in predictions."""
        return 0.3 if self.model and self.model.exact else 1.0

    @property
    def each_feature(self) -> Groups:
        """Every feature as a group of its own."""
        return [[column] for column in range(len(self.features))]


class Pooled(NamedTuple):
    """What sets the rows of a region apart from those of a cell."""

    #: Each row's compact group of places.
    places: Array
    #: Each row's cell, as a number that never falls.
    cells: Array
    #: The rows whose quantiles curves are drawn at, which stay while a group is left out.
    probed: Array


@dataclass(eq=False)
class Cell:
    """One cell, as one method sees it. Its arrays are shared, so leave them unchanged."""

    #: The facts that all cells share.
    setup: Setup
    #: The rows to explain, as (row, feature), in time order.
    X: Array
    #: Their target, without gaps for methods that need one. For a classifier, 1 in the class and else 0.
    y: Array | None
    #: Their positions on the time axis.
    times: Array
    #: All the cell's usable rows, whatever ``where`` chose, and their positions on the time axis.
    record: Array
    record_times: Array
    fitted: Fitted | Joined | None
    #: The seed, the method and the cell's labels.
    key: tuple[int, ...]
    #: The background rows, where they come from outside the cell's record, and whether all cells share them.
    reference: Array | None = None
    reference_is_shared: bool = False
    #: The model refitted with each feature shuffled in turn, for methods that set ``needs_relearned``.
    relearned: Sequence[Fitted | Joined] = ()
    #: The number of rows from the first cell, if the rows of several cells were joined into one.
    rows_per_cell: int | None = None
    #: For ``explain(per=)``, where X holds a region's cells in turn, and the record a sample of them.
    pooled: Pooled | None = None
    #: The target of the record's rows, which may have gaps.
    record_y: Array | None = None
    #: For a model with memory, the cell's rows with their warm-up. The next two are those of the background.
    history: History | None = None
    reference_history: History | None = None
    reference_times: Any = None

    @cached_property
    def rng(self) -> np.random.Generator:
        """A random stream of this cell and method alone."""
        return np.random.default_rng(self.key)

    def jackknife_groups(self, n_blocks: int = JACKKNIFE_GROUPS) -> list[Array]:
        """Each row's block of time and its group of places, numbered from 0, where there are several."""
        _, rank, counts = np.unique(self.times, return_inverse=True, return_counts=True)
        edges = np.linspace(0, len(self.X), min(n_blocks, len(counts)) + 1).astype(int)
        blocks = np.searchsorted(edges, np.cumsum(counts) - counts, side="right")[rank]
        partitions = [blocks, self.pooled.places] if self.pooled else [blocks]
        found = [np.unique(groups, return_inverse=True)[1] for groups in partitions]
        return [groups for groups in found if groups.any()]

    def only(self, keep: Array) -> "Cell":
        """A copy of the cell with only the selected rows of ``X``."""

        def narrowed(models: Any) -> Any:
            return replace(models, owners=models.owners[keep]) if isinstance(models, Joined) else models

        pooled = self.pooled
        return replace(
            self,
            X=self.X[keep],
            y=None if self.y is None else self.y[keep],
            times=self.times[keep],
            fitted=narrowed(self.fitted),
            relearned=list(map(narrowed, self.relearned)),
            pooled=pooled and pooled._replace(places=pooled.places[keep], cells=pooled.cells[keep]),
        )

    def rows(self, index: Array) -> Array:
        """``X[index]`` for increasing positions, without a copy when they have no gap."""
        return self.X if len(index) == len(self.X) else self.X[as_slice(index)]

    def each_model(
        self, compute: Callable[[Predictor, Array], PerRow], fitted: Fitted | Joined | None = None
    ) -> PerRow:
        """Call ``compute(model, index)`` for the rows ``X[index]`` that each fold's model explains.

        The results, arrays over those rows or tuples of such arrays, are joined in row order.
        """
        parts = self.models(fitted)
        if len(parts) == 1:
            return compute(*parts[0])
        return join_rows([compute(model, index) for model, index in parts], [index for _, index in parts])

    def models(self, fitted: Fitted | Joined | None = None) -> list[tuple[Predictor, Array]]:
        """Each model, with the positions in ``X`` of the rows that it explains."""
        fitted = fitted or self.fitted
        if fitted is None:
            raise ValueError("This method used the model, but declared needs_model = False.")
        if isinstance(fitted, Fitted) and len(fitted.folds) == 1:
            return [(fitted.folds[0], np.arange(len(self.times)))]
        return fitted.split(self.setup.when(self.times))

    def predict(self, rows: Array, fitted: Fitted | Joined | None = None) -> Array:
        """Predict a changed copy of ``X``, row for row."""
        return self.each_model(lambda model, index: model.predict(rows[index]), fitted)

    @cached_property
    def prediction(self) -> Array:
        """The predictions for ``X``, each from the fold that explains its row."""
        return self.history.predict(self.history.at(self.times)) if self.history else self.predict(self.X)

    def predict_replaced(self, pool: Array, donors: Array, groups: Groups) -> Array:
        """``Predictor.predict_replaced`` for all rows of ``X``."""
        return self.each_model(
            lambda model, index: model.predict_replaced(self.rows(index), pool, donors[index], groups)
        )

    @property
    def target(self) -> Array:
        """``y``, for methods that need it."""
        if self.y is None:
            raise ValueError("This method used the target, but did not declare needs_target = True.")
        return self.y


def join_rows(results: Sequence[PerRow], indices: Sequence[Array]) -> PerRow:
    """Join the results for several sets of rows, in the order of their positions."""
    positions = np.concatenate(indices)
    is_ordered = (positions[1:] > positions[:-1]).all()
    places = None if is_ordered else np.argsort(np.argsort(positions, kind="stable"), kind="stable")

    def joined(parts: Sequence[Array]) -> Array:
        if places is None:
            return np.concatenate(parts)
        dtype, start = np.result_type(*{part.dtype for part in parts}), 0
        whole = np.empty((len(places), *parts[0].shape[1:]), dtype)
        for part in parts:  # one copy, as these can be large
            whole[places[start : start + len(part)]] = part
            start += len(part)
        return whole

    if isinstance(results[0], tuple):
        return tuple(map(joined, zip(*results, strict=True)))
    return joined(results)
