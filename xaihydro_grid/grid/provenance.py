"""What a cube records of how it was made."""

import dataclasses
import inspect
import json
import math
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import xarray as xr

from .. import __version__
from ..methods.base import Method

#: The layout of cubes. Readers keep opening every earlier one.
FORMAT_VERSION = 2

_LIBRARIES = ("numpy", "xarray", "dask", "numba", "scipy", "scikit-learn")


def cube_attrs(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """No clock time: the same run gives the same cube."""
    methods = ", ".join(method["name"] for method in provenance["methods"])
    return {
        "Conventions": "CF-1.8",
        "title": f"Explanation of {provenance['target']['name'] or 'a model'}",
        "history": f"xaihydro_grid {__version__}: {methods}, with seed {provenance['seed']}",
        "xaihydro_grid_format": FORMAT_VERSION,
        "provenance": json.dumps(
            {**provenance, "versions": {"xaihydro_grid": __version__} | _versions(*_LIBRARIES)}
        ),
    }


def read_provenance(cube: xr.Dataset) -> dict[str, Any]:
    if "provenance" not in cube.attrs:
        raise ValueError("This dataset has no 'provenance' attribute, so it is not a cube from explain.")
    return json.loads(cube.attrs["provenance"])


def was_fitted(model: Mapping[str, Any]) -> bool:
    """Whether a model's provenance is that of ``fit``, and not of ``wrap``."""
    return model.get("per") in ("cell", "grid", "region")


def holds_nothing_out(model: Mapping[str, Any]) -> bool:
    """Whether it is that of a fit without folds or a bootstrap."""
    return was_fitted(model) and not any(map(model.get, ("cv", "space", "bootstrap")))


def describe_method(method: Method) -> dict[str, Any]:
    options = {field.name: getattr(method, field.name) for field in dataclasses.fields(method)}
    renamed = {"named": method.new_name} if method.new_name else {}
    return {**plain(options), **renamed, "name": type(method).__name__}


def describe_estimator(estimator: Any) -> dict[str, Any]:
    """Its name, its library's version, and the parameters that are not its defaults."""
    defaults = inspect.signature(type(estimator).__init__).parameters
    parameters = plain(estimator.get_params(deep=False)) if hasattr(estimator, "get_params") else {}
    changed = {
        name: value
        for name, value in parameters.items()
        if value != (plain(defaults[name].default) if name in defaults else None)
        and value != "nan"
        and name != "n_jobs"
    }
    library = type(estimator).__module__.split(".")[0]
    version = getattr(sys.modules.get(library), "__version__", None)
    name = getattr(estimator, "__name__", type(estimator).__name__)
    return {"name": name, "parameters": changed} | ({"library": f"{library} {version}"} if version else {})


def plain(value: Any) -> Any:
    """A value as strict JSON, the same in every process."""
    if isinstance(value, xr.DataArray):
        return "reference"
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Sequence) and not hasattr(value, "fit"):
        return [plain(item) for item in value]
    return getattr(value, "__name__", None) or " ".join(re.sub(r" at 0x\w+", "", repr(value)).split())


@cache
def _versions(*libraries: str) -> dict[str, str]:
    return {library: metadata.version(library) for library in libraries}
