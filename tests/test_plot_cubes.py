"""The figures of each method, read back from their artists and compared with known answers."""

from itertools import product

import dask.array
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.linear_model import LinearRegression
from support import grid, series

import xaihydro_grid as xg
from xaihydro_grid.plot import sampling, tiles
from xaihydro_grid.reporting import details

pytestmark = pytest.mark.filterwarnings("error")
SLOPES = {"rain": 3.0, "heat": -2.0, "wind": 0.5}
ROW = {"time": 5, "lat": 0, "lon": 1}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def cube():
    """A linear model on cells that each see another range of heat. One cell is empty."""
    rng = np.random.default_rng(0)
    coords = {"time": pd.date_range("2000", periods=80), "lat": [0.0, 60.0], "lon": [0.0, 1.0, 2.0]}
    data = xr.Dataset({name: (list(coords), rng.normal(size=(80, 2, 3))) for name in SLOPES}, coords)
    data["heat"] += 2 * data.lon
    data["rain"][:, 1, 2] = np.nan
    y = sum(slope * data[name] for name, slope in SLOPES.items()) + rng.normal(size=(80, 2, 3))
    data.rain.attrs["units"] = "kg m-2"
    model = LinearRegression().fit(np.eye(4, 3), np.eye(4, 3) @ list(SLOPES.values()))
    methods = [
        *(xg.SHAP(), xg.BreakDown(order=["wind", "rain", "heat"]), xg.LIME(samples=100), xg.Residuals()),
        *(
            xg.ALE(pair=["rain", "heat"]),
            xg.PDP(points=6, ice=True, pair=["rain", "heat"]),
            xg.PermutationImportance(repeats=3),
        ),
        xg.Importance(["pearson", "eta2"]),
    ]
    return xg.explain(model, xg.predictors(data), y.assign_attrs(units="mm d-1"), methods=methods, rng=0)


def words(ax):
    ax.figure.canvas.draw()
    return " ".join(text.get_text() for text in ax.figure.findobj(plt.Text)).replace("\n", " ")


def row_names(ax):
    return [label.get_text().split(" =")[0] for label in ax.get_yticklabels()]


def test_beeswarm_shows_every_value_beside_its_feature(cube):
    dots = xg.plot.beeswarm(cube)
    x, y = dots.get_offsets().T
    assert row_names(dots.axes) == ["rain", "heat", "wind"]
    heat = np.round(y) == 1
    np.testing.assert_allclose(np.sort(x[heat]), np.sort(cube.shap.sel(feature="heat"), axis=None)[:400])
    assert np.corrcoef(x[np.round(y) == 0], dots.get_array()[np.round(y) == 0])[0, 1] > 0.9
    assert "SHAP value (mm d⁻¹)" in words(dots.axes)
    assert "Background: each cell's own record" in words(dots.axes)


def test_dependence_has_the_models_slope(cube):
    _, ax = plt.subplots()
    dots = xg.plot.dependence(cube.isel(lat=0, lon=0), "rain", color="heat", ax=ax)
    assert np.polyfit(*dots.get_offsets().T, 1)[0] == pytest.approx(3, rel=1e-5)
    np.testing.assert_allclose(np.sort(dots.get_array()), np.sort(cube.feature_value[:, 0, 0, 1]))
    assert ax.get_xlabel() == "rain (kg m⁻²)"


@pytest.mark.parametrize("method", ["shap", "breakdown"])
def test_a_waterfall_runs_from_the_base_to_the_observed_value(cube, method):
    row = cube.isel(ROW)
    ax = xg.plot.waterfall(row, method=method)[0].axes
    starts, widths = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    names = row_names(ax)
    np.testing.assert_allclose(widths, [*row[method].sel(feature=names[:3]), row.residual], atol=1e-5)
    np.testing.assert_allclose([*starts, row.observed], np.cumsum([row.shap_base, *widths]), atol=1e-5)
    assert method == "shap" or names == ["wind", "rain", "heat", "unexplained"]


