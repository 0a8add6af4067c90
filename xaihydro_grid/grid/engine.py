"""The work of one block: find each cell's rows and model, call the methods, and fill their outputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..kernels.batches import as_slice
from ..kernels.jit import Array
from ..methods.base import Method, Output, Result
from ..methods.cell import Cell, Setup
from ..models.folds import Fitted
from .blocks import Block
from .labels import failure, text_key
from .rows import RowRules, Rows, with_target
from .status import Status

FEATURE_VALUE, OBSERVED = "feature_value", "observed"


@dataclass(frozen=True, eq=False)
class Task:
    """One method, with what the engine must know of it."""

    method: Method
    outputs: Sequence[Output]
    #: Whether it gives a statistic over time, which short and constant cells cannot; and any per-row value.
    over_time: bool
    per_row: bool
    needs_target: bool
    stream: int
    #: The name of its background among the block's inputs, if it has one from outside the cell.
    reference: str | None
    reference_is_shared: bool

    @classmethod
    def of(cls, method: Method, setup: Setup, reference: str | None, shared: bool) -> "Task":
        outputs = list(method.outputs(setup))
        over_time = any("time" not in output.dims for output in outputs)
        return cls(
            method,
            outputs,
            over_time,
            any("time" in output.dims for output in outputs),
            method.needs_target,
            text_key(type(method).__name__),
            reference,
            shared,
        )


@dataclass(frozen=True, eq=False)
class Job:
    setup: Setup
    tasks: Sequence[Task]
    rules: RowRules
    seed: int
    #: Each output's shape within a cell, its type, and whether it runs over time.
    arrays: dict[str, tuple[tuple[int, ...], Any, bool]]
    target_class: Any

    @property
    def takes_stacks(self) -> bool:
        return self.rules.missing == "skip" and all(task.method.takes_stacks for task in self.tasks)


class _Series(NamedTuple):
    """The rows of one cell, or of a stack, ready for the methods."""

    #: The cell, or the stack's first.
    index: int  # type: ignore[assignment]
    stack: Array | None
    record: tuple[Array, Array]
    #: Rows, times and target: all that ``where`` chose, and those of them with a target.
    chosen: tuple[Array, Array, Array | None]
    observed: tuple[Array, Array, Array | None]
    fit_for_statistics: Status
    #: Whether it is only ``where`` that leaves too few rows for them.
    narrowed: bool


def explain_block(job: Job, block: Block) -> dict[str, Array]:
    n_cells = len(block["X"])
    masks = [block[name].reshape(n_cells, -1) for name in block if str(name).startswith("where")]
    wanted = np.ones(n_cells, bool)
    for mask in masks:
        wanted &= mask.any(axis=1)
    rows = job.rules.read(block, wanted)
    chosen = reduce(np.logical_and, masks, rows.usable)
    status = np.select(
        [chosen.any(axis=1), wanted & ~rows.usable.any(axis=1)],
        [Status.EXPLAINED, Status.NO_DATA],
        Status.NOT_SELECTED,
    ).astype(np.int8)
    results = {}
    for name, (shape, dtype, _) in job.arrays.items():
        results[name] = (
            block[key] if (key := ("output", name)) in block else np.empty((n_cells, *shape), dtype)
        )
        results[name].fill(np.nan)
    for group, models in _groups(job, block, rows, chosen, status):
        for task in job.tasks:
            _run(job, task, group, models, rows.keys, block, status, results)
    return results | {"status": status}


def _groups(
    job: Job, block: Block, rows: Rows, chosen: Array, status: Array
) -> Iterator[tuple[list[_Series], list[Any]]]:
    """The cells that share a model, with that model and its refits. Cells with none get the reason."""
    model_names = [name for name in block if str(name).startswith("model")]
    sharing = defaultdict(list)  # all cells share a pooled model, and ensemble members their cell's
    for index in np.flatnonzero(status == Status.EXPLAINED).tolist():
        sharing[id(block["model0"][index]) if model_names else 0].append(index)

    # A cell's own model is fitted, used and dropped before the next, so a block never holds them all.
    # Linear ones are small, and quicker than Python's calls: they wait to be stacked.
    linear: dict[tuple[int, ...], dict[int, Fitted]] = defaultdict(dict)
    takes_stacks = job.takes_stacks
    for members in sharing.values():
        models = [_resolve(block, name, members[0]) for name in model_names]
        if models and not isinstance(models[0], Fitted):
            status[members] = models[0]
        elif takes_stacks and models[0].is_linear:
            linear[models[0].edges].update(dict.fromkeys(members, models[0]))
        else:
            yield [_series(job, rows, chosen, index) for index in members], models
    for model_of in linear.values():
        for stack in rows.stacks(np.sort(list(model_of)), chosen):
            model = Fitted.stacked([model_of[index] for index in stack.tolist()])
            yield [_series(job, rows, chosen, int(stack[0]), stack)], [model]


def _resolve(block: Block, name: Any, index: int) -> Any:
    """A cell's model, fitted now if that was put off; or the reason that it has none."""
    model = block[name][index]
    try:
        return model() if callable(model) else model
    except Exception as error:
        raise failure("Fitting or reading the model", block, index, error) from error


