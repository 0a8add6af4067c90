"""A saved model explains exactly as it did, and a damaged one is refused."""

import json
import shutil
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import compose, ensemble, gaussian_process, impute, linear_model, neighbors, preprocessing, svm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import xaihydro_grid as xg
from xaihydro_grid.models.trees import TreeSum
from xaihydro_grid.storage import model as model_files
from xaihydro_grid.storage.estimators import dump_estimator
from xaihydro_grid.storage.records import from_record, to_record

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FEATURES = ["rain", "heat", "soil"]
RNG = np.random.default_rng(0)
ROWS = np.column_stack([RNG.gamma(2, size=(200, 2)), RNG.integers(0, 4, 200)])
TARGET = ROWS[:, 0] * (1 + ROWS[:, 1]) + 3 * np.isin(ROWS[:, 2], (0, 2))
FRAME = pd.DataFrame(ROWS, columns=FEATURES).astype({"soil": int}).astype({"soil": "category"})
CLASSES = np.array(["dry", "mild", "wet"])[np.digitize(TARGET, (4, 8))]


@pytest.fixture(scope="module")
def grid():
    """Four land cells, one with a constant target and one of ocean, in a 360-day calendar."""
    time = xr.date_range("2000-01-01", periods=40, calendar="360_day")
    coords = {"time": time, "lat": [10.0, 20.0], "lon": [0.0, 1.0, 2.0], "feature": FEATURES}
    X = xr.DataArray(np.random.default_rng(1).gamma(2, size=(40, 2, 3, 3)), coords)
    X = X.assign_coords(feature_units=("feature", ["mm", "K", "1"]))
    y = (X[..., 0] * X[..., 1]).reset_coords(drop=True).rename("runoff").assign_attrs(units="mm")
    X[:, 0, 0], y[:, 0, 1] = np.nan, 1
    return X, y


def reopened(model, folder, **options):
    xg.save_model(model, folder / "model.zarr", **options)
    return xg.open_model(folder / "model.zarr", **options)


WRAPPED = {
    "forest": lambda: ensemble.RandomForestRegressor(3, random_state=0).fit(ROWS, TARGET),
    "our forest": lambda: xg.RandomForest(3, random_state=0).fit(ROWS, TARGET),
    "ours in a black box": lambda: ensemble.VotingRegressor(
        [("forest", xg.RandomForest(2, random_state=0)), ("boosted", xg.BoostedTrees(3))]
    ).fit(ROWS, TARGET),
    "no NaN": lambda: ensemble.GradientBoostingRegressor(n_estimators=3).fit(ROWS, TARGET),
    "categories": lambda: ensemble.HistGradientBoostingRegressor(max_iter=4).fit(FRAME, TARGET),
    "log link": lambda: xgboost.XGBRegressor(n_estimators=3, objective="count:poisson").fit(ROWS, TARGET),
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(FRAME, TARGET),
    "classes": lambda: linear_model.LogisticRegression().fit(ROWS, CLASSES),
    "scaled": lambda: make_pipeline(
        impute.SimpleImputer(), preprocessing.PowerTransformer(), DecisionTreeRegressor(max_depth=3)
    ).fit(ROWS, TARGET),
    "svm": lambda: svm.SVR().fit(ROWS, TARGET),
    "neighbours": lambda: neighbors.KNeighborsClassifier().fit(ROWS, CLASSES),
    "network": lambda: MLPRegressor(hidden_layer_sizes=3, max_iter=3).fit(ROWS, TARGET),
    "kriging": lambda: gaussian_process.GaussianProcessRegressor(alpha=0.1).fit(ROWS[:30], TARGET[:30]),
    "splines": lambda: make_pipeline(preprocessing.SplineTransformer(), linear_model.Ridge()).fit(
        ROWS, TARGET
    ),
    "boosted black box": lambda: ensemble.AdaBoostRegressor(n_estimators=2).fit(ROWS, TARGET),
    "encoded": lambda: make_pipeline(
        compose.make_column_transformer((preprocessing.OneHotEncoder(), ["soil"]), remainder="passthrough"),
        ensemble.HistGradientBoostingRegressor(max_iter=2),
    ).fit(pd.DataFrame(ROWS, columns=FEATURES), TARGET),
    "linear leaves": lambda: lightgbm.LGBMRegressor(n_estimators=2, linear_tree=True, verbose=-1).fit(
        FRAME, TARGET
    ),
    "linear booster": lambda: xgboost.XGBRegressor(n_estimators=2, booster="gblinear").fit(ROWS, TARGET),
}


