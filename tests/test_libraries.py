"""Each library's own names are honoured, and a model is read as exact only if it is."""

import catboost
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from support import names, series, table

import xaihydro_grid as xg

ROWS, TARGET = table(300, 3)
NEW = 3 * table(5000, 3, seed=1)[0]
QUIET = {"silent": True, "allow_writing_files": False}


@pytest.mark.parametrize(
    "base", [RandomForestRegressor, LinearRegression, xgb.XGBRegressor, lgb.LGBMRegressor]
)
def test_a_subclass_that_changes_predict_is_a_black_box(base):
    class Guarded(base):
        def predict(self, rows):
            return np.where(rows[:, 2] > 2 * ROWS[:, 2].max(), 0, super().predict(rows))

    class Renamed(base):
        pass

    model = Guarded().fit(ROWS, TARGET)
    np.testing.assert_allclose(xg.wrap(model).predict(series(NEW)), model.predict(NEW), rtol=1e-6)
    assert xg.wrap(Renamed().fit(ROWS, TARGET)).traits.exact


def test_quantiles_are_the_librarys_even_where_they_cross():
    model = xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.4, 0.6], n_estimators=30).fit(
        ROWS, TARGET
    )
    np.testing.assert_allclose(
        xg.wrap(model, output=0).predict(series(NEW)), model.predict(NEW)[:, 0], atol=1e-4
    )


def test_a_prediction_that_skips_trees_is_a_black_box():
    model = lgb.LGBMClassifier(pred_early_stop=True, pred_early_stop_margin=9, verbose=-1).fit(
        ROWS, TARGET > 1
    )
    assert not xg.wrap(model).traits.exact


def test_without_its_private_parts_histogram_boosting_is_a_black_box(monkeypatch):
    model = HistGradientBoostingRegressor(max_iter=3).fit(ROWS, TARGET)
    monkeypatch.setattr("xaihydro_grid.private.histogram_trees", lambda model: None)
    assert not xg.wrap(model).traits.exact
    np.testing.assert_allclose(xg.wrap(model).predict(series(NEW)), model.predict(NEW))


@pytest.mark.parametrize("classifies", [False, True])
def test_catboost_by_feature_name_and_with_classes(classifies, tmp_path):
    frame = pd.DataFrame(ROWS, columns=names(3)).assign(x1=ROWS[:, 1].round().astype(int))
    kind = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    model = kind(10, cat_features=["x1"], **QUIET).fit(
        frame[["x2", "x0", "x1"]], (TARGET > 1) if classifies else TARGET
    )
    expected = (
        model.predict_proba(frame[["x2", "x0", "x1"]])[:, 1]
        if classifies
        else model.predict(frame[["x2", "x0", "x1"]])
    )
    xg.save_model(xg.wrap(model), tmp_path / "model.zarr")
    for each in (model, xg.open_model(tmp_path / "model.zarr")):
        cube = xg.explain(each, series(frame.values[:20]), methods=[xg.SHAP()])
        np.testing.assert_allclose(cube.prediction, expected[:20])


@pytest.mark.parametrize(
    "estimator",
    [
        catboost.CatBoostRegressor(20, depth=3),
        catboost.CatBoostRegressor(20, depth=3, early_stopping_rounds=3),
        catboost.CatBoostClassifier(20, depth=3),
        make_pipeline(catboost.CatBoostClassifier(20, depth=3, class_weights=[1, 1.1])),
        lgb.LGBMRegressor(n_estimators=20, num_threads=4),
        lgb.LGBMRegressor(n_estimators=20, nthread=4, feature_fraction=0.9),
        xgb.XGBRegressor(n_estimators=20, nthread=4),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_fits_are_quiet_and_leave_no_files(estimator, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = series(1.0 * (TARGET > 1))
    cube = xg.explain(
        xg.fit(estimator, series(ROWS), target, cv=2), series(ROWS), target, methods=[xg.Residuals()]
    )
    assert cube.skill.sel(metric="nse") > 0.2
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("column", [1, "x1"])
def test_catboost_is_fitted_on_classes(column):
    rows = series(np.column_stack([ROWS[:, 0], np.arange(300) % 3]))
    model = xg.fit(
        catboost.CatBoostRegressor(60, cat_features=[column]), rows, 1.0 * (rows[:, 1] == 1), cv=None
    )
    np.testing.assert_allclose(model.predict(rows), rows[:, 1] == 1, atol=0.2)


@pytest.mark.parametrize("alias", ["n_jobs", "num_threads", "nthread", "nthreads", "num_thread"])
def test_every_name_for_threads_gives_one(alias, monkeypatch):
    used, train = [], lgb.sklearn.train
    monkeypatch.setattr(
        lgb.sklearn,
        "train",
        lambda params, **rest: used.append(params["num_threads"]) or train(params, **rest),
    )
    xg.fit(lgb.LGBMRegressor(n_estimators=2, **{alias: 4}), series(ROWS), series(TARGET), cv=None)
    assert used == [1]


@pytest.mark.parametrize(
    ("options", "link"),
    [
        ({"application": "poisson"}, "log"),
        ({"loss": "Tweedie"}, "log"),
        ({"objective": "mae"}, "identity"),
        ({"app": "xentropy"}, "logit"),
    ],
)
@pytest.mark.filterwarnings("ignore:Found '")
def test_every_name_for_an_objective_gives_its_link(options, link):
    estimator, target = lgb.LGBMRegressor(n_estimators=5, verbose=-1, **options), np.tanh(TARGET) * 0.99
    model = xg.fit(estimator, series(ROWS), series(target * (1 if link == "logit" else 2)), cv=None)
    assert (model.traits.kind, model.traits.link) == ("trees", link)
    expected = estimator.fit(ROWS, target * (1 if link == "logit" else 2)).predict(ROWS)
    np.testing.assert_allclose(model.predict(series(ROWS)), expected)
