"""Every kind of model gives its library's predictions, and SHAP values that match enumeration on them."""

import warnings

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn import ensemble, linear_model, tree
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, QuantileTransformer, StandardScaler
from support import enumerated_shap, names, samples, series, table

import xaihydro_grid as xg
from xaihydro_grid.kernels.trees.structure import Coding, encode

X, y = table()
WITH_NAN = np.where(np.random.default_rng(1).random(X.shape) < 0.15, np.nan, X)
THREE = np.digitize(y, np.quantile(y, [0.4, 0.7]))
SMALL = {"n_estimators": 12, "random_state": 0}
LGB = SMALL | {"verbose": -1, "min_child_samples": 5}


def assert_exact(model, function, kind, rows=X, features=None, link="identity", **options):
    """``function`` is the library's own prediction, on the link scale."""
    wrapped = xg.wrap(model, **options)
    assert (wrapped.traits.kind, wrapped.traits.link) == (kind, link)
    explained, background = rows[:12], rows[20:45]
    method = xg.SHAP(samples(background, features))
    cube = xg.explain(wrapped, series(explained, features), methods=[method], missing="model")
    spread = np.std(function(rows))
    assert spread > 0
    assert "shap_se" not in cube
    np.testing.assert_allclose(
        cube.shap, enumerated_shap(function, explained, background), atol=1e-5 * spread
    )
    np.testing.assert_allclose(cube.prediction, function(explained), rtol=1e-6, atol=1e-5 * spread)
    np.testing.assert_allclose(cube.shap_base, np.mean(function(background)), rtol=1e-6, atol=1e-5 * spread)
    return cube


REGRESSORS = [
    (tree.DecisionTreeRegressor(random_state=0), "trees"),
    (ensemble.RandomForestRegressor(**SMALL), "trees"),
    (ensemble.ExtraTreesRegressor(**SMALL), "trees"),
    (ensemble.GradientBoostingRegressor(**SMALL), "trees"),
    (ensemble.GradientBoostingRegressor(loss="huber", init="zero", **SMALL), "trees"),
    (ensemble.GradientBoostingRegressor(n_iter_no_change=2, learning_rate=0.8, random_state=0), "trees"),
    (ensemble.GradientBoostingRegressor(init=linear_model.LinearRegression(), **SMALL), "black box"),
    (ensemble.HistGradientBoostingRegressor(early_stopping=True, learning_rate=0.7, random_state=0), "trees"),
    (xgb.XGBRegressor(**SMALL), "trees"),
    (xgb.XGBRegressor(objective="reg:absoluteerror", **SMALL), "trees"),
    (xgb.XGBRegressor(booster="dart", rate_drop=0.4, **SMALL), "trees"),
    (xgb.XGBRegressor(tree_method="exact", gamma=3, **SMALL), "trees"),
    (xgb.XGBRegressor(missing=0.0, **SMALL), "trees"),
    (xgb.XGBRFRegressor(**SMALL), "trees"),
    (xgb.XGBRegressor(booster="gblinear", **SMALL), "linear"),
    (lgb.LGBMRegressor(**LGB), "trees"),
    (lgb.LGBMRegressor(boosting_type="dart", **LGB), "trees"),
    (lgb.LGBMRegressor(boosting_type="rf", subsample=0.7, subsample_freq=1, **LGB), "trees"),
    (lgb.LGBMRegressor(zero_as_missing=True, **LGB), "trees"),
    (lgb.LGBMRegressor(linear_tree=True, **LGB), "black box"),
    (linear_model.LinearRegression(), "linear"),
    (linear_model.Lasso(0.05), "linear"),
    (make_pipeline(StandardScaler(), linear_model.Ridge()), "linear"),
    (make_pipeline(StandardScaler(), PCA(2), linear_model.Ridge()), "linear"),
    (make_pipeline(QuantileTransformer(n_quantiles=50), ensemble.RandomForestRegressor(**SMALL)), "trees"),
    (make_pipeline(PolynomialFeatures(), linear_model.Ridge()), "black box"),
    (GridSearchCV(tree.DecisionTreeRegressor(random_state=0), {"max_depth": [2, 5]}), "trees"),
    (KNeighborsRegressor(), "black box"),
]


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("estimator", "kind"), REGRESSORS, ids=lambda item: type(item).__name__)
def test_regressors(estimator, kind, dtype):
    rows = X.astype(dtype)
    assert_exact(estimator.fit(rows, y), estimator.predict, kind, rows)


