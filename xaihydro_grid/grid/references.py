"""Backgrounds that come from outside a cell's own record: a sample of the grid, or the user's rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from ..kernels.jit import Array
from ..labels import axes
from ..labels.align import align_cells
from ..labels.area import known_weights
from ..labels.baselines import require_same_baseline
from ..labels.cf import as_meant
from ..labels.time import clock_of
from ..labels.units import require_same_units
from ..methods.base import GridSample, Method
from ..models.seasons import Clock
from .blocks import Blocks
from .cells import cell_keys
from .designs import without_replicates
from .engine import Reference
from .inputs import Data, Inputs
from .rows import RowRules
from .tasks import Block, boxed


def _given_reference(reference: xr.DataArray, inputs: Inputs) -> tuple[xr.Variable, Clock | None]:
    """The user's background as ([cells], sample, feature), with the features of X; and its dates."""
    if "feature" not in reference.dims:
        raise ValueError(
            "The background must have a 'feature' dimension. Build it with xg.predictors, like X."
        )
    reference, features = as_meant(reference, "The background", inputs.time), axes.features(inputs.X)
    if "feature" in reference.coords and "feature" in inputs.X.coords:
        if absent := [name for name in features if name not in axes.features(reference)]:
            raise ValueError(f"The background lacks the feature {absent[0]!r}. Build it like X.")
        reference = reference.isel(feature=[axes.features(reference).index(name) for name in features])
    elif reference.sizes["feature"] != len(features):
        raise ValueError(
            f"The background has {reference.sizes['feature']} features, but X has {len(features)}."
        )
    for name, given, expected in zip(
        features, axes.feature_units(reference), axes.feature_units(inputs.X), strict=True
    ):
        require_same_units(f"the background's {name}", given, expected, "X")
    require_same_baseline(inputs.X, reference, inputs.X[inputs.time])

    sample = inputs.time if inputs.time in reference.dims else axes.find_time(reference)
    if sample is None:
        others = [
            d
            for d in reference.dims
            if d not in (*inputs.cells, "feature") and not axes.position_role(reference[d])
        ]
        sample = others[0] if others else "sample"
        reference = reference if others else reference.expand_dims(sample)
    if not reference.size:
        raise ValueError("The background is empty. Check its selection.")
    if reference.ndim > 2:
        reference = align_cells(
            reference, inputs.X, what="The background", of="X", dim=inputs.time, keep=(sample,)
        )
    variable = reference.variable.transpose(..., sample, "feature")
    dtype = np.result_type(inputs.X.dtype, np.float32)
    clock = clock_of(reference[sample]) if axes.holds_dates(reference[sample]) else None
    return xr.Variable((*variable.dims[:-2], inputs.time, "feature"), variable.data.astype(dtype)), clock


class _Draw(NamedTuple):
    """Rows, with their weights and the times at which random clocks first call them."""

    clock: Array
    weight: Array
    rows: Array


class GridDraw(NamedTuple):
    rules: RowRules
    clock: Clock
    size: int
    seed: int


class _Drawn(NamedTuple):
    data: Data[Any]
    weight: Any
    #: A pooled model, which knows its cells' seasons.
    model: Any


def global_reference(
    inputs: Inputs, blocks: Blocks, draw: GridDraw, pooled: xr.Variable | None
) -> xr.Variable:
    """An area-weighted sample of the grid's rows, with replacement, as one boxed array.

    Each row has a random clock that rings at a rate of its cell's area, and the first ``size`` rings are
    the sample. A row's clock depends on its labels alone, so the sample does not depend on the chunks.
    """
    weights = known_weights(inputs.X)
    weight = xr.Variable((), 1.0) if weights is None else weights.variable
    draws = blocks.map(_draw_block, draw, _Drawn(inputs.data(), weight, pooled))
    merge, finish = partial(_merge, size=draw.size), partial(_finish, size=draw.size, seed=draw.seed)
    if isinstance(draws, np.ndarray):
        return xr.Variable((), finish(draws))
    if not draws.ndim:
        return xr.Variable((), draws.map_blocks(finish, meta=boxed(None)))
    return xr.Variable(
        (), da.reduction(draws, merge, finish, combine=merge, dtype=object, split_every=32, meta=boxed(None))
    )


