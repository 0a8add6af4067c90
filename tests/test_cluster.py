"""Real cubes through a real scheduler and two worker processes, some of which die."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import cloudpickle
import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from storage_cubes import BLOCKS, calls, gated_job, make_cube, wait_for
from support import local_cluster

import xaihydro_grid as xg
from xaihydro_grid.storage.progress import progress

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(n_workers=2, threads_per_worker=1) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def source(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 30, 6, 4))
    values[:, :, 0, 0] = np.nan
    names, dims = ("rain", "heat", "runoff"), ("time", "lat", "lon")
    coords = {"time": xr.date_range("2000", periods=30), "lat": np.arange(6.0), "lon": np.arange(4.0)}
    xr.Dataset({name: (dims, field) for name, field in zip(names, values, strict=True)}, coords).to_netcdf(
        tmp_path / "input.nc"
    )
    return tmp_path / "input.nc"


def assert_holds(path, cube):
    with dask.config.set(scheduler="synchronous"), xg.open_cube(path) as found:
        xr.testing.assert_identical(found, cube)


@pytest.mark.parametrize("name", ["cube.zarr", "cube.nc"])
def test_a_cluster_fits_saves_and_explains_as_threads_do(client, source, tmp_path, name, capsys):
    data = xr.open_dataset(source, chunks={"lat": 2})
    X = xg.predictors(data[["rain", "heat"]])
    model = xg.fit(Ridge(), X, data.runoff, cv=3, rng=0)
    xg.save_model(model, tmp_path / "model.zarr")
    cubes = [
        xg.explain(each, X, data.runoff, methods=[xg.SHAP(), xg.Residuals()], rng=0)
        for each in (model, xg.open_model(tmp_path / "model.zarr"))
    ]
    xg.save(cubes[1], tmp_path / name, progress=True)
    assert_holds(tmp_path / name, cubes[0])
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out


@pytest.mark.parametrize("name", ["cube.zarr", "cube.nc"])
def test_a_worker_may_be_killed(client, tmp_path, name):
    (tmp_path / "hold").touch()
    workers, killed = set(client.run(os.getpid).values()), []

    def kill_one():
        try:
            held = wait_for(lambda: next(tmp_path.glob("held-*"), None))
            killed.extend(workers & {int(held.name.removeprefix("held-"))})
            os.kill(killed[0], signal.SIGKILL)
        finally:
            (tmp_path / "hold").unlink()

    killer = threading.Thread(target=kill_one)
    killer.start()
    xg.save(make_cube(tmp_path), tmp_path / name)
    killer.join()
    assert killed
    assert_holds(tmp_path / name, make_cube())


def test_the_client_may_be_killed(client, source, tmp_path):
    """The job is made anew in each process, from a file that is chunked after it is opened."""
    path, log = tmp_path / "cube.zarr", tmp_path / "log"
    log.mkdir()
    (log / "hold").touch()
    code = (
        "import sys, distributed, storage_cubes, xaihydro_grid as xg\n"
        "client = distributed.Client(sys.argv[1])\n"
        "xg.save(storage_cubes.gated_job(*sys.argv[2:4]), sys.argv[4])"
    )
    command = [sys.executable, "-c", code, client.scheduler.address, source, log, path]
    with subprocess.Popen(command, cwd=Path(__file__).parent) as run:
        try:
            wait_for(lambda: len(list(log.glob("held-*"))) == 2 or run.poll())
        finally:
            run.kill()
    before, state = calls(log), progress(path)
    assert 0 < state.done < state.total == BLOCKS
    assert not path.exists()

    for message, change in {"seed was 0": {"seed": 1}, "data differ": {"factor": 2}}.items():
        with pytest.raises(ValueError, match=message):
            xg.save(gated_job(source, log, **change), path, resume=True)
    (log / "hold").unlink()  # the dead client's last tasks now run on, beside the new ones
    xg.save(gated_job(source, log), path, resume=True)
    # Two fits a block. Each worker held one block, and one is checked.
    assert calls(log) - before <= 2 * (BLOCKS - state.done + 2 + 1)
    assert_holds(path, gated_job(source, log))


def test_a_model_is_in_one_task_only(source, tmp_path):
    """Tasks are sent to workers one by one, and the result of a task is sent to each worker once."""
    rng = np.random.default_rng(0)
    model = xg.wrap(RandomForestRegressor(5).fit(rng.normal(size=(2000, 2)), rng.normal(size=2000)))
    size, heavy = len(cloudpickle.dumps(model.cells.item())), []

    def weigh(graph, keys, **options):
        heavy.extend(
            key for key, task in graph.__dask_graph__().items() if len(cloudpickle.dumps(task)) > size / 2
        )
        return dask.get(graph, keys)

    X = xg.predictors(xr.open_dataset(source, chunks={"lat": 1})[["rain", "heat"]])
    with dask.config.set(scheduler=weigh):
        xg.save(model.predict(X), tmp_path / "cube.zarr")
    assert progress(tmp_path / "cube.zarr").total == 6
    assert len(heavy) == 1
