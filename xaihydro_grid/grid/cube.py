"""Building a cube: align the inputs with the model, declare the outputs, map the engine over blocks."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..labels import axes
from ..labels.align import align_cells
from ..labels.baselines import marked
from ..labels.phases import anniversaries, timing_of
from ..labels.time import clock_of, months, steps_per_year, time_steps
from ..methods.base import GridSample, Method, Output
from ..methods.cell import Setup
from . import outputs as declared
from .blocks import Blocks
from .cells import text_key
from .engine import Explanation, Given, Task, explain_block
from .halos import by_region
from .histories import check_memory
from .inputs import Inputs
from .layouts import regions_of, windows_of
from .model_grid import REGION, ModelGrid
from .nests import leaves
from .rechunk import read_after
from .references import GridDraw, find_references, global_reference
from .regional import regional_statistics
from .rows import RowRules
from .status import Status, status_attrs
from .tasks import Slot

#: The rough time of one prediction, which only sizes the blocks.
_PREDICTION_SECONDS = {"trees": 1e-6, "linear": 1e-8, "black box": 2e-6}


def build_cube(
    model: ModelGrid | None,
    inputs: Inputs,
    methods: Sequence[Method],
    *,
    missing: str,
    where: Sequence[xr.DataArray] = (),
    min_samples: int = 2,
    seed: int = 0,
    per: Any = "cell",
    explains: bool = True,
) -> xr.Dataset:
    """Unless it ``explains``, a model answers even out of its season, or after a failed fit."""
    given_order = axes.features(inputs.X)
    inputs = model.arrange(inputs) if model else inputs
    regions = regions_of(per, inputs)
    scope = "region" if regions else per
    masks = tuple(_mask(mask, inputs) for mask in where)
    setup = _setup(model, inputs, scope != "cell", any(inputs.time in mask.dims for mask in masks))
    clock, y = clock_of(inputs.X[inputs.time]), inputs.y
    rules = RowRules(
        setup.features, "y" if y is None else str(y.name or "y"), missing, min_samples, inputs.vetted
    )
    if model and model.traits.memory:
        check_memory(model.traits.memory, setup, methods, inputs)
    methods, references, sources = find_references(methods, inputs)
    each = declared.declare(
        methods, setup, None if y is None else y.attrs.get("long_name", y.name or "target")
    )
    outputs = declared.distinct(methods, each)
    labels = declared.axis_labels(outputs, setup)
    sizes = {"time": setup.n_times} | {dim: len(values) for dim, values in labels.items()}

    def explanation(chosen: Callable[[Output], bool], more: dict[str, Output]) -> Explanation:
        """The work that gives some of the outputs."""
        tasks = [
            Task(method, own | more, text_key(type(method).__name__), reference)
            for method, named, reference in zip(methods, each, references, strict=True)
            if (own := {key: output for key, output in named.items() if chosen(output)})
        ]
        slots = {
            o.name: Slot(tuple(sizes[dim] for dim in o.dims), _dtype(o, inputs), o.per_row)
            for task in tasks
            for o in task.outputs.values()
        }
        return Explanation(
            setup, tasks, rules, seed, slots, model and model.target_class, clock if explains else None
        )

    job = explanation(lambda output: output.per_row or output.of_record or scope == "cell", {})
    given, blocks = _given(job, model, inputs, methods, masks, sources)
    variables = _per_cell(job, given, blocks, inputs.time)
    regional = explanation(lambda output: not (output.per_row or output.of_record), declared.row_counts())
    if scope != "cell" and regional.tasks:
        variables |= regional_statistics(
            regional, blocks, given, inputs, regions, bool(model and model.is_per_cell)
        )
        outputs += declared.row_counts().values()
        labels |= {"region": list(regions.names)} if regions else {}
    for output in outputs:
        variables[output.name].attrs = declared.attributes(output, scope)
    cube = declared.labelled_cube(variables, inputs, setup, labels)
    order = sorted(range(len(setup.features)), key=lambda column: given_order.index(setup.features[column]))
    if order != sorted(order):
        cube = cube.isel(feature=order, feature_2=order, missing_dims="ignore")
    return cube


def _given(
    job: Explanation,
    model: ModelGrid | None,
    inputs: Inputs,
    methods: Sequence[Method],
    masks: tuple[xr.Variable, ...],
    sources: list[xr.Variable | GridSample],
) -> tuple[Given, Blocks]:
    """All the arrays of a run, and the blocks to cut them into."""
    models = _models(model, inputs, methods)
    given = Given(
        inputs.data(),
        masks,
        models,
        tuple(s for s in sources if isinstance(s, xr.Variable)),
        _places(model, inputs),
    )
    blocks = _plan_blocks(job, given, inputs, model.seconds_per_fit if model and model.is_per_cell else 0)
    pooled = models[0] if model and not model.cells.ndim else None
    backgrounds = tuple(
        global_reference(inputs, blocks, GridDraw(job.rules, job.clock, source.size, job.seed), pooled)  # type: ignore[arg-type]
        if isinstance(source, GridSample)
        else source
        for source in sources
    )
    # Every block waits for these, which have read all the data.
    first = [*(() if not model or model.is_per_cell else models), *(v for v in backgrounds if not v.ndim)]
    data = read_after([v.data for v in first if v.chunks is not None and REGION not in v.dims], given.data)
    if model and model.regions is not None:
        codes = align_cells(
            model.regions, inputs.X, what="The model's regions", of="X", dim=inputs.time
        ).variable
        models = tuple(by_region(each, codes, blocks) for each in models)
    return given._replace(data=data, models=models, references=backgrounds), blocks


def _per_cell(job: Explanation, given: Given, blocks: Blocks, time: Hashable) -> dict[str, xr.Variable]:
    only = [
        blocks.any_per_block(mask.any(set(mask.dims) & {time})) for mask in given.where if mask.chunks is None
    ]
    blocks = blocks.with_outputs(job.slots)
    given = given if job.tasks else given._replace(models=())  # no cell is fitted for its status alone
    results = blocks.map(explain_block, job, given, np.logical_and.reduce(only) if only else None)
    variables = {"status": blocks.take(results, "status", {}, np.int8, Status.NOT_SELECTED)}
    variables["status"].attrs = status_attrs()
    for output in (output for task in job.tasks for output in task.outputs.values()):
        slot = job.slots[output.name]
        dims = {
            time if dim == "time" else dim: size for dim, size in zip(output.dims, slot.shape, strict=True)
        }
        if output.name not in variables:
            variables[output.name] = blocks.take(results, output.name, dims, slot.dtype)
    return variables


def _setup(model: ModelGrid | None, inputs: Inputs, pools_cells: bool, selects_times: bool) -> Setup:
    time, X = inputs.X[inputs.time], inputs.X
    positions, validation = model.recognise(time) if model else (np.full(time.size, -1), None)
    in_sample = {"in sample": (positions >= 0) | (positions < 0).all(), "unrecognised": positions < 0}
    target_units = model.units if model and model.units else "" if inputs.y is None else axes.units(inputs.y)
    return Setup(
        features=tuple(axes.features(X)),
        drivers=tuple(axes.drivers(X)),
        feature_units=tuple(axes.feature_units(X)),
        categorical=model.traits.categorical if model else (),
        target_units=target_units,
        model=model.traits if model else None,
        steps=time_steps(time),
        months=months(time),
        steps_per_year=steps_per_year(time),
        timing=(timing := timing_of(time)),
        anniversaries=anniversaries(time, timing),
        training_positions=positions,
        can_relearn=bool(model and model.refit),
        windows=_windows(model, time) if model else None,
        pools_cells=pools_cells,
        selects_times=selects_times,
        target_is_anomaly=inputs.y is not None and bool(marked(inputs.y)),
        in_sample=in_sample.get(validation or ""),
    )


def _windows(model: ModelGrid, time: xr.DataArray) -> Any:
    years, (first, last) = model.provenance.get("window"), model.provenance.get("years", (0, 0))
    windows = windows_of(time, years, first)
    if years and windows is not None and not np.isin(windows, range((last - first) // years + 1)).any():
        raise ValueError(
            f"The windows' models answer for the years from {first} to {last}, and X has none of them. "
            "For other years, fit without window=."
        )
    return windows


def _places(model: ModelGrid | None, inputs: Inputs) -> xr.Variable | None:
    """Each cell's space fold. Cells that the model never had are new places."""
    if model is None or (places := model.places) is None:
        return None
    return align_cells(
        places, inputs.X, what="The model's space folds", of="X", dim=inputs.time, absent=-1
    ).variable