def test_a_waterfall_puts_the_observed_value_on_the_link_scale(cube):
    row = cube.isel(ROW).assign(observed=np.e**2)
    row["shap"] = row.shap.assign_attrs(link="log")
    ax = xg.plot.waterfall(row, max_features=1)[0].axes
    assert row_names(ax)[1:] == ["2 more", "unexplained"]
    assert ax.patches[-1].get_width() == pytest.approx(2 - row.prediction.item(), abs=1e-5)


def test_lime_bars_are_comparable_and_state_the_fit(cube):
    bars = xg.plot.lime(cube.isel(ROW))
    spread = cube.feature_value[:, 0, 1].std("time")
    expected = [SLOPES[name] * spread.sel(feature=name) for name in row_names(bars[0].axes)]
    np.testing.assert_allclose(bars.datavalues, expected, rtol=0.02)
    assert "R² = 1.00" in words(bars[0].axes)


def test_importance_bars_of_a_cell_and_of_a_region(cube):
    cell = cube.isel(lat=0, lon=0)
    bars = xg.plot.importance(cell).errorbar.lines[2][0].get_segments()
    expected = cell.permutation_importance_se.sortby(-cell.permutation_importance)
    np.testing.assert_allclose([np.ptp(bar[:, 0]) / 2 for bar in bars], expected, rtol=1e-4)
    area = xr.DataArray([[1.0, 2, 3], [4, 5, 6]], cube.status.coords)
    bars = xg.plot.importance(cube, "eta2", area=area)
    mean = cube.importance.sel(measure="eta2").weighted(area).mean(["lat", "lon"])
    np.testing.assert_allclose(bars.datavalues, mean.sel(feature=row_names(bars[0].axes)), rtol=1e-5)
    assert "unrelated feature" in words(bars[0].axes)
    assert sum(xg.plot.importance(xg.driver_share(cube)).datavalues) == pytest.approx(1)


def test_importance_bars_name_their_loss_if_it_is_known(cube):
    bare = cube.permutation_importance.drop_attrs(deep=False)
    assert xg.plot.importance(bare)[0].axes.get_xlabel() == "Increase in loss"
    assert (
        xg.plot.importance(bare.assign_attrs(loss="nse"))[0].axes.get_xlabel() == "Increase in loss, 1 − NSE"
    )


@pytest.mark.parametrize("name", ["ale", "pdp"])
def test_curves_of_a_cell_and_of_a_region(cube, name):
    cell = cube.isel(lat=0, lon=0).sel(feature="heat")
    draw = getattr(xg.plot, name)
    np.testing.assert_allclose(draw(cell).get_xydata().T, [cell[f"{name}_x"], cell[name]], atol=1e-6)
    # Cells with different ranges and levels, but one slope, give a straight line.
    x, y = draw(cube, "heat").get_xydata().T
    np.testing.assert_allclose(np.diff(y) / np.diff(x), -2, rtol=1e-3)


def test_classes_are_not_joined_by_a_line(cube):
    classes = cube.assign(
        pdp_x=cube.pdp_x * 0 + cube.pdp_point, pdp=cube.pdp.assign_attrs(categorical='["wind"]')
    )
    line = xg.plot.pdp(classes, "wind")
    assert (line.get_linestyle(), list(line.get_xdata())) == ("None", [0, 1, 2, 3, 4, 5])


def test_ice_curves_and_the_pair(cube):
    curves = xg.plot.ice(cube, "rain", max_rows=7).get_segments()
    np.testing.assert_allclose([np.polyfit(*curve.T, 1)[0] for curve in curves], [3] * 7, rtol=1e-4)
    np.testing.assert_allclose(
        xg.plot.pdp_pair(cube.isel(lat=0, lon=0)).get_array(), cube.pdp_pair[0, 0].T, atol=1e-5
    )
    mesh = xg.plot.pdp_pair(cube)
    rain, heat = mesh.get_coordinates()[1, 1] - mesh.get_coordinates()[0, 0]
    for axis, rise in ((1, 3 * rain), (0, -2 * heat)):
        np.testing.assert_allclose(np.diff(mesh.get_array(), axis=axis).compressed(), rise, rtol=1e-3)


def responding(effect, kinds, **options):
    """A cube of cells whose prediction is ``effect(x, kind)``."""
    X, _ = grid(60, 1, len(kinds))
    X[..., 1], X[..., 2] = np.random.default_rng(0).uniform(-1, 1, X.shape[:-1]), np.array(kinds)
    return xg.explain(lambda x: effect(x[:, 1], x[:, 2]), X, methods=[xg.ALE(8), xg.PDP(8)], **options)


