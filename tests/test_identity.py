"""A model is what it was when it was given: frozen, named by its content, and the same in a new process."""

import enum
import errno
import functools
import os
import pickle
import subprocess
import sys
import threading
import types
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import grid, local_cluster

import xaihydro_grid as xg
from xaihydro_grid.grid import rechunk
from xaihydro_grid.storage.progress import progress

X, y = grid(n_times=30, n_lat=1, n_lon=2)
GAIN = 1.0
SETTINGS = types.ModuleType("settings_of_the_user")
SETTINGS.gain = 1.0


def first(rows):
    return GAIN * rows[:, 0]


def through_a_helper(rows):
    return first(rows)


class Bucket:
    share = 1.0

    def __init__(self):
        self.weights, self.lock = np.ones(1), threading.Lock()

    def predict(self, rows):
        with self.lock:
            return GAIN * self.share * self.weights * rows[:, 0]


def changing_models(monkeypatch):
    """Each model, and what makes it give k times the first feature."""
    table, array, bucket = {"k": 1.0}, np.ones(1), Bucket()
    enclosed = 1.0

    def enclose(k):
        nonlocal enclosed
        enclosed = k

    def set_global(k):
        monkeypatch.setitem(globals(), "GAIN", k)

    return {
        "closure": (lambda rows: enclosed * rows[:, 0], enclose),
        "dictionary": (lambda rows: table["k"] * rows[:, 0], lambda k: table.update(k=k)),
        "default": (lambda rows, k=array: k * rows[:, 0], array.fill),
        "partial": (functools.partial(lambda k, rows: k * rows[:, 0], array), array.fill),
        "global": (through_a_helper, set_global),
        "module": (
            lambda rows: SETTINGS.gain * rows[:, 0],
            lambda k: monkeypatch.setattr(SETTINGS, "gain", k),
        ),
        "attribute": (bucket, bucket.weights.fill),
        "method": (bucket.predict, bucket.weights.fill),
        "class": (bucket, lambda k: monkeypatch.setattr(Bucket, "share", k)),
        "global of a method": (bucket, set_global),
    }


@pytest.mark.parametrize("kind", changing_models(None))
def test_a_model_is_frozen_with_what_it_refers_to(kind, monkeypatch):
    model, change = changing_models(monkeypatch)[kind]
    lazy, digests = [], set()
    for k in (2.0, 3.0):
        change(k)
        lazy.append((wrapped := xg.wrap(model)).predict(X.chunk()))
        digests.add(wrapped.provenance["digest"])
    change(9.0)
    for k, found in zip((2, 3), dask.compute(*lazy), strict=True):
        np.testing.assert_allclose(found, k * X[..., 0])
    assert len(digests) == 2


DEFAULT, STATE, LOADED = object(), {}, None


class PerDay(LinearRegression):
    def predict(self, rows):
        return super(PerDay, self).predict(rows) * GAIN * 2  # noqa: UP008


class Soil:
    depth = 1.0


class Clay(Soil):
    pass


class Mode(enum.Enum):
    WET = 1


@functools.singledispatch
def porosity(soil):
    return 1


porosity.register(Soil, lambda soil: 2)


def load():
    global LOADED
    LOADED = np.arange(3.0)


def loading(rows):
    if LOADED is None:
        load()
    return rows @ LOADED


def spin_up(rows):
    STATE["store"] = 2 * rows[:, 0]


def scaled(rows, settings, marker):
    return rows[:, 0] * settings.gain * (1 if marker is DEFAULT else 5)


def with_factor(k):
    def model(rows):
        nonlocal k
        k = float(k)
        return k * rows[:, 0]

    return model


CLAY, MODE = Clay(), Mode.WET
ORDINARY_CODE = {
    "super": PerDay().fit(X.values[:, 0, 0], y.values[:, 0, 0]),
    "isinstance": lambda rows: rows[:, 0] * (1 + isinstance(CLAY, Soil)) * porosity(CLAY),
    "enum": lambda rows: rows[:, 0] * (1 + (MODE is Mode.WET)),
    "loads": loading,
    "shared state": lambda rows: spin_up(rows) or STATE["store"],
    "module and marker": lambda rows: scaled(rows, SETTINGS, DEFAULT) + getattr(SETTINGS, "gain", 0),
    "nonlocal": with_factor(3),
}


@pytest.mark.parametrize("kind", ORDINARY_CODE)
def test_a_frozen_model_answers_as_the_original(kind):
    model, rows = ORDINARY_CODE[kind], X[:, 0, 0]
    wrapped = xg.wrap(model)
    found = [each.predict(rows) for each in (wrapped, pickle.loads(pickle.dumps(wrapped)))]
    np.testing.assert_allclose(found, [getattr(model, "predict", model)(rows.values)] * 2)


