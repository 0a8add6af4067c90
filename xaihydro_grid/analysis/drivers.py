"""From features to the variables that they were made from, and which of those leads."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
import xarray as xr

from ..grid.blocks import join_time
from ..kernels.jit import Array
from ..labels import axes
from ..labels.axes import Labelled
from ..labels.drivers import MERGED, as_driver_map, with_common_codes
from ..labels.regions import categories
from .fields import along, attributions, labelled, require_dim, title, whole

By = Literal["size", "skill"]


def _sum_groups(values: Array, groups: list[Array]) -> Array:
    """A run that was joined to others is empty in the features that only those have."""
    empty = np.isnan(values)
    sums = [
        np.where(empty[..., group].all(axis=-1), np.nan, values[..., group].sum(-1, where=~empty[..., group]))
        for group in groups
    ]
    return np.stack(sums, axis=-1).astype(values.dtype, copy=False)


def by_driver(data: Labelled) -> xr.DataArray:
    """Add up the attributions of each driver's features: a variable's lags and windows, or several variables.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A cube, for its SHAP values (else break-down, else integrated gradients summed over their lags), or
        attributions with a ``feature`` dimension.

    Returns
    -------
    xarray.DataArray
        Signed sums, with ``driver`` in place of ``feature``, in the order that the drivers first appear.
    """
    values = attributions(data)
    if "driver" in values.dims:
        dim, labels = "driver", axes.as_text(values[MERGED if MERGED in values.coords else "driver"].values)
    else:
        require_dim(values, "feature")
        dim, labels = "feature", axes.drivers(values)
    names = list(dict.fromkeys(labels))
    if dim == "driver" and len(names) == len(labels):
        return values
    if len(names) < len(labels) and ("loss" in values.attrs or "measure" in values.coords):
        raise ValueError(
            f"{values.name!r} does not add up over the features of a driver. Use SHAP, or "
            'PermutationImportance(groups="driver") with the drivers given to predictors(drivers=).'
        )
    sums = along(
        _sum_groups,
        whole(values, dim).drop_vars("driver", errors="ignore").rename({dim: "part"}),
        dim="part",
        dtypes=[values.dtype],
        new={"driver": np.array(names, object)},
        groups=[np.flatnonzero(np.array(labels, object) == name) for name in names],
    )
    return labelled(sums, values, values.name)


def _explained(effects: Array, observed: Array) -> Array:
    known = np.isfinite(effects) & np.isfinite(observed)
    with np.errstate(divide="ignore", invalid="ignore"):
        observed, effects = (np.where(known, values, 0).astype("f8") for values in (observed, effects))
        observed = (observed - observed.sum(-1, keepdims=True) / known.sum(-1, keepdims=True)) * known
        return (effects * observed).sum(-1) / np.square(observed).sum(-1)


def explained_variance(effects: xr.DataArray, observed: xr.DataArray, dim: Hashable | None) -> xr.DataArray:
    """The covariance of each attribution with the target, over the target's variance."""
    time = axes.time_dim(effects, dim)
    series = xr.unify_chunks(join_time(effects, time), join_time(observed.reset_coords(drop=True), time))
    found = along(_explained, *series, dim=time, dtypes=["f8"])
    return labelled(found, effects, effects.name, units="1", long_name="explained variance")


def _chance_explained(effects: Array, observed: Array, missed: Array) -> Array:
    known = np.isfinite(effects) & np.isfinite(observed) & np.isfinite(missed)
    count, pairs = known.sum(-1), (known[..., 1:] & known[..., :-1]).sum(-1)

    def variance_and_memory(values: Array) -> tuple[Array, Array]:
        values = np.where(known, values, 0).astype("f8", copy=False)
        values = (values - (values.sum(-1) / count)[..., None]) * known
        variance = np.einsum("...t,...t", values, values) / count
        lagged = np.einsum("...t,...t", values[..., 1:], values[..., :-1]) / pairs
        return variance, np.nan_to_num(lagged / variance).clip(0, 0.999)

    with np.errstate(divide="ignore", invalid="ignore"):
        (own, slow), (total, _), (rest, lasting) = map(variance_and_memory, (effects, observed, missed))
        return np.sqrt(own * rest / count * (1 + slow * lasting) / (1 - slow * lasting)) / total


