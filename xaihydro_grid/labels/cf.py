"""The one way in for any data: their times, places, areas and missing values, as they were meant."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from .axes import Data
from .measures import with_area
from .missing import masked
from .periods import with_dates
from .places import with_places


def as_meant(data: Data, what: str = "The data", dim: Hashable | None = None) -> Data:
    """`labelled_as_meant`, with NaN for whatever a file marks as missing. Doing it twice is harmless."""
    if isinstance(data, xr.DataArray):
        return masked(labelled_as_meant(data, what, dim))
    changed = {name: new.variable for name, old in data.data_vars.items() if (new := masked(old)) is not old}
    return labelled_as_meant(data.assign(changed), what, dim)


def labelled_as_meant(data: Data, what: str = "The data", dim: Hashable | None = None) -> Data:
    """With dates that lie in their periods, positions in degrees, and the areas that were stated.

    ``what`` names the data in errors, and ``dim`` is the time dimension if metadata does not tell it.
    """
    return with_area(with_places(with_dates(_with_plain_labels(data), what, dim)))


def _with_plain_labels(data: Data) -> Data:
    """Replace pandas' tuples, which files cannot hold. A stacked axis keeps its levels."""
    for name, coordinate in list(data.coords.items()):
        if coordinate.dtype != object or coordinate.chunks or not coordinate.size:
            continue
        if isinstance(coordinate.values.flat[0], tuple):
            text = [", ".join(map(str, parts)) for parts in coordinate.values.flat]
            data = data.reset_index([name]) if name in data.indexes else data
            data = data.assign_coords({name: (coordinate.dims, np.reshape(text, coordinate.shape))})
    return data