def test_code_that_a_model_imports_when_called_is_part_of_it(tmp_path, monkeypatch):
    def model(rows):
        from physics_of_the_user import melt

        return melt(rows)

    monkeypatch.syspath_prepend(tmp_path)
    digests = set()
    for code in ("rows[:, 0]", "5 * rows[:, 0]"):
        (tmp_path / "physics_of_the_user.py").write_text(f"def melt(rows): return {code}")
        monkeypatch.delitem(sys.modules, "physics_of_the_user", raising=False)
        digests.add(xg.wrap(model).provenance["digest"])
    assert len(digests) == 2


def test_a_lazy_fit_is_frozen_too():
    lazy = []
    for power in (1, 2):
        pipeline = make_pipeline(FunctionTransformer(lambda rows: rows**power), LinearRegression())  # noqa: B023
        lazy.append(xg.fit(pipeline, X.chunk(), X[..., 1] ** power, cv=None, rng=0).predict(X))
    for power, found in zip((1, 2), dask.compute(*lazy), strict=True):
        np.testing.assert_allclose(found, X[..., 1] ** power, atol=1e-9)


def test_a_model_can_still_keep_a_tally():
    count, log = [0], []

    def model(rows):
        count[0] += len(rows)
        log.append(len(rows))
        return rows[:, 0]

    xg.wrap(model).predict(X)
    assert count[0] == sum(log) == y.size


class Handle:
    def __init__(self, gain):
        self.gain = gain

    def __reduce_ex__(self, protocol):
        raise TypeError("a compiled network")

    def predict(self, rows):
        return self.gain * rows[:, 0]


@pytest.mark.parametrize(
    "make",
    [Handle, with_factor, lambda k: KNeighborsRegressor().fit(X[:, 0, 0].values, k * y[:, 0, 0].values)],
)
def test_two_models_never_share_results(make):
    one, two = (xg.wrap(make(k)).predict(X.chunk()) for k in (1, 2))
    np.testing.assert_allclose(*dask.compute(2 * one, two))


@pytest.mark.parametrize("lazy", [False, True])
def test_models_pickle(lazy):
    given = X.chunk() if lazy else X
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows**2), LinearRegression())
    for model in (
        xg.wrap(lambda rows: rows[:, 0]),
        xg.fit(pipeline, given, y),
        xg.fit(pipeline, given, y, per="grid"),
    ):
        methods = [xg.SHAP(), xg.Importance("relearn" if model.refit else "ale")]
        cubes = (
            xg.explain(each, X, y, methods=methods, rng=0)
            for each in (model, pickle.loads(pickle.dumps(model)))
        )
        xr.testing.assert_identical(*cubes)


JOB = """
import os, sys, numpy as np, xarray as xr, dask, xaihydro_grid as xg
from catboost import CatBoostRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVR

data = xr.open_dataset("input.nc").chunk(lon=1)
X = xg.predictors(data[["a", "b"]])
rows, target = X.values[:, 0, 0], data.y.values[:, 0, 0]
forest = RandomForestRegressor(2, random_state=0)
search = GridSearchCV(SVR(), {"C": [1, 2]}, cv=2).fit(rows, target)

class Own:
    names = {"a", "b", "c"}
    def fit(self, rows, target):
        self.mean = target.mean()
    def predict(self, rows):
        return self.mean + len(self.names) * rows[:, 0]

models = {
    "function": lambda rows: search.predict(rows),
    "pipeline": make_pipeline(PolynomialFeatures(), forest).fit(rows, target),
    "catboost": CatBoostRegressor(3, silent=True, allow_writing_files=False).fit(rows, target),
    "own": xg.fit(Own(), X, data.y, rng=0),
    "pooled": xg.fit(RandomForestRegressor(2), X, data.y, per="grid", rng=0),
}
for name, model in models.items():
    xg.save(xg.explain(model, X, data.y, methods=[xg.Residuals()], rng=0), f"{name}.zarr", resume=True)
    if name not in ("function", "own"):
        xg.save_model(xg.wrap(model), f"{name}-model.zarr", resume=True)
"""


def test_every_kind_of_model_is_the_same_in_a_new_process(tmp_path):
    parts = {"a": X[..., 0].drop_vars("feature"), "b": X[..., 1].drop_vars("feature"), "y": y}
    xr.Dataset(parts).to_netcdf(tmp_path / "input.nc")
    for seed in "12":
        subprocess.run(
            [sys.executable, "-c", JOB], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True
        )
    assert progress(tmp_path / "own.zarr").complete


class FromFile:
    """Its behaviour changes where no token can see, as when a library is edited."""

    def __init__(self, path):
        self.path = str(path)

    def fit(self, rows, target):
        self.gain = float(Path(self.path).read_text())

    def predict(self, rows):
        return self.gain * rows[:, 0]


