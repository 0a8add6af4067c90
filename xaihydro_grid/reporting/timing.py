"""The chapters on when each driver acts: by season, and through the record."""

import calendar
from collections.abc import Iterator

import numpy as np
import xarray as xr

from ..analysis.composites import composite
from ..labels.places import positions
from ..plot import labels
from ..plot.colors import PALETTE
from ..plot.hovmollers import draw_section
from ..plot.layout import Layout
from ..plot.panels import legend, new_axes, tidy, zero_line
from ..plot.sections import Section
from ..plot.timeaxis import label_time
from .atlas import Atlas
from .digest import Digest
from .overview import leading_drivers
from .parts import Finding, Gallery, Part, Picture, picture
from .study import Study

_SEASON_MAPS = 4
_TROPICS = 23.5


def seasons(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if digest.doubt:
        yield Finding("Seasons", f"Seasons are left out: the data {digest.doubt}.", caution=True)
    if "seasons" not in digest.maps or not (names := leading_drivers(digest, atlas)):
        return
    if not (atlas.has_maps and _spans_both_hemispheres(digest)):  # whose seasons would cancel in a mean
        monthly = composite(_regional(digest), "month").reindex(month=range(1, 13))
        yield Finding("Seasons", " ".join(_extremes(monthly.sel(driver=name)) for name in names[:2]))
        caption = f"The mean contribution of each driver to {study.target}, by calendar month."
        yield Gallery(caption, [_lines(digest, monthly, names, "Seasonal cycle of the drivers")], columns=1)
    if atlas.has_maps:
        means = atlas.flat(digest.maps["seasons"])
        yield Gallery(
            f"Seasonal means. Red: the driver raises predicted {study.target} in that season; blue: "
            "it lowers it. "
            "Each driver has its own scale.",
            [
                drawn
                for name in names[:_SEASON_MAPS]
                for drawn in atlas.map(means.sel(driver=name), f"Contribution of {name}", col="season")
            ],
        )


def record(digest: Digest, atlas: Atlas, study: Study) -> Iterator[Part]:
    if not digest.pool.sections or not (names := leading_drivers(digest, atlas)):
        return
    if section := digest.pool.sections.get("bands"):
        means, pictures = _means(digest, section), []
        for name in names:
            title, layout = f"Contribution of {name}", Layout(new_axes(None, (5.6, 3)))
            mesh = draw_section(section, means.sel(driver=name), layout, title=title, by_area=digest.by_area)
            pictures.append(picture(mesh, title))
        yield Gallery(
            f"Hovmöller plots over {atlas.scope}. Each driver has its own scale; grey has no value.", pictures
        )
    elif digest.cube.sizes[digest.time] > 1:
        section = Section(
            digest.cube[digest.time],
            xr.DataArray([0.0], dims="all"),
            xr.DataArray(1),
            {"driver": digest.maps.sizes["driver"]},
            300,
        )
        section.add(_regional(digest).expand_dims("all"), {})
        series = _means(digest, section).squeeze("_band").assign_coords(_column=section.middles)
        caption = f"The mean contribution of each driver over {atlas.scope}"
        caption += f", in means of {section.stride} steps." if section.stride > 1 else "."
        yield Gallery(caption, [_lines(digest, series, names, "The drivers through the record")], columns=1)


def _extremes(monthly: xr.DataArray) -> str:
    units = labels.pretty_units(monthly.attrs.get("units"))
    by_month = monthly.to_series()
    high, low = (
        f"{calendar.month_name[int(month)]} ({labels.number(float(by_month[month]), '+')} {units}".strip()
        for month in (by_month.idxmax(), by_month.idxmin())
    )
    return f"The contribution of {monthly['driver'].item()} is highest in {high}) and lowest in {low})."


def _spans_both_hemispheres(digest: Digest) -> bool:
    if (placed := positions(digest.maps)) is None:
        return False
    used = placed[0].where(digest.trusted)
    return bool(used.min() < -_TROPICS / 2 and used.max() > _TROPICS / 2)


def _means(digest: Digest, section: Section) -> xr.DataArray:
    return section.mean(digest.maps["strength"])


def _regional(digest: Digest) -> xr.DataArray:
    """Each driver's regional mean at each time step."""
    section = digest.pool.sections["region"]
    series = _means(digest, section).isel(_band=0, _column=np.flatnonzero(section.columns >= 0))
    times = digest.cube[digest.time].variable
    return (
        series.isel(_column=section.column.values)
        .rename(_column=digest.time)
        .assign_coords({digest.time: times})
    )


def _lines(digest: Digest, series: xr.DataArray, names: list[str], title: str) -> Picture:
    """A line for each driver, in the colour that it has on the map of dominant drivers."""
    (along,) = set(series.dims) - {"driver"}
    every = list(series["driver"].values)
    ax = new_axes(None, (7, 3.6))
    zero_line(ax.axhline)
    lines = []
    for rank, name in enumerate(names):
        color = PALETTE[every.index(name) if len(every) <= len(PALETTE) else rank]
        style: dict = (
            {"marker": "osD^vP"[rank], "ms": 4} if along == "month" else {"lw": 1, "marker": ".", "ms": 1.5}
        )
        lines += ax.plot(series[along], series.sel(driver=name), color=color, label=name, **style)
    tidy(ax)
    if along == "month":
        ax.set_xticks(range(1, 13), calendar.month_abbr[1:])
    else:
        label_time(ax.xaxis, digest.cube[digest.time])
    ax.set_ylabel(labels.with_units("Contribution", series.attrs.get("units")))
    legend(ax, lines, loc="center left", bbox_to_anchor=(1, 0.5), ncols=1)
    labels.set_title(ax, title, labels.background(series))
    return picture(ax, title)