def labelled_lines(ax):
    return {line.get_label(): line.get_xydata().T for line in ax.lines if line.get_label()[0] != "_"}


@pytest.mark.parametrize("draw", [xg.plot.ale, xg.plot.pdp])
def test_cells_that_respond_in_opposite_directions_get_a_curve_each(draw):
    line = draw(responding(np.multiply, [2] * 5 + [-3] * 3 + [0] * 2), "x1")
    slopes = {name: np.polyfit(*xy, 1)[0] for name, xy in labelled_lines(line.axes).items()}
    expected = {
        "rising: 50% of the area": 2,
        "falling: 30% of the area": -3,
        "weak: 20% of the area": 0,
    }
    assert slopes == pytest.approx(expected, abs=1e-4)
    assert line.get_label() == "rising: 50% of the area"


@pytest.mark.parametrize(
    ("kinds", "per", "count"), [([1] * 8, "cell", 1), ([1, -1] * 4, "cell", 2), ([1] * 8, "grid", 1)]
)
def test_a_trough_is_opposed_by_a_peak_and_not_by_itself(kinds, per, count):
    ax = xg.plot.ale(responding(lambda x, kind: kind * x**2, kinds, per=per), "x1").axes
    assert len(labelled_lines(ax)) == count


def test_the_curve_of_a_whole_grid_shows_its_opposite_cells():
    lines = labelled_lines(xg.plot.ale(responding(np.multiply, [2, -2], per="grid"), "x1").axes)
    assert np.polyfit(*lines["rising: 50% of rows"], 1)[0] == pytest.approx(2, rel=1e-4)
    assert np.polyfit(*lines["falling: 50% of rows"], 1)[0] == pytest.approx(-2, rel=1e-4)


def test_the_report_draws_opposite_cells_and_the_pair(tmp_path, monkeypatch):
    drawn, picture = {}, details.picture

    def noted(artist, name):
        drawn[name] = set(labelled_lines(artist.axes))
        return picture(artist, name)

    monkeypatch.setattr(details, "picture", noted)
    X = grid(40, 1, 2)[0].isel(lat=0).drop_vars(["lat", "lon"])
    X[..., 2] = [1, -1]
    cube = xg.explain(lambda x: x[:, 1] * x[:, 2], X, methods=[xg.ALE(4, pair=("x0", "x1"))])
    xg.report(cube, tmp_path / "report.html")
    assert drawn["ALE of x1"] == {"rising: 50% of cells", "falling: 50% of cells"}
    assert "ALE of a pair" in drawn
    assert "second-order ALE of x0 and x1" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_ale_of_a_pair_is_blank_where_no_row_lies(cube):
    rows = np.column_stack([np.arange(9.0)] * 2)
    one = xg.explain(
        lambda x: x[:, 0] ** 2 * x[:, 1], series(rows), methods=[xg.ALE(4, pair=("x0", "x1"))], min_samples=5
    )
    drawn = xg.plot.ale_pair(one).get_array()
    np.testing.assert_array_equal(drawn.mask, abs(np.subtract.outer(range(5), range(5))) > 1)
    np.testing.assert_allclose(drawn[~drawn.mask], one.ale_pair.values.T[~drawn.mask])
    assert abs(xg.plot.ale_pair(cube).get_array()).max() < 1e-4  # the model is additive


def test_residual_autocorrelation_does_not_reach_across_gaps(cube):
    cell = cube.isel(lat=0, lon=0)
    alternating = cell.assign(residual=cell.residual * 0 + (-1.0) ** np.arange(80))
    scatter, over_time, _, lags = xg.plot.residuals(alternating.drop_isel(time=[10, 21, 40, 51]))
    np.testing.assert_allclose(lags.containers[0].datavalues[:3], [-1, 1, -1])
    assert np.isnan(over_time.lines[0].get_ydata()).sum() == 4
    assert len(scatter.collections[0].get_offsets()) == 76


