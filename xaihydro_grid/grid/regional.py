"""Statistics over the rows of a region or of the grid, with errors that allow for dependence among them."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from ..labels.nearness import compact_groups, points
from ..labels.regions import Regions
from ..methods.cell import JACKKNIFE_GROUPS, Cell, Pooled
from ..models.fitted import Fitted, Joined
from ..models.identity import graph_name
from .blocks import Blocks
from .designs import REPLICATE
from .engine import BlockWork, Explanation, Given, Task
from .inputs import Inputs
from .model_grid import CellModel
from .outputs import ROWS_AVAILABLE, ROWS_USED
from .tasks import Block

#: A region with more rows is sampled. With a model for each cell, whole cells are, as their models are large.
MAX_ROWS = 250_000
_BACKGROUND_ROWS = 1000
_FAN_IN = 8
_BUNDLE_ROWS, _TIME_BITS = 24, np.uint64(24)


class Grouped(NamedTuple):
    given: Given
    #: Each cell's region and replicate as one number, or -1; and its place.
    groups: Any
    points: Any


class _Sample(NamedTuple):
    #: A random number from each row's labels. The sample is the rows with the lowest, whatever the chunks.
    lots: Array
    rows: Array
    times: Array
    target: Array
    #: The row's cell: its key, its place, its space fold, and its model and refits.
    keys: Array
    points: Array
    places: Array
    models: Array


def regional_statistics(
    job: Explanation, blocks: Blocks, given: Given, data: Inputs, regions: Regions | None, whole_cells: bool
) -> dict[str, xr.Variable]:
    """The outputs of all the tasks, for each region, if there are any, and each replicate."""
    if any(task.reference for task in job.tasks):
        raise ValueError('A statistic with a background of its own needs per="cell".')
    groups, sizes = (
        (regions.codes.variable, {"region": len(regions.names)}) if regions else (xr.Variable((), 0), {})
    )
    if REPLICATE in data.cells:
        sizes[REPLICATE] = count = data.X.sizes[REPLICATE]
        groups = (groups * count + xr.Variable(REPLICATE, np.arange(count))).clip(min=-1)
    places = points(data.X)
    inputs = Grouped(
        given._replace(references=()),
        groups,
        xr.Variable("axis", [0.0]) if places is None else places.variable,
    )
    samples = blocks.map(_sample_block, (job, whole_cells), inputs)
    task = partial(dask.delayed, pure=blocks.lazy, traverse=False)
    held, results = dask.delayed(job, name=f"regional-{graph_name(job)}", traverse=False), []
    for group, parts in enumerate(blocks.of_each_region(samples, inputs.groups)):
        parts = [task(_own)(part, group) for part in parts]
        while len(parts) > 1:
            parts = [task(_merge)(*parts[k : k + _FAN_IN]) for k in range(0, len(parts), _FAN_IN)]
        results.append(task(_statistics)(held, parts[0]))
    variables = {}
    for name, slot in job.slots.items():
        each = [da.from_delayed(result[name], slot.shape, float) for result in results]
        variables[name] = da.stack(each).reshape(*sizes.values(), *slot.shape) if sizes else each[0]
    if not blocks.lazy:
        (variables,) = dask.compute(variables)
    outputs = {output.name: output for task in job.tasks for output in task.outputs.values()}
    return {name: xr.Variable((*sizes, *outputs[name].dims), values) for name, values in variables.items()}


def _sample_block(options: tuple[Explanation, bool], block: Block[Grouped]) -> dict[int, tuple[_Sample, int]]:
    (job, whole_cells), (given, groups, where) = options, block.inputs
    work = BlockWork(job, given, {})
    found: dict[int, list[_Sample]] = {}
    salt = np.random.default_rng(job.seed).integers(2**64, dtype=np.uint64)
    bundles = _bundles(job.setup.timing.phases) * np.uint64(not whole_cells)
    for index in np.flatnonzero(work.chosen.any(axis=1) & (groups >= 0)).tolist():
        series = work.prepare(index, None).chosen
        n, key = len(series.times), np.uint64(work.keys[index])
        lots = pd.util.hash_array((key ^ salt) + bundles[series.times])
        if not whole_cells:  # so that the last bundle can be cut
            lots = lots >> _TIME_BITS << _TIME_BITS | series.times.astype(np.uint64)
        models = np.empty(1, object)
        models[0] = tuple(each[index] for each in given.models)
        found.setdefault(int(groups[index]), []).append(
            _Sample(
                lots,
                series.rows,
                series.times,
                np.full(n, np.nan) if series.target is None else series.target,
                np.full(n, key),
                np.tile(where[index].astype(np.float32), (n, 1)),
                np.full(n, -1 if given.places is None else given.places[index], np.int32),
                models.repeat(n),
            )
        )
    return {group: _merge(*((each, len(each.lots)) for each in cells)) for group, cells in found.items()}  # type: ignore[misc]


def _bundles(phases: Array) -> Array:
    """The times of a cell that are drawn together: some phases in all years, as a test compares years."""
    return (phases // math.ceil(_BUNDLE_ROWS * (phases.max() + 1) / len(phases))).astype(np.uint64)


def _own(part: Array, group: int) -> tuple[_Sample, int] | None:
    return part.item().get(group)


def _merge(*parts: tuple[_Sample, int] | None) -> tuple[_Sample, int] | None:
    """The lowest lots of some samples, and the number of rows that they were drawn from."""
    if not (filled := [part for part in parts if part]):
        return None
    joined = _Sample(*map(np.concatenate, zip(*(sample for sample, _ in filled), strict=True)))
    if len(joined.lots) > MAX_ROWS:
        joined = _only(joined, joined.lots <= np.partition(joined.lots, MAX_ROWS - 1)[MAX_ROWS - 1])
    return joined, sum(count for _, count in filled)


def _only(sample: _Sample, index: Array) -> _Sample:
    return _Sample(*(field[index] for field in sample))


def _statistics(job: Explanation, drawn: tuple[_Sample, int] | None) -> dict[str, Array]:
    results = {name: np.full(slot.shape, np.nan) for name, slot in job.slots.items()}
    sample, n_available = drawn or (None, 0)
    results[ROWS_AVAILABLE][...], results[ROWS_USED][...] = n_available, 0
    if sample is None:
        return results
    sample = _only(sample, np.lexsort((sample.rows[:, 0], sample.times, sample.keys)))
    results[ROWS_AVAILABLE][...] = n_available - len(sample.lots)
    region = _region(job, sample)
    results[ROWS_USED][...] = len(region.X)
    results[ROWS_AVAILABLE] += len(region.X)
    for task in job.tasks:
        cell = region.only(np.isfinite(region.target)) if task.method.needs_target else region
        if not job.rules.status(cell.y if task.method.needs_target else None, len(cell.X)):
            results |= _with_errors(task, replace(cell, key=(job.seed, task.stream)))
    return results


def _region(job: Explanation, sample: _Sample) -> Cell:
    """The rows that a model answers for, as one cell."""
    keep, owners = np.ones(len(sample.lots), bool), np.zeros(len(sample.lots), int)
    fitted: list[list[Fitted]] = []
    if sample.models[0]:
        sharing = pd.DataFrame({"model": [id(models[0]) for models in sample.models], "place": sample.places})
        for rows in sorted(sharing.groupby(["model", "place"]).indices.values(), key=lambda rows: rows[0]):
            ready: list[CellModel] = [model.ready() for model in sample.models[rows[0]]]
            keep[rows], owners[rows] = not ready[0].status, len(fitted)
            if not ready[0].status:
                fitted.append(
                    [model.fitted.at(int(sample.places[rows[0]])) for model in ready if model.fitted]
                )
                keep[rows] = _answered(job, fitted[-1][0], sample.times[rows])
    sample, owners = _only(sample, keep), owners[keep]
    joined = [Joined(models, owners, len(np.unique(sample.places))) for models in zip(*fitted, strict=True)]
    # A sample of the rows is background enough, and all the rows would be too slow for each of many models.
    lots = pd.util.hash_array(sample.lots + sample.times.astype(np.uint64))
    background = np.argsort(lots, kind="stable")[:_BACKGROUND_ROWS]
    places, cells = np.nan_to_num(sample.points), np.unique(sample.keys, return_inverse=True)[1]
    if not places.any():  # without positions, each cell is a place of its own
        places = cells[:, None].astype(float)
    return Cell(
        job.setup,
        X=sample.rows,
        y=sample.target,
        times=sample.times,
        record=sample.rows[background],
        record_times=sample.times[background],
        fitted=joined[0] if joined else None,
        key=(),
        relearned=joined[1:],
        pooled=Pooled(compact_groups(places, JACKKNIFE_GROUPS) if keep.any() else owners, cells, sample.rows),
    )


def _answered(job: Explanation, fitted: Fitted, times: Array) -> Array:
    assert job.clock is not None
    return job.clock.within(fitted.season, times) & fitted.answers(job.setup.when(times))


def _with_errors(task: Task, cell: Cell) -> dict[str, Array]:
    """A method's results. If it has no error of its own, it is run again without each group of rows."""
    results = dict(task.method(cell))
    error = next((key for key in task.outputs if key not in results and key.endswith("_se")), None)
    if error is not None:
        statistic, variances = error.removesuffix("_se"), []
        for groups in cell.jackknife_groups():
            without = [task.method(cell.only(groups != k))[statistic] for k in range(groups.max() + 1)]
            variances.append(groups.max() * np.array(without).var(axis=0))
        results[error] = np.sqrt(np.sum(variances, axis=0)) if variances else np.nan * results[statistic]
    return {
        output.name: np.asarray(results[key], float) for key, output in task.outputs.items() if key in results
    }
