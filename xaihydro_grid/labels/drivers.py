"""The labels of drivers: as given, after a cube was relabelled, and on maps of several runs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..methods.base import category_attrs
from . import axes

#: On a map of drivers: the coordinate, and the attribute that points to it, with the names behind the codes.
#: Joining maps keeps only the first one's attributes, but the coordinates of all.
NAMES = "driver_names"
#: On a ``driver`` axis: the driver that each group has become part of, where relabelling merged some.
MERGED = "merged_into"


def driver_of(variables: Sequence[str], drivers: Mapping[str, str | Sequence[str]] | None) -> np.ndarray:
    """Each variable's driver, which is the variable itself unless ``drivers`` lists it."""
    if not isinstance(drivers := drivers or {}, Mapping):
        raise TypeError('drivers must map names to variables, as in {"radiation": ["rsds", "rlds"]}.')
    found: dict[str, str] = {}
    for driver, members in drivers.items():
        for name in [members] if isinstance(members, str) else members:
            if name not in variables:
                known = ", ".join(dict.fromkeys(variables))
                raise ValueError(f"The driver {driver!r} lists {name!r}, but the variables are {known}.")
            if found.setdefault(name, str(driver)) != str(driver):
                raise ValueError(
                    f"{name!r} is in the drivers {found[name]!r} and {driver!r}. Keep it in one."
                )
        if str(driver) not in found.values():
            raise ValueError(f"The driver {driver!r} lists no variables. Name some, or leave it out.")
    if clash := [driver for driver in found.values() if driver in variables and driver not in found]:
        raise ValueError(
            f"The driver {clash[0]!r} has the name of a variable that it does not list. Rename one."
        )
    return np.array([found.get(name, name) for name in variables], object)


def with_driver_axis(cube: axes.Data) -> axes.Data:
    """Restore the labels of a ``driver`` axis, which xarray drops when the features' ``driver`` is set."""
    if not isinstance(cube, xr.Dataset) or "driver" not in cube.dims:
        return cube
    if "driver" not in cube.coords or cube["driver"].dims != ("feature",):
        return cube
    new = axes.drivers(cube)
    old = axes.feature_labels(cube, "feature_driver", new)
    named = [v.attrs["groups"] for v in cube.values() if "driver" in v.dims and "groups" in v.attrs]
    groups = json.loads(named[0]) if named else list(dict.fromkeys(old))
    if len(groups) != cube.sizes["driver"]:
        raise ValueError(
            "The cube's 'driver' axis has lost its labels. Relabel first, and select afterwards."
        )
    parts = [{after for before, after in zip(old, new, strict=True) if before == name} for name in groups]
    merged = [
        each.pop() if len(each) == 1 and not named else name for name, each in zip(groups, parts, strict=True)
    ]
    cube = cube.drop_vars("driver").assign_coords(feature_driver=("feature", np.array(new, object)))
    if len(set(merged)) == len(merged):
        return cube.assign_coords(driver=np.array(merged, object))
    return cube.assign_coords(
        {"driver": np.array(groups, object), MERGED: ("driver", np.array(merged, object))}
    )


def with_common_codes(data: xr.DataArray) -> xr.DataArray:
    """A map of drivers with one meaning for each code, though it was joined from runs that had their own."""
    if NAMES not in data.coords or data.attrs.get("named_by") != NAMES:
        return data
    texts = data[NAMES].variable.compute(scheduler="synchronous").fillna("[]")
    lists, which = {text: json.loads(text) for text in axes.as_text(texts.values.flat)}, texts.astype(str)
    names = list(dict.fromkeys(name for each in lists.values() for name in each))
    codes = data.variable
    for text, own in lists.items():
        for code, name in enumerate(own):
            if names[code] != name:
                codes = codes.where((which != text) | (data.variable != code), np.float32(names.index(name)))
    return as_driver_map(data.copy(data=codes.transpose(*data.dims).data).drop_vars(NAMES), names)


def as_driver_map(codes: xr.DataArray, names: list[str]) -> xr.DataArray:
    """Label codes that count through ``names``."""
    attrs = flags(names) | {"named_by": NAMES}
    text = xr.Variable((), np.array(attrs["categories"], object), {"long_name": "names of the drivers"})
    return codes.assign_attrs(attrs).assign_coords({NAMES: text})


def flags(names: Sequence[str]) -> dict[str, Any]:
    """`category_attrs`, for codes that are float32."""
    return category_attrs(names) | {"flag_values": np.arange(len(names), dtype="f4")}
