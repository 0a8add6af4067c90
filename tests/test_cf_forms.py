"""One dataset, written in random mixtures of the forms that real files have, always gives one cube."""

from itertools import pairwise

import cftime
import netCDF4
import numpy as np
import pyproj
import pytest
import xarray as xr
from sklearn.linear_model import Ridge

import xaihydro_grid as xg

LAT, LON = np.array([-20.0, 10, 40]), np.array([-15.0, -5, 5, 15])
N_TIMES = 48
WGS84 = pyproj.CRS(4326).to_cf()
STEPS = {"day": "D", "month": "MS", "water year": "YS-OCT"}
CALENDARS = {
    "standard": ["standard", "gregorian", "Gregorian", "proleptic_gregorian"],
    "noleap": ["noleap", "365_day", "NO_LEAP"],
    "360_day": ["360_day", "360"],
}
UNITS = {
    "rain": ["kg m-2 s-1", "kg/(m2*s)", "kg m**-2 s**-1"],
    "heat": ["degC", "Celsius", "°C"],
    "flow": ["mm d-1", "mm/day"],
    "clay": ["%", "percent"],
    "land": ["1"],
}


def truth():
    """Quarters, which every packing holds exactly."""
    rng = np.random.default_rng(0)
    rain, heat, noise = rng.integers(0, 40, (3, N_TIMES, 3, 4)) / 4
    clay, land = rng.integers(0, 40, (1, 3, 4)) / 4, np.ones((1, 3, 4))
    flow = rain + np.roll(heat, 1, axis=0) + noise // 4
    rain[5, 1, 1] = flow[20:23, 2, 0] = np.nan
    land[0, 0, 3] = 0
    return {"rain": rain, "heat": heat, "flow": flow, "clay": clay, "land": land}


def add_time(file, edges, calendar, pick, is_yearly):
    """A time axis whose stamps lie anywhere if it has bounds, and within their periods if not."""
    units = "days since 1950-01-01"
    start, end = (cftime.date2num(each, units, calendar).astype(float) for each in (edges[:-1], edges[1:]))
    has_bounds = is_yearly or pick([True, False])
    share = pick([0, 0.5, 0.8, "anywhere", *[1, 1] * has_bounds])
    share = np.array([pick([0.25, 0.5, 0.75]) for _ in start]) if share == "anywhere" else share
    stamps = start + np.round(24 * share * (end - start)) / 24
    form = pick(["days", "float32", "digits", *["text"] * (not has_bounds)])
    name = pick(["time", "Time", "valid_time"])
    file.createDimension(name, len(stamps))

    def stored(days):
        if form == "digits":
            dates = cftime.num2date(days, units, calendar)
            return np.array([float(date.strftime("%Y%m%d")) + date.hour / 24 for date in dates])
        return days if form == "days" else days * 86400

    attrs = {"calendar": pick(CALENDARS[calendar])}
    if form == "text":
        file.createDimension("letters", 19)
        texts = [date.strftime("%Y-%m-%d_%H:%M:%S") for date in cftime.num2date(stamps, units, calendar)]
        time = file.createVariable("Times", "S1", (name, "letters"))
        time[:] = np.array(texts, "S19").view("S1").reshape(-1, 19)
    else:
        dtype = "f4" if form == "float32" else "f8"
        time = file.createVariable(name, dtype, name)
        time[:] = stored(stamps)
        attrs["units"] = {"days": units, "float32": "seconds since 1950-01-01"}.get(form, "day as %Y%m%d.%f")
        if has_bounds:
            file.createDimension("nv", 2)
            attrs["bounds"] = pick(["time_bnds", "tb"])
            bounds = file.createVariable(attrs["bounds"], dtype, (name, "nv"))
            bounds[:] = np.column_stack([stored(start), stored(end)])
    time.setncatts(attrs)
    return name