@pytest.mark.parametrize("train", WRAPPED.values(), ids=WRAPPED)
def test_a_wrapped_model_predicts_as_before(tmp_path, train):
    estimator = train()
    model = xg.wrap(estimator, target_class="wet" if hasattr(estimator, "classes_") else None)
    opened = reopened(model, tmp_path)
    X = xr.DataArray(ROWS, {"time": range(len(ROWS)), "feature": FEATURES})
    xr.testing.assert_identical(opened.predict(X), model.predict(X))
    assert (opened.traits, opened.provenance, repr(opened)) == (model.traits, model.provenance, repr(model))


@pytest.mark.parametrize("per", ["cell", "grid"])
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("estimator", [linear_model.Ridge(), DecisionTreeRegressor(max_depth=4)], ids=type)
def test_a_fitted_model_explains_as_before_fold_by_fold(tmp_path, grid, estimator, lazy, per):
    X, y = grid
    X = X.copy(data=X.values * [1e-8, 1, 1])  # rescaled for the estimator
    model = xg.fit(estimator, X.chunk(lon=2) if lazy else X, y, per=per, cv=3, rng=0)
    cubes = [
        xg.explain(each, X[5:], y[5:], methods=[xg.SHAP(), xg.Residuals()], rng=0)
        for each in (model, reopened(model, tmp_path))
    ]
    xr.testing.assert_identical(*cubes)


def test_units_are_still_checked(tmp_path, grid):
    X, y = grid
    model = reopened(xg.fit(linear_model.Ridge(), X, y), tmp_path)
    with pytest.raises(ValueError, match="degC"):
        model.predict(X.assign_coords(feature_units=("feature", ["mm", "degC", "1"])))


def test_only_the_cells_that_are_asked_for_are_read(tmp_path, grid, monkeypatch, no_compute):
    X, y = grid
    model = xg.fit(linear_model.Ridge(), X.chunk(lat=1), y)
    xg.save_model(model, tmp_path / "model.zarr")
    read = []
    monkeypatch.setattr(model_files, "from_record", lambda *args: read.append(1) or from_record(*args))
    with no_compute():
        prediction = xg.open_model(tmp_path / "model.zarr").predict(X[:, 1:, 2:])
    xr.testing.assert_identical(prediction.compute(), model.predict(X)[:, 1:, 2:])
    assert len(read) == 1


def test_models_keep_the_rules_of_cubes(tmp_path, grid):
    X, y = grid
    path, model = tmp_path / "model.zarr", xg.fit(linear_model.Ridge(), X, y)
    opened = reopened(model, tmp_path)
    with pytest.raises(FileExistsError, match="already exists"):
        xg.save_model(model, path)
    with pytest.raises(ValueError, match="is an input"):
        xg.save_model(opened, path, overwrite=True)
    with pytest.raises(FileExistsError, match="not a cube"):
        xg.save(y, path, overwrite=True)
    with pytest.raises(ValueError, match="open_model"):
        xg.open_cube(path)
    with pytest.raises(ValueError, match="No cell"):
        xg.save_model(xg.fit(linear_model.Ridge(), X.chunk(), y * 0), path, overwrite=True)
    xg.save_model(model := xg.fit(linear_model.Ridge(9), X, y), path, overwrite=True)
    xr.testing.assert_identical(xg.open_model(path).predict(X).compute(), model.predict(X))
    with pytest.raises(OSError, match="was replaced"):
        opened.predict(X).compute()


class OwnModel(RegressorMixin, BaseEstimator):
    def predict(self, rows):
        return rows[:, 0] * 2


def test_code_is_neither_saved_nor_loaded_unasked(tmp_path, grid):
    X, path = grid[0], tmp_path / "model.zarr"
    with pytest.raises(TypeError, match="never holds code"):
        xg.save_model(xg.wrap(lambda rows: rows[:, 0]), path)
    with pytest.raises(TypeError, match=r"trusted=\['test_saved_models.OwnModel'\]"):
        xg.save_model(xg.wrap(OwnModel()), path)
    assert not list(tmp_path.iterdir())
    model = reopened(xg.wrap(OwnModel()), tmp_path, trusted=["test_saved_models.OwnModel"])
    np.testing.assert_array_equal(model.predict(X), X[..., 0] * 2)
    with pytest.raises(TypeError, match="not known to be safe"):
        xg.open_model(path)


