"""Fitting one model per cell, or one for the whole grid."""

import zlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..labels import axes
from ..labels.time import label, time_steps
from ..methods.base import require_count
from ..models.folds import Fitted
from ..models.training import Recipe, Samples, fresh_copy
from .blocks import Block, Blocks, boxed
from .cells import cell_keys, failure, recorded_seed, text_key
from .inputs import Inputs
from .model import Model
from .provenance import describe_estimator, plain
from .rows import RowRules, Rows, slabs, with_target
from .status import Status, require_explained

#: A pooled fit holds all its rows on one worker.
MAX_POOLED_VALUES = 2 * 10**9


@dataclass(frozen=True, eq=False)
class _Job:
    recipe: Recipe
    rules: RowRules
    seed: int
    shuffled: int | None
    #: Put each cell's fit off until it is needed, so that its model need not be kept.
    later: bool


def fit(
    estimator: Any,
    X: xr.DataArray,
    y: xr.DataArray,
    *,
    per: Literal["cell", "grid"] = "cell",
    cv: int | None = 5,
    gap: int | None = None,
    target_class: Any = None,
    missing: Literal["skip", "model"] = "skip",
    min_samples: int = 20,
    dim: Hashable | None = None,
    rng: Any = None,
) -> Model:
    """Fit an estimator to each cell, or to all cells pooled. Lazy if X or y is.

    Features and targets in very small or large units, such as kg m-2 s-1, are scaled by a power of two
    for the estimator and scaled back after. Data of ordinary scale reach it untouched.

    Parameters
    ----------
    estimator : object with ``fit`` and ``predict``
        It is copied, and left as it is.
    X, y : DataArray
        Predictors, with a ``feature`` dimension, and the target.
    per : {"cell", "grid"}
    cv : int or None
        The contiguous blocks of time. Each training time is then predicted and explained by the fold that did
        not see it, and any other time by the folds' mean. None fits once, on everything.
    gap : int, optional
        The time steps that training leaves out beside a block. By default the longest lag, and at least one.
    target_class : optional
        The class that a classifier predicts. It may be left out for a target of 0 and 1.
    missing : {"skip", "model"}
        Leave out rows with a missing predictor, or hand them to an estimator that routes NaN.
    min_samples : int
        Cells with fewer rows get no model.
    dim : str, optional
        The time dimension, where metadata does not tell it.
    rng : int or Generator, optional
        Seeds each copy of an estimator whose ``random_state`` is None.

    Returns
    -------
    Model
    """
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise TypeError(
            f"fit needs an estimator, such as RandomForestRegressor(), not {estimator!r}. "
            "For a fitted model use wrap."
        )
    if per not in ("cell", "grid"):
        raise ValueError(f'per must be "cell" or "grid", not {per!r}.')
    if y is None:
        raise ValueError("fit needs a target.")
    inputs = Inputs.of(X, y, dim)
    time, features = inputs.X[inputs.time], tuple(axes.features(inputs.X))
    gap = max(1, *map(int, axes.feature_labels(X, "feature_reach", ["0"]))) if gap is None else gap
    require_count("gap", gap, 0)
    if cv is not None:
        require_count("cv", cv, 2)
    if per == "grid" and inputs.X.size > MAX_POOLED_VALUES:
        raise ValueError(
            f"A pooled fit would gather {inputs.X.size:,} values; the limit is {MAX_POOLED_VALUES:,}. "
            "Fit on a subset of the cells, and explain them all."
        )
    recipe = Recipe(fresh_copy(estimator), features, cv, gap, time_steps(time), target_class)
    traits, seed = recipe.traits, recorded_seed(rng)
    if target_class is not None and not traits.classifier:
        raise ValueError(f"target_class is for classifiers, which {type(estimator).__name__} is not.")
    rules = RowRules(features, str(y.name or "y"), missing, min_samples)
    lazy = any(array.chunks is not None for array in inputs.arrays)
    seconds = recipe.rough_seconds

    def cells(shuffled: int | None, later: bool = True) -> xr.DataArray:
        job = _Job(recipe, rules, seed, shuffled, later)
        token = (
            dask.base.tokenize(recipe.estimator),
            cv,
            gap,
            recipe.steps,
            target_class,
            rules,
            seed,
            shuffled,
            later,
        )
        return _fit_pooled(job, inputs, token) if per == "grid" else _fit_each(job, inputs, token, seconds)

    fitted = cells(None, later=lazy)
    if not lazy:
        require_explained(xr.DataArray([cell if type(cell) is Status else 0 for cell in fitted.values.flat]))
    chosen = (1 if target_class is None else target_class) if traits.classifier else None
    provenance = describe_estimator(estimator) | plain(
        {"kind": traits.kind, "link": traits.link, "per": per, "cv": cv, "gap": gap, "seed": seed}
        | {
            "target": y.name,
            "period": [label(time, 0), label(time, -1)],
            "missing": missing,
            "min_samples": min_samples,
        }
        | ({"target_class": chosen} if traits.classifier else {})
    )
    return Model(
        fitted,
        traits,
        provenance,
        features if "feature" in X.coords else None,
        len(features),
        dict(zip(features, axes.feature_units(inputs.X), strict=True)),
        "1" if traits.classifier else axes.units(y),
        chosen,
        times=time.reset_coords(drop=True) if cv else None,
        refit=cells,
        seconds_per_fit=seconds if lazy else 0.0,
    )


