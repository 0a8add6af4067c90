"""What a journal's figure needs: colour options, units, hatching, letters, polygons and legible ticks."""

import warnings
from itertools import pairwise

import cartopy.crs as ccrs
import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import regionmask
import shapely
import xarray as xr
from matplotlib.colors import BoundaryNorm, LogNorm
from sklearn.linear_model import LinearRegression
from support import grid

import xaihydro_grid as xg

pytestmark = pytest.mark.filterwarnings("error")
COORDS = {
    "time": pd.date_range("2000", periods=6, freq="YS"),
    "lat": [-40.0, 0, 40],
    "lon": [0.0, 40, 80, 120],
}
SERIES = xr.DataArray(np.arange(72.0).reshape(6, 3, 4), COORDS, name="flow", attrs={"background": "cell"})
FIELD = SERIES.isel(time=0, drop=True)
BOTH = pytest.mark.parametrize(("draw", "data"), [(xg.plot.map, FIELD), (xg.plot.hovmoller, SERIES)])
BASINS = {
    "Upper Nile": shapely.box(-30, -40, 10, 70).difference(shapely.box(-15, -20, -5, -10)),
    "Po": shapely.box(10, -40, 50, 30),
}


def texts(figure):
    return [text.get_text() for text in figure.findobj(plt.Text) if text.get_text().strip()]


def hatched(ax, points):
    outline = next(patch.get_path() for patch in ax.patches if patch.get_hatch())
    return list(
        shapely.contains_xy(shapely.union_all([*map(shapely.Polygon, outline.to_polygons())]), points)
    )


@BOTH
def test_levels_give_one_colour_a_step_and_another_beyond(draw, data):
    mesh = draw(data, levels=[2, 4, 10], cbar_kwargs={"orientation": "horizontal", "label": "mine"})
    colors = [mesh.to_rgba(value) for value in (1, 2.1, 3.9, 4.1, 9.9, 11)]
    assert [a == b for a, b in pairwise(colors)] == [False, True, False, True, False]
    assert (mesh.colorbar.ax.get_xlabel(), mesh.colorbar.extend) == ("mine", "both")
    assert draw(data, levels=[0, 1, 99], cmap=["red", "blue"]).to_rgba(5) == (0, 0, 1, 1)
    assert list(draw(data, levels=4, vmin=0, vmax=9).norm.boundaries) == [0, 3, 6, 9]


def test_white_stays_at_zero_beside_one_arrow():
    mesh = xg.plot.map(FIELD - 2, levels=[-3, -1, 1, 3])
    assert mesh.colorbar.extend == "max"
    assert min(mesh.to_rgba(0)) > 0.95


@BOTH
def test_a_norm_is_used_and_the_trimmings_can_be_left_out(draw, data):
    for norm in (LogNorm(1, 100), BoundaryNorm([0, 5, 200], 256)):
        mesh = draw(data, norm=norm, extend="min")
        assert (mesh.norm, mesh.colorbar.extend) == (norm, "min")
    assert draw(data + 1, norm=(free := LogNorm())).norm.scaled()
    assert not free.scaled()
    bare = draw(data, add_colorbar=False, subtitle=False, title="Flow", letters="c")
    assert bare.colorbar is None
    assert [text for text in texts(bare.figure) if "Flow" in text or "Background" in text] == ["(c) Flow"]


def test_extent_sets_the_view_and_the_colours():
    mesh = xg.plot.map(FIELD, extent=(30, 100, -10, 50))
    np.testing.assert_allclose(mesh.axes.get_extent(ccrs.PlateCarree()), (30, 100, -10, 50), atol=1e-6)
    assert (mesh.norm.vmin, mesh.norm.vmax) == (5, 10)
    pacific = xg.plot.map(FIELD.assign_coords(lon=[140, 180, -140, -100]), extent=(170, -130, -10, 50))
    assert (np.ptp(pacific.axes.get_xlim()), pacific.norm.vmin, pacific.norm.vmax) == pytest.approx(
        (60, 5, 10)
    )
    mesh = xg.plot.hovmoller(SERIES, extent=("2001", "2002", -10, 10))
    assert (mesh.get_array().shape[1], mesh.axes.get_ylim()) == (2, (-10, 10))
    assert (mesh.norm.vmin, mesh.norm.vmax) == (17.5, 29.5)


def test_hatching_covers_the_marked_cells_and_no_others():
    field = FIELD.isel(lat=[2, 1, 0])
    ax = xg.plot.map(field, hatch=(FIELD % 3 == 0).rename("sure")).axes
    points = [(lon + 19, lat - 19) for lat in field.lat.values for lon in field.lon.values]
    assert hatched(ax, points) == list((field % 3 == 0).values.ravel())
    assert "sure" in texts(ax.figure)
    mesh = xg.plot.hovmoller(SERIES, hatch=SERIES.lon < 50 + SERIES.lat)  # a quarter, half and three quarters
    assert hatched(mesh.axes, [(np.mean(mesh.axes.get_xlim()) + 9, lat) for lat in (-40, 0, 40)]) == [0, 0, 1]


