"""The model-free measures against scipy, scikit-learn and quadrature."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, signal, stats
from sklearn.linear_model import LinearRegression

from xaihydro_grid.kernels.measures.classes import class_count
from xaihydro_grid.kernels.measures.model_free import CLASS_MEASURES, MODEL_FREE, NULL, VALUE, P, model_free
from xaihydro_grid.labels.phases import timing_of


@cache
def timing_for(n, steps_per_year):
    time = pd.date_range("2001", periods=n, freq={12: "MS", 365.25: "D", 8766: "h"}[steps_per_year])
    return timing_of(xr.DataArray(time, {"time": time}))


def measure(X, y, names=MODEL_FREE, kind=VALUE, steps=None, steps_per_year=None, shifts=0):
    steps = np.arange(len(y)) if steps is None else steps
    timing = steps_per_year and timing_for(steps[-1] + 1, steps_per_year)
    results = model_free(X, y, names, timing=timing, times=steps, shifts=shifts)
    return {name: values[kind] for name, values in results.items()}


def class_members(x):
    labels = np.ceil(stats.rankdata(x) * class_count(len(x)) / len(x))
    return [labels == label for label in np.unique(labels)]


def red_noise(rng, count, n, memory):
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(count, n + 200)))[:, 200:]


@given(st.integers(0, 10**6), st.sampled_from([12, 63, 64, 65, 300, 4200]), st.sampled_from([0, 1, 9]))
def test_measures_match_their_definitions_whatever_the_ties(seed, n, digits):
    rng = np.random.default_rng(seed)
    X = 2 * rng.normal(size=(n, 3))
    X[2:, 1] = np.maximum(X[2:, 1], 0)
    X, y = X.round(digits), (X[:, 0] - X[:, 1] ** 2 + rng.normal(size=n)).round(digits)
    found = measure(X, y)
    slopes = LinearRegression().fit(X, y).coef_
    for j, x in enumerate(X.T):
        members = class_members(x)
        expected = {
            "pearson": stats.pearsonr(x, y)[0],
            "spearman": stats.spearmanr(x, y)[0],
            "kendall": stats.kendalltau(x, y)[0],
            "src": slopes[j] * x.std() / y.std(),
            "eta2": sum(rows.mean() * (y[rows].mean() - y.mean()) ** 2 for rows in members) / y.var(),
            "beta_ks": sum(rows.mean() * stats.ks_2samp(y[rows], y, method="asymp")[0] for rows in members),
        }
        assert {name: found[name][j] for name in expected} == pytest.approx(expected, abs=1e-9)


def test_the_number_of_classes_follows_plischke():
    assert [class_count(n) for n in (100, 1000, 3650, 10_000, 10**6)] == [4, 6, 16, 22, 48]


@pytest.mark.parametrize("n", [200, 3000])
def test_delta_matches_plain_kernel_densities_of_normal_scores(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    y = np.exp(2 * X[:, 0] + X[:, 1] ** 2)
    scores = stats.norm.ppf((stats.rankdata(y) - 0.5) / n)
    grid = np.linspace(scores.min(), scores.max(), 100)

    def density(values):
        return stats.gaussian_kde(values, "silverman")(grid)

    expected = [
        sum(
            rows.mean() * integrate.trapezoid(abs(density(scores[rows]) - density(scores)), grid) / 2
            for rows in members
        )
        for members in map(class_members, X.T)
    ]
    assert measure(X, y)["delta"] == pytest.approx(expected, abs=0.003)


def test_delta_of_a_very_skewed_target_matches_quadrature():
    rng = np.random.default_rng(0)
    x, r = rng.normal(size=50_000), 0.7
    y = np.exp(3 * (r * x + np.sqrt(1 - r**2) * rng.normal(size=len(x))))
    grid = np.linspace(-6, 6, 601)
    gap = abs(stats.norm.pdf(grid, r * grid[:, None], np.sqrt(1 - r**2)) - stats.norm.pdf(grid))
    exact = integrate.trapezoid(integrate.trapezoid(gap, grid) * stats.norm.pdf(grid), grid) / 2
    assert measure(x[:, None], y)["delta"][0] == pytest.approx(exact, abs=0.015)


def test_row_order_units_and_offsets_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3)).round(1)
    y, order = np.maximum(X[:, 0] + rng.normal(size=500), 0), rng.permutation(500)
    plain, changed = measure(X, y), measure(X[order] * [1e-9, 1, 1e9] + [0, 1e5, 0], y[order] * 1e-8)
    for name in MODEL_FREE:
        assert changed[name] == pytest.approx(plain[name], abs=1e-8)


def test_copies_share_their_regression_coefficient():
    x = np.random.default_rng(0).normal(size=100)
    assert measure(np.column_stack([x, 2 * x]), x)["src"] == pytest.approx([0.5, 0.5])


def test_a_feature_with_gaps_is_measured_on_the_rows_that_it_has():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = X.sum(axis=1)
    X[:100, 0] = X[:, 2] = np.nan
    found, short, full = measure(X, y), measure(X[100:, :2], y[100:]), measure(X[:, 1:2], y)
    for name in MODEL_FREE:
        second = short[name][1] if name == "src" else full[name][0]
        assert found[name] == pytest.approx([short[name][0], second, np.nan], nan_ok=True)


@pytest.mark.parametrize("n", [100, 1500])
@pytest.mark.parametrize("floor", [-np.inf, 0])
def test_null_levels_are_the_mean_over_shuffles(n, floor):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=n), np.maximum(rng.normal(size=n), floor)
    for feature in (x, np.maximum(x, np.quantile(x, 0.7)), x.round()):
        shuffles = rng.permuted(np.tile(feature, (600, 1)), axis=1).T
        found, levels = measure(shuffles, y, CLASS_MEASURES), measure(feature[:, None], y, kind=NULL)
        for name in CLASS_MEASURES:
            assert levels[name][0] == pytest.approx(found[name].mean(), rel=0.15)


SHAPES = {
    "plain": lambda noise, season: noise,
    "seasonal": lambda noise, season: noise + 2 * season,
    "dry season": lambda noise, season: np.maximum(noise + 1.5 * season, 0) ** 2,
}


def driver_and_decoys(shape, years, steps_per_year, memory, cells, decoys=10, **options):
    """P-values as (cell, feature): a real driver, then decoys with a lag-one correlation of 0.95."""
    rng, n = np.random.default_rng(0), int(years * steps_per_year)
    season, results = np.sin(2 * np.pi * np.arange(n) / steps_per_year), []
    for _ in range(cells):
        driver, rest = red_noise(rng, 2, n, memory)
        X = SHAPES[shape](np.vstack([driver, red_noise(rng, decoys, n, 0.95)]), season)
        y = SHAPES[shape](0.8 * driver + 0.6 * rest, season)
        results.append(measure(X.T, y, kind=P, steps_per_year=steps_per_year, **options))
    return {name: np.array([result[name] for result in results]) for name in results[0]}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("record", [(2, 365.25, 0.9), (3.5, 365.25, 0.95), (5, 12, 0.5), (40, 12, 0.95)])
def test_spearman_rejects_decoys_and_finds_the_driver(shape, record):
    p = driver_and_decoys(shape, *record, cells=150, names=["spearman"])["spearman"]
    p = p[np.isfinite(p).all(axis=1)]  # a decoy that is dry throughout has no p-value
    assert len(p) >= 148
    assert (p[:, 1:] < 0.05).mean() <= 0.08
    assert (stats.false_discovery_control(p[:, 1:]) < 0.05).mean() <= 0.005
    assert (stats.false_discovery_control(p[:, 0]) < 0.05).mean() > 0.9


@pytest.mark.parametrize("shape", ["seasonal", "dry season"])
def test_shifts_test_the_other_measures(shape):
    for name, p in driver_and_decoys(shape, 30, 12, 0.7, cells=50, shifts=30).items():
        assert (p[:, 1:] < 0.05).mean() <= 0.08, name
        assert np.median(p[:, 0]) < 1e-3, name  # far below one over the number of shifts


@pytest.mark.parametrize(("years", "steps_per_year"), [(2.5, 365.25), (3.4, 12)])
def test_shifts_hold_their_level_when_the_last_year_is_broken(years, steps_per_year):
    found = driver_and_decoys("seasonal", years, steps_per_year, 0.95, 60, names=CLASS_MEASURES, shifts=30)
    for name, p in found.items():
        assert (p[:, 1:] < 0.05).mean() <= 0.08, name


def test_a_daily_cycle_is_part_of_the_season():
    rng, hours = np.random.default_rng(0), np.arange(3 * 8766)
    driver, decoy, rest = rng.normal(size=(3, len(hours)))
    cycle = 10 * np.sin(2 * np.pi * hours / 24)
    X, y = np.column_stack([driver + cycle, decoy + cycle]), driver + rest + cycle
    p = measure(X, y, ["spearman"], P, steps_per_year=8766)["spearman"]
    assert p[0] < 1e-100
    assert p[1] > 0.01


def test_a_single_year_cannot_tell_its_season_from_a_link():
    assert np.isnan(list(driver_and_decoys("seasonal", 1, 365.25, 0.9, cells=1, shifts=10).values())).all()


def test_seasons_follow_the_time_steps_across_gaps():
    rng, steps = np.random.default_rng(0), np.flatnonzero(np.arange(600) % 12 < 5)
    series = rng.normal(size=(301, len(steps))) + steps % 12
    p = measure(series[1:].T, series[0], ["spearman"], P, steps, 12)["spearman"]
    assert 0.02 <= (p < 0.05).mean() <= 0.08


def test_a_constant_is_not_tested_and_a_pure_season_or_trend_is_no_link():
    month = np.arange(240) % 12
    X = np.column_stack([np.full(240, 0.1), np.sin(month), np.arange(240)])
    y = X[:, 1] + np.random.default_rng(0).normal(size=240)
    for name, p in measure(X, y, kind=P, steps_per_year=12, shifts=20).items():
        np.testing.assert_array_equal(p, [np.nan, 1, 1], name)