def _series(job: Job, rows: Rows, selected: Array, index: int, stack: Array | None = None) -> _Series:
    record, record_times, target = rows.of(index if stack is None else stack)
    if target is not None and job.target_class is not None:
        target = np.where(np.isfinite(target), target == job.target_class, np.nan)
    chosen = record, record_times, target
    if selected is not rows.usable and not (keep := selected[index, record_times]).all():
        chosen = record[keep], record_times[keep], None if target is None else target[keep]
    if stack is not None:  # which gives no statistics over time
        return _Series(index, stack, (record, record_times), chosen, chosen, Status.EXPLAINED, False)
    observed = with_target(*chosen)
    status, narrowed = job.rules.status(observed[2], len(observed[0])), False
    if status and chosen[0] is not record:
        rows_with_target, _, whole_target = with_target(record, record_times, target)
        of_record = job.rules.status(whole_target, len(rows_with_target))
        status, narrowed = of_record or status, not of_record
    return _Series(index, None, (record, record_times), chosen, observed, status, narrowed)


def _run(
    job: Job,
    task: Task,
    group: list[_Series],
    models: list[Any],
    keys: list[int],
    block: Block,
    status: Array,
    results: dict[str, Array],
) -> None:
    """Apply one method to cells that share a model."""
    cells, served, reference = [], [], None
    for series in group:
        X, times, y = series.observed if task.needs_target else series.chosen
        if task.reference and (reference is None or not task.reference_is_shared):
            reference = _reference(job, block, task.reference, series.index)
        gives_rows = not task.over_time or (task.per_row and series.narrowed)
        reason = Status.EXPLAINED if gives_rows else series.fit_for_statistics
        if not len(X) or (reference is not None and not len(reference)):
            reason = Status.NO_DATA
        if reason:
            status[series.index] = status[series.index] or reason
            continue
        key = job.seed, task.stream, keys[series.index]
        fitted = models[0] if models else None
        cells.append(
            Cell(
                job.setup,
                X,
                y,
                times,
                *series.record,
                fitted,
                key,
                reference,
                task.reference_is_shared,
                models[1:],
            )
        )
        served.append(series)

    done = 0
    try:
        for result in task.method.many(cells) if cells else ():
            _store(job, task, cells[done], served[done], result, results)
            done += 1
    except Exception as error:
        raise failure(
            type(task.method).__name__, block, served[min(done, len(cells) - 1)].index, error
        ) from error


def _store(
    job: Job, task: Task, cell: Cell, series: _Series, result: Result, results: dict[str, Array]
) -> None:
    given: dict[str, Any] = {FEATURE_VALUE: cell.X, OBSERVED: cell.y, **result}
    times, place = as_slice(cell.times), series.index if series.stack is None else as_slice(series.stack)
    if isinstance(times, np.ndarray) and isinstance(place, np.ndarray):
        times = times[:, None]
    for output in task.outputs:
        shape, _, timed = job.arrays[output.name]
        expected, values = cell.X.shape[:-1] + shape[1:] if timed else shape, given[output.name]
        if np.shape(values) != expected:
            raise ValueError(
                f"{output.name!r} has the shape {np.shape(values)}, but {expected} was declared."
            )
        if timed:
            results[output.name].swapaxes(0, 1)[times, place] = values
        elif not series.fit_for_statistics:
            results[output.name][place] = values


def _reference(job: Job, block: Block, name: str, index: int) -> Array:
    """The usable rows of a cell's background."""
    if block[name].dtype == object:
        return block[name][index]
    alone = {key: values[index : index + 1] for key, values in block.items() if key not in ("X", "y")}
    return job.rules.read({"X": block[name][index : index + 1], **alone}).of(0)[0]
