"""Small cubes whose blocks can be counted, made to fail and made to wait."""

import json
import os
import time
import uuid
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

import xaihydro_grid as xg

FEATURES = np.array(["rain", "température", "P/PET"], dtype=object)
BLOCKS = 12


def _pass_gate(log, free_calls=5):
    """Files in the log folder steer this, so that the same graph can fail once and then succeed."""
    folder = Path(log)
    if calls(folder) >= free_calls:
        if (folder / "fail").exists():
            raise RuntimeError("the model failed")
        while (folder / "hold").exists():
            (folder / f"held-{os.getpid()}").touch()
            time.sleep(0.02)
    (folder / f"call-{uuid.uuid4().hex}").touch()


def _explain_block(values, log):
    if log:
        _pass_gate(log)
    return values * 2, values.sum(-1), np.isnan(values).all((-2, -1)).astype("int8")


class GatedRegression:
    def __init__(self, log):
        self.log = str(log)

    def fit(self, rows, target):
        _pass_gate(self.log, free_calls=14)
        self.slopes = np.linalg.lstsq(rows, target)[0]

    def predict(self, rows):
        return rows @ self.slopes


def gated_job(source, log, *, seed=0, factor=1):
    """A real cube of 12 blocks, with one gated fit for each cell."""
    data = xr.open_dataset(source).chunk(lat=1, lon=2)
    X, y = xg.predictors(data[["rain", "heat"]], lags={"rain": [1]}), data.runoff * factor
    model = xg.fit(GatedRegression(log), X, y, cv=None, rng=0)
    return xg.explain(model, X, y, methods=[xg.Residuals()], rng=seed)


def calls(log):
    return len(list(log.glob("call-*")))


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def make_cube(log=None, *, seed=0, data=0, bins=20, calendar="standard", steps=10):
    values = np.random.default_rng(data).normal(size=(steps, 6, 7, 3)).astype("float32")
    values[:, :2, :2] = np.nan  # a whole block of ocean
    X = xr.DataArray(
        da.from_array(values, chunks=(-1, 2, 2, -1)),
        dims=("time", "lat", "lon", "feature"),
        coords={
            "time": xr.date_range("2000-01-01", periods=steps, calendar=calendar),
            "lat": ("lat", np.linspace(50, 45, 6), {"units": "degrees_north"}),
            "lon": ("lon", np.linspace(0, 6, 7), {"units": "degrees_east"}),
            "feature": FEATURES,
            "driver": ("feature", FEATURES),
            "feature_units": ("feature", np.array(["mm d-1", "°C", ""], dtype=object)),
            "height": 2.0,
        },
    )
    shap, prediction, status = xr.apply_ufunc(
        _explain_block,
        X,
        kwargs={"log": str(log or "")},
        input_core_dims=[["time", "feature"]],
        output_core_dims=[["time", "feature"], ["time"], []],
        output_dtypes=["float32", "float32", "int8"],
        dask="parallelized",
    )
    flags = {
        "flag_values": np.arange(5, dtype="int8"),
        "flag_meanings": "explained no_data too_few_samples constant_target not_selected",
    }
    provenance = {"methods": [{"name": "ALE", "bins": bins}], "seed": seed, "model": {"name": "Ridge"}}
    return xr.Dataset(
        {
            "shap": shap.assign_attrs(units="mm d-1"),
            "prediction": prediction,
            "status": status.assign_attrs(flags),
        },
        attrs={"Conventions": "CF-1.8", "xaihydro_grid_format": 1, "provenance": json.dumps(provenance)},
    ).transpose("time", "lat", "lon", "feature")
