"""Whole jobs, from file to file. Each runs in a process of its own, so that its peak memory is its own.

python -m benchmarks.jobs [throughput] [memory] [global] [afterwards]
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import dask.array
import numpy as np
import xarray as xr
from distributed import Client, LocalCluster
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge

import xaihydro_grid as xg
from xaihydro_grid.cli.running import WORKER_SETTINGS
from xaihydro_grid.models.base import Background

from .data import boosted, grid, table

N_TIMES = 1000
ROUNDS = 3
BACKGROUND = table(1000, seed=2)[0]
#: name: (workers, dask's settings)
CLUSTERS = {"one worker": (1, {}), "two workers": (2, {}), "--workers 2": (2, WORKER_SETTINGS)}


def peak_gib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def timed(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def apart(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *args).result()


def write_input(path, n_cells, by_time=False, land=1.0):
    def rows(seed, n_times, n_cells):
        values = table(n_times * n_cells, seed=seed)[0].reshape(n_times, n_cells, 12)
        return values if seed < land * count else values * np.nan

    shape, count = ((10, n_cells), N_TIMES // 10) if by_time else ((N_TIMES, 250), n_cells // 250)
    parts = [
        dask.array.from_delayed(dask.delayed(rows)(k, *shape), (*shape, 12), np.float32) for k in range(count)
    ]
    labels = grid(1, N_TIMES)[0].coords
    coords = {"time": labels["time"], "cell": np.arange(n_cells), "feature": labels["feature"].astype(object)}
    xr.DataArray(dask.array.concatenate(parts, axis=int(not by_time)), coords, name="X").to_zarr(
        path, consolidated=False
    )


def file_to_file(model, source, target, workers):
    """Seconds, and the peak GiB of the busiest process. ``workers`` is a count of threads, or of CLUSTERS."""

    def explain(X):
        return xg.explain(
            model, X, methods=[xg.SHAP(xr.DataArray(BACKGROUND, dims=["sample", "feature"]))], rng=0
        )

    def job():
        xg.save(explain(xr.open_zarr(source, consolidated=False).X), target, overwrite=True)

    if workers in (1, "one worker") and hasattr(os, "sched_setaffinity"):
        # Or the scheduler and Zarr's threads would have a second core to themselves.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with ExitStack() as stack:
        if workers in CLUSTERS:
            count, settings = CLUSTERS[workers]
            stack.enter_context(dask.config.set(settings))
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                memory_limit="2GB",
                host="127.0.0.1",
                dashboard_address=None,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster)))
        else:
            stack.enter_context(dask.config.set(scheduler="threads", num_workers=workers))
        explain(grid(8, 100)[0].chunk(cell=1)).compute()  # loads the compiled kernels
        seconds = timed(job)
        return seconds, max([peak_gib(), *(client.run(peak_gib).values() if workers in CLUSTERS else ())])


def kernels_alone(model, source):
    predictor = xg.wrap(model).cells.item().fitted.folds[0]
    rows = xr.open_zarr(source, consolidated=False).X.values.reshape(-1, 12)
    background = Background(BACKGROUND, shared=True)
    predictor.shapley(rows[:100], background)
    return sum(timed(predictor.shapley, part, background) for part in np.split(rows, 10))


def throughput(folder):
    model, large, small, wet = boosted(), folder / "large.zarr", folder / "small.zarr", folder / "wet.zarr"
    write_input(large, 10_000)
    write_input(small, 1000)
    write_input(wet, 10_000, land=0.1)
    runs = {
        "one thread": (large, "out.zarr", 1),
        "two threads": (large, "out.zarr", 2),
        "two threads, NetCDF": (large, "out.nc", 2),
        **{name: (large, "out.zarr", name) for name in CLUSTERS},
        "a tenth of the cells": (small, "small-out.zarr", 1),
    }
    bare, found = [], {label: [] for label in runs}
    for _ in range(ROUNDS):  # in turns, so that a slow minute of the machine falls on all alike
        bare.append(apart(kernels_alone, model, large))
        for label, (source, name, workers) in runs.items():
            found[label].append(apart(file_to_file, model, source, folder / name, workers))
    seconds, peaks = ({label: np.array(found[label])[:, k] for label in runs} for k in range(2))

    def spread(values):
        return f"{np.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"

    print(f"10 million rows, as median (range) of {ROUNDS}: the SHAP kernels alone take {spread(bare)} s")
    for label in runs:
        print(f"  {label}: {spread(seconds[label])} s; {peaks[label].max():.2f} GiB")
    print(f"  one thread takes {spread(seconds['one thread'] / bare)} times the kernels")
    for fast, slow in [
        *((label, "one thread") for label in runs if label not in ("one thread", "one worker")),
        ("two workers", "one worker"),
    ]:
        print(f"  {fast}: {spread(seconds[slow] / seconds[fast])} times faster than {slow}")
    print(
        f"  with nine cells in ten ocean: {apart(file_to_file, model, wet, folder / 'out.zarr', 1)[0]:.1f} s"
    )


def memory(folder):
    model, source = LinearRegression().fit(*table(1000)), folder / "by_time.zarr"
    write_input(source, 60_000, by_time=True)
    print("60 million rows chunked by time (2.7 GiB), a linear model, a cube of 6.3 GiB:")
    for label, workers, name in [
        ("two threads", 2, "big.zarr"),
        ("two workers", "two workers", "big.zarr"),
        ("two threads, NetCDF", 2, "big.nc"),
    ]:
        seconds, peak = apart(file_to_file, model, source, folder / name, workers)
        print(f"  {label}: {seconds:.0f} s, {peak:.2f} GiB at most in one process")


def global_graph(_):
    def build(time_chunk):
        ds = xg.datasets.water_balance(n_lat=720, n_lon=1440, years=40, extent=(-180, 180, -90, 90))
        if time_chunk:
            shape = tuple(ds.runoff.shape)
            ds = ds.map(
                lambda v: (
                    v.copy(data=dask.array.zeros(shape, chunks=(time_chunk, -1, -1), dtype="f4"))
                    if v.shape == shape
                    else v
                )
            )
        X = xg.predictors(ds[["precipitation", "temperature", "soil_moisture"]], lags={"precipitation": [1]})
        model = xg.fit(RandomForestRegressor(), X, ds.runoff)
        return (
            X,
            ds.runoff,
            model,
            xg.explain(model, X, ds.runoff, methods=[xg.SHAP(), xg.ALE(), xg.PermutationImportance()]),
        )

    def flood_day():
        where, methods = xg.point(X, lat=47, lon=8, time="2020-11-03"), [xg.SHAP(), xg.LIME(), xg.BreakDown()]
        xg.nearest(xg.explain(pooled, X, y, methods=methods, where=where), lat=47, lon=8).sel(
            time="2020-11-03"
        ).compute()

    X, y, _, _ = build(None)
    pooled = boosted(4)
    print(f"The graph of a global 0.25°, daily, 40-year job: {timed(build, None):.1f} s")
    print(f"  from input in chunks of 30 days: {timed(build, 30):.1f} s")
    print(f"  SHAP, LIME and break-down of one day in it: {min(timed(flood_day), timed(flood_day)):.1f} s")
    code = (
        "import time, xarray; t = time.perf_counter(); import xaihydro_grid; print(time.perf_counter() - t)"
    )
    print(f"Importing adds {float(subprocess.check_output([sys.executable, '-c', code])):.3f} s to xarray")


def afterwards(folder):
    ds = xg.datasets.water_balance(n_lat=30, n_lon=40, years=12)
    X = xg.predictors(ds[["precipitation", "temperature", "soil_moisture"]], lags={"precipitation": [1]})
    model, methods = (
        xg.fit(Ridge(), X, ds.runoff),
        [xg.SHAP(), xg.ALE(), xg.PermutationImportance(), xg.Residuals()],
    )
    seconds = timed(xg.save, xg.explain(model, X, ds.runoff, methods=methods, rng=0), folder / "cube.zarr")
    cube = xg.open_cube(folder / "cube.zarr")
    print(f"A cube of {cube.nbytes / 2**20:.0f} MiB, made in {seconds:.1f} s on two threads:")

    def drawn(artist):
        artist.figure.savefig(folder / "figure.png")
        artist.figure.clear()

    steps = {
        "dominant_driver": lambda: xg.dominant_driver(cube).compute(),
        "regional_mean": lambda: xg.regional_mean(cube.shap).compute(),
        "composite": lambda: xg.composite(cube.shap, "season").compute(),
        "sensitivity": lambda: xg.sensitivity(cube).compute(),
        "trend": lambda: xg.trend(cube.shap).compute(),
        "events": lambda: xg.events(cube.observed).compute(),
        "significant": lambda: xg.significant(cube.permutation_importance_p).compute(),
        "attribute_change": lambda: xg.attribute_change(model, X[:2000], X[2000:]).compute(),
        "plot.map": lambda: drawn(xg.plot.map(xg.dominant_driver(cube))),
        "plot.hovmoller": lambda: drawn(xg.plot.hovmoller(cube.shap.isel(feature=0))),
        "report": lambda: xg.report(cube, folder / "report.html"),
        "save_model": lambda: xg.save_model(model, folder / "model.zarr", overwrite=True),
    }
    for name, step in steps.items():
        print(f"  {name}: {min(timed(step), timed(step)):.1f} s")


if __name__ == "__main__":
    parts = {"throughput": throughput, "memory": memory, "global": global_graph, "afterwards": afterwards}
    sys.stdout.reconfigure(line_buffering=True)
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