def _mask(mask: xr.DataArray, inputs: Inputs) -> xr.Variable:
    """One ``where`` mask on the cells and times of X. Times that it lacks are not selected."""
    if not isinstance(mask, xr.DataArray) or mask.dtype != bool or "feature" in mask.dims:
        raise ValueError(
            "where must be a boolean DataArray over cells, time or both, such as land_fraction > 0.5."
        )
    return inputs.on_rows(mask, "where", False)


def _models(model: ModelGrid | None, inputs: Inputs, methods: Sequence[Method]) -> tuple[xr.Variable, ...]:
    """The model on the cells of X, and then its refits if a method needs them."""
    grids = [model.cells] if model else []
    if model and model.refit and any(method.needs_relearned for method in methods):
        grids += map(model.refit, range(model.n_features or 0))
    return tuple(
        align_cells(cells, inputs.X, what="The model", of="X", dim=inputs.time, keep=(REGION,)).variable
        for cells in grids
    )


def _dtype(output: Output, inputs: Inputs) -> Any:
    """The large outputs are as precise as X; the rest are float64."""
    return inputs.X.dtype if "time" in output.dims and len(output.dims) > 1 else np.dtype(float)


def _plan_blocks(job: Explanation, given: Given, inputs: Inputs, seconds_per_fit: float) -> Blocks:
    setup = job.setup
    cell_bytes: float = inputs.cell_bytes + sum(
        math.prod(s.shape) * s.dtype.itemsize for s in job.slots.values()
    )
    cell_bytes += sum(v.nbytes / math.prod(v.shape[:-2]) for v in given.references if v.ndim > 2)
    predictions = setup.n_times * sum(task.method.predictions_per_row(setup) for task in job.tasks)
    seconds = predictions * _PREDICTION_SECONDS[setup.model.kind if setup.model else "trees"]
    together = []
    if seconds_per_fit:
        together = [dim for dim in inputs.cells if dim not in given.models[0].dims]  # or each would fit anew
        seconds += seconds_per_fit * len(given.models)
    arrays = [
        *inputs.arrays,
        *map(xr.DataArray, leaves((given.where, given.models, given.references, given.places))),
    ]
    return Blocks.of(inputs.time, arrays, inputs.cells, cell_bytes, seconds, together)
