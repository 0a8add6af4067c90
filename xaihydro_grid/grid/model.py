"""A fitted model with its labels: pooled, or one for each cell."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dask
import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..labels import axes
from ..labels.units import require_same_units
from ..methods.base import Method, Output, Result
from ..methods.cell import Cell, Setup
from ..models.base import Traits
from ..models.folds import Fitted
from ..models.readers import read_model
from .blocks import boxed
from .cube import build_cube
from .inputs import Inputs
from .provenance import describe_estimator, plain


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted model, from `fit`, `wrap` or `open_model`.

    Attributes
    ----------
    features : tuple of str or None
        The names that features are matched by. Without them they are matched by position.
    traits : Traits
        Its ``kind`` (trees, linear or black box) and its ``link``.
    units : str
        The units of its predictions.
    provenance : dict
        What cubes record of it.
    """

    #: An object array, 0-d when pooled. Each entry is a Fitted, the Status of a cell without one, or a
    #: function that gives either when it is first needed, such as a LinearFolds.
    cells: xr.DataArray
    traits: Traits
    provenance: Mapping[str, Any]
    features: tuple[str, ...] | None = None
    n_features: int | None = None
    feature_units: Mapping[str, str] = field(default_factory=dict)
    units: str = ""
    target_class: Any = None
    #: The training times, where folds answer for them.
    times: xr.DataArray | None = None
    #: Gives ``cells`` again with one column shuffled in training.
    refit: Callable[[int], xr.DataArray] | None = None
    #: The rough time of the fit that each cell still has ahead of it.
    seconds_per_fit: float = 0.0

    @property
    def seed(self) -> int | None:
        return self.provenance.get("seed")

    def predict(self, X: xr.DataArray, *, missing: str = "skip", dim: Hashable | None = None) -> xr.DataArray:
        """Predict, lazily if X or the model is lazy. Training times are predicted out of fold.

        Parameters
        ----------
        X : DataArray
        missing, dim
            As for `explain`.

        Returns
        -------
        DataArray
            ``(time, ...)``, in the target's units or as a probability.
        """
        inputs = Inputs.of(X, None, dim)
        return build_cube(self, inputs, [_Prediction()], where=(), missing=missing, min_samples=2, seed=0)[
            "prediction"
        ]

    def compute(self) -> "Model":
        """Run a lazy fit now and keep its models in memory, so that it is not repeated for each result.

        Returns
        -------
        Model
        """
        return replace(self, cells=self.fitted_cells().compute(), seconds_per_fit=0.0)

    def fitted_cells(self) -> xr.DataArray:
        """``cells`` with no fit put off, and still lazy if it was."""
        return xr.apply_ufunc(fit_all, self.cells, dask="parallelized", output_dtypes=[object])

    def relearned(self) -> list[xr.DataArray]:
        assert self.refit is not None
        return [self.refit(column) for column in range(self.n_features or 0)]

    def arrange(self, inputs: Inputs) -> Inputs:
        """The inputs with the model's features, in its order. Refuses other units than those of training."""
        X, given = inputs.X, axes.features(inputs.X)
        if self.features is not None and "feature" in X.coords:
            columns = [_find_feature(name, given) for name in self.features]
            if columns != list(range(len(given))):
                X = X.isel(feature=columns)
        elif self.n_features not in (None, len(given)):
            raise ValueError(
                f"The model takes {self.n_features} features, but X has {len(given)}: {', '.join(given)}."
            )
        for name, units in zip(self.features or given, axes.feature_units(X), strict=True):
            require_same_units(name, units, self.feature_units.get(name, ""), "the model")
        if inputs.y is not None and isinstance(self.target_class, str):
            raise ValueError(
                f"y holds numbers, so it cannot tell the model's class {self.target_class!r}. "
                "Leave y out, or train the model on the same numeric codes."
            )
        if inputs.y is not None and self.target_class is None:
            require_same_units(str(inputs.y.name or "y"), axes.units(inputs.y), self.units, "the model")
        return replace(inputs, X=X)

    def __repr__(self) -> str:
        record, cells = self.provenance, " x ".join(f"{size} {dim}" for dim, size in self.cells.sizes.items())
        parameters = ", ".join(f"{name}={value!r}" for name, value in record["parameters"].items())
        link = "" if self.traits.link == "identity" else f", on the {self.traits.link} scale"
        estimate = "exact" if self.traits.exact else "enumerated or sampled"
        lines = {
            "form": f"{self.traits.kind}; SHAP is {estimate}{link}",
            "cells": f"one model each, {cells}" if cells else "one model for all",
            "folds": record.get("cv") and f"{record['cv']} blocks of time, with a gap of {record['gap']}",
            "features": ", ".join(self.features)
            if self.features
            else f"{self.n_features or 'any number'}, by position",
            "predicts": f"{record.get('target') or 'a target'} [{self.units or 'no units'}]"
            if self.target_class is None
            else f"the probability of class {self.target_class!r}",
            "state": self.seconds_per_fit and "lazy: fitted whenever a result is computed",
        }
        return "\n".join(
            [
                f"<Model {record['name']}({parameters})>",
                *(f"  {k + ':':10}{v}" for k, v in lines.items() if v),
            ]
        )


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
    """Take a fitted model, as it is now: refitting it later changes nothing here.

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
    provenance |= (
        {"digest": dask.base.tokenize(read.predictor)} if traits.exact or hasattr(model, "get_params") else {}
    )
    provenance |= {"target_class": plain(read.target_class)} if traits.classifier else {}
    return Model(
        xr.DataArray(boxed(Fitted((read.predictor,)))),
        traits,
        provenance,
        names,
        len(names) if names else read.n_features,
        dict(feature_units or {}),
        "1" if traits.classifier else units or "",
        read.target_class,
    )


def fit_all(cells: Array) -> Array:
    return np.frompyfunc(lambda cell: cell() if callable(cell) else cell, 1, 1)(
        cells, out=np.empty(cells.shape, object)
    )


def _find_feature(name: str, given: list[str]) -> int:
    """LightGBM turns spaces into underscores, and files differ in letter case."""
    if name in given:
        return given.index(name)
    alike = [
        k
        for k, other in enumerate(given)
        if other.lower().replace(" ", "_") == name.lower().replace(" ", "_")
    ]
    if len(alike) != 1:
        raise ValueError(
            f"The model needs the feature {name!r}, but X has {', '.join(given)}. "
            "Add it, or rename the one that it is."
        )
    return alike[0]


@dataclass(frozen=True)
class _Prediction(Method):
    def outputs(self, setup: Setup) -> list[Output]:
        return [Output("prediction", ("time",), "prediction", setup.target_units)]

    def __call__(self, cell: Cell) -> Result:
        return {"prediction": cell.prediction}

    @property
    def takes_stacks(self) -> bool:
        return True

    def predictions_per_row(self, setup: Setup) -> float:
        return 1
