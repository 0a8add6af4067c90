"""Taking a model that was fitted elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..methods.base import require_count
from ..models.fitted import Fitted
from ..models.freezing import freeze
from ..models.identity import identity
from ..models.memory import WithMemory
from ..models.networks import Network, is_module
from ..models.readers import Wrapped, read_model
from .model import Model
from .model_grid import CellModel
from .provenance import describe_estimator, plain
from .tasks import boxed


def wrap(
    model: Any,
    *,
    memory: int | None = None,
    features: Sequence[str] | None = None,
    target_class: Any = None,
    output: int | None = None,
    units: str | None = None,
    feature_units: Mapping[str, str] | None = None,
    missing_value: float | None = None,
) -> Model:
    """Prepare a model that you have already trained for `explain`.

    The model is copied, so refitting it later, or changing the variables that it reads, has no effect.
    Trees and linear models, also after scalers, are converted to arrays and checked against their own
    ``predict``. Any other model, or one that fails this check, is explained as a black box.

    Parameters
    ----------
    model : estimator, booster, pipeline, PyTorch module, object with ``predict``, or function
        The trained model.
    memory : int, optional
        The number of time steps that a function or PyTorch module of ``(batch, time, feature)`` arrays
        remembers. If it returns ``(batch, time)``, it is run along the record, and this many steps are
        warm-up, at the start and after each gap. If it returns ``(batch,)``, it is run on each window of
        this many steps.
    features : list of str, optional
        The names of the model's columns, in order, if it was trained without names.
    target_class : optional
        The class of a classifier to explain. With two classes, the default is the second.
    output : int, optional
        The index of the output to explain, for a regressor that has several.
    units : str, optional
        The units of the predictions. By default they are taken from the target.
    feature_units : dict, optional
        The units in which each feature was trained. Data in other units are then refused.
    missing_value : float, optional
        The value that marked missing data when an XGBoost booster was trained, which it does not store.

    Returns
    -------
    Model
    """
    if isinstance(model, Model):
        if any(
            o is not None
            for o in (memory, features, target_class, output, units, feature_units, missing_value)
        ):
            raise ValueError("This is already a Model, which options cannot change. Use it as it is.")
        return model
    if memory is not None:
        read = _with_memory(model, memory, output, target_class)
    else:
        missing_value = np.nan if missing_value is None else missing_value
        options: Any = {"target_class": target_class, "output": output, "missing_value": missing_value}
        read = read_model(
            Network.of(model) if is_module(model) else model, is_ours=is_module(model), **options
        )
    names = read.names if features is None else tuple(map(str, np.atleast_1d(features).tolist()))
    if names and (len(set(names)) < len(names) or read.n_features not in (None, len(names))):
        raise ValueError(
            f"features must name the model's {read.n_features or ''} columns once each, not {list(names)}."
        )
    if features is not None and read.names and names != read.names and set(names or ()) == set(read.names):
        names = read.names  # the same names in another order: the model knows best
    traits = replace(read.predictor.traits, classifier=read.target_class is not None)
    provenance = describe_estimator(model) | {"kind": traits.kind, "link": traits.link, "per": "wrapped"}
    provenance |= {"digest": identity(read.predictor)} | ({"memory": traits.memory} if memory else {})
    provenance |= {"target_class": plain(read.target_class)} if traits.classifier else {}
    return Model(
        xr.DataArray(boxed(CellModel(Fitted((read.predictor,))))),
        traits,
        provenance,
        features=names,
        n_features=len(names) if names else read.n_features,
        feature_units=dict(feature_units or {}),
        units="1" if traits.classifier else units or "",
        target_class=read.target_class,
    )


def _with_memory(model: Any, memory: int, output: int | None, target_class: Any) -> Wrapped:
    require_count("memory", memory, 1)
    if target_class is not None:
        raise ValueError("A model with memory has no classes. Choose among its outputs with output=.")
    if hasattr(model, "get_params") or not callable(function := getattr(model, "predict", model)):
        raise TypeError(
            "memory is for a function or PyTorch module of (batch, time, feature) arrays, not a "
            f"{type(model).__name__}. To give a model of rows the past, use predictors(lags=)."
        )
    frozen = Network.of(model) if is_module(model) else freeze(function)
    return Wrapped(WithMemory(frozen, int(memory), output), None, None)
