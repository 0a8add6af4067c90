"""Control of false discoveries over a map."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr
from scipy import stats

from ..kernels.jit import Array
from ..labels import axes
from ..labels.drivers import flags
from ..labels.places import placed_dims
from ..labels.roles import with_usual_names
from .fields import field, labelled, require_dim, whole

_TESTED = ("permutation_importance", "importance")
_NOT_PLACES = {"feature", "driver", "measure", "season", "month", "hour"}


def _discoveries(p: Array, alpha: float) -> Array:
    p = np.asarray(p, "f8")
    tested = ~np.isnan(p)
    if ((p < 0) | (p > 1)).any():
        raise ValueError("significant was given values outside 0 to 1. Pass p-values, or the cube.")
    found = np.full(p.shape, np.nan, "f4")
    found[tested] = stats.false_discovery_control(p[tested]) <= alpha
    return found


def _map_dims(p: xr.DataArray) -> list[Hashable]:
    placed = placed_dims(p)
    return [dim for dim in p.dims if (dim in placed if placed else dim not in _NOT_PLACES)]


def significant(
    data: axes.Labelled, *, alpha: float = 0.05, over: Hashable | Sequence[Hashable] | None = None
) -> xr.DataArray:
    """The cells that stay significant when the false discovery rate is controlled over the map.

    This is the Benjamini–Hochberg procedure, as Wilks (2016) advises for maps. Each feature and measure
    is a map of its own, and empty cells do not count as tests.

    Parameters
    ----------
    data : xarray.Dataset or xarray.DataArray
        A cube, for its ``permutation_importance_p`` (else ``importance_p``); the result of
        :func:`trend`; or any p-values.
    alpha : float
        The share of the marked cells that may be expected to be false.
    over : str or list of str, optional
        The dimensions of one map. By default those of latitude and longitude, or else all cell dimensions.

    Returns
    -------
    xarray.DataArray
        1 where significant, 0 where not and NaN where nothing was tested: for ``plot.map(stipple=...)``.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.05, not {alpha!r}.")
    if isinstance(data, xr.Dataset) and not {f"{name}_p" for name in _TESTED} & set(with_usual_names(data)):
        raise ValueError(
            "The cube has no p-values. Add PermutationImportance() or Importance(shifts=...) to explain()."
        )
    source = field(data, tuple(f"{name}_p" for name in _TESTED))
    if source.name in _TESTED:
        raise ValueError(f"{source.name!r} holds no p-values. Pass the cube's {source.name}_p.")
    p = source.rename("values").reset_coords("p_value")["p_value"] if "p_value" in source.coords else source
    dims = _map_dims(p) if over is None else list(over) if isinstance(over, list | tuple) else [over]
    for dim in dims:
        require_dim(p, dim)
    found = xr.apply_ufunc(
        _discoveries,
        whole(p, *dims),
        kwargs={"alpha": alpha},
        input_core_dims=[dims],
        output_core_dims=[dims],
        vectorize=True,
        dask="parallelized",
        output_dtypes=["f4"],
        keep_attrs="override",
    )
    return labelled(
        found.transpose(*p.dims),
        source,
        "significant",
        long_name=f"significant at a false discovery rate of {alpha:g}",
        units=None,
        **flags(["not significant", "significant"]),
    )
