"""The words on a figure: quantities, units, the background, and what was selected."""

import json
import re
import textwrap
from collections.abc import Collection, Hashable, Iterable
from typing import Any, Literal

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation

from ..labels import axes

LOSSES = {"nse": "1 − NSE", "kge": "1 − KGE", "rmse": "RMSE", "mse": "MSE", "mae": "MAE"}
BACKGROUNDS = {
    "cell": "each cell's own record",
    "season": "each cell's own record for the same month",
    "global": "a sample of the whole grid",
    "tree_path": "the trees' training counts",
    "reference": "a reference data set",
}
_EXPONENT = re.compile(r"(?<=[A-Za-z)])(?<!\de)(?<![CN]O)(?<!CH)(?:\*\*|\^)?(-?[1-4])(?![\w.])")
_SUPERSCRIPTS = str.maketrans("-1234", "⁻¹²³⁴")
_CELSIUS = re.compile(r"\bdeg(rees?)?[ _]?C(elsius)?\b")
_SMALL_PRINT: dict[str, Any] = {"ha": "center", "va": "bottom", "fontsize": 8.5, "color": "0.35"}
_ACRONYMS = {"nse", "kge", "pbias", "rmse", "mae"}
_TELL_UNITS = ("units", "metric", "measure", "slope_units", "feature_units")
_FEATURE_VALUES = ("feature_value", "predictors", "ale_x", "pdp_x")
_SELECTIONS = (
    "feature",
    "feature_2",
    "driver",
    "measure",
    "metric",
    "season",
    "month",
    "hour",
    "region",
    "member",
)


def literal(text: object) -> str:
    """Text that matplotlib will not take for a formula."""
    return str(text).replace("$", r"\$")


def pretty_units(units: object) -> str:
    """``"kg m-2 s-1"`` as ``"kg m⁻² s⁻¹"``; nothing for a pure number."""
    text = "" if units in (None, "1") else _CELSIUS.sub("°C", str(units))
    return _EXPONENT.sub(lambda match: match[1].translate(_SUPERSCRIPTS), text)


def in_units(name: object, units: object) -> str:
    units = pretty_units(units)
    return f"{name} ({units})" if units else str(name)


def with_units(name: object, units: object) -> str:
    return literal(in_units(name, units))


def units_of(data: xr.DataArray) -> str | None:
    """The units of a field of one feature, metric or measure. None if they are its own, but not known."""
    own = {
        name: str(data[name].values) for name in _TELL_UNITS if name in data.coords and not data[name].ndim
    }
    if data.name == "sensitivity" and own.get("slope_units") == "1" and own.get("feature_units", "1") != "1":
        return f"({own['feature_units']})/({own['feature_units']})"  # says more than no label does
    if "units" in own or data.attrs.get("units"):
        return str(own.get("units", data.attrs.get("units")))
    if "metric" in own:
        stated = re.match(r"rmse and mae are in (?!the units)(.+), pbias", data.attrs.get("comment", ""))
        error = stated[1] if stated else None
        return {"rmse": error, "mae": error, "pbias": "%"}.get(own["metric"], "")
    if "slope_units" in own:
        return own["slope_units"] or None
    if data.name in _FEATURE_VALUES and "feature_units" in own:
        return own["feature_units"] or None
    return None if "measure" in own or data.name == "lime" else ""


def quantity(data: xr.DataArray) -> str:
    name = str(data.attrs.get("long_name", "" if data.name is None else data.name))
    return name[:1].upper() + name[1:] if " " in name or name in ("skill", "importance") else name


def background(data: xr.DataArray) -> str:
    name = data.attrs.get("background")
    return f"Background: {BACKGROUNDS.get(name, name)}" if name else ""


def memory(cube: xr.Dataset) -> str:
    """For figures that show features' values beside the credit that their whole past gets."""
    steps = (json.loads(cube.attrs.get("provenance", "{}")).get("model") or {}).get("memory")
    return f"each contribution covers {steps} time steps; the feature's value is its latest" if steps else ""