@pytest.mark.parametrize("trained_on", [X, WITH_NAN], ids=["complete", "gaps"])
@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestRegressor(**SMALL),
        ensemble.HistGradientBoostingRegressor(max_iter=10),
        xgb.XGBRegressor(**SMALL),
        lgb.LGBMRegressor(**LGB),
        make_pipeline(SimpleImputer(), ensemble.GradientBoostingRegressor(**SMALL)),
    ],
    ids=lambda item: type(item).__name__,
)
def test_missing_values_go_the_librarys_way(estimator, trained_on):
    assert_exact(estimator.fit(trained_on, y), estimator.predict, "trees", WITH_NAN)


@pytest.mark.parametrize("estimator", [ensemble.GradientBoostingRegressor(**SMALL), linear_model.Ridge()])
def test_a_model_that_refuses_nan_is_not_given_a_route(estimator):
    with pytest.raises(ValueError, match="does not accept missing"):
        xg.explain(estimator.fit(X, y), series(WITH_NAN), methods=[xg.SHAP()], missing="model")


@pytest.mark.parametrize(
    ("estimator", "kind"),
    [
        (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=10), "trees"),
        (xgb.XGBRegressor(objective="reg:tweedie", **SMALL), "trees"),
        (lgb.LGBMRegressor(objective="gamma", **LGB), "trees"),
        (lgb.LGBMRegressor(objective="poisson", linear_tree=True, **LGB), "black box"),
        (make_pipeline(StandardScaler(), linear_model.PoissonRegressor()), "linear"),
    ],
    ids=lambda item: type(item).__name__,
)
def test_log_links(estimator, kind):
    estimator.fit(X, y)
    cube = assert_exact(estimator, lambda rows: np.log(estimator.predict(rows)), kind, link="log", units="mm")
    assert cube.shap.attrs["units"] == "log(mm)"
    response = xg.explain(xg.wrap(estimator, units="mm"), series(X[:20]), methods=[xg.SHAP(scale="response")])
    assert response.shap.attrs["units"] == "mm"
    np.testing.assert_allclose(
        response.shap[:3], enumerated_shap(estimator.predict, X[:3], X[:20]), atol=1e-5
    )


def test_square_root_link():
    model = lgb.LGBMRegressor(reg_sqrt=True, **LGB).fit(X, y)
    assert_exact(model, lambda rows: np.sqrt(model.predict(rows)), "trees", link="sqrt")


LINKED_CLASSIFIERS = [
    (ensemble.GradientBoostingClassifier(**SMALL), "trees", "decision_function", {}),
    (ensemble.HistGradientBoostingClassifier(max_iter=10), "trees", "decision_function", {}),
    (xgb.XGBClassifier(**SMALL), "trees", "predict", {"output_margin": True}),
    (lgb.LGBMClassifier(sigmoid=0.7, **LGB), "trees", "predict", {"raw_score": True}),
    (linear_model.LogisticRegression(), "linear", "decision_function", {}),
]


@pytest.mark.parametrize(("estimator", "kind", "margin", "options"), LINKED_CLASSIFIERS)
def test_classifiers_are_explained_in_log_odds(estimator, kind, margin, options):
    estimator.fit(X, THREE == 2)
    for chosen in (0, 1):

        def log_odds(rows, sign=2 * chosen - 1):
            return sign * logit(estimator.predict_proba(rows)[:, 1].astype(float))

        assert_exact(estimator, log_odds, kind, link="logit", target_class=chosen)
    estimator.fit(X, THREE)
    assert_exact(
        estimator,
        lambda rows: getattr(estimator, margin)(rows, **options)[:, 1],
        kind,
        link="logit",
        target_class=1,
    )
    predicted = xg.wrap(estimator, target_class=1).predict(series(X))
    np.testing.assert_allclose(predicted, estimator.predict_proba(X)[:, 1], atol=1e-6)


def test_exponential_loss_is_in_true_log_odds():
    model = ensemble.GradientBoostingClassifier(loss="exponential", **SMALL).fit(X, THREE == 2)
    assert_exact(model, lambda rows: logit(model.predict_proba(rows)[:, 1]), "trees", link="logit")


def test_a_forest_explains_the_probability_of_a_named_class():
    model = ensemble.RandomForestClassifier(**SMALL).fit(X, np.array(["dry", "wet", "flood"])[THREE])
    assert_exact(model, lambda rows: model.predict_proba(rows)[:, 1], "trees", target_class="flood")
    with pytest.raises(ValueError, match="target_class=, one of 'dry', 'flood', 'wet'"):
        xg.wrap(model)


