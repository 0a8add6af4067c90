"""Interrupted runs continue, and nothing that was there before is ever lost."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
import zarr
from storage_cubes import BLOCKS, calls, make_cube, wait_for

import xaihydro_grid as xg
from xaihydro_grid.storage.cube import check_target
from xaihydro_grid.storage.progress import Progress, progress

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture(autouse=True)
def one_block_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(params=["cube.zarr", "cube.nc"])
def path(request, tmp_path):
    return tmp_path / "out" / request.param


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").mkdir()
    return tmp_path / "log"


def interrupt(cube, path, log, **options):
    (log / "fail").touch()
    with pytest.raises(RuntimeError, match="the model failed"):
        xg.save(cube, path, **options)
    (log / "fail").unlink()


def assert_holds(path, cube):
    with xg.open_cube(path) as found:
        xr.testing.assert_identical(found, cube)


def python(code, *arguments):
    preamble = "import sys, dask, xarray as xr, xaihydro_grid as xg\nfrom storage_cubes import make_cube\n"
    command = [sys.executable, "-c", preamble + code, *map(str, arguments)]
    return subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True)


@posix_only
def test_a_killed_run_keeps_the_old_cube_and_resumes(path, log):
    xg.save(make_cube(data=1), path)
    (log / "hold").touch()
    code = "dask.config.set(num_workers=1); xg.save(make_cube(sys.argv[2]), sys.argv[1], overwrite=True)"
    with python(code, path, log) as run:
        try:
            wait_for(lambda: list(log.glob("held-*")))
            with pytest.raises(FileExistsError, match="Another run"):
                xg.save(make_cube(data=2), path, overwrite=True)
            with pytest.raises(FileExistsError, match="Another run"):
                check_target(path, resume=True)
        finally:
            run.send_signal(signal.SIGKILL)
    (log / "hold").unlink()
    assert_holds(path, make_cube(data=1))
    before, state = calls(log), progress(path)
    assert not state.complete
    assert 0 < state.done < state.total == BLOCKS

    xg.save(make_cube(log), path, resume=True)
    assert calls(log) - before == BLOCKS - state.done + 1  # one is checked
    assert_holds(path, make_cube())
    assert progress(path) == Progress(True, BLOCKS, BLOCKS, state.provenance)
    assert list(path.parent.iterdir()) == [path]


def test_an_unfinished_cube_opens_for_nobody(path, log):
    interrupt(make_cube(log), path, log)
    assert not path.exists()
    with pytest.raises(FileNotFoundError, match=rf"unfinished: \d of {BLOCKS} blocks"):
        xg.open_cube(path)
    (store,) = path.parent.glob("*/*/store")
    with pytest.raises((FileNotFoundError, ValueError)):
        xr.open_zarr(store)


def test_finished_blocks_are_only_thrown_away_on_request(path, log):
    interrupt(make_cube(log), path, log)
    with pytest.raises(FileExistsError, match="Continue with resume"):
        xg.save(make_cube(), path)
    xg.save(make_cube(data=1), path, overwrite=True)
    assert_holds(path, make_cube(data=1))
    assert list(path.parent.iterdir()) == [path]


OTHER_RUNS = {
    "seed was 0 and is now 1": lambda log: make_cube(log, seed=1),
    "methods.ALE.bins was 20 and is now 5": lambda log: make_cube(log, bins=5, data=1),
    "the data differ": lambda log: make_cube(log, data=1),
    "the data differ.": lambda log: make_cube(log, calendar="noleap"),
    "chunks.lat was 2 and is now 3": lambda log: make_cube(log).chunk(lat=3),
    "variables was": lambda log: make_cube(log).drop_vars("shap"),
}


def test_another_run_is_not_resumed(path, log):
    interrupt(make_cube(log), path, log)
    for finished in (False, True):
        for message, other in OTHER_RUNS.items():
            with pytest.raises(ValueError, match=message):
                xg.save(other(log), path, resume=True)
        assert progress(path).complete == finished
        xg.save(make_cube(log), path, resume=True)
    # The failure may have come between a block and its writing, and each resumption checks one.
    assert calls(log) <= BLOCKS + 1 + 2


def test_an_input_changed_in_place_is_other_data(tmp_path):
    source, path = tmp_path / "input.zarr", tmp_path / "cube.zarr"
    xr.Dataset({"rain": ("x", np.ones(4))}).to_zarr(source, zarr_format=2)
    xg.save(xr.open_zarr(source), path)
    xg.save(xr.open_zarr(source), path, resume=True)
    time.sleep(0.02)  # file times are coarse
    zarr.open_array(source / "rain")[0] = 5
    with pytest.raises(ValueError, match="the data differ"):
        xg.save(xr.open_zarr(source), path, resume=True)


def test_a_file_chunked_after_opening_is_the_same_data_each_time(tmp_path):
    make_cube().to_netcdf(tmp_path / "input.nc")

    def result(name="shap", factor=2):
        with xr.open_dataset(tmp_path / "input.nc") as data:
            return (data[name].chunk(lat=2) * factor).mean("time").rename("result")

    xg.save(result(), tmp_path / "cube.zarr")
    xg.save(result(), tmp_path / "cube.zarr", resume=True)
    with pytest.raises(ValueError, match="the data differ"):
        xg.save(result(factor=3), tmp_path / "cube.zarr", resume=True)


class Killed(BaseException):
    pass


def test_a_run_may_stop_at_any_rename(path, monkeypatch):
    """Every step that changes the state of a run is a rename. Stop before each, with no cleaning up."""
    old, new = (make_cube(data=data)[["prediction"]].isel(lat=[2], lon=[0]) for data in (1, 2))
    for allowed in range(20):
        xg.save(old, path, overwrite=True)
        left = [allowed]

        def mortal(move, left=left):
            def checked(source, destination):
                if left[0] >= 0 and source.suffix != ".partial":  # which are Zarr's own
                    left[0] -= 1
                if left[0] < 0:
                    raise Killed
                return move(source, destination)

            return checked

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", mortal(Path.rename))
            patch.setattr(Path, "replace", mortal(Path.replace))
            patch.setattr("shutil.rmtree", lambda *args, **kwargs: None)
            try:
                xg.save(new, path, overwrite=True)
            except Killed:
                pass
            else:
                break
        check_target(path, resume=True)
        assert_holds(path, old)
        xg.save(new, path, resume=True, overwrite=progress(path).complete)
        assert_holds(path, new)
    assert 4 < allowed < 19
    assert progress(path).complete  # though what is left of the run was not removed


def test_a_full_disk_keeps_the_old_cube_and_the_finished_blocks(path, monkeypatch):
    xg.save(make_cube(data=1), path)
    store_chunk = zarr.storage.LocalStore.set

    async def until_full(self, key, value):
        if progress(path).done == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        await store_chunk(self, key, value)

    with monkeypatch.context() as patch:
        patch.setattr(zarr.storage.LocalStore, "set", until_full)
        with pytest.raises(OSError, match="No space"):
            xg.save(make_cube(), path, overwrite=True)
    assert_holds(path, make_cube(data=1))
    assert progress(path).done == 3
    xg.save(make_cube(), path, resume=True)
    assert_holds(path, make_cube())


@posix_only
def test_a_disk_that_fills_during_the_netcdf_copy_loses_no_block(tmp_path):
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
try:
    xg.save(make_cube(steps=2000), sys.argv[1])
except OSError as error:
    print(error)
"""
    path = tmp_path / "cube.nc"
    with python(code, path) as run:
        assert "Is the disk full?" in run.stdout.read()
    assert run.returncode == 0
    assert not path.exists()
    assert progress(path).done == BLOCKS
    xg.save(make_cube(steps=2000), path, resume=True)
    assert_holds(path, make_cube(steps=2000))


