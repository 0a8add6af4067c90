"""Training on the rows of many cells: of the grid or of each region, with a task for each model."""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..models.identity import graph_name
from ..models.learners.base import Learned, Samples
from . import memory
from .blocks import Blocks
from .cells import cell_keys
from .designs import MIN_TRAINING_ROWS, REPLICATE, Splits
from .inputs import Inputs
from .layouts import Layout
from .model_grid import REGION, CellModel
from .rechunk import read_after
from .rows import RowRules
from .status import Status
from .tasks import Block, boxed
from .training import STREAM, Training, Weighted, count_rows


class _Placed(NamedTuple):
    given: Weighted
    regions: Any
    places: Any


class _Gathered(NamedTuple):
    key: int
    place: int
    samples: Samples


def fit_pooled(job: Training, inputs: Inputs, layout: Layout) -> xr.DataArray:
    """A model for each region and replicate, as an object array with those of the dimensions that apply."""
    design, regions = job.design, xr.Variable((), 0) if layout.regions is None else layout.regions.variable
    others = [xr.DataArray(each) for each in (layout.weights, layout.places) if each is not None]
    blocks = Blocks.of(inputs.time, [*inputs.arrays, *others], inputs.cells, inputs.cell_bytes)
    data, share = inputs.data(), np.bincount(regions.values[regions.values >= 0]).max() / regions.size
    if (check := memory.require_room(inputs, share, job.learner.copies, design.n_models)) is not None:
        data = read_after([check], data)
    places = None if layout.places is None else layout.places.variable
    gathered = blocks.map(_gather, job.rules, _Placed(Weighted(data, layout.weights), regions, places))

    task = partial(dask.delayed, pure=blocks.lazy, traverse=False)
    held = dask.delayed(job, name=f"pooled-{graph_name(job)}", traverse=False)
    models = []
    for region, parts in enumerate(blocks.of_each_region(gathered, regions)):
        cells = task(_in_order)(region, *parts)
        for replicate in range(design.replicates or 1):
            pool = task(_pool)(held, cells, replicate)
            learned = [
                task(_learn)(held, pool, place, model)
                for place in range(design.n_places) or [None]
                for model in range(design.n_models)
            ]
            models.append(da.from_delayed(task(_assemble)(held, pool, *learned), (), meta=boxed(None)))
    sizes = {REGION: layout.regions is not None and int(regions.max()) + 1, REPLICATE: design.replicates}
    sizes = {dim: size for dim, size in sizes.items() if size}
    stacked = da.stack(models).reshape(tuple(sizes.values())) if sizes else models[0]
    result = xr.DataArray(stacked, {dim: np.arange(size) for dim, size in sizes.items()})  # type: ignore[arg-type]
    return result if blocks.lazy else result.compute()


def _gather(rules: RowRules, block: Block[_Placed]) -> dict[int, list[_Gathered]]:
    """Each region's cells, with their rows in as little memory as holds them."""
    given, regions, places = block.inputs
    # No model is held out for a cell in no space fold, so none may train on it.
    wanted = regions >= 0 if places is None else (regions >= 0) & (places >= 0)
    rows, found = rules.read(given.data, wanted), defaultdict(list)
    target_type = np.result_type(given.data.y, np.float32)  # type: ignore[arg-type]
    time_type = np.min_scalar_type(rows.usable.shape[1])
    for cell, key in enumerate(cell_keys(given.data.labels, block.n_cells).tolist()):
        if len((own := given.samples(rows, cell)).times):
            small = Samples(
                own.rows.copy(), own.target.astype(target_type), own.times.astype(time_type), own.weights
            )
            found[int(regions[cell])].append(
                _Gathered(key, -1 if places is None else int(places[cell]), small)
            )
    return dict(found)


def _in_order(region: int, *parts: Array) -> list[_Gathered]:
    """One that no chunking or transposing changes."""
    cells = (cell for part in parts for cell in part.item().get(region, ()))
    return sorted(cells, key=lambda cell: (cell.key, zlib.crc32(cell.samples.target.astype(float).data)))


@dataclass(frozen=True, eq=False)
class _Pool:
    cells: list[_Gathered]
    key: tuple[int, ...]
    status: Status
    splits: Splits | None = None
    #: The space folds that hold any of the cells.
    places: tuple[int, ...] = ()

    def without(self, place: int | None) -> list[Samples]:
        return [cell.samples for cell in self.cells if cell.place != place]


def _pool(job: Training, cells: list[_Gathered], replicate: int) -> _Pool:
    design, n_times = job.design, len(job.design.clock.steps)
    key = (design.seed, STREAM, *[replicate] * bool(design.replicates))
    counts = count_rows([cell.samples for cell in cells], n_times)
    extremes = np.array([(cell.samples.target.min(), cell.samples.target.max()) for cell in cells], float)
    if status := job.rules.status(extremes.ravel(), counts.sum()):
        return _Pool(cells, key, status)
    splits, places = design.splits(counts, replicate), tuple(sorted({cell.place for cell in cells} - {-1}))
    held_out = (
        count_rows([cell.samples for cell in cells if cell.place == place], n_times) for place in places
    )
    if splits is None or any(
        ((splits.trains > 0) @ (counts - own)).min() < MIN_TRAINING_ROWS for own in held_out
    ):
        return _Pool(cells, key, Status.TOO_FEW_SAMPLES)
    return _Pool(cells, key, Status.EXPLAINED, splits, places)


def _learn(job: Training, pool: _Pool, place: int | None, model: int) -> Learned | None:
    if pool.splits is None or model >= len(pool.splits.trains) or place not in (pool.places or [None]):
        return None
    return job.learn(pool.without(place), pool.splits, range(model, model + 1), pool.key)[0]


def _assemble(job: Training, pool: _Pool, *learned: Learned | None) -> Array:
    if pool.splits is None or not any(learned):
        return boxed(CellModel(status=pool.status or Status.TOO_FEW_SAMPLES))
    cells, clock = pool.without(None), job.design.clock
    season = clock.season_of(count_rows(cells, len(clock.steps)).nonzero()[0])
    season_of = lru_cache(256)(lambda times: clock.season_of(np.frombuffer(times, cells[0].times.dtype)))
    own = {
        cell.key: found
        for cell in pool.cells
        if (found := season_of(cell.samples.times.tobytes())) not in ((), season)
    }
    return boxed(
        job.model(
            cells,
            pool.splits,
            list(filter(None, learned)),
            season=season,
            places=pool.places,
            own_seasons=own,
        )
    )
