"""Building a cube: align the inputs with the model, declare the outputs, map the engine over blocks."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import xarray as xr
from dask.graph_manipulation import bind

from ..labels import axes
from ..labels.align import align_cells
from ..labels.time import calendar, mismatch, months, positions_in, steps_per_year, time_steps
from ..methods.background import Reference
from ..methods.base import Method, Output
from ..methods.cell import Setup
from .blocks import Blocks
from .engine import FEATURE_VALUE, OBSERVED, Job, Task, explain_block
from .inputs import Inputs
from .rechunk import IN_MEMORY_BYTES
from .references import given_reference, global_reference
from .rows import RowRules
from .status import Status, status_attrs

if TYPE_CHECKING:
    from .model import Model

#: The rough time of one prediction, which only sizes the blocks.
_PREDICTION_SECONDS = {"trees": 1e-6, "linear": 1e-8, "black box": 2e-6}


def build_cube(
    model: "Model | None",
    inputs: Inputs,
    methods: Sequence[Method],
    *,
    where: Sequence[xr.DataArray],
    missing: str,
    min_samples: int,
    seed: int,
) -> xr.Dataset:
    given_order = axes.features(inputs.X)
    if model:
        inputs = model.arrange(inputs)
    setup = _setup(model, inputs)
    rules = RowRules(
        setup.features, "y" if inputs.y is None else str(inputs.y.name or "y"), missing, min_samples
    )

    extras = {f"where{k}": _mask(mask, inputs) for k, mask in enumerate(where)}
    if model:
        relearn = setup.can_relearn and any(method.needs_relearned for method in methods)
        for k, cells in enumerate([model.cells, *(model.relearned() if relearn else ())]):
            extras[f"model{k}"] = align_cells(
                cells, inputs.X, what="The model", of="X", dim=inputs.time
            ).variable
    tasks = []
    for k, method in enumerate(methods):
        background, name, shared = getattr(method, "background", None), None, True
        if isinstance(background, xr.DataArray):
            extras[name := f"reference{k}"] = rows = given_reference(background, inputs)
            method, shared = replace(method, background=Reference(rows.shape[-2])), rows.ndim == 2  # type: ignore[type-var]
        elif background == "global":
            name = f"global{method.background_size}"  # type: ignore[attr-defined]
        tasks.append(_with_inputs_kept(Task.of(method, setup, name, bool(name) and shared), setup, inputs))

    outputs = _distinct_outputs(tasks)
    labels = _axis_labels(outputs, setup)
    sizes = {"time": setup.n_times} | {dim: len(values) for dim, values in labels.items()}
    arrays = {
        o.name: (tuple(sizes[dim] for dim in o.dims), _dtype(o, inputs), "time" in o.dims) for o in outputs
    }
    job = Job(setup, tasks, rules, seed, arrays, model.target_class if model else None)

    blocks = _plan_blocks(job, model, inputs, extras)
    for name in {task.reference for task in tasks if task.reference and task.reference not in extras}:
        extras[name] = global_reference(inputs, rules, blocks, int(name.removeprefix("global")), seed)
    selected = [mask for name, mask in extras.items() if name.startswith("where") and mask.chunks is None]
    only = [
        blocks.any_per_block(mask.any([inputs.time]) if inputs.time in mask.dims else mask)
        for mask in selected
    ]
    blocks = blocks.with_outputs(arrays)
    results = blocks.map(
        explain_block,
        job,
        _after_shared(inputs.variables(), extras)
        | dict(sorted(extras.items(), key=lambda item: (len(item[0]), item[0]))),
        token=([task.method for task in tasks], vars(setup), rules, seed, job.target_class),
        only=np.logical_and.reduce(only) if only else None,
    )

    variables = {"status": blocks.take(results, "status", {}, np.int8, Status.NOT_SELECTED)}
    variables["status"].attrs = status_attrs()
    for output in outputs:
        dims = {inputs.time if dim == "time" else dim: sizes[dim] for dim in output.dims}
        variables[output.name] = blocks.take(results, output.name, dims, arrays[output.name][1])
        variables[output.name].attrs = {
            "long_name": output.long_name,
            **({"units": output.units} if output.units else {}),
            **output.attrs,
        }
    cube = _labelled(variables, inputs, setup, labels)
    order = sorted(range(len(setup.features)), key=lambda column: given_order.index(setup.features[column]))
    if order != sorted(order):
        cube = cube.isel(feature=order, feature_2=order, missing_dims="ignore")
    return cube


def _setup(model: "Model | None", inputs: Inputs) -> Setup:
    time, X = inputs.X[inputs.time], inputs.X
    trained = model.times if model else None
    comparable = trained is not None and calendar(trained) == calendar(time)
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
        training_positions=positions_in(time, trained)
        if trained is not None and comparable
        else np.full(time.size, -1),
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


def _with_inputs_kept(task: Task, setup: Setup, inputs: Inputs) -> Task:
    """Figures are made from cubes alone, so per-row results bring the rows' own values along."""
    kept = []
    if any(output.dims[:2] == ("time", "feature") for output in task.outputs):
        kept.append(Output(FEATURE_VALUE, ("time", "feature"), "feature value"))
    if inputs.y is not None and any("time" in output.dims for output in task.outputs):
        name = inputs.y.attrs.get("long_name", inputs.y.name or "target")
        kept.append(Output(OBSERVED, ("time",), f"observed {name}", setup.target_units))
    return replace(task, outputs=[*task.outputs, *kept])


