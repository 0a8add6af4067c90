"""The virtual experiment: its data have the stated properties, and a small one runs end to end."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sklearn.linear_model import LinearRegression

import xaihydro_grid as xg

virtual_experiment = xg.datasets.virtual_experiment


def test_thirty_lazy_cases_that_do_not_depend_on_how_many_are_asked_for(no_compute):
    with no_compute():
        experiment = virtual_experiment(n=50, simulations=3)
    assert experiment.X.sizes == {"time": 50, "case": 30, "simulation": 3, "feature": 10}
    settings = experiment[["distribution", "correlation", "autocorrelation", "noise"]].to_dataframe()
    assert len(settings.drop_duplicates()) == 30
    alone = virtual_experiment(n=50, simulations=1, distribution="normal", correlation=0, noise=0.1)
    xr.testing.assert_equal(alone.y, experiment.y[:, :1, :1])
    assert not alone.y.equals(virtual_experiment(n=50, simulations=1, seed=1).y[:, :1])


def test_the_data_are_as_stated():
    experiment = virtual_experiment(n=60_000, simulations=1, correlation=0.6, autocorrelation=0.5, noise=0.3)
    laws = {
        "normal": stats.norm(),
        "uniform": stats.uniform(-np.sqrt(3), np.sqrt(12)),
        "lognormal": stats.lognorm(1, -1 / np.sqrt(np.e - 1), 1 / np.sqrt(np.e * (np.e - 1))),
    }
    for _, case in experiment.compute().groupby("case"):
        X, y, law = case.X.values.squeeze(), case.y.values.squeeze(), laws[case.distribution.item()]
        assert law.stats() == pytest.approx((0, 1))
        assert stats.kstest(X[:, 3], law.cdf).statistic < 0.01
        normal = stats.norm.ppf(law.cdf(X[:, :3]))
        assert np.corrcoef(normal.T)[0] == pytest.approx([1, 0.6, 0.36], abs=0.02)
        assert np.corrcoef(normal[1:, 0], normal[:-1, 0])[0, 1] == pytest.approx(0.5, abs=0.02)
        fitted = LinearRegression().fit(X, y)
        assert fitted.coef_ == pytest.approx(case.coefficient.values, abs=0.06)
        assert fitted.score(X, y) == pytest.approx(0.7, abs=0.01)


def test_a_correlation_matrix_of_ones_own():
    matrix = [[1, 0, -0.7], [0, 1, 0.2], [-0.7, 0.2, 1]]
    experiment = virtual_experiment(n=20_000, simulations=1, correlation=matrix, coefficients=[3, 2, 1])
    np.testing.assert_allclose(np.corrcoef(experiment.X[:, 0, 0].T), matrix, atol=0.02)


def test_a_small_experiment_runs_and_is_scored_by_kendalls_tau(no_compute):
    experiment = virtual_experiment(
        n=2000, simulations=4, distribution="normal", correlation=[0, 0.9], noise=0.02
    )
    with no_compute():
        model = xg.fit(LinearRegression(), experiment.X, experiment.y)
        cube = xg.explain(model, experiment.X, experiment.y, methods=[xg.Importance()], rng=0)
        assert xg.datasets.experiment_score(cube, experiment).dims == ("case", "simulation", "measure")
    cube = cube.compute()
    score = xg.datasets.experiment_score(cube, experiment)
    for found, values in zip(score[1, 0], cube.importance[1, 0], strict=True):
        assert found == pytest.approx(stats.kendalltau(values, experiment.coefficient).statistic)
    mean = score.mean("simulation")
    assert (mean.sel(measure=["src", "shapley", "kappa_ale", "permutation"]) > 0.95).all()
    assert mean.sel(case=0, measure="pearson") > 0.85
    assert mean.sel(case=1, measure="pearson") < 0.3  # it credits a variable for its neighbours


@pytest.mark.parametrize(
    "options",
    [
        {"n": 1e3},
        {"simulations": 0},
        {"distribution": "cauchy"},
        {"correlation": 1},
        {"correlation": np.ones((10, 10))},
        {"autocorrelation": np.nan},
        {"noise": []},
        {"coefficients": [1, 1]},
    ],
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must"):
        virtual_experiment(**options)
