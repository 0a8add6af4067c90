"""A fitted model with its labels: pooled, or one for each cell."""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from typing import Any

import cloudpickle
import dask
import xarray as xr

from ..labels.features import summary
from ..methods.base import Method, Output, Result
from ..methods.cell import Cell, Setup
from .cube import build_cube
from .designs import REPLICATE
from .inputs import Inputs
from .model_grid import REGION, ModelGrid, all_ready

_DESIGN = ("neighbours", "window", "space", "bootstrap", "weights")


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelGrid):
    """A fitted model, from `fit`, `wrap` or `open_model`.

    Attributes
    ----------
    features : tuple of str or None
        The names by which features are matched. If None, they are matched by position.
    traits : Traits
        Its ``kind`` (trees, linear or black box) and its ``link``.
    units : str
        The units of its predictions.
    provenance : dict
        The description of the model that is stored in each cube.
    """

    @property
    def seed(self) -> int | None:
        return self.provenance.get("seed")

    def predict(self, X: xr.DataArray, *, missing: str = "skip", dim: Hashable | None = None) -> xr.DataArray:
        """Predict, lazily if X or the model is lazy. Training times are predicted out of fold.

        Parameters
        ----------
        X : DataArray
            The predictors, with a ``feature`` dimension.
        missing, dim
            As for `explain`.

        Returns
        -------
        DataArray
            ``(time, ...)``, in the target's units or as a probability.
        """
        inputs = Inputs.of(X, None, dim)
        return build_cube(self, inputs, [_Prediction()], missing=missing, explains=False)["prediction"]

    def compute(self) -> "Model":
        """Run a lazy fit now and keep its models in memory, so that it is not repeated for each result.

        Returns
        -------
        Model
        """
        cells = xr.apply_ufunc(all_ready, self.cells, dask="parallelized", output_dtypes=[object])
        cells, places = dask.compute(cells, self.places)
        return replace(self, cells=cells, places=places, seconds_per_fit=0.0)

    def __reduce__(self) -> Any:
        """Plain pickle finds functions by name, which frozen copies and lambdas lack."""
        return _unpickle, (cloudpickle.dumps([getattr(self, field.name) for field in fields(self)]),)

    def __repr__(self) -> str:
        record = self.provenance
        cells = " x ".join(
            f"{size} {dim}" for dim, size in self.cells.sizes.items() if dim not in (REGION, REPLICATE)
        )
        units = f"one model each, {cells}" if cells else "one model for all"
        parameters = ", ".join(f"{name}={value!r}" for name, value in record["parameters"].items())
        link = "" if self.traits.link == "identity" else f", on the {self.traits.link} scale"
        blocks = record.get("folds", "contiguous")
        estimate = "exact" if self.traits.exact else "enumerated or sampled"
        lines = {
            "form": f"{self.traits.kind}; SHAP is {estimate}{link}",
            "memory": self.traits.memory and f"{self.traits.memory} time steps",
            "cells": f"one model for each of {record['regions']} regions"
            if self.regions is not None
            else units,
            "design": ", ".join(f"{key}={record[key]}" for key in _DESIGN if record.get(key)),
            "folds": record.get("cv")
            and f"{record['cv']}, of {blocks} blocks of time, with a gap of {record['gap']}",
            "features": f"{summary(self.features)}; {len(self.features)} in all"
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


def _unpickle(content: bytes) -> Model:
    return Model(*cloudpickle.loads(content))


@dataclass(frozen=True)
class _Prediction(Method):
    @property
    def handles_memory(self) -> bool:
        return True

    def outputs(self, setup: Setup) -> list[Output]:
        return [Output("prediction", ("time",), "prediction", setup.target_units)]

    def __call__(self, cell: Cell) -> Result:
        return {"prediction": cell.prediction}

    def predictions_per_row(self, setup: Setup) -> float:
        return 1
