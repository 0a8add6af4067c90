"""How sure a map of leading drivers is: its agreement among replicates, members or models."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..labels.axes import Labelled
from ..labels.drivers import as_driver_map
from ..labels.regions import categories
from .drivers import leaders_of
from .fields import along, labelled, require_dim, whole


def _vote(codes: Array, classes: Array) -> tuple[Array, Array]:
    votes = (codes[..., None] == classes).sum(axis=-2)
    total = np.where(votes.any(axis=-1), votes.sum(axis=-1), np.nan)
    return (votes.argmax(axis=-1) + 0 * total).astype("f4"), (votes.max(axis=-1) / total).astype("f4")


def consensus(leading: Labelled, dim: Hashable = "replicate") -> xr.DataArray:
    """The commonest leading driver among replicates, ensemble members or climate models.

    Parameters
    ----------
    leading : xarray.DataArray or xarray.Dataset
        The result of :func:`dominant_driver`, or anything that it accepts. Runs that were joined along
        ``dim`` may each have had their own drivers.
    dim : str
        The dimension to compare along.

    Returns
    -------
    xarray.DataArray
        Codes, as from :func:`dominant_driver`; a tie goes to the first driver. The coordinate ``agreement``
        is the share of those with a result that name it.
    """
    leading = leaders_of(leading)
    require_dim(leading, dim)
    classes = categories(leading)
    code, share = along(
        _vote, whole(leading, dim), dim=dim, dtypes=["f4", "f4"], classes=np.array(list(classes.values()))
    )
    code = as_driver_map(
        labelled(code, leading, "consensus", long_name="commonest dominant driver"), list(classes)
    )
    return code.assign_coords(
        agreement=(code.dims, share.data, {"units": "1", "long_name": f"agreement along {dim}"})
    )