def add_grid(file, values, pick):
    """The horizontal dimensions, the values in their order, and the attributes that point to them."""
    form, lat, lon, attrs = pick(["lat", "latitude", "radians", "raster"]), LAT, LON, {}
    if pick([True, False]):
        lat, values = lat[::-1], values[:, ::-1]
    if pick([True, False]):
        lon, values = np.roll(lon % 360, 2), np.roll(values, 2, axis=2)
    dims = {"latitude": ("latitude", "longitude"), "raster": ("y", "x")}.get(form, ("lat", "lon"))
    for dim, centres in zip(dims, (lat, lon), strict=True):
        file.createDimension(dim, len(centres))
        axis = file.createVariable(dim, pick(["f4", "f8"]), dim)
        axis[:] = np.radians(centres) if form == "radians" else centres
        axis.setncatts({"units": "radian"} if form == "radians" else {})
    if form == "raster":
        file.createVariable("crs", "i4").setncatts(WGS84)
        attrs["grid_mapping"] = "crs"
    return dims, values, attrs


def add_values(file, name, dims, values, attrs, pick):
    dtype, scale, offset = pick([("f4", 1, 0), ("f8", 1, 0), ("i2", 0.25, -8.0), ("u1", 0.25, 0)])
    mark = pick(["_FillValue", "missing_value", "valid_range", "valid_max", *["default"] * (dtype != "u1")])
    flag = netCDF4.default_fillvals[dtype] if mark == "default" else 250
    marks = {"missing_value": flag, "valid_range": [0, 200], "valid_max": 200}
    attrs |= {mark: np.array(marks[mark], dtype)} if mark in marks else {}
    attrs |= {"scale_factor": scale, "add_offset": float(offset)} if scale != 1 else {}
    stored = np.where(np.isnan(values), flag, (values - offset) / scale)
    if pick([True, False]):
        dims, stored = dims[::-1], stored.T
    variable = file.createVariable(name, dtype, dims, fill_value=flag if mark == "_FillValue" else None)
    variable.set_auto_maskandscale(False)
    variable[:] = stored.astype(dtype)
    variable.setncatts(attrs | {"units": pick(UNITS[name])})


def conclusions(data, names):
    """The cube and what follows from it, as plain arrays in one order of cells."""
    X = xg.predictors([data[name] for name in names], lags={"heat": [1]}, rolling={"rain": {3: "sum"}})
    X = X.sortby("feature")
    model = xg.fit(Ridge(), X, data.flow, cv=2, rng=0)
    methods = [xg.SHAP(), xg.Residuals(), xg.PermutationImportance(repeats=2)]
    cube = xg.explain(model, X, data.flow, methods=methods, where=data.land > 0, rng=0).compute()
    time = next(dim for dim in cube.prediction.dims if dim not in cube.status.dims)
    cells = [xg.nearest(cube, lat=lat, lon=lon) for lat in LAT for lon in LON]
    found = {name: [cell[name].values for cell in cells] for name in cube.data_vars}
    found["mean"] = xg.regional_mean(cube.shap).transpose(time, "feature").values
    if len(set(cube[time].dt.year.values)) < 10:
        found["months"] = xg.composite(cells[5].shap, "month").values
    return found


@pytest.mark.parametrize("seed", range(12))
def test_any_mixture_of_forms_gives_the_same_cube(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    step, calendar = list(STEPS)[seed % 3], list(CALENDARS)[seed // 3 % 3]
    edges = xr.date_range(
        "1999-10-01", periods=N_TIMES + 1, freq=STEPS[step], calendar=calendar, use_cftime=True
    )
    plain = xr.Dataset(coords={"time": edges[:-1], "lat": LAT, "lon": LON})
    for name, values in truth().items():
        plain[name] = (("time", "lat", "lon"), values) if len(values) > 1 else (("lat", "lon"), values[0])
        cuts = [0, *pick([[], [17], [1, 30]]), N_TIMES] if len(values) > 1 else [0, 1]
        for first, last in pairwise(cuts):
            with netCDF4.Dataset(tmp_path / f"{rng.integers(10**6)}_{name}.nc", "w") as file:
                dims, part, attrs = add_grid(file, values[first:last], pick)
                if len(values) > 1 or pick([True, False]):
                    dims = (
                        add_time(file, edges.values[first : last + 1], calendar, pick, step == "water year"),
                        *dims,
                    )
                else:
                    part = part[0]
                add_values(file, name, dims, part, attrs, pick)

    expected = conclusions(plain, ["rain", "heat", "clay"])
    found = conclusions(xg.open_dataset(tmp_path / "*.nc"), rng.permutation(["rain", "heat", "clay"]))
    assert found.keys() == expected.keys()
    assert np.isfinite(expected["shap"]).mean() > 0.8
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-3, atol=1e-4, err_msg=name)
