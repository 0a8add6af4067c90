"""One row for each event, with what drove it."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from ..labels import axes
from ..labels.masks import on_labels
from ..labels.roles import with_usual_names
from ..models.links import LINKS
from .drivers import by_driver
from .fields import attributions


def event_table(cube: xr.Dataset, events: xr.DataArray, *, dim: Hashable | None = None) -> pd.DataFrame:
    """Each event's place, date, size and residual, and each driver's contribution to it.

    Parameters
    ----------
    cube : xarray.Dataset
        A cube with attributions, as for :func:`by_driver`. Events that it did not explain are left out.
    events : xarray.DataArray
        A boolean mask over time, or over time and cells, such as :func:`events` gives.
    dim : str, optional
        The time dimension, if the metadata do not identify it.

    Returns
    -------
    pandas.DataFrame
        The cells' labels and the time; ``size``, the observed value (else the predicted one); ``prediction``;
        ``residual``; ``base``, the background's mean; and a column for each driver. ``base`` and the drivers
        add up to the prediction, on the model's link scale.
    """
    if not isinstance(cube, xr.Dataset) or not isinstance(events, xr.DataArray) or events.dtype != bool:
        raise TypeError(
            "event_table takes a cube and a boolean DataArray, as in event_table(cube, events(y))."
        )
    cube = with_usual_names(cube)
    attribution = attributions(cube)
    time, base = axes.time_dim(attribution, dim), cube[f"{attribution.name}_base"]
    mask = on_labels(events, base, what="The mask of events", dim=time, absent=False)
    dims = [*(d for d in base.dims if d != time), time]
    mask = mask.set_dims(base.sizes).transpose(*dims)
    # Cell by cell, and only the events' own rows are kept, however large the cube.
    found = np.asarray(np.argwhere(mask.data))
    found = found[np.lexsort(found.T[::-1])]
    series = xr.Dataset({"drivers": by_driver(attribution), "base": base.reset_coords(drop=True)})
    series = series.assign({name: cube[name].variable for name in ["observed"] if name in cube})
    rows = series.isel({d: xr.Variable("event", found[:, k]) for k, d in enumerate(dims)}).compute()

    drivers = rows["drivers"].transpose("event", "driver")
    prediction = LINKS[attribution.attrs.get("link", "identity")].inverse(
        rows["base"].values + drivers.values.sum(axis=1, dtype=float)
    )
    observed = rows["observed"].values if "observed" in rows else np.full(len(found), np.nan)
    labels = {str(d): found[:, k] for k, d in enumerate(dims)}
    labels |= {str(name): c.values for name, c in rows.coords.items() if c.dims == ("event",)}
    columns = labels | {
        "size": observed if "observed" in rows else prediction,
        "prediction": prediction,
        "residual": observed - prediction,
        "base": rows["base"].values,
    }
    for name, values in zip(axes.as_text(drivers["driver"].values), drivers.values.T, strict=True):
        columns[f"{name}_contribution" if name in columns else name] = values
    return pd.DataFrame(columns)[np.isfinite(prediction)].reset_index(drop=True)
