"""The work of one block: find each cell's rows and model, call the methods, and fill their outputs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..kernels.batches import as_slice
from ..kernels.jit import Array
from ..methods.base import Method, Output, Result
from ..methods.cell import Cell, Setup
from ..models.fitted import Fitted
from ..models.histories import History, start
from ..models.memory import WithMemory
from ..models.seasons import Clock, Season
from .cells import cell_keys, failure
from .designs import without_replicates
from .inputs import Data
from .model_grid import CellModel
from .outputs import FEATURE_VALUE, OBSERVED
from .rows import RowRules, Series
from .status import Status
from .tasks import Block, Slot


@dataclass(frozen=True)
class Reference:
    """A background from outside the cell's record."""

    #: Its place among `Given.references`.
    index: int
    is_shared: bool
    #: The dates of its rows, if it has any.
    clock: Clock | None = None


@dataclass(frozen=True, eq=False)
class Task:
    """One method, with what the engine must know of it."""

    method: Method
    #: By the keys of its results.
    outputs: Mapping[str, Output]
    stream: int
    reference: Reference | None


@dataclass(frozen=True, eq=False)
class Explanation:
    """All of an ``explain`` call but its arrays."""

    setup: Setup
    tasks: Sequence[Task]
    rules: RowRules
    seed: int
    slots: Mapping[str, Slot]
    target_class: Any
    #: None where the model is only asked to predict, which any fit can do at any time of year.
    clock: Clock | None


class Given(NamedTuple):
    """The arrays of an ``explain`` call: Variables for the grid, and arrays within a block."""

    data: Data[Any]
    where: tuple[Any, ...]
    #: The model, and then its refits.
    models: tuple[Any, ...]
    references: tuple[Any, ...] = ()
    #: Each cell's space fold.
    places: Any = None


@dataclass(eq=False, slots=True)
class Prepared:
    """One cell's rows, ready for the methods."""

    index: int
    season: Season
    record: Series
    #: All that ``where`` chose, and those of them with a target.
    chosen: Series
    observed: Series
    fit_for_statistics: Status
    #: Whether it is only ``where`` that leaves too few rows for them.
    narrowed: bool
    history: History | None


class ReferenceRows(NamedTuple):
    """The usable rows of a `Reference` in one cell."""

    rows: Array | None = None
    times: Array | None = None
    history: History | None = None


def explain_block(job: Explanation, block: Block[Given]) -> dict[str, Array]:
    outputs = {name: block.output(name, slot) for name, slot in job.slots.items()}
    for values in outputs.values():
        values.fill(np.nan)
    work = BlockWork(job, block.inputs, outputs)
    for members in work.sharing_a_model():
        work.explain(members)
    return outputs | {"status": work.status}