def explained_variance_error(
    effects: xr.DataArray, observed: xr.DataArray, missed: xr.DataArray, time: Hashable
) -> xr.DataArray:
    """Its standard error from what the model missed. Two persistent series agree by chance more often."""
    series = (values.reset_coords(drop=True) for values in (effects, observed, missed))
    return along(_chance_explained, *series, dim=time, dtypes=["f8"])


def _strength(data: Labelled, by: By, dim: Hashable | None) -> xr.DataArray:
    if by not in ("size", "skill"):
        raise ValueError(f'by must be "size" or "skill", not {by!r}.')
    if by == "skill":
        if not isinstance(data, xr.Dataset) or "observed" not in data:
            raise ValueError(
                'by="skill" compares attributions with the target. Pass a cube from explain(model, X, y).'
            )
        values = explained_variance(by_driver(data), data["observed"], dim)
        strength = values.clip(min=0)
    else:
        values = by_driver(attributions(data, "permutation_importance"))
        # A loss that falls when a driver is shuffled is noise, not importance.
        strength = values.clip(min=0) if "loss" in values.attrs else abs(values)
        if dim is not None or axes.find_time(values) is not None:
            strength = strength.mean([axes.time_dim(values, dim)], dtype="f8")
    # Among joined runs, a driver that one lacks does nothing in it.
    return labelled(strength.fillna(0).where(strength.notnull().any("driver")), values, values.name)


def driver_share(data: Labelled, by: By = "size", *, dim: Hashable | None = None) -> xr.DataArray:
    """Each driver's share of a cell's attributions, its features being summed first.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A cube, for what :func:`by_driver` takes (else permutation importance), or attributions with a
        ``feature`` or ``driver`` dimension, with or without time.
    by : {"size", "skill"}
        With ``"size"``, a driver's strength is its mean absolute attribution. With ``"skill"``, it is the
        share of the target's variance that it explains, cov(attribution, observed) / var(observed), if that
        is positive. A driver that only fits noise has a size, but no skill out of fold.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    xarray.DataArray
        ``(..., driver)``, summing to 1. NaN where the cell is empty or no driver has any effect.
    """
    strength = _strength(data, by, dim)
    total = strength.sum("driver", skipna=False)
    share = (strength / total.where(total > 0)).astype("f4")
    return labelled(share, strength, "share", units="1", long_name=f"share of {title(strength)}")


def dominant_driver(data: Labelled, by: By = "size", *, dim: Hashable | None = None) -> xr.DataArray:
    """The driver with the largest share in each cell.

    Parameters
    ----------
    data, by, dim
        As for :func:`driver_share`.

    Returns
    -------
    xarray.DataArray
        Codes into the JSON list of names in the attribute ``categories``, NaN where the cell is empty or
        no driver has any effect. The coordinate ``share`` is the leader's share, and ``margin`` is
        1 − runner-up / leader: 0 for a tie, and below 0.2 where the runner-up is within 20%. The coordinate
        ``driver_names`` repeats the list, so that maps of different runs can be joined.
    """
    return leader(_strength(data, by, dim), "dominant driver" + " by skill" * (by == "skill"))


def leaders_of(data: Labelled) -> xr.DataArray:
    """A map of leading drivers with one set of codes, from such maps or from what they are made of."""
    is_map = isinstance(data, xr.DataArray) and categories(data)
    return with_common_codes(data) if is_map else dominant_driver(data)  # type: ignore[arg-type]


def _rank(strength: Array) -> tuple[Array, Array, Array]:
    ordered = np.sort(strength, axis=-1)
    total = strength.sum(axis=-1)
    first = np.where(total > 0, ordered[..., -1], np.nan)
    second = ordered[..., -2] if strength.shape[-1] > 1 else 0
    code = np.where(total > 0, strength.argmax(axis=-1), np.nan)
    return code.astype("f4"), (first / total).astype("f4"), (1 - second / first).astype("f4")


def leader(strength: xr.DataArray, long_name: str = "dominant driver") -> xr.DataArray:
    """The categorical map of the largest of some non-negative strengths on a ``driver`` axis."""
    names = [str(name) for name in strength["driver"].values]
    code, share, margin = along(_rank, whole(strength, "driver"), dim="driver", dtypes=["f4"] * 3)
    code = as_driver_map(labelled(code, strength, "dominant_driver", long_name=long_name, units=None), names)
    return code.assign_coords(
        share=(code.dims, share.data, {"units": "1", "long_name": "share of the dominant driver"}),
        margin=(code.dims, margin.data, {"units": "1", "long_name": "margin over the runner-up"}),
    )
