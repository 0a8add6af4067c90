"""The work of one block: find each cell's rows and model, call the methods, and fill their outputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ..kernels.batches import as_slice
from ..kernels.jit import Array
from ..methods.base import Method, Output, Result
from ..methods.cell import Cell, Setup
from ..models.folds import Fitted, LinearFolds
from .blocks import Block
from .cells import cell_keys, failure, text_key
from .rows import RowRules, Rows, slabs, with_target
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
        is_linear = self.setup.model is not None and self.setup.model.kind == "linear"
        return is_linear and self.rules.missing == "skip" and all(t.method.takes_stacks for t in self.tasks)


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
    results = {"status": np.empty(n_cells, np.int8)} | {
        name: block[key] if (key := ("output", name)) in block else np.empty((n_cells, *shape), dtype)
        for name, (shape, dtype, _) in job.arrays.items()
    }
    block = {**block, "key": cell_keys(block), **{("output", name): out for name, out in results.items()}}
    small_models: dict[int, list[Any]] = {}
    # Linear models are quicker than memory, so they go slab by slab. Trees share tables across the block.
    for part in slabs(block) if job.takes_stacks else [block]:
        _explain_cells(job, part, small_models)
    return results


def _explain_cells(job: Job, block: Block, small_models: dict[int, list[Any]]) -> None:
    status = block["output", "status"]
    masks = [block[name].reshape(len(status), -1) for name in block if str(name).startswith("where")]
    wanted = np.ones(len(status), bool)
    for mask in masks:
        wanted &= mask.any(axis=1)
    rows = job.rules.read(block, wanted)
    chosen = reduce(np.logical_and, masks, rows.usable)
    status[:] = Status.NOT_SELECTED
    status[wanted & ~rows.usable.any(axis=1)] = Status.NO_DATA
    status[chosen.any(axis=1)] = Status.EXPLAINED
    for name in job.arrays:
        block["output", name].fill(np.nan)
    for group, models in _groups(job, block, rows, chosen, small_models):
        for task in job.tasks:
            _run(job, task, group, models, block)


def _groups(
    job: Job, block: Block, rows: Rows, chosen: Array, small_models: dict[int, list[Any]]
) -> Iterator[tuple[list[_Series], list[Any]]]:
    """The cells that share a model, with that model and its refits. Cells with none get the reason."""
    status, takes_stacks = block["output", "status"], job.takes_stacks
    model_names = [name for name in block if str(name).startswith("model")]
    sharing = defaultdict(list)  # all cells share a pooled model, and ensemble members their cell's
    linear: dict[tuple[int, ...], dict[int, LinearFolds]] = defaultdict(dict)
    cells = np.flatnonzero(status == Status.EXPLAINED)
    for index, model in zip(
        cells.tolist(), block["model0"][cells] if model_names else repeat(None), strict=False
    ):
        if takes_stacks and type(model) is LinearFolds:
            linear[model.edges][index] = model
        else:
            sharing[id(model)].append(index)

    # A cell's own model is fitted, used and dropped before the next, so a block never holds them all.
    # Linear ones are small: they are kept for other slabs, and wait to be stacked.
    for identity, members in sharing.items():
        models = small_models.get(identity) or [_resolve(block, name, members[0]) for name in model_names]
        if takes_stacks:
            small_models[identity] = models
        if models and not isinstance(models[0], Fitted):
            status[members] = models[0]
        elif takes_stacks and (folds := LinearFolds.of(models[0])):
            linear[folds.edges].update(dict.fromkeys(members, folds))
        else:
            yield [_series(job, rows, chosen, index) for index in members], models
    for model_of in linear.values():
        for stack in rows.stacks(np.sort(list(model_of)), chosen):
            model = LinearFolds.stacked([model_of[index] for index in stack.tolist()])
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


def _run(job: Job, task: Task, group: list[_Series], models: list[Any], block: Block) -> None:
    """Apply one method to cells that share a model."""
    cells, served, reference, status = [], [], None, block["output", "status"]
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
        key = job.seed, task.stream, block["key"].item(series.index)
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
            _store(job, task, cells[done], served[done], result, block)
            done += 1
    except Exception as error:
        raise failure(
            type(task.method).__name__, block, served[min(done, len(cells) - 1)].index, error
        ) from error


def _store(job: Job, task: Task, cell: Cell, series: _Series, result: Result, block: Block) -> None:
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
            block["output", output.name].swapaxes(0, 1)[times, place] = values
        elif not series.fit_for_statistics:
            block["output", output.name][place] = values


def _reference(job: Job, block: Block, name: str, index: int) -> Array:
    """The usable rows of a cell's background."""
    if block[name].dtype == object:
        return block[name][index]
    alone = {key: values[index : index + 1] for key, values in block.items() if key not in ("X", "y")}
    return job.rules.read({"X": block[name][index : index + 1], **alone}).of(0)[0]