def test_an_existing_cube_is_kept(path, no_compute):
    xg.save(make_cube(), path)
    with no_compute(), pytest.raises(FileExistsError, match="already exists"):
        xg.save(make_cube(data=1), path)
    with pytest.raises(FileExistsError, match="already exists"):
        check_target(path)
    assert_holds(path, make_cube())


@pytest.mark.parametrize("options", [{"overwrite": True}, {"resume": True}])
def test_what_is_not_a_cube_is_never_replaced(tmp_path, options):
    rain = xr.Dataset({"rain": ("x", [1.0])})
    rain.to_netcdf(tmp_path / "input.nc")
    rain.to_zarr(tmp_path / "input.zarr", consolidated=False)
    xg.save(rain, tmp_path / "shared.zarr")
    for folder in ("thesis.zarr", "thesis.nc", "shared.zarr", "shared.zarr.partial"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "chapter.tex").write_text("years of work")

    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    before = contents()
    for name in ("input.nc", "input.zarr", "thesis.zarr", "thesis.nc", "shared.zarr"):
        with pytest.raises(FileExistsError, match=r"never replaced|'chapter\.tex'"):
            xg.save(make_cube(), tmp_path / name, **options)
    assert contents() == before


@pytest.mark.parametrize(
    "opener", [xg.open_cube, xr.open_dataset, lambda path: xr.open_dataset(path, chunks={})]
)
def test_an_input_is_never_replaced(path, opener):
    xg.save(make_cube(), path)
    with opener(path) as source, pytest.raises(ValueError, match="is an input"):
        xg.save(source.isel(time=slice(3)), path, overwrite=True)
    assert_holds(path, make_cube())


def test_a_reader_never_gets_the_values_of_a_later_cube(path):
    xg.save(make_cube(), path)
    with xg.open_cube(path) as earlier:
        xg.save(make_cube(data=1), path, overwrite=True)
        assert_holds(path, make_cube(data=1))
        if path.is_dir():
            with pytest.raises(OSError, match="was replaced"):
                earlier.compute()
        else:
            xr.testing.assert_identical(earlier, make_cube())
            earlier.close()  # so that it must be opened again, as on a worker
            with pytest.raises(OSError, match="was replaced"):
                earlier.compute()


def test_checking_a_free_path_leaves_nothing(path, tmp_path):
    check_target(path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError):
        progress(path)
