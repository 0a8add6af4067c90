"""Models with memory, given as functions."""

import itertools
import math

import numpy as np
import pytest
import xarray as xr
from forcings import MEMORY, NAMES, bucket, filtered, forcings, linear, linear_window
from scipy import ndimage

import xaihydro_grid as xg

X = forcings()
FILTER = xg.wrap(linear, memory=MEMORY, units="mm")
FORMS = {"along": (FILTER, MEMORY), "window": (xg.wrap(linear_window, memory=MEMORY), MEMORY - 1)}


def parts(data):
    """Each feature's part in the linear filter, as (time, cell, feature)."""
    return data.copy(data=filtered(data.values.swapaxes(0, 1)).swapaxes(0, 1))


def shap(model, data=X, *options, where=None, **named):
    return xg.explain(model, data, methods=[xg.SHAP(*options, **named)], where=where, rng=0)


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def with_target(model, data, noise=0.5):
    flow = model.predict(data)
    return flow + noise * float(flow.std()) * np.random.default_rng(1).normal(size=flow.shape)


@pytest.mark.parametrize("form", FORMS)
def test_shap_of_a_linear_filter_is_its_closed_form(form):
    (model, warm_up), data = FORMS[form], X[:200]
    cube, own = shap(model, data), parts(data)[warm_up:]
    assert cube.prediction[:warm_up].isnull().all()
    np.testing.assert_allclose(cube.prediction[warm_up:], own.sum("feature"), atol=1e-9)
    np.testing.assert_allclose(cube.shap[warm_up:], own - own.mean("time"), atol=1e-6)
    assert cube.shap_se.max() < 1e-6
    assert abs(cube.shap.sel(feature=["demand", "depth"])).max() < 1e-9


def test_a_season_takes_histories_from_the_same_day_of_other_years():
    data = forcings(3 * 365 + 100, 1)
    own = parts(data)[MEMORY:]
    expected = own.groupby("time.dayofyear") - own.groupby("time.dayofyear").mean()
    np.testing.assert_allclose(shap(FILTER, data, "season").shap[MEMORY:], expected, atol=1e-8)


def test_a_season_keeps_the_date_over_leap_years_and_the_hour_of_the_day():
    time = xr.date_range("1999", "2006", freq="6h")
    years = (time - time[0]).total_seconds().values / 86400 / 365.25
    cycles = np.column_stack([np.sin(2 * np.pi * years), np.sin(2 * np.pi * time.hour / 24)])
    data = xr.DataArray(cycles, {"time": time, "feature": ["year", "day"]})
    assert abs(shap(xg.wrap(lambda s: s.sum(-1), memory=2), data, "season").shap).max() < 0.02


@pytest.fixture(scope="module")
def enumerated():
    """Every coalition, against every shift whose donor has warmed up."""
    data, memory = forcings(1100, 1, seed=2, start="2001-07-01"), 200
    rows, size = data.values[:, 0], data.sizes["time"]
    donors = (np.arange(size)[:, None] + np.arange(size)) % size
    worth = {}
    for kept in itertools.product([False, True], repeat=3):
        worth[kept] = bucket(np.where([*kept, True], rows, rows[donors])).mean(axis=0, where=donors >= memory)
    values = np.zeros((size, 4))
    for kept, j in itertools.product(worth, range(3)):
        if not kept[j]:
            values[:, j] += (worth[*kept[:j], True, *kept[j + 1 :]] - worth[kept]) / (
                3 * math.comb(2, sum(kept))
            )
    values[:memory] = np.nan
    return data, memory, values


def test_a_bucket_is_within_5_per_cent_and_its_errors_are_borne_out(enumerated):
    data, memory, truth = enumerated
    cube = shap(xg.wrap(bucket, memory=memory), data).isel(cell=0)
    missed = cube.shap.values - truth
    assert rms(missed) < 0.05 * rms(truth)
    assert 0.75 < rms(missed) / rms(cube.shap_se) < 1.33
    assert 0.88 < (abs(missed) < 2 * cube.shap_se.values)[memory:, :3].mean() < 0.99
    np.testing.assert_allclose(
        cube.shap.sum("feature", skipna=False) + cube.shap_base, cube.prediction, atol=1e-9
    )
    exact = shap(xg.wrap(bucket, memory=memory), data, nsim="exact")
    assert rms(exact.shap[:, 0] - truth) < 0.01 * rms(truth)


