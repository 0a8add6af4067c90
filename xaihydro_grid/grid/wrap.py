"""Taking a model that was fitted elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..models.fitted import Fitted
from ..models.identity import identity
from ..models.readers import read_model
from .blocks import boxed
from .model import Model
from .model_grid import CellModel
from .provenance import describe_estimator, plain


def wrap(
    model: Any,
    *,
    features: Sequence[str] | None = None,
    target_class: Any = None,
    output: int | None = None,
    units: str | None = None,
    feature_units: Mapping[str, str] | None = None,
    missing_value: float | None = None,
) -> Model:
    """Take a fitted model, as it is now: refitting it, or changing what it refers to, changes nothing here.

    Trees and linear models, alone or behind scalers, are read into arrays and checked against their own
    ``predict``. Everything else, and any that fails the check, is explained as a black box.

    Parameters
    ----------
    model : estimator, booster, pipeline, object with ``predict``, or function of an (n, p) array
    features : list of str, optional
        The names of its columns, in order, if it was not trained on named ones.
    target_class : optional
        The class of a classifier to explain. With two classes, the second by default.
    output : int, optional
        Which of a regressor's several outputs to explain.
    units : str, optional
        The units of its predictions, if no target will tell them.
    feature_units : dict, optional
        The units that it was trained on, by feature. Other units are then refused.
    missing_value : float, optional
        The value that an XGBoost booster was told means missing; a booster does not keep it.

    Returns
    -------
    Model
    """
    if isinstance(model, Model):
        if any(o is not None for o in (features, target_class, output, units, feature_units, missing_value)):
            raise ValueError("This is already a Model, which options cannot change. Use it as it is.")
        return model
    read = read_model(
        model,
        target_class=target_class,
        output=output,
        missing_value=np.nan if missing_value is None else missing_value,
    )
    names = read.names if features is None else tuple(map(str, np.asarray(features).tolist()))
    if names and (len(set(names)) < len(names) or read.n_features not in (None, len(names))):
        raise ValueError(
            f"features must name the model's {read.n_features or ''} columns once each, not {list(names)}."
        )
    if features is not None and read.names and names != read.names and set(names or ()) == set(read.names):
        names = read.names  # the same names in another order: the model knows best
    traits = replace(read.predictor.traits, classifier=read.target_class is not None)
    provenance = describe_estimator(model) | {"kind": traits.kind, "link": traits.link, "per": "wrapped"}
    provenance |= {"digest": identity(read.predictor)}
    provenance |= {"target_class": plain(read.target_class)} if traits.classifier else {}
    return Model(
        xr.DataArray(boxed(CellModel(Fitted((read.predictor,))))),
        traits,
        provenance,
        names,
        len(names) if names else read.n_features,
        dict(feature_units or {}),
        "1" if traits.classifier else units or "",
        read.target_class,
    )
