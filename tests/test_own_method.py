"""A user's own method gets the engine's laziness, folds and provenance."""

import json
from dataclasses import dataclass

import numpy as np
import xarray as xr
from sklearn.linear_model import LinearRegression

import xaihydro_grid as xg


@dataclass(frozen=True)
class Nudge(xg.Method):
    step: float = 1.0

    def outputs(self, setup):
        return [xg.Output("nudge", ("feature",), "mean response to a nudge", setup.target_units)]

    def __call__(self, cell):
        nudges = self.step * np.eye(cell.X.shape[1])
        return {
            "nudge": np.array([(cell.predict(cell.X + nudge) - cell.prediction).mean() for nudge in nudges])
        }


def test_a_method_is_one_small_class(no_compute):
    rows = np.random.default_rng(0).normal(size=(50, 3, 2))
    X = xr.DataArray(rows, {"feature": ["a", "b"]}, ("time", "cell", "feature")).chunk(cell=2)
    slopes = xr.DataArray([[1, 2], [-3, 0], [np.nan, np.nan]], dims=("cell", "feature"))
    y = (X * slopes).sum("feature", skipna=False).assign_attrs(units="mm")
    with no_compute():
        cube = xg.explain(xg.fit(LinearRegression(), X, y), X, methods=[Nudge(step=0.5)])
    np.testing.assert_allclose(cube.nudge, 0.5 * slopes, atol=1e-12)
    assert cube.nudge.units == "mm"
    assert json.loads(cube.provenance)["methods"] == [{"name": "Nudge", "step": 0.5}]