@pytest.mark.parametrize(
    ("estimator", "kind"),
    [
        (ensemble.RandomForestRegressor(**SMALL), "trees"),
        (xgb.XGBRegressor(**SMALL), "trees"),
        (xgb.XGBRegressor(multi_strategy="multi_output_tree", **SMALL), "trees"),
        (linear_model.Ridge(), "linear"),
    ],
)
def test_one_of_several_outputs(estimator, kind):
    estimator.fit(X, np.column_stack([y, X[:, 2] * X[:, 3]]))
    assert_exact(estimator, lambda rows: estimator.predict(rows)[:, 1], kind, output=1)
    with pytest.raises(ValueError, match="2 outputs"):
        xg.wrap(estimator)


def test_early_stopping_follows_the_object_that_was_passed():
    held_out = [(X[200:], y[200:])]
    model = xgb.XGBRegressor(learning_rate=0.9, early_stopping_rounds=4).fit(
        X[:200], y[:200], eval_set=held_out, verbose=False
    )
    booster = model.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    assert_exact(model, model.predict, "trees")
    assert_exact(booster, lambda rows: booster.predict(xgb.DMatrix(rows)), "trees")
    light = lgb.train(
        {"learning_rate": 0.9, "verbose": -1},
        lgb.Dataset(X[:200], y[:200]),
        valid_sets=[lgb.Dataset(*held_out[0])],
        callbacks=[lgb.early_stopping(4, verbose=False)],
        keep_training_booster=True,
    )
    assert light.best_iteration < light.num_trees()
    assert_exact(light, light.predict, "trees")


def test_a_booster_is_told_its_missing_value():
    booster = xgb.train({}, xgb.DMatrix(X, y, missing=0.0), 10)
    assert_exact(
        booster, lambda rows: booster.predict(xgb.DMatrix(rows, missing=0.0)), "trees", missing_value=0
    )


LAND_COVER = np.random.default_rng(2).choice([40.0, 10, 210, 70, np.nan], len(X))
WITH_CLASSES = np.column_stack([X[:, :2], LAND_COVER, X[:, 3]])
BY_CLASS = y + 3 * np.isin(LAND_COVER, (40, 210))


def framed(rows):
    frame = pd.DataFrame(rows, columns=names(4))
    return frame.assign(x2=pd.Categorical(frame.x2.astype("Int64"), categories=[40, 10, 210, 70]))


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.HistGradientBoostingRegressor(max_iter=10),
        xgb.XGBRegressor(enable_categorical=True, max_cat_to_onehot=1, **SMALL),
        lgb.LGBMRegressor(min_data_per_group=5, max_cat_to_onehot=2, **LGB),
    ],
    ids=lambda item: type(item).__name__,
)
def test_raster_classes_are_mapped_to_category_codes(estimator):
    estimator.fit(framed(WITH_CLASSES), BY_CLASS)
    cube = assert_exact(estimator, lambda rows: estimator.predict(framed(rows)), "trees", WITH_CLASSES)
    assert abs(cube.shap.sel(feature="x2")).mean() > 0.5
    assert xg.wrap(estimator).traits.categorical == (2,)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "u8"])