@pytest.fixture(scope="module")
def cube():
    X, y = grid(36, 2, 2)
    X = X.assign_coords(feature_units=("feature", ["mm", "degC", "degC"]))
    y = (X.dot(xr.DataArray([1000, 2, 4], dims="feature")) * (1 + (X.lat > 0))).assign_attrs(units="mm")
    return xg.explain(xg.fit(LinearRegression(), X, y, cv=2), X, y, methods=[xg.SHAP(), xg.Residuals()])


def bars(panels):
    return [ax.collections[0].colorbar for ax in panels.axs.flat]


def test_panels_in_different_units_have_their_own_bars(cube):
    panels = xg.plot.map(xg.sensitivity(cube), col="feature", letters=True)
    assert [bar.ax.get_ylabel() for bar in bars(panels)] == ["(mm)/(mm)", "(mm)/(°C)", "(mm)/(°C)"]
    limits = [(bar.vmin, bar.vmax) for bar in bars(panels)]
    np.testing.assert_allclose(limits, [(1000, 2000), (2, 8), (2, 8)], rtol=1e-3)
    assert [ax.get_title("left") for ax in panels.axs.flat] == ["(a) x0", "(b) x1", "(c) x2"]
    skill = xg.plot.map(cube.skill.sel(metric=["nse", "pbias", "rmse"]), col="metric")
    assert [bar.ax.get_ylabel() for bar in bars(skill)] == ["", "%", "mm"]


def test_a_trend_in_sensitivity_and_the_features_keep_their_units(cube):
    drift = xg.trend(xg.sensitivity(cube, freq="YS")).sel(feature="x1")
    assert xg.plot.map(drift).colorbar.ax.get_ylabel() == "(mm)/(°C) year⁻¹"
    panels = xg.plot.hovmoller(cube.feature_value, col="feature")
    assert [bar.ax.get_ylabel() for bar in bars(panels)] == ["mm", "°C", "°C"]


@pytest.mark.parametrize("kind", ["map", "hovmoller", "metres"])
def test_tick_labels_of_narrow_panels_stay_apart(kind):
    data = SERIES if kind == "hovmoller" else FIELD
    if kind == "metres":
        data = xr.DataArray(FIELD.values, {"y": [0, 2e4, 4e4], "x": 5e5 + 2e4 * np.arange(4)})
    draw = xg.plot.hovmoller if kind == "hovmoller" else xg.plot.map
    panels = draw(data.expand_dims(member=3), col="member", figsize=(4.5, 2.5))
    panels.fig.draw_without_rendering()
    shown = [
        label.get_window_extent()
        for ax in panels.axs.flat
        for label in ax.get_xticklabels()
        if ax.get_xlim()[0] <= label.get_position()[0] <= ax.get_xlim()[1]
    ]
    assert len(shown) >= 3
    assert all(left.x1 < right.x0 for left, right in pairwise(shown))


@pytest.mark.parametrize(
    "shapes",
    [
        BASINS,
        [BASINS["Po"], BASINS["Upper Nile"]],
        geopandas.GeoSeries(BASINS, crs=4326).segmentize(1).to_crs(3857),
        geopandas.GeoDataFrame({"title": list(BASINS)}, geometry=list(BASINS.values())),
        regionmask.Regions(list(BASINS.values()), names=list(BASINS)),
    ],
    ids=lambda shapes: type(shapes).__name__,
)
def test_regions_are_painted_as_their_polygons(shapes):
    drawn = xg.plot.map(xr.DataArray([1.0, 2], {"region": ["Po", "Upper_Nile"]}), shapes=shapes)
    ax = drawn.axes
    for patch in list(ax.patches):  # land and coastlines
        patch.remove()
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    for lon, lat, value in [(45, 25, 1), (-25, 65, 2), (-10, -15, None), (45, 35, None)]:
        x, y = ax.transData.transform((lon, lat)).astype(int)
        expected = (255,) * 4 if value is None else drawn.to_rgba(value, bytes=True)
        np.testing.assert_allclose(pixels[y, x], expected, atol=2)


