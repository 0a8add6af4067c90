import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import shapely
import xarray as xr
from cartopy.io.shapereader import Reader

import xaihydro_grid as xg
from xaihydro_grid.datasets import world

DATASETS = [xg.datasets.water_balance, xg.datasets.drought]
DRIVERS = ["precipitation", "temperature", "soil_moisture"]


@pytest.fixture(scope="module")
def water():
    return xg.datasets.water_balance(n_lat=8, n_lon=10, years=2).compute()


def land_cells(data):
    return data.stack(cell=["lat", "lon"], create_index=False).dropna("cell").astype(float)


@pytest.mark.parametrize("make", DATASETS)
def test_a_global_grid_is_lazy_with_time_in_one_chunk(make, no_compute):
    with no_compute():
        data = make(n_lat=720, n_lon=1440, years=40, extent=(-180, 180, -90, 90))
    assert data.chunks["time"] == (data.sizes["time"],)
    assert all(variable.chunks for variable in data.values())
    assert data.precipitation.sel(lat=0, lon=-150, method="nearest").isnull().all()


@pytest.mark.parametrize("make", DATASETS)
def test_values_depend_on_the_seed_and_place_but_not_on_blocks(make, monkeypatch):
    options = {"n_lat": 4, "n_lon": 5, "years": 2}
    whole = make(**options).compute()
    assert not make(**options, seed=1).precipitation.equals(whole.precipitation)
    part = make(n_lat=2, n_lon=2, years=2, extent=(10, 30, 40, 60))
    xr.testing.assert_identical(part, whole.sel(lat=part.lat, lon=part.lon))
    monkeypatch.setattr(world, "_BLOCK_VALUES", whole.sizes["time"])
    cell_by_cell = make(**options)
    assert set(cell_by_cell.chunks["lat"]) == {1}
    xr.testing.assert_identical(cell_by_cell.compute(), whole)


@pytest.mark.parametrize("extent", [(-180, 180, -90, 90), (100, 300, -50, 70)])
def test_land_is_that_of_the_maps(extent):
    data = xg.datasets.drought(n_lat=31, n_lon=47, years=2, extent=extent)
    file = Path(xg.__file__).parent / "plot" / "natural_earth" / "ne_50m_land.shp"
    land = shapely.GeometryCollection(list(Reader(file).geometries()))
    lon, lat = np.meshgrid((data.lon + 180) % 360 - 180, data.lat)
    expected = np.any([shapely.contains_xy(part, lon, lat) for part in land.geoms], axis=0)
    np.testing.assert_array_equal(data.precipitation.notnull().all("time"), expected)


def test_water_is_conserved(water):
    cells = land_cells(water)
    arriving = 0.7 * cells.precipitation + 0.3 * cells.precipitation.shift(time=1)
    ice_melt = 4 * cells.glacier_fraction * cells.temperature.clip(min=0)
    stored = (cells.snow + cells.soil_moisture).diff("time", label="lower")
    true_runoff = (arriving + ice_melt - cells.evapotranspiration - stored).dropna("time")
    gauge_error = np.log(cells.runoff / true_runoff)
    assert abs(gauge_error.mean()) < 0.005
    assert gauge_error.std() == pytest.approx(0.05, rel=0.1)
    assert min(cells[name].min() for name in ("snow", "soil_moisture", "vegetation", "runoff")) >= 0


def test_weather_is_coherent_in_space_and_time():
    rain = xg.datasets.water_balance(
        n_lat=2, n_lon=30, years=1, extent=(20, 50, 50, 52)
    ).precipitation.compute()
    assert xr.corr(rain, rain.shift(lon=1)) > 0.85
    assert xr.corr(rain, rain.shift(lon=25)) < 0.4
    assert 0.2 < xr.corr(rain, rain.shift(time=1)) < 0.7
    assert 0.2 < (rain == 0).mean() < 0.7


def test_the_truth_is_the_shapley_value_of_the_documented_formula(water):
    cells = land_cells(water)
    assert set(cells.true_driver.values) == {0, 1, 2}
    assert json.loads(water.true_driver.attrs["categories"]) == DRIVERS
    for index in range(0, cells.sizes["cell"], 6):
        cell = cells.isel(cell=index)
        rain = cell.precipitation.values
        columns = [
            0.7 * rain[1:] + 0.3 * rain[:-1],
            cell.temperature.values[1:],
            cell.soil_moisture.values[1:],
        ]

        def worth(known, cell=cell, columns=columns):
            p, t, s = (column[:, None] if i in known else column[None] for i, column in enumerate(columns))
            quick = float(cell.quickflow_fraction) * p * np.clip(0.5 + t / 4, 0, 1)
            return (quick + 2 * (s / 150) ** 3 + 4 * float(cell.glacier_fraction) * t.clip(0)).mean(axis=1)

        shapley = np.zeros((3, rain.size - 1))
        for order in itertools.permutations(range(3)):
            for k, driver in enumerate(order):
                shapley[driver] += (worth(order[: k + 1]) - worth(order[:k])) / math.factorial(3)
        strength = np.abs(shapley).mean(axis=1)
        assert cell.true_driver == strength.argmax()
        assert float(cell.true_margin) == pytest.approx(1 - np.sort(strength)[1] / strength.max(), abs=0.01)


def test_the_drought_index_is_linear_in_the_documented_anomalies():
    cells = land_cells(xg.datasets.drought(n_lat=6, n_lon=5).compute())
    months = cells[DRIVERS].groupby("time.month")
    anomalies = months - months.mean()
    anomalies["precipitation"] = anomalies.precipitation.rolling(time=3).sum()
    assert set(cells.true_driver.values) == {0, 1, 2}
    for index in np.flatnonzero(cells.true_margin > 0.2):
        X = anomalies.to_dataarray().isel(cell=index).values.T[2:]
        y = cells.drought_index.values[2:, index]
        slopes, squares, *_ = np.linalg.lstsq(X, y)
        assert np.sign(slopes).tolist() == [1, -1, 1]
        assert np.sqrt(squares[0] / y.size) == pytest.approx(0.25, rel=0.15)
        assert np.abs(X * slopes).mean(axis=0).argmax() == cells.true_driver[index]


def test_a_dataset_survives_netcdf(water, tmp_path):
    water.to_netcdf(tmp_path / "water.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "water.nc"), water)


@pytest.mark.parametrize(
    "options",
    [
        {"n_lat": 0},
        {"n_lon": 2.5},
        {"years": 0},
        {"years": 999},
        {"seed": -1},
        {"extent": (9, 0, 0, 9)},
        {"extent": "Asia"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        xg.datasets.water_balance(**options)
