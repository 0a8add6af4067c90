"""Whole jobs with our learners, from Zarr to Zarr: through the library, the command and a cluster.

python -m benchmarks.grids [SHAPE ...] [growth]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import dask
import numpy as np
import xarray as xr
import yaml

import xaihydro_grid as xg

from .data import grid
from .jobs import apart, peak_gib, timed

METHODS = ["SHAP", "ALE", "PermutationImportance", "Residuals"]
#: name: (estimator, per, cells, time steps, features)
SHAPES = {
    "monthly": ("BoostedTrees", "cell", 600, 480, 8),
    "daily": ("RandomForest", "cell", 8, 3650, 12),
    "short": ("RandomForest", "cell", 1000, 40, 4),
    "wide": ("BoostedTrees", "cell", 16, 3650, 120),
    "dry": ("BoostedTrees", "cell", 100, 3650, 12),
    "pooled": ("BoostedTrees", "grid", 1000, 1000, 12),
}


def write_job(folder, name, estimator, per, n_cells, n_times, n_features):
    X, y = grid(n_cells, n_times, n_features)
    if name == "dry":  # eight predictors and the target are zero nine times in ten
        X[..., :8], y = np.maximum(X[..., :8] - 1.4, 0), np.maximum(y - np.quantile(y, 0.9), 0)
    data = X.to_dataset("feature").assign(y=y).chunk(cell=500)
    data.to_zarr(folder / "input.zarr", mode="w", consolidated=False)
    job = {
        "data": "input.zarr",
        "predictors": {"variables": X.feature.values.tolist()},
        "target": "y",
        "model": {"estimator": estimator, "per": per},
        "methods": METHODS,
        "seed": 0,
        "output": "cube.zarr",
        "figures": False,
        "report": False,
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job))


def library(folder, estimator, per, n_threads):
    """Seconds and peak GiB, once the kernels are loaded."""

    def job(**part):
        data = xg.open_dataset(folder / "input.zarr").isel(part)
        X = xg.predictors(data.drop_vars("y"))
        model = xg.fit(getattr(xg, estimator)(), X, data.y, per=per, rng=0)
        cube = xg.explain(model, X, data.y, methods=[getattr(xg, name)() for name in METHODS], rng=0)
        xg.save(cube, folder / "cube.zarr", overwrite=True)

    if n_threads == 1 and hasattr(os, "sched_setaffinity"):  # or Zarr's threads would have a second core
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with dask.config.set(scheduler="threads", num_workers=n_threads):
        job(cell=slice(1))
        return timed(job), peak_gib()


def command(folder, *options):
    """Seconds, with the start of Python and of any workers."""
    words = [sys.executable, "-m", "xaihydro_grid", "run", folder / "job.yaml", "--overwrite", *options]
    return timed(lambda: subprocess.run(words, check=True, capture_output=True))


def shape_row(folder, name):
    estimator, per, *size = SHAPES[name]
    write_job(folder, name, *SHAPES[name])
    (one, _), (two, peak) = (apart(library, folder, estimator, per, count) for count in (1, 2))
    with xr.open_zarr(folder / "cube.zarr", consolidated=False) as cube:
        assert not cube.status.any(), "some cells were not explained"
    times = [f"{seconds:.1f}" for seconds in (one, two, command(folder), command(folder, "--workers", "2"))]
    what = [name, estimator, " × ".join(f"{each:,}" for each in size)]
    print("|", " | ".join([*what, *times, f"{one / two:.2f}×", f"{peak:.1f}"]), "|")


def growth(folder):
    for n_cells in (1000, 4000):
        write_job(folder, "", "BoostedTrees", "cell", n_cells, 480, 8)
        seconds, peak = apart(library, folder, "BoostedTrees", "cell", 2)
        print(f"{n_cells:,} cells: {seconds:.1f} s, {peak:.2f} GiB")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    print("| | Learner | Size | 1 thread | 2 threads | Command | 2 workers | 2 threads against 1 | GiB |")
    for part in sys.argv[1:] or [*SHAPES, "growth"]:
        with tempfile.TemporaryDirectory() as scratch:
            growth(Path(scratch)) if part == "growth" else shape_row(Path(scratch), part)