def _distinct_outputs(tasks: Sequence[Task]) -> list[Output]:
    """Different methods may declare the very same output, and then share it."""
    found: dict[str, tuple[Output, type]] = {}
    for task in tasks:
        for output in task.outputs:
            earlier, owner = found.get(output.name, (output, object))
            if earlier != output or owner is type(task.method) or output.name == "status":
                raise ValueError(
                    f"Two methods would both give {output.name!r}. Explain them in separate calls."
                )
            if "time" in output.dims[1:]:
                raise ValueError(f"'time' must be the first dimension of the output {output.name!r}.")
            found[output.name] = output, type(task.method)
    return [output for output, _ in found.values()]


def _axis_labels(outputs: Sequence[Output], setup: Setup) -> dict[str, list[Any]]:
    labels: dict[str, list[Any]] = {"feature": list(setup.features)}
    for output in outputs:
        known = {"feature": setup.features, "feature_2": setup.features, **output.axes}
        for dim in set(output.dims) - {"time"}:
            if dim not in known or labels.setdefault(dim, list(known[dim])) != list(known[dim]):
                raise ValueError(
                    f"The output {output.name!r} must give labels for {dim!r} in axes, the same as any "
                    "other output's."
                )
    return dict(sorted(labels.items()))


def _dtype(output: Output, inputs: Inputs) -> Any:
    """The large outputs are as precise as X; the rest are float64."""
    return inputs.X.dtype if "time" in output.dims and len(output.dims) > 1 else np.dtype(float)


def _plan_blocks(job: Job, model: "Model | None", inputs: Inputs, extras: dict[str, xr.Variable]) -> Blocks:
    setup = job.setup
    cell_bytes: float = inputs.cell_bytes + sum(
        math.prod(shape) * dtype.itemsize for shape, dtype, _ in job.arrays.values()
    )
    cell_bytes += sum(
        v.nbytes / math.prod(v.shape[:-2])
        for name, v in extras.items()
        if name.startswith("reference") and v.ndim > 2
    )
    predictions = setup.n_times * sum(task.method.predictions_per_row(setup) for task in job.tasks)
    seconds = predictions * _PREDICTION_SECONDS[setup.model.kind if setup.model else "trees"]
    together = []
    if model and model.seconds_per_fit and model.cells.ndim:
        together = [dim for dim in inputs.cells if dim not in extras["model0"].dims]  # or each would fit anew
        seconds += model.seconds_per_fit * sum(name.startswith("model") for name in extras)
    arrays = [*inputs.arrays, *map(xr.DataArray, extras.values())]
    return Blocks.of(inputs.time, arrays, inputs.cells, cell_bytes, seconds, together)


def _after_shared(
    variables: dict[Hashable, xr.Variable], extras: dict[str, xr.Variable]
) -> dict[Hashable, xr.Variable]:
    """Read the data anew after a pooled fit or a global sample, rather than hold every block till then."""
    shared = [
        variable.data
        for variable in extras.values()
        if not variable.ndim and variable.chunks is not None and variable.dtype == object
    ]
    large = {name: v for name, v in variables.items() if v.chunks is not None and v.nbytes > IN_MEMORY_BYTES}
    if not shared or not large:
        return variables
    seed = dask.base.tokenize([array.name for array in shared])
    bound = bind([variable.data for variable in large.values()], shared, seed=seed)
    return variables | {
        name: xr.Variable(v.dims, data) for (name, v), data in zip(large.items(), bound, strict=True)
    }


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
