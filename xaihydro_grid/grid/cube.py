"""Building a cube: align the inputs with the model, declare the outputs, map the engine over blocks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..labels import axes
from ..labels.align import align_cells
from ..labels.time import (
    calendar,
    clock_of,
    mismatch,
    months,
    positions_in,
    recognise,
    steps_per_year,
    time_steps,
)
from ..methods.base import GridSample, Method, Output
from ..methods.cell import Setup
from . import outputs as declared
from .blocks import Blocks, Slot, read_after
from .cells import text_key
from .engine import Explanation, Given, Reference, Task, explain_block
from .inputs import Inputs
from .model_grid import ModelGrid
from .nests import leaves
from .references import GridDraw, given_reference, global_reference
from .rows import RowRules
from .status import Status, status_attrs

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
    explains: bool = True,
) -> xr.Dataset:
    """Unless it ``explains``, a model answers even out of its season, or after a failed fit."""
    given_order = axes.features(inputs.X)
    inputs = model.arrange(inputs) if model else inputs
    setup, clock, y = _setup(model, inputs), clock_of(inputs.X[inputs.time]), inputs.y
    rules = RowRules(setup.features, "y" if y is None else str(y.name or "y"), missing, min_samples)
    methods, references, sources = _references(methods, inputs)
    each = declared.declare(
        methods, setup, None if y is None else y.attrs.get("long_name", y.name or "target")
    )
    tasks = [
        Task(method, outputs, text_key(type(method).__name__), reference)
        for method, outputs, reference in zip(methods, each, references, strict=True)
    ]
    outputs = declared.distinct(methods, each)
    labels = declared.axis_labels(outputs, setup)
    sizes = {"time": setup.n_times} | {dim: len(values) for dim, values in labels.items()}
    slots = {o.name: Slot(tuple(sizes[dim] for dim in o.dims), _dtype(o, inputs), o.per_row) for o in outputs}
    job = Explanation(
        setup, tasks, rules, seed, slots, model and model.target_class, clock if explains else None
    )

    masks, models = tuple(_mask(mask, inputs) for mask in where), _models(model, inputs, methods)
    given = Given(inputs.data(), masks, models, tuple(s for s in sources if isinstance(s, xr.Variable)))
    blocks = _plan_blocks(job, given, inputs, model.seconds_per_fit if model else 0)
    pooled = models[0] if model and not model.cells.ndim else None
    backgrounds = tuple(
        global_reference(inputs, blocks, GridDraw(rules, clock, source.size, seed), pooled)
        if isinstance(source, GridSample)
        else source
        for source in sources
    )
    shared = [v.data for v in (*models, *backgrounds) if not v.ndim and v.chunks is not None]
    given = Given(read_after(shared, given.data), masks, models, backgrounds)
    only = [
        blocks.any_per_block(mask.any(set(mask.dims) & {inputs.time}))
        for mask in masks
        if mask.chunks is None
    ]
    blocks = blocks.with_outputs(slots)
    results = blocks.map(explain_block, job, given, np.logical_and.reduce(only) if only else None)

    variables = {"status": blocks.take(results, "status", {}, np.int8, Status.NOT_SELECTED)}
    variables["status"].attrs = status_attrs()
    for output in outputs:
        dims = {inputs.time if dim == "time" else dim: sizes[dim] for dim in output.dims}
        variables[output.name] = blocks.take(results, output.name, dims, slots[output.name].dtype)
        variables[output.name].attrs = declared.attributes(output)
    cube = _labelled(variables, inputs, setup, labels)
    order = sorted(range(len(setup.features)), key=lambda column: given_order.index(setup.features[column]))
    if order != sorted(order):
        cube = cube.isel(feature=order, feature_2=order, missing_dims="ignore")
    return cube


def _setup(model: ModelGrid | None, inputs: Inputs) -> Setup:
    time, X = inputs.X[inputs.time], inputs.X
    trained = model.times if model else None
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
        training_positions=np.full(time.size, -1) if trained is None else recognise(time, trained)[0],
        can_relearn=bool(model and model.refit),
    )


def _mask(mask: xr.DataArray, inputs: Inputs) -> xr.Variable:
    """One ``where`` mask on the cells and times of X. Times that it lacks are not selected."""
    if not isinstance(mask, xr.DataArray) or mask.dtype != bool or "feature" in mask.dims:
        raise ValueError(
            "where must be a boolean DataArray over cells, time or both, such as land_fraction > 0.5."
        )
    mask = align_cells(mask, inputs.X, what="where", of="X", dim=inputs.time)
    own = axes.time_of(mask, inputs.time)
    time, variable = inputs.X[inputs.time], mask.variable.to_base_variable()
    if own is None:
        return variable
    if own in mask.coords and not mask[own].to_index().equals(time.to_index()):
        if calendar(time) != calendar(mask[own]):
            raise ValueError(f"X and where have {mismatch(time, mask[own])}.")
        found = positions_in(time, mask[own])
        variable = variable.isel({own: np.maximum(found, 0)}) & xr.Variable([own], found >= 0)
    elif mask.sizes[own] != time.size:
        raise ValueError(f"where has {mask.sizes[own]} times and X has {time.size}. Label its time axis.")
    return xr.Variable([inputs.time if dim == own else dim for dim in variable.dims], variable.data)


def _models(model: ModelGrid | None, inputs: Inputs, methods: Sequence[Method]) -> tuple[xr.Variable, ...]:
    """The model on the cells of X, and then its refits if a method needs them."""
    grids = [model.cells] if model else []
    if model and model.refit and any(method.needs_relearned for method in methods):
        grids += map(model.refit, range(model.n_features or 0))
    return tuple(
        align_cells(cells, inputs.X, what="The model", of="X", dim=inputs.time).variable for cells in grids
    )


def _references(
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
            sources += [wanted] * (wanted not in samples)
        elif wanted is not None:
            rows, clock = given_reference(wanted, inputs)
            method, reference = (
                method.without_reference(rows.shape[-2]),
                Reference(len(sources), rows.ndim == 2, clock),
            )
            sources.append(rows)
        light.append(method)
        references.append(reference)
    return light, references, sources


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
    if seconds_per_fit and given.models[0].ndim:
        together = [dim for dim in inputs.cells if dim not in given.models[0].dims]  # or each would fit anew
        seconds += seconds_per_fit * len(given.models)
    arrays = [*inputs.arrays, *map(xr.DataArray, leaves((given.where, given.models, given.references)))]
    return Blocks.of(inputs.time, arrays, inputs.cells, cell_bytes, seconds, together)


def _labelled(
    variables: dict[str, xr.Variable], inputs: Inputs, setup: Setup, labels: dict[str, list[Any]]
) -> xr.Dataset:
    X = inputs.X
    if clash := [name for name in (*labels, *variables) if name != "feature" and name in X.dims]:
        raise ValueError(f"X has a dimension called {clash[0]!r}, which the results need. Rename it.")
    coordinates = {
        name: coordinate.variable.copy(deep=False)
        for name, coordinate in X.coords.items()
        if "feature" not in coordinate.dims and name not in variables
    }
    for coordinate in coordinates.values():  # the bounds stay behind in the input's Dataset
        coordinate.attrs = {key: value for key, value in coordinate.attrs.items() if key != "bounds"}
        coordinate.encoding = {}
    if not axes.is_time(X[inputs.time]):  # named by dim=, so mark it for figures and analyses
        coordinates[inputs.time] = X[inputs.time].assign_attrs(axis="T").variable
    for dim, values in labels.items():
        coordinates[dim] = xr.Variable(dim, np.array(values, object if isinstance(values[0], str) else None))
    coordinates["feature_driver" if "driver" in labels else "driver"] = xr.Variable(
        "feature", np.array(setup.drivers, object)
    )
    coordinates["feature_units"] = xr.Variable("feature", np.array(setup.feature_units, object))
    for name in [name for name, coordinate in X.coords.items() if axes.is_grid_mapping(coordinate)][:1]:
        for variable in variables.values():
            variable.attrs["grid_mapping"] = str(name)
    return xr.Dataset(variables, coordinates)