def test_a_few_windows_cost_few_runs_and_have_honest_errors(enumerated):
    (data, memory, truth), runs = enumerated, []

    def last(series):
        runs.append(len(series))
        return bucket(series)[:, -1]

    chosen = data.time.isin(data.time[memory + 100 :: 25])
    cube = shap(xg.wrap(last, memory=memory), data, where=chosen).isel(cell=0)
    assert sum(runs) < 2 * 3 * 100 * chosen.sum() + data.sizes["time"]
    assert 0.5 < rms(cube.shap.values - truth) / rms(cube.shap_se) < 1.5


def test_a_driver_is_one_player():
    def product(series):
        return series[..., :3].prod(-1)

    model, data = xg.wrap(product, memory=1), X[:80, 0]
    grouped = shap(model, data, groups={"weather": ["rain", "warmth"]}, nsim="exact")
    rows = shap(lambda rows: product(rows), data[1:], groups={"weather": ["rain", "warmth"]}, nsim="exact")
    assert list(grouped.driver.values) == ["weather", "demand", "depth"]
    np.testing.assert_allclose(grouped.shap[1:], rows.shap, atol=1e-8)


@pytest.mark.parametrize("form", FORMS)
def test_it_warms_up_again_after_a_gap_or_a_missing_forcing(form):
    (model, warm_up), data = FORMS[form], X[:400].copy()
    data[250, 1, 0] = np.nan
    cube = shap(model, data.drop_isel(time=range(100, 110))).reindex(time=data.time)
    expected = parts(X[:400])
    expected[:warm_up] = expected[100 : 110 + warm_up] = expected[250 : 251 + warm_up, 1] = np.nan
    np.testing.assert_allclose(cube.prediction, expected.sum("feature", skipna=False), atol=1e-9)
    np.testing.assert_allclose(cube.shap, expected - expected.mean("time"), atol=1e-4)


def test_ocean_and_short_spells_never_reach_it():
    def strict(series):
        assert np.isfinite(series).all()
        series[..., 2] = 0  # and it may write on its input
        return linear(series)

    data = forcings(100, 3)
    data[:, 0], data[::20, 1] = np.nan, np.nan
    before = data.copy()
    np.testing.assert_array_equal(shap(xg.wrap(strict, memory=MEMORY), data).status, [1, 2, 0])
    xr.testing.assert_identical(data, before)


def test_times_without_a_target_still_warm_it_up():
    flow = FILTER.predict(X)
    observed = (flow + 1)[100:].drop_isel(time=range(5, 400, 7))
    cube = xg.explain(FILTER, X, observed, methods=[xg.Residuals()])
    np.testing.assert_allclose(cube.residual.sel(time=observed.time), 1)
    assert cube.residual.count() == observed.size


def test_permutation_shifts_whole_histories():
    data = forcings(5 * 365, 1)
    y = with_target(FILTER, data).drop_isel(time=range(50, 1800, 9))
    cube = xg.explain(FILTER, data, y, methods=[xg.PermutationImportance("mse", 50)], rng=0).isel(cell=0)
    expected = 2 * parts(data)[MEMORY:, 0].var("time")
    np.testing.assert_allclose(cube.permutation_importance, expected, rtol=0.1, atol=1e-9)
    assert (cube.permutation_importance_p[:2] < 0.001).all()
    assert cube.permutation_importance_p[2] == 1
    assert cube.permutation_importance_p[3].isnull()


def test_a_change_is_split_among_the_forcings():
    scenario = forcings(700, seed=1, start="2071") + xr.DataArray([0, 3, 1, 0], {"feature": NAMES})
    change = xg.attribute_change(FILTER, X, scenario, rng=0)
    expected = parts(scenario)[MEMORY:].mean("time") - parts(X)[MEMORY:].mean("time")
    np.testing.assert_allclose(change.contribution, expected, atol=0.01)
    assert change.contribution_se.max() < 0.01
    with pytest.raises(ValueError, match="step of X"):
        xg.attribute_change(FILTER, X[::2], scenario)


