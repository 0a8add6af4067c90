"""Training a design's models on some cells' rows, and doing that for each cell of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby, repeat
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..models.fitted import Fitted
from ..models.learners.base import Learned, Learner, Samples, training_rows
from ..models.seasons import Season
from .blocks import Blocks
from .cells import cell_keys, cell_name, failure, text_key
from .designs import REPLICATE, Design, Splits
from .halos import with_neighbours
from .inputs import Data, Inputs
from .layouts import Layout
from .model_grid import CellModel
from .rows import RowRules, Rows
from .status import Status
from .tasks import Block

STREAM = text_key("fit")


@dataclass(frozen=True, eq=False)
class Training:
    """All of a ``fit`` call but its arrays."""

    learner: Learner
    design: Design
    rules: RowRules
    #: Put each cell's fit off until it is needed, so that its model need not be kept.
    later: bool
    #: A column to permute among each fold's training rows.
    shuffled: int | None = None

    def seconds(self, n_cells: int) -> float:
        """The rough time of all the fits on so many cells' rows."""
        n_rows = n_cells * len(self.design.clock.steps) * (self.design.n_folds or 1) // self.design.n_models
        return self.learner.rough_seconds(n_rows) * self.design.n_models

    def learn(
        self, cells: Sequence[Samples], splits: Splits, models: range, key: tuple[int, ...]
    ) -> list[Learned]:
        """Fit some of the models. The learner gets all the folds of a window at once."""
        if not splits.windows and self.shuffled is None:
            return self.learner.learn(cells, splits.trains[models.start : models.stop], key)
        found: list[Learned] = []
        for window, group in groupby(models, lambda model: splits.windows[model] if splits.windows else None):
            folds, own = list(group), cells if window is None else self._in_window(cells, window)
            if self.shuffled is None:
                found += self.learner.learn(own, splits.trains[folds[0] : folds[-1] + 1], key)
                continue
            for fold in folds:
                mixed = training_rows(own, splits.trains[fold] > 0)
                np.random.default_rng([*key, self.shuffled, fold]).shuffle(mixed.rows[:, self.shuffled])
                found += self.learner.learn([mixed], splits.trains[[fold]], key)
        return found

    def _in_window(self, cells: Sequence[Samples], window: int) -> list[Samples]:
        ends = np.searchsorted(self.design.windows, [window, window + 1])  # type: ignore[arg-type]
        parts = (cell.part(slice(*np.searchsorted(cell.times, ends))) for cell in cells)
        return [part for part in parts if len(part.times)]

    def model(
        self, cells: Sequence[Samples], splits: Splits, learned: Sequence[Learned], **more: Any
    ) -> CellModel:
        predictors, choices = zip(*learned, strict=True)
        fitted = Fitted(
            predictors, splits.held_out, windows=splits.windows, choices=choices if choices[0] else (), **more
        )
        has_learned = any(map(self.learner.has_learned, predictors, repeat(cells)))
        return CellModel(fitted, Status.EXPLAINED if has_learned else Status.FAILED_FIT)


class Weighted(NamedTuple):
    data: Data[Any]
    weights: Any

    def samples(self, rows: Rows, cell: int) -> Samples:
        """A cell's rows that have a target, and a weight above zero."""
        series = rows.of(cell).with_target() if rows.has_gaps[cell] else rows.of(cell)
        found = Samples(series.rows, series.target, series.times)  # type: ignore[arg-type]
        if self.weights is None:
            return found
        weights = np.broadcast_to(self.weights[cell], rows.usable.shape[1:]).astype(float)[series.times]
        if (weights < 0).any() or np.isinf(weights).any():
            raise ValueError(
                f"weights must be finite and not negative, unlike in {cell_name(self.data.labels, cell)}."
            )
        return found._replace(weights=weights).part(weights > 0)


def count_rows(cells: Sequence[Samples], n_times: int) -> Array:
    counts = np.zeros(n_times, np.int32)
    for cell in cells:
        counts[cell.times] += 1
    return counts


class _Each(NamedTuple):
    #: With neighbours, its arrays have those as their second axis, with the cell itself in the middle.
    given: Weighted
    replicate: Any