def test_a_scikit_learn_tree_that_leads_outside_is_refused():
    estimator = WRAPPED["boosted black box"]()
    estimator.estimators_[1].tree_.children_right[0] = 10**6
    with pytest.raises(TypeError, match="leads outside"):
        dump_estimator(estimator, ())


def test_our_own_trees_are_checked_inside_a_black_box():
    estimator = WRAPPED["ours in a black box"]()
    estimator.estimators_[0].trees_.trees.nodes["feature"][0] = 10**6
    record = to_record(xg.wrap(estimator).cells.item().fitted)
    with pytest.raises(ValueError, match="unknown feature"):
        from_record(record, 3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory, grid):
    path = tmp_path_factory.mktemp("saved") / "model.zarr"
    model = xg.fit(DecisionTreeRegressor(max_depth=2), *grid, cv=2, rng=0)
    xg.save_model(model, path)
    xr.testing.assert_identical(xg.open_model(path).predict(grid[0]), model.predict(grid[0]))
    return path


@settings(max_examples=40)
@given(data=st.data())
def test_any_damage_is_a_clear_error(tmp_path_factory, grid, saved, data):
    path = shutil.copytree(saved, tmp_path_factory.mktemp("damaged") / "model.zarr")
    # The metadata of each array are also in the root's, which is the copy that is read.
    files = sorted(file for file in path.glob("*/*") if file.name != "zarr.json")
    file = data.draw(st.sampled_from([path / "zarr.json", *files]))
    content = bytearray(file.read_bytes())
    at, damage = (
        data.draw(st.integers(0, len(content) - 1)),
        data.draw(st.sampled_from(["flip", "cut", "lose"])),
    )
    content[at] ^= 1
    file.write_bytes(content if damage == "flip" else content[:at])
    if damage == "lose":
        file.unlink()
    with pytest.raises((ValueError, OSError), match="damaged"):
        xg.open_model(path).predict(grid[0]).compute()


@pytest.fixture(scope="module")
def record():
    fitted = xg.wrap(WRAPPED["categories"]()).cells.item().fitted
    assert len(fitted.folds[0].trees.sets)
    return to_record(fitted)


def walk_every_branch(model: TreeSum):
    """Visit each node as the kernels would, in Python, where a bad index raises."""
    trees, n_codes = model.trees, np.diff(model.coding.starts) + 2
    visited, waiting = [], list(trees.starts[-2::-1])
    while waiting:
        visited.append(index := waiting.pop())
        feature, low, high, right = trees.nodes[index].tolist()
        assert 0 <= feature < 3
        assert 0 <= high <= (len(trees.sets) - n_codes[feature] if low < 0 else n_codes[feature] - 2)
        waiting += [] if right == index else [right, index + 1]
    assert visited == list(range(len(trees.nodes))) == list(range(trees.starts[-1]))
    assert len(trees.value) == len(trees.cover) == len(visited)
    assert model.coding.starts[-1] == len(model.coding.edges)


@settings(max_examples=400)
@given(data=st.data())
def test_trees_that_pass_their_checksum_are_still_checked(record, data):
    line, _, body = record.partition(b"\n")
    header, body = json.loads(line), bytearray(body)
    entry = header["folds"][0]
    name = data.draw(st.sampled_from([name for name, place in entry.items() if isinstance(place, list)]))
    if data.draw(st.booleans()):
        entry[name][data.draw(st.integers(0, 1))] += data.draw(st.integers(-9, 9))
    else:
        offset, count = entry[name]
        body[offset + data.draw(st.integers(0, count - 1))] = data.draw(
            st.sampled_from([0, 1, 2, 9, 127, 255])
        )
    try:
        fitted = from_record(json.dumps(header).encode() + b"\n" + body, 3)
    except ValueError:
        return
    walk_every_branch(fitted.folds[0])


@pytest.mark.parametrize("name", ["forest", "classes"])
def test_a_model_of_another_width_is_refused(tmp_path, name):
    model = xg.wrap(WRAPPED[name](), target_class="wet" if name == "classes" else None)
    with pytest.raises(ValueError, match="another number of features"):
        reopened(replace(model, n_features=2), tmp_path)


def test_a_model_that_needs_a_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    booster = xgboost.XGBRegressor(n_estimators=2).fit(ROWS, TARGET)
    xg.save_model(xg.wrap(ensemble.BaggingRegressor(booster, 1).fit(ROWS, TARGET)), tmp_path / "model.zarr")
    for module in ("xgboost", "xgboost.sklearn", "xgboost.core"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match="pip install xgboost"):
        xg.open_model(tmp_path / "model.zarr").compute()
