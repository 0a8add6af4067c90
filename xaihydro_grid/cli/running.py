"""Run a job: the cube first, then the figures and the report, which can fail without harming it."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
import dask
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import xaihydro_grid as xg

from ..grid.cells import recorded_seed
from ..grid.designs import REPLICATE
from ..grid.provenance import read_provenance
from ..grid.status import Status, of_cells
from ..labels import axes
from ..labels.features import summary
from ..labels.places import map_dims
from ..reporting.cautions import lost_season
from ..reporting.designs import STABLE
from ..reporting.page import check_report_path
from ..reporting.parts import counted
from ..storage.cube import check_target
from ..storage.progress import progress
from ..storage.settings import beside
from . import one_line
from .job import Job
from .plan import Plan

_DEMO = Path(__file__).with_name("demo")
#: By default workers sample a profile, and hand memory back at once only to ask for it again.
WORKER_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}

#: Writes one file from a cube.
Product = Callable[[xr.Dataset, Path], Any]


def run_job(
    path: Path,
    *,
    overwrite: bool = False,
    resume: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    started = time.monotonic()
    job = Job.read(path)
    output, products = beside(path.parent, job.output), products_of(job, path.parent)
    check_target(output, overwrite=overwrite, resume=resume)
    if not (overwrite or resume) and (taken := [product for product in products if product.exists()]):
        raise FileExistsError(f"{taken[0]} already exists. Choose another path, or use --overwrite.")
    with _cluster(workers, scheduler):  # first, as how input is rechunked depends on it
        plan = Plan.of(job, path.parent)
        cube = plan.cube(_seed(job, output, resume=resume))
        click.echo(describe(plan, cube))
        xg.save(cube, output, overwrite=overwrite, resume=resume, progress=True)
    with xg.open_cube(output) as saved:
        click.echo(f"Wrote {output} in {duration(time.monotonic() - started)}: {_outcome(saved)}.")
        skill = _record_skill(saved)
        if skill is not None and (note := lost_season(skill.compute(), read_provenance(saved))):
            click.echo(note)
        for product, make in products.items():
            try:
                product.unlink(missing_ok=True)  # it shows an earlier cube
                _write(make, saved, product)
            except Exception as error:
                click.echo(f"Skipped {product.name}: {one_line(error)}", err=True)


def run_demo(folder: Path) -> None:
    files = {folder / file.name: file.read_bytes() for file in _DEMO.glob("*.yaml")}
    job = folder / "job.yaml"
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise FileExistsError(
                f"{path} is not the demo's own, so it is kept. Use 'run' on it, or choose another --out."
            )
    if not (ran_before := job.exists()):
        settings = Job.read(_DEMO / job.name)
        if taken := [
            path for path in [folder / settings.output, *products_of(settings, folder)] if path.exists()
        ]:
            raise FileExistsError(f"{taken[0]} already exists. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)
    run_job(job, overwrite=ran_before)
    click.echo(f"Open the report in a browser. To try other settings, edit {job}.")


def report_cube(cube: Path, page: Path) -> None:
    with xg.open_cube(cube) as saved:
        _write(xg.report, saved, page)


def describe(plan: Plan, cube: xr.Dataset) -> str:
    cells = " x ".join(f"{size:,} {dim}" for dim, size in cube["status"].sizes.items()) or "one cell"
    steps = plan.X.sizes[axes.time_dim(plan.X, plan.job.dim)]
    methods = ", ".join(call.name for call in plan.job.methods)
    size = f"{cells}, {counted(steps, 'time step')}, {counted(cube.sizes['feature'], 'feature')}"
    return f"{methods}: {size}.\nFeatures: {summary(axes.features(cube))}."


def duration(seconds: float) -> str:
    size, unit = next(
        each
        for each in [(86400, "days"), (3600, "h"), (60, "min"), (1, "s")]
        if each[0] == 1 or seconds >= 2 * each[0]
    )
    return f"{max(1, round(seconds / size)):,} {unit}"


def products_of(job: Job, folder: Path) -> dict[Path, Product]:
    """What follows the cube. By default it lies beside the cube, and shares its name."""
    output = beside(folder, job.output)
    products: dict[Path, Product] = {}
    if job.figures:
        figures = (
            output.parent / f"{output.stem}_figures" if job.figures is True else beside(folder, job.figures)
        )
        products |= {
            figures / f"{draw.__name__[1:]}.png": partial(_figure, draw)
            for draw in (_dominant_driver, _hovmoller)
        }
    if job.report:
        page = output.with_suffix(".html") if job.report is True else beside(folder, job.report)
        products[check_report_path(page)] = xg.report
    return products


def _seed(job: Job, output: Path, *, resume: bool) -> int:
    if job.seed is not None:
        return job.seed
    if resume:
        with suppress(FileNotFoundError, KeyError):
            return progress(output).provenance["seed"]
    return recorded_seed(None)


@contextmanager
def _cluster(workers: int | None, scheduler: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if workers or scheduler:
            import distributed  # slow to import

            stack.enter_context(dask.config.set(WORKER_SETTINGS))
            address = scheduler or stack.enter_context(
                distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    # The scheduler still serves health checks, by default on a fixed port.
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                )
            )
            client = stack.enter_context(distributed.Client(address))
            if not client.nthreads():
                click.echo(f"Waiting for workers to join {scheduler}.", err=True)
        yield


def _outcome(cube: xr.Dataset) -> str:
    counts = np.bincount(of_cells(cube["status"]).values.astype(int).ravel(), minlength=len(Status))
    others = (f"{counts[k]:,} {k.name.lower().replace('_', ' ')}" for k in Status if k and counts[k])
    return ", ".join([f"{counted(counts[Status.EXPLAINED], 'cell')} explained", *others])


def _record_skill(cube: xr.Dataset) -> xr.DataArray | None:
    """The skill at all times, whichever of them were explained."""
    return cube.get("record_skill", cube.get("skill"))


def _write(make: Product, cube: xr.Dataset, path: Path) -> None:
    plt.switch_backend("agg")
    make(cube, path)
    click.echo(f"Wrote {path}")


def _figure(draw: Callable[[xr.Dataset], Any], cube: xr.Dataset, path: Path) -> None:
    try:
        draw(cube)
        path.parent.mkdir(parents=True, exist_ok=True)
        plt.savefig(path, dpi=200)
    finally:
        plt.close()


def _members(cube: xr.Dataset) -> Hashable | None:
    """The cell dimension that a map does not span, such as an ensemble's. It gets a panel for each value."""
    status = cube["status"]
    if not (spanned := map_dims(status)):
        raise ValueError(
            "There are no positions to draw. If variables hold them, name these under 'coordinates'."
        )
    return next((dim for dim, size in status.sizes.items() if dim not in spanned and size > 1), None)


def _dominant_driver(cube: xr.Dataset) -> None:
    """Where the model has no skill, its leader is noise, and is not named."""
    skill, options = _record_skill(cube), dict[str, Any]()
    if skill is not None and set(cube["status"].dims) <= set(skill.dims):
        nse = skill.sel(metric="nse", drop=True)
        options["low_skill"] = (nse.mean(REPLICATE) if REPLICATE in nse.dims else nse) <= 0
    if REPLICATE in cube.dims:
        members = _members(cube.isel({REPLICATE: 0}))
        xg.plot.map(xg.consensus(cube), col=members, min_agreement=STABLE, **options)
    else:
        xg.plot.map(xg.dominant_driver(cube), col=_members(cube), **options)


def _hovmoller(cube: xr.Dataset) -> None:
    cube = cube.isel({REPLICATE: 0}, missing_dims="ignore")
    members = _members(cube)
    xg.plot.hovmoller(xg.by_driver(cube), col="driver", row=members, col_wrap=None if members else 2)