def _fit_each(job: _Job, inputs: Inputs, token: Any, seconds: float) -> xr.DataArray:
    blocks = Blocks.of(inputs.time, inputs.arrays, inputs.cells, inputs.cell_bytes, seconds)
    results = blocks.map(_fit_block, job, inputs.variables(), token=token)
    return xr.DataArray(blocks.take(results, "model", {}, object), inputs.cell_coords)


def _samples(job: _Job, rows: Rows, cell: int, key: int) -> Samples:
    X, times, y = with_target(*rows.of(cell))
    return Samples(X, y, times, (job.seed, text_key("fit"), key))


def _gather(job: _Job, block: Block) -> list[Samples]:
    rows = job.rules.read(block)
    return [_samples(job, rows, cell, key) for cell, key in enumerate(cell_keys(block).tolist())]


def _folds(job: _Job, data: Samples) -> tuple[int, ...] | Status:
    """The edges of the folds, or why there can be no model."""
    if status := job.rules.status(data.target, len(data.rows)):
        return status
    edges = job.recipe.edges(data.positions)
    return Status.TOO_FEW_SAMPLES if edges is None else edges


def _fit_cell(job: _Job, data: Samples) -> Fitted | Status:
    edges = _folds(job, data)
    if isinstance(edges, Status):
        return edges
    return Fitted(
        tuple(job.recipe.fit_fold(data, edges, k, job.shuffled) for k in range(job.recipe.n_folds or 1)),
        edges,
    )


def _fit_block(job: _Job, block: Block) -> dict[str, Array]:
    parts = slabs({**block, "key": cell_keys(block)})
    return {"model": np.concatenate([_fit_slab(job, part) for part in parts])}


def _fit_slab(job: _Job, block: Block) -> Array:
    rows, models = job.rules.read(block), np.empty(len(block["X"]), object)
    if job.recipe.penalty is not None and job.shuffled is None and job.rules.missing == "skip":
        for stack in rows.stacks(np.flatnonzero(rows.usable.any(axis=1))):
            X, times, y = with_target(*rows.of(stack))
            if len(times) >= job.rules.min_samples and (edges := job.recipe.edges(times)) is not None:
                models[stack] = job.recipe.solve_stack(Samples(X, y, times, ()), edges)
    for cell in np.flatnonzero(~models.astype(bool)).tolist():
        data = _samples(job, rows, cell, block["key"].item(cell))
        try:
            models[cell] = partial(_fit_cell, job, data) if job.later else _fit_cell(job, data)
        except Exception as error:
            raise failure("Fitting", block, cell, error) from error
    return models


def _fit_pooled(job: _Job, inputs: Inputs, token: Any) -> xr.DataArray:
    blocks = Blocks.of(inputs.time, inputs.arrays, inputs.cells, inputs.cell_bytes)
    gathered = blocks.map(_gather, job, inputs.variables(), token=token)
    task = partial(dask.delayed, pure=blocks.lazy, traverse=False)
    held = dask.delayed(job, name=f"pooled-{dask.base.tokenize(token)}", traverse=False)
    data = task(_pool)(held, gathered)
    folds = [task(_fit_pooled_fold)(held, data, k) for k in range(job.recipe.n_folds or 1)]
    model = da.from_delayed(task(_assemble)(held, data, *folds), (), meta=boxed(None))
    return xr.DataArray(model if blocks.lazy else boxed(model.compute()[()]))


def _pool(job: _Job, gathered: Array) -> Samples:
    """All rows, with the cells in an order that no chunking or transposing changes."""
    cells = sorted(
        (cell for block in gathered.flat for cell in block),
        key=lambda cell: (cell.key, zlib.crc32(cell.target.data)),
    )
    rows, target, positions, _ = zip(*cells, strict=True)
    return Samples(
        np.concatenate(rows), np.concatenate(target), np.concatenate(positions), (job.seed, text_key("fit"))
    )


def _fit_pooled_fold(job: _Job, data: Samples, fold: int) -> Any:
    edges = _folds(job, data)
    return None if isinstance(edges, Status) else job.recipe.fit_fold(data, edges, fold, job.shuffled)


def _assemble(job: _Job, data: Samples, *folds: Any) -> Array:
    edges = _folds(job, data)
    return boxed(edges if isinstance(edges, Status) else Fitted(folds, edges))