def number(value: float, sign: str = "") -> str:
    """Three significant digits, or all those of a whole part of ordinary size."""
    text = f"{value:{sign},.0f}" if 999.5 <= abs(value) < 1e6 else f"{value + 0.0:{sign}.3g}"
    return re.sub(r"e\+?(-?)0?", r"e\1", text).replace("-", "−")


def degrees(value: float, role: str, digits: int = 2) -> str:
    """A latitude or longitude with its hemisphere."""
    value = round((float(value) + 180) % 360 - 180, digits)
    hemisphere = "" if value in (0, -180, 180) else ("SN" if role == "latitude" else "WE")[value > 0]
    return f"{abs(value):.8g}°{hemisphere}"


def label_of(coordinate: xr.DataArray) -> str:
    """The value of a scalar coordinate, as a reader would write it."""
    if axes.holds_dates(coordinate):
        return str(coordinate.dt.strftime("%Y-%m-%d %H:%M").item()).removesuffix(" 00:00")
    value = coordinate.values.item()
    if role := axes.position_role(coordinate):
        return degrees(value, role)
    if isinstance(value, str):
        return value.upper() if coordinate.name == "metric" and value in _ACRONYMS else value
    return f"{coordinate.name} {value:.8g}" if isinstance(value, float) else f"{coordinate.name} {value}"


def selection(data: axes.Labelled, skip: Collection[Hashable] = ()) -> str:
    """The feature, place and date that ``data`` was narrowed to."""
    scalars = {name: c for name, c in data.coords.items() if c.ndim == 0 and name not in skip}
    if "feature" in data.coords:
        scalars.pop("driver", None)
    chosen = [scalars[name] for name in _SELECTIONS if name in scalars]
    place = []
    for role in ("latitude", "longitude"):
        place += [c for c in scalars.values() if axes.position_role(c) == role][:1]
    chosen += place or [scalars[name] for name in ("x", "y", "rlon", "rlat") if name in scalars]
    chosen += [c for name, c in scalars.items() if axes.is_time(c) and "reference" not in str(name)][:1]
    return ", ".join(label_of(c) for c in chosen if not np.any(c.isnull()))


def heading(data: xr.DataArray) -> str:
    return ": ".join(filter(None, [quantity(data), selection(data)]))


def _wrapped(title: str, notes: Iterable[str], inches: float) -> tuple[str, list[str]]:
    width = max(int(inches * 13), 24)
    lines = [literal(line) for note in notes for line in textwrap.wrap(note, int(width * 1.3))]
    return literal(textwrap.fill(title, width)), lines


def set_title(ax: Axes, title: str, *notes: str, loc: Literal["left", "center"] = "center") -> None:
    """A title, over lines of small print such as the background."""
    inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
    title, lines = _wrapped(title, notes, inches)
    ax.set_title(title, fontsize=11, y=1, loc=loc, pad=7 + 11 * len(lines))
    if lines:
        start = (0.5 * (loc == "center"), 1)
        style: dict[str, Any] = {**_SMALL_PRINT, "ha": loc}
        ax.annotate("\n".join(lines), start, (0, 5), "axes fraction", "offset points", **style)


def set_suptitle(figure: Figure, title: str, *notes: str) -> None:
    """The same over a grid of panels. Blank lines in the title keep room for the small print."""
    title, lines = _wrapped(title, notes, 0.85 * figure.get_figwidth())
    if not title and not lines:
        return
    above = figure.suptitle(title + "\n " * len(lines), fontsize=11)
    figure.add_artist(Annotation("\n".join(lines), (0.5, 0), xycoords=above, **_SMALL_PRINT))


def describe(ax: Axes, what: str, data: xr.Dataset, values: xr.DataArray, *notes: str) -> None:
    """Title a figure of ``values`` with the selection, the background and the sample that it shows."""
    small_print = "; ".join(filter(None, [data.attrs.get("note"), *notes]))
    set_title(ax, ": ".join(filter(None, [what, selection(data)])), background(values), small_print)


def feature_label(data: axes.Labelled) -> str:
    """The name and units of the one feature that ``data`` was narrowed to."""
    return with_units(
        data["feature"].item(), data["feature_units"].item() if "feature_units" in data.coords else ""
    )