class BlockWork:
    def __init__(self, job: Explanation, given: Given, outputs: dict[str, Array]) -> None:
        self.job, self.given, self.outputs = job, given, outputs
        n_cells = len(given.data.X)
        masks = [mask.reshape(n_cells, -1) for mask in given.where]
        wanted = reduce(np.logical_and, (mask.any(axis=1) for mask in masks), np.ones(n_cells, bool))
        self.rows = job.rules.read(given.data, wanted)
        self.chosen = reduce(np.logical_and, masks, self.rows.usable)
        self.status = np.full(n_cells, Status.NOT_SELECTED, np.int8)
        self.status[wanted & ~self.rows.usable.any(axis=1)] = Status.NO_DATA
        self.status[self.chosen.any(axis=1)] = Status.EXPLAINED
        self.keys = cell_keys(given.data.labels, n_cells).tolist()
        # A cell as the model knew it, before it had replicates.
        self.home_keys = cell_keys(without_replicates(given.data.labels), n_cells).tolist()
        self._over_time = [any(not o.per_row for o in task.outputs.values()) for task in job.tasks]
        self._shared_references: dict[tuple[int, Season], ReferenceRows] = {}

    def sharing_a_model(self) -> list[list[int]]:
        """All cells share a pooled model, and ensemble members their cell's."""
        groups, models = defaultdict(list), self.given.models
        for index in np.flatnonzero(self.status == Status.EXPLAINED).tolist():
            groups[id(models[0][index]) if models else None, self._place(index)].append(index)
        return list(groups.values())

    def explain(self, members: list[int]) -> None:
        ready = [self._ready(cells[members[0]], members[0]) for cells in self.given.models]
        model, *refits = ready or [CellModel()]
        if model.status and (self.job.clock or not model.fitted):
            self.status[members] = model.status
            return
        place = self._place(members[0])
        fitted, *relearned = [each.fitted and each.fitted.at(place) for each in (model, *refits)]
        histories = self._histories(fitted, members, map(self.rows.of, members), self.job.setup.steps)
        prepared = list(map(self.prepare, members, repeat(fitted), histories))
        for task, over_time in zip(self.job.tasks, self._over_time, strict=True):
            self._run(task, over_time, prepared, fitted, relearned)

    def _place(self, index: int) -> int:
        return -1 if self.given.places is None else int(self.given.places[index])

    def _ready(self, model: CellModel, index: int) -> CellModel:
        try:
            return model.ready()
        except Exception as error:
            raise failure("Fitting or reading the model", self.given.data.labels, index, error) from error

    def _histories(
        self, fitted: Fitted | None, members: list[int], series: Iterable[Series], steps: Array
    ) -> Any:
        """None for each cell, unless the model has memory."""
        if not fitted or not isinstance(model := fitted.folds[0], WithMemory):
            return [None] * len(members)
        histories = [History(model, each.rows, each.times, steps[each.times]) for each in series]
        try:
            start(histories)
        except Exception as error:
            raise failure("Running the model", self.given.data.labels, members[0], error) from error
        return histories

    def prepare(self, index: int, fitted: Fitted | None, history: History | None = None) -> Prepared:
        job, record, has_gaps = self.job, self.rows.of(index), self.rows.has_gaps[index]
        record = record.only(history.is_warm) if history else record
        season: Season = ()
        if job.clock:  # winter is no part of a summer model's record, and must stay out of its background
            of_model = fitted.season_at(self.home_keys[index]) if fitted else ()
            season = of_model + self.rows.season(index, job.clock)
            record = record.only(job.clock.within(season, record.times)) if season else record
        if record.target is not None and job.target_class is not None:
            record.target = np.where(np.isfinite(record.target), record.target == job.target_class, np.nan)
        chosen = record.only(self.chosen[index, record.times]) if self.given.where else record
        if fitted and not fitted.answers_always:
            chosen = chosen.only(fitted.answers(job.setup.when(chosen.times)))
        observed = chosen.with_target() if has_gaps else chosen
        status, narrowed = job.rules.status(observed.target, len(observed.rows)), False
        if status and chosen is not record:
            whole = record.with_target()
            of_record = job.rules.status(whole.target, len(whole.rows))
            status, narrowed = of_record or status, not of_record
        if not len(chosen.rows):
            is_cold = history and not history.is_warm.any()
            self.status[index] = Status.TOO_FEW_SAMPLES if is_cold else Status.NOT_SELECTED
        return Prepared(index, season, record, chosen, observed, status, narrowed, history)

    def _run(
        self,
        task: Task,
        over_time: bool,
        group: list[Prepared],
        fitted: Fitted | None,
        relearned: list[Any],
    ) -> None:
        """Apply one method to cells that share a model."""
        job, method, cells, served = self.job, task.method, [], []
        for cell in group:
            series = cell.observed if method.needs_target else cell.chosen
            reference = self._reference(task.reference, cell, fitted) if task.reference else ReferenceRows()
            gives_rows = not over_time or (cell.narrowed and any(o.per_row for o in task.outputs.values()))
            reason = Status.EXPLAINED if gives_rows else cell.fit_for_statistics
            if not len(series.rows) or (reference.rows is not None and not len(reference.rows)):
                reason = Status.NO_DATA
            if reason:
                self.status[cell.index] = self.status[cell.index] or reason
                continue
            cells.append(
                Cell(
                    job.setup,
                    X=series.rows,
                    y=series.target,
                    times=series.times,
                    record=cell.record.rows,
                    record_times=cell.record.times,
                    fitted=fitted,
                    key=(job.seed, task.stream, self.keys[cell.index]),
                    reference=reference.rows,
                    reference_is_shared=bool(task.reference and task.reference.is_shared),
                    relearned=relearned,
                    record_y=cell.record.target,
                    history=cell.history,
                    reference_history=reference.history,
                    reference_times=reference.times,
                )
            )
            served.append(cell)

        done = 0
        try:
            for result in method.many(cells) if cells else ():
                self._store(task, cells[done], served[done], result)
                done += 1
        except Exception as error:
            index = served[min(done, len(cells) - 1)].index
            raise failure(type(method).__name__, self.given.data.labels, index, error) from error

    def _store(self, task: Task, cell: Cell, prepared: Prepared, result: Result) -> None:
        given: dict[str, Any] = {FEATURE_VALUE: cell.X, OBSERVED: cell.y, **result}
        rows, n_rows = (prepared.index, as_slice(cell.times)), (len(cell.X),)
        for key, output in task.outputs.items():
            values, whole = np.asarray(given[key]), self.outputs[output.name]
            per_row = self.job.slots[output.name].per_row
            expected = n_rows + whole.shape[2:] if per_row else whole.shape[1:]
            if values.shape != expected:
                raise ValueError(f"{key!r} has the shape {values.shape}, but {expected} was declared.")
            if per_row:
                whole[rows] = values
            elif not prepared.fit_for_statistics or (output.of_record and prepared.narrowed):
                whole[prepared.index] = values

    def _reference(self, reference: Reference, cell: Prepared, fitted: Fitted | None) -> ReferenceRows:
        """The usable rows of a cell's background. Cells that share one get the same array."""
        values, key = self.given.references[reference.index], (reference.index, cell.season)
        if values.dtype == object:
            return ReferenceRows(values[cell.index])
        if not reference.is_shared or key not in self._shared_references:
            one = slice(cell.index, cell.index + 1)
            labels = {name: each[one] for name, each in self.given.data.labels.items()}
            series = self.job.rules.read(Data(values[one], None, labels)).of(0)
            steps = reference.clock.steps if reference.clock else np.arange(values.shape[1])
            (history,) = self._histories(fitted, [cell.index], [series], steps)
            series = series.only(history.is_warm) if history else series
            if reference.clock:
                series = series.only(reference.clock.within(cell.season, series.times))
            self._shared_references[key] = ReferenceRows(series.rows, series.times, history)
        return self._shared_references[key]
