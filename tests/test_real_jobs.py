"""Whole jobs on real files: the command gives the cube that the library gives."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
import yaml
from click.testing import CliRunner
from sklearn.tree import DecisionTreeRegressor

import xaihydro_grid as xg
from xaihydro_grid.cli import main


def run_both(folder, job, X, y, cv=2):
    settings = {
        "model": {
            "estimator": "DecisionTreeRegressor",
            "parameters": {"max_depth": 4, "min_samples_leaf": 5},
            "cv": cv,
        },
        "methods": ["SHAP", {"ALE": {"bins": 5}}, {"PermutationImportance": {"repeats": 2}}, "Residuals"],
        "seed": 1,
        "output": "cube.nc",
        "report": False,
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(job | settings, sort_keys=False))
    result = CliRunner().invoke(
        main, ["--traceback", "run", str(folder / "job.yaml")], catch_exceptions=False
    )
    assert "Skipped" not in result.output

    model = xg.fit(DecisionTreeRegressor(max_depth=4, min_samples_leaf=5), X, y, cv=cv, rng=1)
    methods = [xg.SHAP(), xg.ALE(bins=5), xg.PermutationImportance(repeats=2), xg.Residuals()]
    xg.save(xg.explain(model, X, y, methods=methods, rng=1), folder / "library.zarr")
    cube = xg.open_cube(folder / "cube.nc").load()
    xr.testing.assert_equal(
        cube.reset_coords(drop=True), xg.open_cube(folder / "library.zarr").reset_coords(drop=True)
    )
    gap = abs(cube.shap.sum("feature", skipna=False) + cube.shap_base - cube.prediction)
    assert gap.max() < 1e-5 * cube.prediction.std()
    return cube


def median_skill(cube):
    return float(cube.skill.sel(metric="nse").median())


def drawn(folder):
    """The figures that show something."""
    return {path.stem for path in (folder / "cube_figures").iterdir() if plt.imread(path).std() > 0.05}


def test_bali(real_data, tmp_path):
    path = real_data / "real" / "terraclimate_bali_1958_2024.nc"
    data = xr.open_dataset(path, chunks={})
    job = {"data": str(path), "predictors": ["ppt", "tmax", "tmin"], "target": "pet"}
    cube = run_both(tmp_path, job, xg.predictors(data[["ppt", "tmax", "tmin"]]), data.pet, cv=3)
    assert (cube.status == 0).sum() == 319
    assert median_skill(cube) > 0.3
    assert drawn(tmp_path) == {"dominant_driver", "hovmoller"}


def test_cmip6(real_data, tmp_path):
    folder, drivers = real_data / "real" / "cmip6_access_global", ["pr", "tas", "rsdt", "rsut"]
    data = {
        name: xr.open_dataset(next(folder.glob(f"{name}_*")), chunks={})[name] for name in [*drivers, "gpp"]
    }
    (tmp_path / "data_catalog.yaml").write_text(yaml.safe_dump({"access": {"uri": str(folder / "*.nc")}}))
    job = {"data": "access", "area": "areacella", "predictors": drivers, "target": "gpp"}
    cube = run_both(tmp_path, job, xg.predictors([data[name] for name in drivers]), data["gpp"])
    assert [(cube.status == kind).sum() for kind in (0, 3)] == [138, 107]
    assert median_skill(cube) > 0.8
    assert cube.shap.units == "kg m-2 s-1"
    assert drawn(tmp_path) == {"dominant_driver", "hovmoller"}
    assert {"lat_bnds", "lon_bnds"} <= set(xg.Catalog(tmp_path / "data_catalog.yaml").open("access").coords)


def test_delaware(real_data, tmp_path):
    folder, drivers = real_data / "real" / "prms_delaware", ["prcp", "tmax", "tmin"]
    data = xr.merge(
        xr.open_dataset(folder / f"{name}.nc", chunks={}) for name in [*drivers, "ssr_to_gw", "soil_to_gw"]
    )
    units = xr.open_dataset(folder / "parameters_dis_hru.nc").swap_dims(nhru="nhm_id")
    data = data.assign_coords(units[["hru_lat", "hru_lon"]].data_vars)
    rolling = {"prcp": {3: "sum", 30: "sum"}}
    job = {
        "data": str(folder / "*.nc"),
        "coordinates": ["hru_lat", "hru_lon"],
        "area": "hru_area",
        "predictors": {"variables": drivers, "rolling": rolling},
        "target": {"variable": "ssr_to_gw + soil_to_gw", "name": "recharge"},
    }
    cube = run_both(
        tmp_path, job, xg.predictors(data[drivers], rolling=rolling), data.ssr_to_gw + data.soil_to_gw
    )
    assert (cube.status == 0).sum() == 761
    assert cube.shap.units == "inches"
    np.testing.assert_array_equal(cube.hru_lat, units.hru_lat)
    assert drawn(tmp_path) == {"dominant_driver", "hovmoller"}