def test_measures_are_ranked_by_size(cube):
    cell = cube.isel(lat=0, lon=0)
    mesh = xg.plot.measures(cell)
    order = [label.get_text() for label in mesh.axes.get_xticklabels()]
    np.testing.assert_array_equal(
        mesh.get_array(), (-abs(cell.importance.sel(feature=order))).to_pandas().rank(axis=1)
    )


def test_the_sample_does_not_depend_on_chunks_or_dimension_order(cube, monkeypatch):
    whole = xg.plot.dependence(cube, "rain", max_rows=50).get_offsets()
    monkeypatch.setattr(tiles, "TILE_BYTES", 1000)
    pieces = xg.plot.dependence(cube.chunk(lon=1).transpose("lon", ...), "rain", max_rows=50).get_offsets()
    np.testing.assert_array_equal(pieces, whole)


def test_only_part_of_a_huge_lazy_cube_is_read(monkeypatch):
    monkeypatch.setattr(sampling, "READ_BYTES", 1000)
    reads = []

    def block(values):
        reads.append(values.size)
        return values + 1

    values = dask.array.zeros((100, 100_000, 2), chunks=(-1, 100, -1)).map_blocks(
        block, meta=np.empty((0, 0, 0))
    )
    dims = ("time", "cell", "feature")
    huge = xr.Dataset({"shap": (dims, values), "feature_value": (dims, values)}, {"feature": ["a", "b"]})
    assert "a random part of the cube" in words(xg.plot.beeswarm(huge).axes)
    assert len(reads) == sampling.READ_CHUNKS


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda cube: xg.plot.waterfall(cube.isel(time=0)), r"cube.sel\(lat=\.\.\., lon=\.\.\.\)"),
        (lambda cube: xg.plot.lime(cube.isel(time=0, lat=1, lon=2)), "empty at 60°N, 2°E, 2000-01-01"),
        (lambda cube: xg.plot.ale(cube), "Name a feature. Choose from rain, heat, wind"),
        (lambda cube: xg.plot.dependence(cube, "snow"), "no feature 'snow'"),
        (lambda cube: xg.plot.ice(cube.drop_vars("ice"), "rain"), r"Add PDP\(ice=True\)"),
        (lambda cube: xg.plot.beeswarm(cube.isel(lat=1, lon=2)), "empty everywhere"),
        (lambda cube: xg.plot.importance(cube.shap), "reduce along time"),
    ],
)
def test_mistakes_say_what_to_do(cube, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(cube)
    assert not plt.get_fignums()


def test_grouped_values_are_drawn_by_driver_or_refused():
    X = grid(40, 1, 1)[0].assign_coords(driver=("feature", ["wet", "wet", "warm"]))
    grouped = xg.explain(lambda x: x @ [3, 2, 0.1], X, methods=[xg.SHAP(groups="driver")])
    assert row_names(xg.plot.beeswarm(grouped).axes) == ["wet", "warm"]
    bars = xg.plot.waterfall(grouped.isel(time=3))
    np.testing.assert_allclose(sorted(bars.datavalues), np.sort(grouped.shap[3], axis=None), atol=1e-6)
    for draw, data in product([xg.plot.lags, xg.plot.dependence], [grouped, grouped.sel(driver="wet")]):
        with pytest.raises(ValueError, match="without groups="):
            draw(data)


def test_figures_of_a_model_with_memory_say_that_contributions_cover_its_past():
    model = xg.wrap(lambda past: past.sum(axis=(1, 2)), memory=3)
    cube = xg.explain(model, grid(40, 1, 1)[0], methods=[xg.SHAP(nsim=2)], rng=0)
    row = cube.isel(time=9)
    for drawn in (xg.plot.beeswarm(cube), xg.plot.dependence(cube, "x0"), xg.plot.waterfall(row)[0]):
        assert "covers 3 time steps" in words(drawn.axes)
    with pytest.raises(ValueError, match="IntegratedGradients"):
        xg.plot.lags(cube)
    by_lag = row.shap * xr.DataArray([0.75, 0.25], {"lag": [0, 1]})
    gradients = xr.Dataset({"integrated_gradients": by_lag, "integrated_gradients_base": row.shap_base})
    np.testing.assert_allclose(xg.plot.waterfall(gradients).datavalues, xg.plot.waterfall(row).datavalues)
