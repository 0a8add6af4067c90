"""Linear models, which are solved from sums, on a grid with every kind of awkward cell."""

import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from support import grid

import xaihydro_grid as xg


def rough_grid(n_times, dtype):
    X, y = grid(n_times, n_lat=4, n_lon=5)
    X[:, 0, 0] = np.nan  # ocean
    y[6:, 0, 1] = np.nan  # short
    y[:, 0, 2] = 1.5  # constant
    X[:, 0, 3, 2] = 2 * X[:, 0, 3, 1]  # collinear
    X[:, 0, 4, 1] *= 1e-8  # in SI units
    X[[0, 7, 8], 1, [0, 2, 3], 1] = np.nan  # cells with the same gaps, which are not neighbours
    X[0, 2, :, 2] = np.inf
    y[20:25, 3, [1, 4]] = np.nan
    X[..., 0][:, 3, 0] = 0.1  # static
    return X.astype(dtype), y


@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge(3.0)], ids=["plain", "ridge"])
def test_each_cell_gets_its_own_fit(estimator):
    X, y = rough_grid(50, "f8")
    cube = xg.explain(xg.fit(estimator, X, y, cv=None, standardize=False), X, y, methods=[xg.SHAP()])
    assert cube.status[0].values.tolist() == [1, 2, 3, 0, 0]
    for lat, lon in np.ndindex(3, 5):
        values, target, found = (
            X.values[:, lat + 1, lon],
            y.values[:, lat + 1, lon],
            cube.isel(lat=lat + 1, lon=lon),
        )
        usable = np.isfinite(values).all(axis=1)
        known = usable & np.isfinite(target)
        fitted, values = estimator.fit(values[known], target[known]), values[usable]
        np.testing.assert_allclose(found.prediction[usable], fitted.predict(values), atol=1e-10)
        np.testing.assert_allclose(
            found.shap[usable], fitted.coef_ * (values - values.mean(axis=0)), atol=1e-10
        )
        np.testing.assert_array_equal(found.observed[usable], target[usable])
        assert found.shap[~usable].isnull().all()


def test_a_subclass_of_shap_gets_one_cell_at_a_time():
    class Shares(xg.SHAP):
        def __call__(self, cell):
            result = super().__call__(cell)
            return result | {"shap": result["shap"] / abs(result["shap"]).sum(axis=1, keepdims=True)}

    X, y = grid(50, n_lat=2, n_lon=3)
    model = xg.fit(LinearRegression(), X, y)
    shap, shares = (xg.explain(model, X, methods=[method]).shap for method in (xg.SHAP(), Shares()))
    xr.testing.assert_allclose(shares, shap / abs(shap).sum("feature"))


LAYOUTS = {
    "by feature": lambda values: np.moveaxis(np.moveaxis(values, 3, 0).copy(), 0, 3),
    "by cell": lambda values: np.moveaxis(np.moveaxis(values, 0, 2).copy(), 2, 0),
    "Fortran": np.asfortranarray,
    "time backwards": lambda values: values[::-1].copy()[::-1],
    "features backwards": lambda values: values[..., ::-1].copy()[..., ::-1],
    "with gaps": lambda values: np.repeat(values, 2, axis=3)[..., ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_layout_in_memory_changes_no_bit(layout, dtype):
    X, y = rough_grid(50, dtype)
    plain, other = (
        xg.explain(xg.fit(Ridge(), given, y), given, y, methods=[xg.SHAP()], rng=0)
        for given in (X, X.copy(data=layout(X.values)))
    )
    xr.testing.assert_equal(other, plain)


def test_whole_numbers_get_fractional_values():
    X, y = grid(50)
    X = (10 * X).astype("i2")
    found, expected = (
        xg.explain(xg.fit(Ridge(), given, y), given, methods=[xg.SHAP()]).shap
        for given in (X, X.astype(float))
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_members_share_their_cells_one_fit(monkeypatch):
    X, y = grid(50)
    members = xr.concat([X, X + 1, 2 * X], "member").assign_coords(member=list("abc"))
    expected = xg.explain(xg.fit(Lasso(0.01), X, y, cv=None), members, methods=[xg.SHAP()])
    fits, fit = [], Lasso.fit
    monkeypatch.setattr(Lasso, "fit", lambda self, *data: fits.append(1) or fit(self, *data))
    model = xg.fit(Lasso(0.01), X.chunk(), y, cv=None)
    fits.clear()
    found = xg.explain(model, members.chunk(), methods=[xg.SHAP()]).compute()
    xr.testing.assert_equal(found, expected)
    assert len(fits) == 12