def _earliest(draws: Sequence[_Draw], size: int) -> _Draw:
    joined = _Draw(*map(np.concatenate, zip(*draws, strict=True)))
    some = (
        np.argpartition(joined.clock, size)[:size]
        if len(joined.clock) > size
        else np.arange(len(joined.clock))
    )
    order = some[np.lexsort((joined.rows[some].sum(axis=1), joined.clock[some]))]
    return _Draw(*(field[order] for field in joined))


def _draw_block(job: GridDraw, block: Block[_Drawn]) -> _Draw:
    (rules, clock, size, seed), (data, weights, model) = job, block.inputs
    found = rules.read(data, wanted=weights > 0)
    in_season = found.usable.copy()
    fitted = None if model is None else model[0].fitted
    keys = cell_keys(without_replicates(data.labels), block.n_cells)
    has_seasons = bool(fitted and (fitted.season or fitted.own_seasons))
    for cell in np.flatnonzero(found.has_gaps | has_seasons).tolist():
        (own,), of_model = found.usable[cell].nonzero(), fitted.season_at(keys.item(cell)) if fitted else ()
        in_season[cell, own] = clock.within(of_model + found.season(cell, clock), own)
    cells, times = in_season.nonzero()
    rows = found.rows[np.arange(found.usable.shape[1]) < found.usable.sum(axis=1, keepdims=True)]
    rows = rows[in_season[found.usable]]
    salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    # Neighbours within a kilometre share a key, so a row's own values go into its hash too.
    content = np.nansum(rows.astype(np.float32), axis=1, dtype=float).view(np.uint64)
    labels = pd.util.hash_array(
        (cell_keys(data.labels, block.n_cells)[cells] ^ salt) + times.astype(np.uint64)
    )
    uniform = ((pd.util.hash_array(labels ^ content) >> np.uint64(11)) + 0.5) / 2**53
    weight = weights[cells].astype(float)
    return _earliest([_Draw(-np.log(uniform) / weight, weight, rows)], size)


def _merge(draws: Array, *, size: int, **_: Any) -> Array:
    return boxed(_earliest(draws.ravel().tolist(), size), (1,) * draws.ndim)


def _finish(draws: Array, *, size: int, seed: int, **_: Any) -> Array:
    """Let the clocks of the earliest rows ring again, which matters when the grid has few rows."""
    clock, weight, rows = _earliest(draws.ravel().tolist(), size)
    rng, rings, called = np.random.default_rng(seed), clock, np.arange(len(clock))
    while len(clock) and (len(rings) < size or clock.min() < rings.max()):
        clock = clock + rng.exponential(1 / weight)
        rings, called = np.append(rings, clock), np.append(called, np.arange(len(clock)))
        first = np.argsort(rings, kind="stable")[:size]
        rings, called = rings[first], called[first]
    return boxed(rows[called])


def find_references(
    methods: Sequence[Method], inputs: Inputs
) -> tuple[list[Method], list[Reference | None], list[xr.Variable | GridSample]]:
    """The methods less their arrays, where each finds its background, and those backgrounds."""
    light, references = [], []
    sources: list[Any] = []
    for method in methods:
        wanted, reference = method.needs_reference, None
        if isinstance(wanted, GridSample):
            samples = [source if isinstance(source, GridSample) else None for source in sources]
            reference = Reference(samples.index(wanted) if wanted in samples else len(sources), True)
            if wanted not in samples:  # methods that ask for the same sample share it
                sources.append(wanted)
        elif wanted is not None:
            rows, clock = _given_reference(wanted, inputs)
            method = method.without_reference(rows.shape[-2])
            reference = Reference(len(sources), rows.ndim == 2, clock)
            sources.append(rows)
        light.append(method)
        references.append(reference)
    return light, references, sources