@pytest.mark.parametrize("name", ["cube.zarr", "cube.nc", "model.zarr"])
def test_changed_code_is_never_mixed_in_or_left_standing(name, tmp_path):
    code, path = tmp_path / "gain", tmp_path / name
    trusted = [f"{__name__}.FromFile"]

    def run(gain, **options):
        code.write_text(str(gain))
        model = xg.fit(FromFile(code), X.chunk(lon=1), y, cv=None, rng=0)
        with dask.config.set(scheduler="synchronous"):
            if name == "model.zarr":
                xg.save_model(model, path, trusted=trusted, resume=True, **options)
                return xg.open_model(path, trusted=trusted).predict(X)
            xg.save(model.predict(X), path, resume=True, **options)
        with xg.open_cube(path) as cube:
            return cube.prediction.load()

    np.testing.assert_allclose(run(1), X[..., 0])
    with pytest.raises(ValueError, match="a finished cell now gives other values"):
        run(2)
    np.testing.assert_allclose(run(3, overwrite=True), 3 * X[..., 0])


def test_an_unfinished_run_is_checked_too(tmp_path):
    gain, calls = tmp_path / "gain", tmp_path / "calls"

    def model(rows):
        with calls.open("a") as file:
            file.write(".")
        if calls.stat().st_size == 2:
            raise RuntimeError("stopped")
        return float(gain.read_text()) * rows[:, 0]

    def run(k):
        gain.write_text(str(k))
        with dask.config.set(scheduler="synchronous"):
            xg.save(xg.wrap(model).predict(X.chunk(lon=1)), tmp_path / "cube.zarr", resume=True)

    with pytest.raises(ValueError, match="stopped"):
        run(1)
    with pytest.raises(ValueError, match="other values"):
        run(2)
    run(1)
    np.testing.assert_allclose(xg.open_cube(tmp_path / "cube.zarr").prediction, X[..., 0])


def test_a_run_on_threads_is_the_same_run_on_a_cluster(tmp_path, monkeypatch):
    from distributed import Client

    monkeypatch.setattr(rechunk, "IN_MEMORY_BYTES", 10)  # so that each rechunks in its own way

    def run():
        xg.save(xg.wrap(through_a_helper).predict(X.chunk(time=10)), tmp_path / "cube.zarr", resume=True)

    run()
    written = (tmp_path / "cube.zarr" / "zarr.json").stat().st_mtime_ns
    with local_cluster(n_workers=1) as cluster, Client(cluster):
        run()
    assert (tmp_path / "cube.zarr" / "zarr.json").stat().st_mtime_ns == written


OPENERS = {
    "inline": lambda path: xr.open_dataset(path, engine="zarr", chunks={}, inline_array=True).runoff.data,
    "dask": lambda path: da.from_zarr(path, "runoff"),
    "zarr": lambda path: da.from_array(zarr.open_array(f"{path}/runoff")),
    "delayed": lambda path: da.from_delayed(
        dask.delayed(lambda p: xr.open_zarr(p).runoff.values)(path), y.shape, float
    ),
}


@pytest.mark.parametrize("opener", OPENERS)
def test_a_cube_never_replaces_its_input_however_that_was_opened(opener, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    xg.save(y, "cube.zarr")
    with pytest.raises(ValueError, match="is an input"):
        xg.save(y.copy(data=OPENERS[opener]("cube.zarr") + 1), "cube.zarr", overwrite=True)


@pytest.mark.parametrize(
    "pipeline",
    [
        name
        for name in dir(zarr.core.codec_pipeline)
        if name in ("BatchedCodecPipeline", "FusedCodecPipeline")
    ],
)
@pytest.mark.parametrize("chunk", ["runoff/c.0.0.1", "lon/c.0"])
def test_damage_is_reported_on_each_of_zarrs_read_paths(pipeline, chunk, tmp_path):
    xg.save(y.chunk(lon=1), tmp_path / "cube.zarr")
    (tmp_path / "cube.zarr" / chunk).unlink()
    with (
        zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{pipeline}"}),
        pytest.raises(OSError, match=chunk),
    ):
        xg.open_cube(tmp_path / "cube.zarr").compute()


@pytest.mark.skipif(os.name != "posix", reason="needs flock")
def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def flock(*args):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(OSError, match="has no file locks"):
        xg.save(y, tmp_path / "cube.zarr")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="finds open files in /proc")
def test_nothing_is_left_where_an_open_file_cannot_be_removed(tmp_path, monkeypatch):
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if any(each.resolve() == path for each in Path("/proc/self/fd").iterdir()):
            raise PermissionError(errno.EACCES, "in use")
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    xg.save(y, tmp_path / "cube.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["cube.zarr"]
