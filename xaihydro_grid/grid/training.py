"""Training a design's models on a grid: for each cell, or on all cells pooled."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..models.base import Predictor
from ..models.fitted import Fitted
from ..models.identity import graph_name
from ..models.learners.base import Learner, Samples, training_rows
from . import memory
from .blocks import Block, Blocks, boxed, read_after
from .cells import cell_keys, failure, text_key
from .designs import Design, Splits
from .inputs import Data, Inputs
from .model_grid import CellModel
from .rows import RowRules
from .status import Status

_STREAM = text_key("fit")


@dataclass(frozen=True, eq=False)
class Training:
    """All of a ``fit`` call but its arrays."""

    learner: Learner
    design: Design
    rules: RowRules
    seed: int
    is_pooled: bool
    #: Put each cell's fit off until it is needed, so that its model need not be kept.
    later: bool
    #: A column to permute among each fold's training rows.
    shuffled: int | None = None

    @property
    def seconds_per_cell(self) -> float:
        return self.learner.rough_seconds(len(self.design.clock.steps)) * self.design.n_models

    def run(self, inputs: Inputs) -> xr.DataArray:
        """The grid's models, as an object array."""
        return _fit_pooled(self, inputs) if self.is_pooled else _fit_each(self, inputs)

    def run_shuffled(self, inputs: Inputs, column: int) -> xr.DataArray:
        return replace(self, shuffled=column, later=True).run(inputs)

    def predictors(
        self, cells: Sequence[Samples], splits: Splits, folds: slice, key: tuple[int, ...]
    ) -> list[Predictor]:
        if self.shuffled is None:
            return self.learner.fit(cells, splits.trains[folds], key)
        found = []
        for fold in range(len(splits.trains))[folds]:
            own = training_rows(cells, splits.trains[fold])
            np.random.default_rng([*key, self.shuffled, fold]).shuffle(own.rows[:, self.shuffled])
            found += self.learner.fit([own], splits.trains[[fold]], key)
        return found

    def model(self, cells: Sequence[Samples], splits: Splits, predictors: Sequence[Predictor]) -> CellModel:
        has_learned = any(self.learner.has_learned(predictor, cells) for predictor in predictors)
        fitted = Fitted(tuple(predictors), splits.held_out, splits.season)
        return CellModel(fitted, Status.EXPLAINED if has_learned else Status.FAILED_FIT)


def _fit_each(job: Training, inputs: Inputs) -> xr.DataArray:
    blocks = Blocks.of(inputs.time, inputs.arrays, inputs.cells, inputs.cell_bytes, job.seconds_per_cell)
    results = blocks.map(_fit_block, job, inputs.data())
    return xr.DataArray(blocks.take(results, "model", {}, object), inputs.cell_coords)


def _fit_block(job: Training, block: Block[Data[Array]]) -> dict[str, Array]:
    data = block.inputs
    rows, models = job.rules.read(data), np.empty(len(data.X), object)
    splits_of = lru_cache(64)(lambda known: job.design.splits(np.frombuffer(known, bool)))  # most cells agree
    for cell, key in enumerate(cell_keys(data.labels, len(models)).tolist()):
        series = rows.of(cell).with_target() if rows.has_gaps[cell] else rows.of(cell)
        status = job.rules.status(series.target, len(series.rows))
        if status or (splits := splits_of(rows.observed[cell].tobytes())) is None:
            models[cell] = CellModel(status=status or Status.TOO_FEW_SAMPLES)
            continue
        fit = partial(_fit_cell, job, [Samples(series.rows, series.target, series.times)], splits, key)  # type: ignore[arg-type]
        try:
            models[cell] = CellModel(pending=fit) if job.later else fit()
        except Exception as error:
            raise failure("Fitting", data.labels, cell, error) from error
    return {"model": models}


def _fit_cell(job: Training, cells: list[Samples], splits: Splits, key: int) -> CellModel:
    return job.model(cells, splits, job.predictors(cells, splits, slice(None), (job.seed, _STREAM, key)))


def _fit_pooled(job: Training, inputs: Inputs) -> xr.DataArray:
    blocks, data = Blocks.of(inputs.time, inputs.arrays, inputs.cells, inputs.cell_bytes), inputs.data()
    if (check := memory.require_room(inputs, job.learner.copies, job.design.n_models)) is not None:
        data = read_after([check], data)
    gathered = blocks.map(_gather, job.rules, data)
    task = partial(dask.delayed, pure=blocks.lazy, traverse=False)
    held = dask.delayed(job, name=f"pooled-{graph_name(job)}", traverse=False)
    # Unoptimised, the tasks keep the names by which a resumed run knows them.
    pool = task(_pool)(held, *(gathered.to_delayed(optimize_graph=False).flat if blocks.lazy else [gathered]))
    folds = [task(_fit_pooled_fold)(held, pool, k) for k in range(job.design.n_models)]
    model = da.from_delayed(task(_assemble)(held, pool, *folds), (), meta=boxed(None))
    return xr.DataArray(model if blocks.lazy else boxed(model.compute()[()]))


def _gather(rules: RowRules, block: Block[Data[Array]]) -> list[tuple[int, Samples]]:
    """Each cell's key, and its rows in as little memory as holds them."""
    data = block.inputs
    rows, cells = rules.read(data), []
    target_type, time_type = np.result_type(data.y, np.float32), np.min_scalar_type(data.X.shape[1])  # type: ignore[arg-type]
    for cell, key in enumerate(cell_keys(data.labels, len(data.X)).tolist()):
        if len((series := rows.of(cell).with_target()).rows):
            assert series.target is not None
            target, times = series.target.astype(target_type), series.times.astype(time_type)
            cells.append((key, Samples(series.rows.copy(), target, times)))
    return cells


@dataclass(frozen=True, eq=False)
class _Pool:
    #: In an order that no chunking or transposing changes.
    cells: list[Samples]
    splits: Splits | None
    status: Status


def _pool(job: Training, *gathered: Array) -> _Pool:
    keyed = (cell for blocks in gathered for block in blocks.flat for cell in block)
    cells = [
        cell
        for _, cell in sorted(
            keyed, key=lambda item: (item[0], zlib.crc32(item[1].target.astype(float).data))
        )
    ]
    counts = np.zeros(len(job.design.clock.steps), int)
    for cell in cells:
        counts[cell.times] += 1
    extremes = np.array([(cell.target.min(), cell.target.max()) for cell in cells], float).ravel()
    status = job.rules.status(extremes, counts.sum())
    splits = None if status else job.design.splits(counts)
    return _Pool(cells, splits, status or (Status.EXPLAINED if splits else Status.TOO_FEW_SAMPLES))


def _fit_pooled_fold(job: Training, pool: _Pool, fold: int) -> Any:
    return (
        pool.splits and job.predictors(pool.cells, pool.splits, slice(fold, fold + 1), (job.seed, _STREAM))[0]
    )


def _assemble(job: Training, pool: _Pool, *folds: Predictor) -> Array:
    return boxed(job.model(pool.cells, pool.splits, folds) if pool.splits else CellModel(status=pool.status))
