"""Outputs have names and roles, and adding a method takes nothing from another."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression
from support import grid

import xaihydro_grid as xg

X, y = grid()
MODEL = xg.fit(LinearRegression(), X, y, rng=0)
TWICE = {
    "shap": (xg.SHAP(), lambda **name: xg.SHAP("season", **name)),
    "ale": (xg.ALE(), lambda **name: xg.ALE(bins=5, **name)),
    "pdp": (xg.PDP(), lambda **name: xg.PDP(4, pair=["x0", "x1"], ice=True, **name)),
    "importance": (xg.Importance("pearson"), lambda **name: xg.Importance(["src", "spearman"], **name)),
    "permutation_importance": (
        xg.PermutationImportance(),
        lambda **name: xg.PermutationImportance("mae", **name),
    ),
    "residual": (xg.Residuals(), xg.Residuals),
}


@pytest.mark.parametrize("usual", TWICE)
def test_a_cube_holds_a_method_twice(usual):
    first, second = TWICE[usual]
    both = xg.explain(MODEL, X, y, methods=[second(name="other"), first], rng=0)
    for name, method in [(usual, first), ("other", second())]:
        np.testing.assert_array_equal(both[name], xg.explain(MODEL, X, y, methods=[method], rng=0)[usual])
    assert json.loads(both.provenance)["methods"][0]["named"] == "other"


def test_analyses_and_figures_find_a_renamed_method(tmp_path):
    plain, renamed = (
        xg.explain(
            MODEL, X, y, methods=[xg.SHAP(name=a), xg.ALE(name=b), xg.PermutationImportance(name=c)], rng=0
        )
        for a, b, c in [(None,) * 3, "abc"]
    )
    assert {"a", "a_base", "a_prediction", "b", "b_x", "c_p"} <= set(renamed.data_vars)
    xg.save(renamed, tmp_path / "cube.nc")
    with xg.open_cube(tmp_path / "cube.nc") as saved:
        for analysis in (xg.driver_share, xg.sensitivity, xg.significant):
            np.testing.assert_array_equal(analysis(saved), analysis(plain))
        assert set(xg.regional_mean(saved)) == {
            "a",
            "a_base",
            "a_prediction",
            "c",
            "feature_value",
            "observed",
            "b_max_correlation",
        }
        assert "Accumulated local effects: how" in xg.report(saved, tmp_path / "report.html").read_text()


@dataclass(frozen=True)
class Spread(xg.Method):
    def outputs(self, setup):
        return [xg.Output("importance_p", (), "an amount"), xg.Output("chance", (), "a test", role="p-value")]

    def __call__(self, cell):
        return {"importance_p": cell.prediction.std(), "chance": 0.5}


def test_the_role_decides_what_is_averaged_and_not_the_name():
    assert set(xg.regional_mean(xg.explain(MODEL, X, methods=[Spread()]))) == {"importance_p"}


@pytest.mark.parametrize("lazy", [False, True])
def test_a_record_too_short_for_one_method_keeps_the_others_results(lazy, tmp_path):
    short = X[:4].chunk() if lazy else X[:4]
    alone = xg.explain(MODEL, X[:4], y, methods=[xg.SHAP()])
    xg.save(
        xg.explain(MODEL, short, y, methods=[xg.SHAP(), xg.ALE(), xg.Residuals()]), tmp_path / "cube.zarr"
    )
    cube = xg.open_cube(tmp_path / "cube.zarr")
    xr.testing.assert_equal(cube.shap, alone.shap)
    assert cube.ale.isnull().all()
    assert "The dominant driver of" in xg.report(cube, tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match="too few samples"):
        xg.save(xg.explain(MODEL, short, y, methods=[xg.ALE()]), tmp_path / "empty.zarr")
