"""Check a job, and estimate what it will take from a pilot on part of one block."""

import json
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import dask
import numpy as np
import psutil
import xarray as xr
from dask.array.core import slices_from_chunks
from dask.utils import format_bytes

import xaihydro_grid as xg

from ..grid.designs import REPLICATE
from ..labels import axes
from ..storage.cube import check_target
from ..storage.settings import beside
from . import one_line
from .estimators import Fitting, FoldOptions
from .job import Job
from .plan import Plan
from .running import describe, duration, products_of

_SAMPLE_BYTES = 2**28
_PILOT_SECONDS = 1.0
#: A block's inputs and results are each held about this many times while it is computed and written.
_COPIES = 3


def check_job(path: Path) -> None:
    job = Job.read(path)
    output, taken = beside(path.parent, job.output), None
    try:
        check_target(output)
    except FileExistsError as error:  # the job is sound, and `run` has options for this
        taken = one_line(error)
    products_of(job, path.parent)
    plan = Plan.of(job, path.parent)
    cube = plan.cube(seed=0)
    click.echo(describe(plan, cube))

    status = cube["status"].isel({REPLICATE: 0}, missing_dims="ignore")
    blocks = [dict(zip(status.dims, each, strict=True)) for each in slices_from_chunks(status.chunks or ())]
    block, usable, share = _sample(plan, blocks)
    block, more_work, more_output = _smaller_design(
        block, json.loads(cube.attrs["provenance"])["model"] or {}
    )
    pilot, n_cells, seconds = _run_pilot(block, usable)
    scale, seconds = share * status.size / n_cells, seconds * more_work
    disk = min(cube.nbytes, scale * more_output * _size_on_disk(pilot, output.suffix))
    memory = psutil.Process().memory_info().rss + _COPIES * (block.X.nbytes + pilot.nbytes)
    if pooled := isinstance(job.model, Fitting) and job.model.per not in (None, "cell"):
        memory += _COPIES * share * plan.X.nbytes
    free = shutil.disk_usage(next(folder for folder in output.absolute().parents if folder.exists())).free

    lines = {
        "Cells": f"about {scale * n_cells:,.0f} to explain, of which the pilot ran {n_cells:,}",
        "Time": f"about {duration(seconds * scale)} on one core, plus reading {format_bytes(plan.X.nbytes)}"
        + "; a pooled fit may grow faster than this" * pooled,
        "Memory": f"about {format_bytes(int(memory))} a worker",
        "Disk": f"about {format_bytes(int(disk))}, of {format_bytes(free)} free",
        "Note": taken,
    }
    click.echo("\n".join(f"{name + ':':8}{text}" for name, text in lines.items() if text))
    if disk > free:
        raise OSError(f"{output} would not fit on its disk. Choose another, or narrow the job.")
    click.echo(f"{path} is valid.")


def _sample(plan: Plan, blocks: list[dict]) -> tuple[Plan, xr.DataArray, float]:
    """Read a few blocks from all over the grid.

    Returns the fullest, in memory; its usable cells; and the share of the cells read that are usable.
    """
    order = np.random.default_rng(0).permutation(len(blocks))
    count = int(np.clip(_SAMPLE_BYTES * len(blocks) // plan.X.nbytes, 4, 32))
    n_read = 0
    for start in range(0, len(blocks), count):
        parts = [plan.part(blocks[k]) for k in order[start : start + count]]
        loaded = dask.compute(*((part.X, part.y, part.where) for part in parts))
        parts = [
            replace(part, X=X, y=y, where=where) for part, (X, y, where) in zip(parts, loaded, strict=True)
        ]
        usable = [_usable(part) for part in parts]
        n_read += sum(cells.size for cells in usable)
        if any(counts := [int(cells.sum()) for cells in usable]):
            return parts[np.argmax(counts)], usable[np.argmax(counts)], sum(counts) / n_read
    raise ValueError(
        "No cell can be explained: each is empty, has a constant target, or is left out by 'where'."
    )


def _usable(plan: Plan) -> xr.DataArray:
    time = [axes.time_dim(plan.X, plan.job.dim)]
    known = plan.X.notnull()
    usable = (known.any("feature") if plan.job.missing == "model" else known.all("feature")).any(time)
    if plan.y is not None:
        high, low = plan.y.fillna(-np.inf).max(time), plan.y.fillna(np.inf).min(time)
        usable &= high > low if isinstance(plan.job.model, Fitting) else high >= low
    for mask in plan.where:
        usable &= mask.any([dim for dim in mask.dims if dim not in usable.dims])
    return usable


def _smaller_design(plan: Plan, recorded: dict[str, Any]) -> tuple[Plan, float, float]:
    """The job with a design that a few cells can run, and how much more work and output the real one is."""
    model = plan.job.model
    if not isinstance(model, Fitting):
        return plan, 1, 1
    changes: dict[str, Any] = {"per": "grid"} if model.per not in (None, "cell") else {}
    if isinstance(model.cv, FoldOptions) and model.cv.space is not None:
        changes["cv"] = recorded["cv"]
    changes |= {"bootstrap": 2} if model.bootstrap else {}
    job = plan.job.model_copy(update={"model": model.model_copy(update=changes)})
    replicates = (model.bootstrap or 2) / 2
    # Each of k space folds trains on all but one of them.
    return replace(plan, job=job), replicates * max(1, recorded.get("space", 0) - 1), replicates


def _run_pilot(block: Plan, usable: xr.DataArray) -> tuple[xr.Dataset, int, float]:
    """Explain more and more of a block's cells, until that takes long enough to time."""
    rank = usable.copy(data=usable.values.cumsum().reshape(usable.shape))

    def explain(n_cells: int) -> tuple[xr.Dataset, int, float]:
        chosen = usable & (rank <= n_cells)
        model = block.job.model
        if isinstance(model, Fitting) and model.per == "grid":  # so that the fit is small too
            cube = replace(block, X=block.X.where(chosen).chunk()).cube(seed=0)
        else:  # the other cells stay, as neighbours
            cube = replace(block, X=block.X.chunk(), where=[*block.where, chosen]).cube(seed=0)
        started = time.process_time()
        return cube.compute(scheduler="synchronous"), n_cells, time.process_time() - started

    explain(1)  # which compiles
    pilot = explain(1)
    while pilot[1] < rank.max() and pilot[2] < _PILOT_SECONDS:
        pilot = explain(min(4 * pilot[1], int(rank.max())))
    return pilot


def _size_on_disk(cube: xr.Dataset, suffix: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        xg.save(cube, Path(folder) / f"pilot{suffix}")
        return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