@pytest.mark.parametrize("projection", [None, ccrs.PlateCarree(), ccrs.PlateCarree(180)])
def test_a_polygon_across_the_dateline_keeps_its_area(projection):
    halves = shapely.MultiPolygon([shapely.box(150, -40, 180, 40), shapely.box(-180, -40, -170, 40)])
    ax = plt.figure().add_subplot(projection=projection)
    drawn = xg.plot.map(xr.DataArray([1.0], dims="basin"), shapes=[halves], ax=ax)
    rings = drawn.get_paths()[0].to_polygons()
    assert sum(shapely.Polygon(ring).area for ring in rings) == pytest.approx(40 * 80)
    assert projection == ccrs.PlateCarree() or np.ptp(np.vstack(rings)[:, 0]) == pytest.approx(40)


def test_the_far_side_of_a_globe_is_left_out():
    shapes = [shapely.box(-20, 0, 20, 40), shapely.box(70, 0, 110, 30), shapely.box(160, 0, 170, 10)]
    drawn = xg.plot.map(
        xr.DataArray([1.0, 2, 3], dims="basin"), shapes=shapes, projection=ccrs.Orthographic()
    )
    near, cut, far = (path.vertices / 6378137 for path in drawn.get_paths())
    np.testing.assert_allclose([near[:, 0].max(), cut[:, 0].max()], [np.sin(np.radians(20)), 1], atol=0.02)
    assert not len(far)


@pytest.mark.parametrize("form", ["mask", "mask_3D", "mask_3D_frac_approx"])
def test_regionmask_masks_name_the_regions_of_means_fits_and_statistics(form):
    X, _ = grid(24, 4, 4)
    X = X.assign_coords(lat=[0.0, 2, 4, 6], lon=[6.8, 8.8, 10.8, 12.8])
    y = (X.sel(feature="x1", drop=True) * xr.where(X.lon < 10, 2, 5)).rename("flow")
    regions = regionmask.Regions(list(BASINS.values()), [7, 3], list(BASINS), ["NIL", "PO"], overlap=False)
    with warnings.catch_warnings(action="ignore", category=PendingDeprecationWarning):  # regionmask's own
        mask = getattr(regions, form)(X)
    west, east = ("NIL", "PO") if form == "mask" else BASINS  # a 2-D mask holds only the abbreviations
    means = xg.regional_mean(X.lon + 0 * X.lat, mask).sel(region=[west, east])
    np.testing.assert_allclose(means, [7.94, 11.85] if "frac" in form else [7.8, 11.8], atol=0.01)
    cube = xg.explain(xg.fit(LinearRegression(), X, y, per=mask), X, y, methods=[xg.ALE(2)], per=mask)
    curves = cube.sel(feature="x1", region=[west, east])
    slopes = curves.ale.diff("ale_edge") / curves.ale_x.diff("ale_edge")
    np.testing.assert_allclose(slopes, [[2, 2], [5, 5]], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": [3, 1]}, "rising list"),
        ({"norm": LogNorm(), "vmin": 1}, "leave out vmin="),
        ({"extend": "up"}, "neither, min, max, both"),
        ({"extent": (0, 10, 50, 40)}, "west, east, south, north"),
        ({"extent": (0, 10, 70, 80)}, "No cell lies within"),
        ({"letters": "(a)"}, "first panel's letter"),
        ({"shapes": BASINS}, "outlines="),
        ({"outlines": [shapely.box(0, 0, 5e5, 5e6)]}, "not in degrees"),
        (
            {"data": xr.DataArray([1.0], {"region": ["Rhine"]}), "shapes": BASINS},
            "no polygon for the region 'Rhine'",
        ),
    ],
)
def test_mistakes_say_what_to_do(options, message):
    with pytest.raises(ValueError, match=message):
        xg.plot.map(**{"data": FIELD} | options)
    assert not plt.get_fignums()


def test_one_selected_region_is_drawn_as_its_polygon():
    field = xr.DataArray([1.0, 2], {"region": list(BASINS)}).sel(region="Po")
    drawn = xg.plot.map(field, shapes=BASINS, hatch=field > 0, ax=plt.figure().add_subplot())
    assert drawn.get_paths()[0].get_extents().bounds == pytest.approx((10, -40, 40, 70))


def test_a_sensitivity_that_is_negative_everywhere_is_palest_near_zero():
    mesh = xg.plot.map((-1 - FIELD).rename("sensitivity"))
    assert sum(mesh.to_rgba(-1)) > sum(mesh.to_rgba(-12)) + 1


def test_one_bad_score_does_not_stretch_the_panels_of_skill():
    metrics = ["nse", "climatology_skill", "residual_autocorrelation"]
    skill = (FIELD * xr.DataArray([0.05, -20, 0.01], {"metric": metrics})).assign_attrs(units="1")
    for ax in xg.plot.map(skill, col="metric").axs.flat:
        assert [each.get_clim() for each in ax.collections if each.get_array() is not None] == [(-1, 1)]
