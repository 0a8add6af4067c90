"""What every method promises, pooled and per cell: lazy, declared, and the same however it is run."""

import dataclasses
import json

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from support import grid, local_cluster

import xaihydro_grid as xg
from xaihydro_grid.grid import rechunk, tiling


@dataclasses.dataclass(frozen=True)
class Jitter(xg.Method):
    """A user's own method, with a random stream."""

    size: float = 0.1

    def outputs(self, setup):
        return [xg.Output("jitter", ("time",), "change under noise", setup.target_units)]

    def __call__(self, cell):
        return {
            "jitter": cell.predict(cell.X + self.size * cell.rng.normal(size=cell.X.shape)) - cell.prediction
        }


METHODS = {
    "shap": xg.SHAP(),
    "shared": xg.SHAP(nsim=4, conditional=True, order=[["x1"]], name="shared"),
    "shap_interaction": xg.SHAPInteractions("season"),
    "ale": xg.ALE(bins=5, pair=["x2", "x0"]),
    "pdp": xg.PDP(points=4, ice=True, pair=["x0", "x2"]),
    "permutation_importance": xg.PermutationImportance(repeats=2),
    "added": xg.PermutationImportance(repeats=2, conditional=True, name="added"),
    "residual": xg.Residuals(),
    "lime": xg.LIME(samples=100),
    "breakdown": xg.BreakDown(),
    "importance": xg.Importance(),
    "jitter": Jitter(),
}
X, y = grid(n_times=36, n_lat=2, n_lon=4)
X[:, 0, 0] = np.nan  # ocean
y[6:, 0, 1] = np.nan  # short
y[:, 0, 2] = 1.5  # constant
X[3, 1, 1, 2] = np.nan
X.values.flags.writeable = False
TRAINING = X.values[:, 1, 2], y.values[:, 1, 2]
BOOSTED = GradientBoostingRegressor(n_estimators=10, random_state=0).fit(*TRAINING)


def smooth(rows):
    return np.tanh(rows[:, 0] * rows[:, 1]) + rows[:, 2] * rows[:, 0] * rows[:, 1]


MODELS = {
    "per cell": lambda X, y: xg.fit(RandomForestRegressor(2), X, y, cv=2, rng=1),
    "linear per cell": lambda X, y: xg.fit(Ridge(), X, y, rng=1),
    "pooled": lambda X, y: xg.fit(RandomForestRegressor(2), X, y, per="grid", cv=2, rng=1),
    "wrapped": lambda X, y: BOOSTED,
    "function": lambda X, y: smooth,
}


def run(kind, X=X, y=y, methods=None, **options):
    if methods is None:
        methods = list((METHODS | {"shap": xg.SHAP(nsim=4)} if kind == "function" else METHODS).values())
    model = options.pop("model", None) or MODELS[kind](X, y)
    return xg.explain(model, X, y, methods=methods, rng=7, **options)