def test_it_is_lazy_and_the_same_for_any_chunks_and_rows(tmp_path):
    model, data = xg.wrap(bucket, memory=60), forcings(800, 3)
    y, methods = (
        with_target(model, data),
        [xg.SHAP(nsim=8), xg.PermutationImportance(repeats=2), xg.Residuals()],
    )
    cube = xg.explain(model, data, y, methods=methods, rng=0)
    lazy = xg.explain(model, data.chunk(time=100, cell=1).transpose(..., "time"), y, methods=methods, rng=0)
    assert lazy.shap.chunks
    xg.save(lazy, tmp_path / "cube.zarr")
    xr.testing.assert_allclose(
        xg.open_cube(tmp_path / "cube.zarr").shap.transpose(*cube.shap.dims), cube.shap
    )
    floods = y > float(y.quantile(0.99))
    xr.testing.assert_allclose(
        xg.explain(model, data, y, methods=methods[:1], where=floods, rng=0).shap, cube.shap.where(floods)
    )
    assert "60 time steps of history" in xg.report(cube, tmp_path / "report.html").read_text()


def test_the_report_names_the_seasonal_background_of_histories(tmp_path):
    cube = shap(FILTER, forcings(800, 1), "season")[["shap", "shap_base", "prediction", "status"]]
    assert "same date in each year" in xg.report(cube, tmp_path / "report.html").read_text()


def test_a_function_is_frozen():
    gain = np.array(1.0)
    model = xg.wrap(lambda series: gain * linear(series), memory=MEMORY)
    gain *= 2
    xr.testing.assert_allclose(model.predict(X), FILTER.predict(X))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda s: ndimage.uniform_filter1d(s[..., 0], 3, axis=1), "looks ahead"),
        (lambda s: s[..., 1] - s[..., 1].mean(axis=1, keepdims=True), "looks ahead"),
        (lambda s: np.roll(s[..., 0], -1, axis=1), "looks ahead"),
        (lambda s: s[..., 1].cumsum(axis=0), "mix the series"),
        (lambda s: np.random.default_rng().normal(size=len(s)), "random"),
        (lambda s: s[..., 0].T, "returned shape"),
        (lambda s: s[:, 1:, 0], "returned shape"),
        (lambda s: s, "output="),
        (lambda s: (s[..., 0], s[..., 1]), "tuple"),
        (lambda s: np.where(s[..., 0] > 20, np.nan, 0), "predicted nan"),
    ],
)
def test_a_model_that_cannot_be_explained_is_refused(function, reason):
    with pytest.raises(ValueError, match=reason):
        xg.wrap(function, memory=MEMORY).predict(X)


def test_one_of_several_outputs_is_chosen():
    found = xg.wrap(lambda series: series, memory=3, output=1).predict(X)
    np.testing.assert_array_equal(found[3:], X[3:, :, 1])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        *(
            ({"methods": m}, "no meaning")
            for m in (xg.ALE(), xg.PDP(), xg.LIME(), xg.BreakDown(), xg.Importance())
        ),
        ({"methods": xg.SHAPInteractions()}, "no meaning"),
        ({"methods": xg.PermutationImportance(conditional=True)}, "no meaning"),
        ({"methods": xg.SHAP("global")}, "no histories"),
        ({"methods": xg.SHAP("season"), "X": X[:380]}, "only one"),
        ({"methods": xg.SHAP(nsim=10**6)}, "the limit"),
        ({"methods": xg.IntegratedGradients()}, "PyTorch module"),
        ({"methods": xg.Residuals(), "per": "grid"}, "regional_mean"),
        ({"methods": xg.SHAP(), "X": X[:20]}, "needs 30 time steps"),
    ],
)
def test_what_has_no_meaning_is_refused_before_any_work(options, reason):
    def never(series):
        raise AssertionError

    options = {"X": X} | options
    with pytest.raises(ValueError, match=reason):
        xg.explain(xg.wrap(never, memory=MEMORY), y=options["X"][..., 0].drop_vars("feature"), **options)


@pytest.mark.parametrize("memory", [1, 2, 10, 60])
def test_looking_ahead_is_found_when_the_record_ends_in_a_dry_spell(memory):
    data = X.copy()
    data[-100:, :, 0] = 0
    with pytest.raises(ValueError, match="looks ahead"):
        xg.wrap(lambda s: ndimage.uniform_filter1d(s[..., 0], 3, axis=1), memory=memory).predict(data)


def test_a_short_background_and_saving_the_model_are_refused(tmp_path):
    with pytest.raises(ValueError, match="background has only 5"):
        shap(FILTER, X, X[:5])
    with pytest.raises(TypeError, match="with memory is code"):
        xg.save_model(FILTER, tmp_path / "model.zarr")