def fit_each(job: Training, inputs: Inputs, layout: Layout) -> xr.DataArray:
    """A model for each cell and replicate, as an object array."""
    count = job.design.replicates
    replicates = {REPLICATE: xr.Variable(REPLICATE, np.arange(count))} if count else {}
    weights = [] if layout.weights is None else [xr.DataArray(layout.weights)]
    size = int(np.prod([table.shape[1] for table in layout.neighbours.values()]))
    cells = [*inputs.cells, *replicates]
    blocks = Blocks.of(
        inputs.time,
        [*inputs.arrays, *weights, *map(xr.DataArray, replicates.values())],
        cells,
        size * inputs.cell_bytes,
        job.seconds(size),
    )
    given, is_lazy = Weighted(inputs.data(), layout.weights), blocks.lazy
    if layout.neighbours:  # block by block, even in memory, as it multiplies the data
        blocks = Blocks(blocks.time, blocks.sizes, blocks.tile, lazy=True)
        X, y, around = (
            v if v is None else with_neighbours(v, layout.neighbours, blocks)
            for v in (*given.data[:2], layout.weights)
        )
        given = Weighted(Data(X, y, given.data.labels), around)
    results = blocks.map(_fit_block, job, _Each(given, replicates.get(REPLICATE)))
    coords = inputs.cell_coords | replicates
    models = xr.DataArray(blocks.take(results, "model", {}, object), coords)
    return models if is_lazy else models.compute()


def _fit_block(job: Training, block: Block[_Each]) -> dict[str, Array]:
    (given, replicates), labels, size = block.inputs, block.inputs.given.data.labels, 1
    if given.data.X.ndim == 4:
        size = given.data.X.shape[1]
        X, y, weights = (
            v if v is None else v.reshape(-1, *v.shape[2:]) for v in (*given.data[:2], given.weights)
        )
        given = Weighted(Data(X, y, {name: values.repeat(size) for name, values in labels.items()}), weights)
    rows, models, design = job.rules.read(given.data), np.empty(block.n_cells, object), job.design
    n_times = len(design.clock.steps)
    whole = np.arange(n_times).tobytes()  # one object, which is hashed once

    # Most cells have their rows at the same times, so these are looked up by the times' bytes.
    @lru_cache(256)
    def splits_of(times: tuple[bytes, ...], replicate: int) -> Splits | None:
        counts = np.bincount(np.frombuffer(b"".join(times), np.intp), minlength=n_times)
        return design.splits(counts, replicate)

    season_of = lru_cache(256)(lambda times: design.clock.season_of(np.frombuffer(times, np.intp)))
    for cell, key in enumerate(cell_keys(labels, len(models)).tolist()):
        around = [given.samples(rows, cell * size + k) for k in range(size)]
        own, cells = around[size // 2], [each for each in around if len(each.times)]
        times = tuple(whole if len(each.times) == n_times else each.times.tobytes() for each in around)
        status = job.rules.status(own.target, len(own.times))
        if size > 1 and status == Status.TOO_FEW_SAMPLES:  # the neighbours may make up for it
            status = Status.EXPLAINED
        replicate = () if replicates is None else (int(replicates[cell]),)
        splits = None if status else splits_of(times, sum(replicate))
        if splits is None:
            models[cell] = CellModel(status=status or Status.TOO_FEW_SAMPLES)
            continue
        if job.later:  # a view would keep the whole block alive
            cells = [each._replace(rows=each.rows.copy(), target=each.target.copy()) for each in cells]
        fit = partial(
            _fit_cell,
            job,
            cells,
            splits,
            season_of(times[size // 2]),
            (design.seed, STREAM, key, *replicate),
        )
        try:
            models[cell] = CellModel(pending=fit) if job.later else fit()
        except Exception as error:
            raise failure("Fitting", labels, cell, error) from error
    return {"model": models}


def _fit_cell(
    job: Training, cells: list[Samples], splits: Splits, season: Season, key: tuple[int, ...]
) -> CellModel:
    return job.model(cells, splits, job.learn(cells, splits, range(len(splits.trains)), key), season=season)
