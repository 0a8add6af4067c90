"""The held-out skill of our learners on real data, beside the libraries' and under other parameters.

XAIHYDRO_GRID_DATA=... python -m benchmarks.skill [--cells N] [--jobs NAME ...] [--rows WORD ...]
"""

import argparse
import os
import sys
import time
import warnings
from pathlib import Path

import dask
import numpy as np
import xarray as xr
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor

import xaihydro_grid as xg

from .learners import FULL_DEPTH, boosters


def problems(folder):
    """Each job's predictors and target."""

    def merged(pattern):
        return xr.merge(map(xr.load_dataset, sorted(folder.glob(pattern))), compat="override")

    bali, globe = merged("terraclimate_bali*.nc"), merged("cmip6_access_global/*mon_*.nc")
    po, inca = merged("lisflood_po/*.nc"), merged("inca_hourly*.nc")
    delaware = merged("prms_delaware/[ts]*.nc").merge(merged("prms_delaware/prcp.nc"), compat="override")
    for name, data, target, drivers in [
        ("Bali", bali, "pet", ["ppt", "tmax", "tmin"]),
        ("CMIP6", globe, "gpp", ["pr", "tas", "rsdt", "rsut"]),
    ]:
        yield name, xg.predictors(data[drivers]), data[target]
        lagged = xg.predictors(data[drivers], anomalies=True, lags={driver: [1] for driver in drivers})
        yield f"{name}, anomalies", lagged, xg.anomalies(data[target])
    yield "Po", xg.predictors(po[["tha", "lz"]]), po.dis
    windows = {"prcp": {3: "sum", 7: "sum", 30: "sum"}, "tmax": {30: "mean"}}
    recharge = delaware.ssr_to_gw + delaware.soil_to_gw
    yield "Delaware", xg.predictors(delaware[["prcp", "tmax", "tmin"]], rolling=windows), recharge
    yield "INCA", xg.predictors(inca[["GL", "P0", "T2M", "UU", "VV"]]), inca.RH2M


def some_cells(X, y, count):
    """A seeded draw of the cells whose target varies."""
    dims = [dim for dim in y.dims if dim != "time"]
    places = np.random.default_rng(0).permutation(np.argwhere((y.std("time") > 0).values))[:count]
    chosen = {dim: xr.Variable("cell", index) for dim, index in zip(dims, places.T, strict=True)}
    return X.isel(chosen).compute(), y.isel(chosen).compute()


def candidates():
    forest, (like_lightgbm, theirs) = xg.RandomForest(), boosters()
    yield "`RandomForest()`", forest
    for change in [
        {"min_samples_leaf": 3},
        {"min_samples_leaf": 10},
        {"max_features": 0.33},
        {"max_features": 1.0},
    ]:
        yield "with `{}={}`".format(*next(iter(change.items()))), clone(forest).set_params(**change)
    yield "scikit-learn, with our defaults", RandomForestRegressor(min_samples_leaf=5, max_features=0.7)
    yield "Ours, with scikit-learn's defaults", xg.RandomForest(**FULL_DEPTH)
    yield "scikit-learn", RandomForestRegressor()
    yield "`BoostedTrees()`", xg.BoostedTrees()
    for change in [
        {"learning_rate": 0.1},
        {"max_leaf_nodes": 31},
        {"min_samples_leaf": 20},
        {"subsample": 0.5},
    ]:
        yield "with `{}={}`".format(*next(iter(change.items()))), xg.BoostedTrees(**change)
    yield "Ours, with LightGBM's defaults", like_lightgbm
    yield "LightGBM", theirs["LightGBM"]


def median_nse(estimator, X, y):
    cube = xg.explain(xg.fit(estimator, X, y, rng=0), X, y, methods=[xg.Residuals()])
    return float(cube.skill.sel(metric="nse").median())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=40, help="the most cells of each job")
    parser.add_argument("--jobs", nargs="+")
    parser.add_argument("--rows", nargs="+", default=[""], help="run the rows whose label has such a word")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    dask.config.set(scheduler="synchronous")
    sys.stdout.reconfigure(line_buffering=True)
    jobs = {
        name: some_cells(X, y, chosen.cells)
        for name, X, y in problems(Path(os.environ["XAIHYDRO_GRID_DATA"], "real"))
        if name in (chosen.jobs or [name])
    }
    print("| |", " | ".join(jobs), "| Mean | ms a cell |\n|---|" + "--:|" * (len(jobs) + 2))
    for estimator in (xg.RandomForest(1), xg.BoostedTrees(1)):  # compiles, or loads the compiled kernels
        for X, y in jobs.values():
            median_nse(estimator.set_params(n_estimators=10), X, y)
    for label, estimator in candidates():
        if not any(word in label for word in chosen.rows):
            continue
        start = time.process_time()
        skills = [median_nse(estimator, X, y) for X, y in jobs.values()]
        cost = 1e3 * (time.process_time() - start) / sum(y.sizes["cell"] for _, y in jobs.values())
        print(
            f"| {label} |",
            " | ".join(f"{each:.3f}" for each in [*skills, np.mean(skills)]),
            f"| {cost:.0f} |",
        )
