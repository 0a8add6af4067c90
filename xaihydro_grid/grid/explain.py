"""The one verb: explain a model over a grid."""

import inspect
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Literal

import xarray as xr

from ..labels import axes
from ..labels.baselines import marked
from ..labels.time import label
from ..methods.base import Method
from ..models.freezing import freeze
from .cells import recorded_seed
from .cube import build_cube
from .inputs import Inputs
from .model import Model
from .outputs import COUNTS
from .provenance import cube_attrs, describe_method
from .status import require_explained
from .wrap import wrap


def explain(
    model: Any,
    X: xr.DataArray,
    y: xr.DataArray | None = None,
    *,
    methods: Method | Sequence[Method],
    where: xr.DataArray | Sequence[xr.DataArray] | None = None,
    per: Literal["cell", "grid"] | xr.DataArray = "cell",
    missing: Literal["skip", "model"] = "skip",
    min_samples: int = 20,
    dim: Hashable | None = None,
    rng: Any = None,
) -> xr.Dataset:
    """Run methods on every cell, in one pass over the data.

    A cell's results do not depend on chunks, workers, the order of dimensions, or the other methods.

    Parameters
    ----------
    model : Model, anything that `wrap` takes, or None
        The model to explain. Use None for the importance measures that need no model.
    X : DataArray
        The predictors, with a ``feature`` dimension and a time dimension. All others are cell dimensions.
    y : DataArray, optional
        The target. Cells where it is entirely missing are not explained.
    methods : list of Method
        The methods to run, such as ``[xg.SHAP(), xg.ALE()]``.
    where : boolean DataArray, or a tuple of them that must all be true
        The cells or times to explain. Backgrounds still come from the whole record.
    per : "cell", "grid" or DataArray of labels
        Compute ALE, PDP, importance and skill over the rows of each cell, of the grid or of each region.
        The last two give static features curves and importance too. Per-row values are not affected.
    missing : {"skip", "model"}
        Whether rows with a missing predictor give NaN, or are passed to a model that can handle NaN.
    min_samples : int
        Cells with fewer rows than this get no statistics over time.
    dim : str, optional
        The time dimension, if the metadata do not identify it.
    rng : int or Generator, optional
        The source of randomness. It is reduced to one seed, which the cube records.

    Returns
    -------
    Dataset
        The cube, with the methods' variables and each cell's ``status``. It is lazy if any input is.
    """
    methods = list(methods) if isinstance(methods, Sequence) and not isinstance(methods, str) else [methods]  # type: ignore[list-item]
    if not methods:
        raise ValueError("methods is empty. Ask for at least one, as in methods=[xg.SHAP()].")
    for method in methods:
        if not isinstance(method, Method):
            raise TypeError(
                "Each method must be a Method dataclass that has been called, such as xg.SHAP(), not "
                f"{method!r}."
            )
        if method.needs_model and model is None:
            raise ValueError(f"{type(method).__name__} needs a model. Make one with xg.fit or xg.wrap.")
        if method.needs_target and y is None:
            raise ValueError(f"{type(method).__name__} needs the target: explain(model, X, y, ...).")
    inputs, seed = Inputs.of(X, y, dim), recorded_seed(rng)
    model = None if model is None else wrap(model)
    if model and model.traits.memory and y is not None:  # times without a target are history all the same
        whole = Inputs.of(X, None, dim)
        inputs = Inputs.of(X, inputs.y.reindex({inputs.time: whole.X[whole.time]}), dim)  # type: ignore[union-attr]
    masks: Any = () if where is None else where if isinstance(where, tuple | list) else [where]
    cube = build_cube(
        model,
        inputs,
        list(map(_frozen, methods)),
        where=masks,
        missing=missing,
        min_samples=min_samples,
        seed=seed,
        per=per,
    )
    cube.attrs = cube_attrs(
        {"methods": [describe_method(method) for method in methods], "seed": seed}
        | {"model": model and dict(model.provenance), "features": axes.features(cube)}
        | _describe_data(model, X, y)
        | _describe_rows(model, inputs, masks, per)
        | {"missing": missing, "min_samples": int(min_samples)}
    )
    if cube["status"].chunks is None:
        require_explained(cube["status"], (cube[name] for name in cube.data_vars if name not in COUNTS))
    return cube


def _frozen(method: Method) -> Method:
    """With copies of any functions among its options, which a lazy cube calls only later."""
    functions: dict[str, Any] = {
        name: freeze(value) for name, value in vars(method).items() if inspect.isfunction(value)
    }
    return replace(method, **functions) if functions else method


def _describe_data(model: Model | None, X: xr.DataArray, y: xr.DataArray | None) -> dict[str, Any]:
    """How the predictors were prepared, and what the target is."""
    name = model and model.provenance.get("target") if y is None else y.name
    units = (model and model.units) or ("" if y is None else axes.units(y))
    target = {"name": name and str(name), "units": units}
    if y is not None and marked(y):
        target["baseline"] = marked(y)
    steps = [key for key in ("anomalies", "detrended") if isinstance(X.attrs.get(key), str)]
    return {"preparation": {key: X.attrs[key].split(", ") for key in steps}, "target": target}


def _describe_rows(
    model: Model | None, inputs: Inputs, masks: Sequence[xr.DataArray], per: str | xr.DataArray
) -> dict[str, Any]:
    """Which times were explained, whether the model had seen them, and how statistics pool the cells."""
    time, record = inputs.X[inputs.time], dict[str, Any]()
    if timed := [mask for mask in masks if mask.sizes.get(axes.time_of(mask, inputs.time), 0) > 1]:
        record["where"] = [str(m.attrs.get("long_name", "")) if m.name == "event" else "" for m in timed]
    record["period"] = [label(time, 0), label(time, -1)]
    if model and (validation := model.recognise(time)[1]):
        record["validation"] = validation
    if (scope := per if isinstance(per, str) else "region") != "cell":
        record["per"] = scope
    return record