@pytest.mark.parametrize(
    ("objective", "kind"), [("reg:squarederror", "trees"), ("binary:hinge", "black box")]
)
def test_raster_classes_of_any_integer_type(dtype, objective, kind, tmp_path):
    if dtype in ("u2", "u4", "u8") and xgb.__version__.startswith("3.2."):
        pytest.skip("XGBoost 3.2 cannot train on these types")
    labels = np.array([40, 10, min(np.iinfo(dtype).max // 2 + 1, 2**31), 70], dtype)
    codes = np.arange(len(X)) % 4
    frame = pd.DataFrame(X, columns=names(4)).assign(x2=pd.Categorical.from_codes(codes, labels))
    estimator = xgb.XGBRegressor(enable_categorical=True, objective=objective, **SMALL).fit(frame, codes % 2)
    model, rows = xg.wrap(estimator), series(frame.astype(float))
    assert model.traits.kind == kind
    xg.save_model(model, tmp_path / "model.zarr")
    for either in (model, xg.open_model(tmp_path / "model.zarr")):
        np.testing.assert_allclose(either.predict(rows), estimator.predict(frame), atol=1e-6)


def test_xgboost_feature_names_may_hold_any_text():
    features = ["débit", 'a "b"', "x\\u", "温度"]
    estimator = xgb.XGBRegressor(**SMALL).fit(pd.DataFrame(X, columns=features), y)
    assert xg.wrap(estimator).features == tuple(features)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (ensemble.HistGradientBoostingRegressor(max_iter=10, categorical_features=[2]), {}),
        (xgb.XGBRegressor(enable_categorical=True, feature_types=list("qqcq"), **SMALL), {}),
        (lgb.LGBMRegressor(min_data_per_group=5, **LGB), {"categorical_feature": [2]}),
    ],
)
def test_classes_in_plain_arrays_with_some_never_seen(estimator, options):
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(WITH_CLASSES, BY_CLASS, **options)
    rows = WITH_CLASSES.copy()
    rows[::5, 2] = np.resize([33, 400, 40.5], len(rows[::5]))
    assert_exact(estimator, estimator.predict, "trees", rows)


def test_functions_and_objects_with_predict():
    def function(rows):
        return rows[:, 0] * rows[:, 1] + np.maximum(rows[:, 2], rows[:, 3])

    class Handmade:
        predict = staticmethod(function)

    assert_exact(function, function, "black box")
    assert_exact(Handmade(), function, "black box")


def test_a_model_that_differs_from_its_trees_is_a_black_box():
    class Clipped(ensemble.RandomForestRegressor):
        def predict(self, rows):
            return np.minimum(super().predict(rows), 1.5)

    model = Clipped(**SMALL).fit(X, y)
    assert_exact(model, model.predict, "black box")


@pytest.mark.parametrize(
    "estimator",
    [ensemble.RandomForestRegressor(**SMALL), xgb.XGBRegressor(**SMALL), lgb.LGBMRegressor(**LGB)],
    ids=lambda item: type(item).__name__,
)
def test_rows_on_and_beside_thresholds(estimator):
    model = xg.wrap(estimator.fit(X.round(1), y))
    edges = model.cells.item().fitted.folds[0].coding.edges
    near = np.concatenate(
        [np.nextafter(e, side, dtype=e.dtype) for e in (edges, edges.astype("f4")) for side in (-9, e, 9)]
    )
    rows = np.random.default_rng(0).choice(near, (5000, 4))
    np.testing.assert_allclose(model.predict(series(rows)), estimator.predict(rows), atol=3e-6)


@pytest.mark.parametrize("estimator", [lgb.LGBMRegressor(**LGB), KNeighborsRegressor()])
def test_features_match_by_name(estimator):
    features = ["rain fall", "b", "c", "d"]
    frame = pd.DataFrame(X, columns=features)
    estimator.fit(frame, y)
    shuffled = series(np.column_stack([X[:30, ::-1], y[:30]]), [*features[::-1], "unused"])
    cube = xg.explain(estimator, shuffled, methods=[xg.SHAP()])
    assert list(cube.feature.values) == features[::-1]
    expected = enumerated_shap(
        lambda rows: estimator.predict(pd.DataFrame(rows, columns=features)), X[:3], X[:30]
    )
    np.testing.assert_allclose(cube.shap[:3, ::-1], expected, atol=1e-5)
    with pytest.raises(ValueError, match="needs the feature 'c'"):
        xg.explain(estimator, shuffled.drop_sel(feature="c"), methods=[xg.SHAP()])


def test_unnamed_features_match_by_count():
    with pytest.raises(ValueError, match="takes 4 features, but X has 3"):
        xg.explain(linear_model.Ridge().fit(X, y), series(X[:, :3]), methods=[xg.SHAP()])


@pytest.mark.parametrize("form", [lambda e: e, lambda e: e.predict, lambda e: lambda rows: e.predict(rows)])
@pytest.mark.parametrize("make", [tree.DecisionTreeRegressor, KNeighborsRegressor, linear_model.Ridge])
def test_refitting_does_not_change_a_lazy_result(make, form):
    estimator = make().fit(X, y)
    expected = estimator.predict(X)
    lazy = xg.wrap(form(estimator)).predict(series(X).chunk())
    estimator.fit(X, -y)
    np.testing.assert_allclose(lazy, expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ensemble.RandomForestRegressor(), "not fitted"),
        (xgb.XGBRegressor(), "not fitted"),
        ("model.json", "predict method"),
    ],
)
def test_what_is_no_fitted_model_is_refused(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        xg.wrap(model)


@pytest.mark.parametrize(
    "estimator",
    [xgb.XGBRegressor(objective="binary:logistic", **SMALL), lgb.LGBMRegressor(objective="binary", **LGB)],
)
def test_a_regressor_with_a_binary_objective_predicts_its_fraction(estimator):
    estimator.fit(X, (y > 1).astype(float))
    model = xg.wrap(estimator)
    assert (model.traits.kind, model.target_class) == ("trees", None)
    np.testing.assert_allclose(model.predict(series(X)), estimator.predict(X), rtol=1e-5)


@pytest.mark.parametrize("chosen", [0, 2])
def test_a_booster_that_predicts_class_numbers_is_explained_in_probabilities(chosen):
    hard, soft = (
        xgb.train({"objective": f"multi:{name}", "num_class": 3}, xgb.DMatrix(X, THREE), 3)
        for name in ("softmax", "softprob")
    )
    predicted = xg.wrap(hard, target_class=chosen).predict(series(X))
    np.testing.assert_allclose(predicted, soft.predict(xgb.DMatrix(X))[:, chosen], rtol=1e-5)


@pytest.mark.parametrize("steps", [[], [PCA(3)]])
def test_scaled_pipelines_are_exact_in_any_units(steps):
    rows = X * [1e-8, 1, 1e13, 1e-5]
    pipeline = make_pipeline(StandardScaler(), *steps, linear_model.PoissonRegressor()).fit(rows, y)
    assert_exact(pipeline, lambda r: np.log(pipeline.predict(r)), "linear", rows, link="log")


def test_refitting_does_not_reach_estimators_held_at_one_remove():
    estimator = linear_model.Ridge().fit(X, y)
    expected, members, method = estimator.predict(X), {"ridge": estimator}, estimator.predict
    functions = [
        lambda rows: members["ridge"].predict(rows),
        lambda rows: method(rows),
        eval("lambda rows: sum(estimator.predict(rows) for _ in range(1))", {"estimator": estimator}),
    ]
    lazy = [xg.wrap(function).predict(series(X).chunk()) for function in functions]
    estimator.fit(X, -y)
    np.testing.assert_allclose(lazy, [expected] * 3)


def test_a_numeric_target_cannot_score_classes_of_text():
    estimator = linear_model.LogisticRegression().fit(X, np.where(y > 1, "wet", "dry"))
    with pytest.raises(ValueError, match="class 'wet'"):
        xg.explain(estimator, series(X), series(y > 1), methods=[xg.SHAP()])


def test_units_are_checked_for_features_matched_by_position():
    model = xg.wrap(lambda rows: rows[:, 0], feature_units={"x0": "kg m-2 s-1"})
    for units in ("kg.m-2.s-1", "kg m^{-2} s^{-1}"):
        predicted = model.predict(series(X).assign_coords(feature_units=("feature", [units] * 4)))
        np.testing.assert_array_equal(predicted, X[:, 0])
    with pytest.raises(ValueError, match="'x0' is in mm/d"):
        model.predict(series(X).assign_coords(feature_units=("feature", ["mm/d"] * 4)))
    with pytest.raises(ValueError, match="already a Model"):
        xg.wrap(model, units="mm")


@pytest.mark.parametrize("n_leaves", [2, 37, 64, 65])
def test_predictions_of_any_number_of_rows(n_leaves):
    """Rows go in words of 64 and sets of 2,048, and trees in bundles of 32."""
    rows, target = table(4200)
    rows[:, 1], rows[::7, 2] = np.abs(rows[:, 1] * 4).round(), np.nan
    booster = lgb.LGBMRegressor(
        n_estimators=33, num_leaves=n_leaves, min_child_samples=2, verbose=-1, n_jobs=1
    )
    model = xg.wrap(booster.fit(rows, target, categorical_feature=[1]))
    assert model.traits.kind == "trees"
    for count in (1, 63, 64, 65, 2048, 2049, 4200):
        found = model.predict(series(rows[:count]), missing="model")
        np.testing.assert_allclose(found, booster.booster_.predict(rows[:count]), rtol=1e-12)


def test_a_booster_without_trees():
    rows, target = table(50)
    booster = xgb.XGBRegressor(n_estimators=0, base_score=1.5).fit(rows, target)
    cube = xg.explain(booster, series(rows), methods=[xg.SHAP()])
    assert (cube.shap == 0).all()
    assert (cube.prediction == 1.5).all()


@given(n_edges=st.sampled_from([0, 1, 15, 16, 17, 31, 33, 255, 256, 257, 300, 5000]), seed=st.integers(0, 99))
def test_a_code_counts_the_thresholds_below_a_value(n_edges, seed):
    edges = np.sort(np.random.default_rng(seed).normal(size=n_edges))
    values = np.concatenate([edges, np.nextafter(edges, 9), [-np.inf, np.inf, np.nan]])
    coding = Coding(edges, np.array([0, n_edges]), np.zeros(1, bool), np.full(1, np.nan), False, 0.0, False)
    codes = np.empty((1, len(values)), np.uint16)
    encode(values[:, None].copy(), coding, codes)
    np.testing.assert_array_equal(codes[0], [*(1 + np.searchsorted(edges, values[:-1])), 0])


def test_one_name_is_one_feature():
    assert xg.wrap(lambda rows: rows[:, 0], features="rain").features == ("rain",)
