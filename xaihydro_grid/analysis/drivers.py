"""From features to the variables that they were made from, and which of those leads."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..labels import axes
from ..labels.axes import Labelled
from .fields import ATTRIBUTIONS, along, field, flags, labelled, require_dim, title, whole


def _sum_groups(values: Array, groups: list[Array]) -> Array:
    return np.stack([values[..., group].sum(axis=-1) for group in groups], axis=-1)


def by_driver(data: Labelled) -> xr.DataArray:
    """Add up the attributions of each variable's lags and windows.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A cube, for its SHAP (else break-down) values, or attributions with a ``feature`` dimension.

    Returns
    -------
    xarray.DataArray
        Signed sums, with ``driver`` in place of ``feature``, in the order that the drivers first appear.
    """
    values = field(data)
    if "driver" in values.dims:
        return values
    require_dim(values, "feature")
    of_feature = np.array(axes.drivers(values), object)
    names = list(dict.fromkeys(of_feature))
    if len(names) < of_feature.size and ("loss" in values.attrs or "measure" in values.coords):
        raise ValueError(
            f"{values.name!r} does not add up over a variable's lags. "
            'Use SHAP, or PermutationImportance(groups="driver").'
        )
    sums = along(
        _sum_groups,
        whole(values, "feature"),
        dim="feature",
        dtypes=[values.dtype],
        new={"driver": np.array(names, object)},
        groups=[np.flatnonzero(of_feature == name) for name in names],
    )
    return labelled(sums, values, values.name)


def _strength(data: Labelled, dim: Hashable | None) -> xr.DataArray:
    values = by_driver(field(data, (*ATTRIBUTIONS, "permutation_importance")))
    # A loss that falls when a driver is shuffled is noise, not importance.
    strength = values.clip(min=0) if "loss" in values.attrs else abs(values)
    if dim is not None or axes.find_time(values) is not None:
        strength = strength.mean([axes.time_dim(values, dim)], dtype="f8")
    return labelled(strength, values, values.name)


def driver_share(data: Labelled, *, dim: Hashable | None = None) -> xr.DataArray:
    """Each driver's share of a cell's attributions.

    A driver's strength is the mean over time of the size of its attribution, its lags being summed first.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A cube, for its SHAP values (else break-down, else permutation importance), or attributions with a
        ``feature`` or ``driver`` dimension, with or without time.
    dim : str, optional
        The time dimension, if it cannot be found.

    Returns
    -------
    xarray.DataArray
        ``(..., driver)``, summing to 1. NaN where the cell is empty or no driver has any effect.
    """
    strength = _strength(data, dim)
    total = strength.sum("driver", skipna=False)
    share = (strength / total.where(total > 0)).astype("f4")
    return labelled(share, strength, "share", units="1", long_name=f"share of {title(strength)}")


def dominant_driver(data: Labelled, *, dim: Hashable | None = None) -> xr.DataArray:
    """The driver with the largest share in each cell.

    Parameters
    ----------
    data, dim
        As for :func:`driver_share`.

    Returns
    -------
    xarray.DataArray
        Codes into the JSON list of names in the attribute ``categories``, NaN where the cell is empty or
        no driver has any effect. The coordinate ``share`` is the leader's share, and ``margin`` is
        1 − runner-up / leader: 0 for a tie, and below 0.2 where the runner-up is within 20%.
    """
    return leader(_strength(data, dim))


def _rank(strength: Array) -> tuple[Array, Array, Array]:
    ordered = np.sort(strength, axis=-1)
    total = strength.sum(axis=-1)
    first = np.where(total > 0, ordered[..., -1], np.nan)
    second = ordered[..., -2] if strength.shape[-1] > 1 else 0
    code = np.where(total > 0, strength.argmax(axis=-1), np.nan)
    return code.astype("f4"), (first / total).astype("f4"), (1 - second / first).astype("f4")


def leader(strength: xr.DataArray) -> xr.DataArray:
    """The categorical map of the largest of some non-negative strengths on a ``driver`` axis."""
    names = [str(name) for name in strength["driver"].values]
    code, share, margin = along(_rank, whole(strength, "driver"), dim="driver", dtypes=["f4"] * 3)
    code = labelled(code, strength, "dominant_driver", long_name="dominant driver", **flags(names))
    return code.assign_coords(
        share=(code.dims, share.data, {"units": "1", "long_name": "share of the dominant driver"}),
        margin=(code.dims, margin.data, {"units": "1", "long_name": "margin over the runner-up"}),
    )