@pytest.fixture(scope="module", params=MODELS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def cube(kind):
    return run(kind)


def test_building_computes_nothing_and_declares_the_truth(kind, cube, no_compute):
    with no_compute():
        lazy = run(kind, X.chunk(time=10, lon=3), y.chunk(lat=1))
    for name, variable in lazy.data_vars.items():
        assert variable.chunks is not None
        assert cube[name].chunks is None
        assert (variable.dims, variable.shape, variable.dtype) == (
            cube[name].dims,
            cube[name].shape,
            cube[name].dtype,
        )
        assert variable.attrs["long_name"]
    assert {
        lazy[name].attrs["units"] for name in ("shap", "ale", "pdp", "residual", "permutation_importance")
    } == {"mm d-1"}
    assert cube.shap.dims == ("time", "lat", "lon", "feature")
    xr.testing.assert_identical(lazy.compute(), cube)


def test_one_cell_a_chunk(kind, cube):
    xr.testing.assert_identical(run(kind, X.chunk(lat=1, lon=1, feature=1), y).compute(), cube)


def test_transposed(kind, cube):
    found = run(kind, X.transpose("feature", "lon", "time", "lat"), y.transpose("lat", "time", "lon"))
    xr.testing.assert_identical(
        found.transpose("time", "lat", "lon", ...), cube.transpose("time", "lat", "lon", ...)
    )


@pytest.mark.parametrize("cells", [{"lon": [3, 1]}, {"lat": 1, "lon": 2}], ids=["some", "one"])
def test_a_subset_of_cells(kind, cube, cells):
    model = MODELS[kind](X, y)
    xr.testing.assert_identical(run(kind, X.isel(cells), y.isel(cells), model=model), cube.isel(cells))
    if kind != "pooled":  # a pooled fit depends on the cells given, by definition
        xr.testing.assert_identical(run(kind, X.isel(cells), y.isel(cells)), cube.isel(cells))


@pytest.mark.parametrize("chunks", [{"lon": 2}, {"lat": 1, "lon": 1}])
def test_where_selects_cells(kind, cube, chunks):
    chosen = (X.lon > 30) & (X.lat > 0)
    found = run(kind, X.chunk(chunks), where=chosen).compute()
    xr.testing.assert_equal(found.drop_vars("status"), cube.drop_vars("status").where(chosen))
    np.testing.assert_array_equal(found.status, [[4, 4, 4, 4], [4, 4, 4, 0]])


@pytest.mark.parametrize("name", METHODS)
def test_a_method_alone(kind, cube, name):
    alone = run(kind, methods=[xg.SHAP(nsim=4) if (kind, name) == ("function", "shap") else METHODS[name]])
    for variable in set(alone.data_vars) - {"status", "observed", "feature_value"}:
        xr.testing.assert_identical(alone[variable], cube[variable])


def test_empty_cells(kind, cube):
    np.testing.assert_array_equal(cube.status, [[1, 2, 3, 0], [0, 0, 0, 0]])
    assert cube.status.attrs["flag_meanings"].split()[:4] == [
        "explained",
        "no_data",
        "too_few_samples",
        "constant_target",
    ]
    for name in METHODS:
        assert cube[name].isel(lat=0, lon=0).isnull().all()
        assert cube[name].isel(lat=1, lon=2).notnull().any()
        if "time" not in cube[name].dims or "per cell" in kind:
            assert cube[name].isel(lat=0, lon=[1, 2]).isnull().all()
        else:
            assert cube[name][3, 1, 1].isnull().all()


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_files_round_trip(cube, suffix, tmp_path):
    xg.save(cube, tmp_path / f"cube{suffix}")
    with xg.open_cube(tmp_path / f"cube{suffix}") as opened:
        xr.testing.assert_identical(opened.load(), cube)


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(n_workers=2, threads_per_worker=1) as cluster:
        yield cluster


def test_on_two_workers(kind, cube, cluster):
    with Client(cluster):
        xr.testing.assert_identical(run(kind, X.chunk(time=20, lon=2), y.chunk(lat=1)).compute(), cube)


@pytest.mark.parametrize(
    "background",
    ["global", "tree_path", X[:20, 1, 3].drop_vars(["lat", "lon"]).chunk(), X[:20].chunk(lon=1)],
    ids=["global", "tree_path", "shared", "per cell"],
)
def test_shared_backgrounds_do_not_depend_on_chunks(background, cluster):
    methods = [xg.SHAP(background, background_size=50)]
    whole = run("pooled", methods=methods).compute()
    xr.testing.assert_identical(run("pooled", X.chunk(lat=1, lon=3), methods=methods).compute(), whole)
    with Client(cluster):
        turned = run("pooled", X.transpose("lon", ...).chunk(lon=1), methods=methods).compute()
    xr.testing.assert_identical(turned.transpose(*X.dims), whole)


def test_blocks_in_memory(kind, cube, cluster, monkeypatch):
    """Threads write into the cube itself, while workers send their parts back."""
    monkeypatch.setattr(tiling, "BLOCK_BYTES", 20_000)
    xr.testing.assert_identical(run(kind), cube)
    with Client(cluster):
        xr.testing.assert_identical(run(kind), cube)


def test_large_input_chunked_by_time_is_turned_on_disk(monkeypatch, cluster, tmp_path):
    methods = [xg.SHAP("global", background_size=50)]
    expected = run("wrapped", methods=methods)
    monkeypatch.setattr(rechunk, "IN_MEMORY_BYTES", 100)  # so it is also read again after the sample
    monkeypatch.setattr(rechunk, "_SLAB_BYTES", 1000)

    xg.save(run("wrapped", X.chunk(time=5, lon=3), methods=methods), tmp_path / "cube.zarr")
    xr.testing.assert_identical(xg.open_cube(tmp_path / "cube.zarr").load(), expected)
    with Client(cluster):
        xr.testing.assert_identical(
            run("wrapped", X.chunk(time=5, lon=3), methods=methods).compute(), expected
        )


def test_a_single_row():
    row = X.isel(time=4, lat=1, lon=2)
    cube = xg.explain(BOOSTED, row, methods=[xg.SHAP(X[:, 1, 2])])
    np.testing.assert_allclose(
        cube.shap[0], xg.explain(BOOSTED, X[:, 1, 2], methods=[xg.SHAP()]).shap[4], atol=1e-6
    )
    assert cube.status == 0


def test_blocks_that_where_leaves_out_are_never_read():
    def refuse(block, block_id=None):
        assert block_id[2] == 3
        return block

    guarded = X.copy(data=X.chunk(lon=1).data.map_blocks(refuse, dtype=X.dtype))
    cube = xg.explain(BOOSTED, guarded, methods=[xg.SHAP()], where=X.lon > 30).compute()
    assert cube.shap.notnull().any(["time", "lat", "feature"]).values.tolist() == [False, False, False, True]


def test_provenance_records_the_run():
    cube = xg.explain(MODELS["per cell"](X, y), X, y, methods=[xg.PermutationImportance(repeats=3)])
    record = json.loads(cube.attrs["provenance"])
    assert record["methods"] == [
        {"name": "PermutationImportance", "loss": "rmse", "repeats": 3, "groups": None, "conditional": False}
    ]
    assert (record["model"]["name"], record["model"]["parameters"]) == (
        "RandomForestRegressor",
        {"n_estimators": 2},
    )
    assert record["versions"]["dask"] == dask.__version__
    again = xg.explain(
        MODELS["per cell"](X, y), X, y, methods=[xg.PermutationImportance(repeats=3)], rng=record["seed"]
    )
    xr.testing.assert_identical(again, cube)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": []}, "at least one"),
        ({"methods": [xg.SHAP]}, "has been called"),
        ({"methods": [xg.SHAP(), xg.SHAP("season")]}, "both give 'shap'"),
        ({"methods": [xg.Residuals()], "y": None}, "needs the target"),
        ({"model": None}, "needs a model"),
        ({"X": y}, "xg.predictors"),
        ({"where": y}, "boolean"),
        ({"missing": "drop"}, '"skip" or "model"'),
    ],
)
def test_bad_calls(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        xg.explain(**{"model": BOOSTED, "X": X, "y": y, "methods": [xg.SHAP()]} | arguments)


def test_a_few_chosen_rows_get_residuals_but_no_skill():
    methods, chosen = [xg.SHAP(), xg.Residuals()], X.time == X.time[4].values
    few, whole = run("wrapped", methods=methods, where=chosen), run("wrapped", methods=methods)
    xr.testing.assert_equal(few.residual, whole.residual.where(chosen))
    xr.testing.assert_equal(few.status, whole.status)
    assert few.skill.isnull().all()
