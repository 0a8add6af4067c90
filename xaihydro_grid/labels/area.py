"""Weights for means over space."""

import xarray as xr

from . import axes, measures
from .cf import labelled_as_meant
from .masks import on_labels


def cell_weights(data: axes.Labelled, area: xr.DataArray | None = None) -> xr.DataArray:
    """Weights in proportion to each cell's area: as given, or as the data tell them."""
    if area is not None:
        return _labelled(on_labels(area, data, what="The area", static=True), data)
    if (weights := known_weights(data)) is None:
        raise ValueError(
            "The cells' areas cannot be told from the coordinates of a curvilinear grid, a mesh or "
            "stations. Give area=."
        )
    return weights


def known_weights(data: axes.Labelled) -> xr.DataArray | None:
    """The cells' areas, if measures, bounds or a grid's two axes tell them."""
    meant = labelled_as_meant(data)  # type: ignore[type-var]
    stated = measures.stated_area(meant)
    area = measures.from_axes(meant) if stated is None else stated.variable
    return None if area is None else _labelled(area, data)


def _labelled(weights: xr.Variable, data: axes.Labelled) -> xr.DataArray:
    labels = {dim: data[dim].variable for dim in weights.dims if dim in data.coords}
    return xr.DataArray(weights.data, labels, weights.dims)
