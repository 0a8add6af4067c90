import json
import pickle
import re
import signal
import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression, Ridge
from support import local_cluster

import xaihydro_grid as xg
from xaihydro_grid.cli import main
from xaihydro_grid.cli.estimators import ESTIMATORS, Fitting
from xaihydro_grid.cli.job import method_classes
from xaihydro_grid.labels.area import known_weights
from xaihydro_grid.storage import blocks, sources

JOB = {
    "data": "data.nc",
    "predictors": "[rain, heat]",
    "target": "flow",
    "model": "LinearRegression",
    "methods": "[SHAP]",
    "seed": "0",
    "output": "cube.zarr",
    "figures": "false",
    "report": "false",
}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """Flow is exactly 2 rain − 3 heat."""
    coords = {
        "time": pd.date_range("2000", periods=60, freq="MS"),
        "lat": [50.0, 40, 30],
        "lon": [0.0, 10, 180, 350],
    }
    rain, heat = np.random.default_rng(0).normal(size=(2, 60, 3, 4))
    series = {"rain": (rain, "mm"), "heat": (heat, "K"), "flow": (2 * rain - 3 * heat, "mm")}
    data = xr.Dataset(
        {name: (list(coords), values, {"units": units}) for name, (values, units) in series.items()}, coords
    )
    data["land"] = xr.DataArray([[1, 0, np.nan, 0.4]] * 3, dims=["lat", "lon"])
    data.to_netcdf(tmp_path / "data.nc")
    monkeypatch.chdir(tmp_path)
    return data


def command(*arguments):
    return CliRunner().invoke(main, arguments)


def write_job(**changes):
    with open("job.yaml", "w") as file:  # noqa: PTH123
        file.writelines(f"{key}: {value}\n" for key, value in (JOB | changes).items() if value is not None)
    return "job.yaml"


def run(*options, **changes):
    result = command("run", write_job(**changes), *options)
    assert result.exit_code == 0, result.output
    return xg.open_cube((JOB | changes)["output"]).load()


def refusal(*arguments):
    result = command(*arguments)
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    return line


def test_a_range_of_lags_and_a_single_one_are_told_apart():
    lags = "{variables: [rain, heat], lags: {rain: [1-3, 5], heat: 4}}"
    result = command("run", write_job(predictors=lags))
    assert "Features: rain, rain (lags 1-3, 5), heat, heat (lag 4 only)." in result.output
    lagged = [name for name in xg.open_cube(JOB["output"]).feature.values if "lag" in name]
    assert lagged == ["rain_lag1", "rain_lag2", "rain_lag3", "rain_lag5", "heat_lag4"]
    for wrong in ("1:30", "3-1", "{to: 30}"):
        assert "1-30" in refusal("check", write_job(predictors=f"{{lags: {{rain: {wrong}}}}}"))


def test_a_job_takes_the_ale_of_a_pair():
    cube = run(methods="[ALE: {bins: 3, pair: [heat, rain]}]")
    assert cube.ale_pair.attrs["feature_1"] == "heat"
    assert abs(cube.ale_pair).max() < 1e-4  # flow is additive


def test_designs_and_seasons_are_the_librarys(data):
    data["zone"], data["wet"] = (data.lon > 100) + 0 * data.lat, data.rain > -1
    data["flow"] = data.flow + data.rain**2
    data.to_netcdf("study.nc")
    job = {
        "data": "study.nc",
        "predictors": "{variables: [rain, heat], lags: {rain: 1}, anomalies: true, baseline: [2000, 2002]}",
        "season": "{months: [4, 5, 6, 7, 8, 9], mask: wet}",
        "methods": "[{SHAP: {name: why}}, Residuals]",
    }
    X = xg.predictors(
        data[["rain", "heat"]], lags={"rain": 1}, anomalies=True, baseline=slice("2000", "2002")
    )
    X, y = (each.where(data.wet & data.time.dt.month.isin(range(4, 10))) for each in (X, data.flow))
    designs = {
        "neighbours: 1, window: 3, bootstrap: 2, cv: 2": {
            "neighbours": 1,
            "window": 3,
            "bootstrap": 2,
            "cv": 2,
        },
        "per: zone, weights: area, cv: {time: 2, space: 2}": {
            "per": data.zone,
            "weights": known_weights(data),
            "cv": xg.Folds(2, 2),
        },
        "per: grid, cv: {time: null, space: zone}": {"per": "grid", "cv": xg.Folds(None, data.zone)},
    }
    for keys, options in designs.items():
        job |= {"model": f"{{estimator: Ridge, {keys}}}", "per": "zone"}
        found = run("--overwrite", **job)
        methods = [xg.SHAP(name="why"), xg.Residuals()]
        expected = xg.explain(
            xg.fit(Ridge(), X, y, rng=0, **options), X, y, methods=methods, per=data.zone, rng=0
        )
        for name in ("why", "skill"):
            assert expected[name].notnull().any()
            np.testing.assert_allclose(found[name], expected[name])
        assert "job.yaml is valid" in command("check", "job.yaml").output
    assert "the rows of Apr, May, Jun, Jul, Aug, Sep where wet is not zero" in found.provenance


def test_replicates_are_not_counted_as_cells_and_noise_gets_no_leader(data, monkeypatch):
    noise = np.random.default_rng(0).normal(size=60) + np.arange(60) % 30
    data.flow[:, 0, 0] = noise
    data.to_netcdf("noisy.nc")
    shown = {}
    monkeypatch.setattr(xg.plot, "map", lambda leading, **options: shown.update(options))
    job = write_job(
        data="noisy.nc", model="{estimator: Ridge, bootstrap: 2}", methods="[SHAP, Residuals]", figures="true"
    )
    assert "12 cells explained" in command("run", job).output
    assert np.flatnonzero(shown["low_skill"]).tolist() == [0]


@pytest.mark.parametrize("anomalies", [False, True])
def test_a_background_of_another_period_keeps_to_the_season(anomalies, data):
    cube = run(
        predictors=f"{{variables: [rain, heat], anomalies: {anomalies}}}",
        season="{mask: {variable: heat, above: 0}}",
        methods="[{SHAP: {background: {period: [2000, 2002]}}}]",
        model="{estimator: LinearRegression, per: grid, cv: null}",
    )
    expected = cube.prediction.sel(time=slice("2002")).mean("time")
    np.testing.assert_allclose(cube.shap_base.mean("time"), expected)


def test_a_job_explains_annual_maxima(data):
    cube = run(where="{events: {block: YS}}")
    xr.testing.assert_equal(cube.prediction.notnull().variable, xg.events(data.flow, block="YS").variable)


def test_help_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "xaihydro_grid", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert all(name in result.stdout for name in ["demo", "run", "check", "status", "report"])
    assert not re.search(r"\| +(numpy|xarray|pydantic)$", result.stderr, re.MULTILINE)


def test_paths_are_relative_to_the_job(data, tmp_path, monkeypatch):
    write_job(output="résultats 1/cube.nc")
    monkeypatch.chdir(tmp_path.parent)
    result = command("run", f"{tmp_path.name}/job.yaml")
    assert "100%" in result.stderr
    cube = xg.open_cube(tmp_path / "résultats 1" / "cube.nc")
    np.testing.assert_allclose(
        cube.shap.sel(feature="rain"), 2 * (data.rain - data.rain.mean("time")), atol=1e-9
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ouput": "a.nc"}, "Unknown key 'ouput'. Did you mean 'output'"),
        ({"output": None}, "'output' is missing"),
        ({"seed": "1\nseed: 2"}, "line 7: the key 'seed' is given twice"),
        ({"seed": "1\nperiod:\xa02000"}, "no-break spaces"),
        ({"seed": "yes"}, "seed: It should be a number, not true"),
        (
            {"predictors": "{variables: rain, lag: {rain: 1}}"},
            "predictors: Unknown key 'lag'. Did you mean 'lags'",
        ),
        ({"predictors": "[Rain]"}, "Unknown variable 'Rain'. Did you mean 'rain'"),
        ({"predictors": "[rain, flow]"}, "would predict itself"),
        ({"predictors": "{variables: rain, lags: {flow: 0}}"}, "Lag 0 of 'flow'"),
        ({"predictors": "[rain"}, r"line \d"),
        ({"target": "flow + heat"}, "'heat' is in K"),
        ({"target": "__import__('os')"}, "Unknown variable"),
        ({"target": None}, "needs a target"),
        ({"model": "none"}, "SHAP needs a model"),
        ({"model": "RandomForestRegresor"}, "Did you mean 'RandomForestRegressor'"),
        ({"model": "{estimator: os.system}"}, "Unknown estimator"),
        ({"model": "{estimater: Ridge}"}, "Did you mean 'estimator'"),
        ({"model": "{estimator: Ridge, cvs: 3}"}, "model: Unknown key 'cvs'. Did you mean 'cv'"),
        ({"model": "{estimator: Ridge, cv: 1}"}, "cv must be"),
        ({"model": "{estimator: Ridge, parameters: {alfa: 1}}"}, "Did you mean 'alpha'"),
        ({"model": "{estimator: Ridge, parameters: {alpha: -1}}"}, "'alpha' parameter"),
        ({"model": "absent.json"}, "No such file.*absent.json"),
        ({"methods": "[shap]"}, "Did you mean 'SHAP'"),
        ({"methods": "[ALE: {bin: 3}]"}, "Unknown ALE option 'bin'. Did you mean 'bins'"),
        ({"methods": "[ALE: {bins: 0}]"}, "bins must be"),
        ({"methods": "[PDP: {ice: 'no'}]"}, "true or false"),
        ({"methods": "[PDP: {features: [snow]}]"}, "no feature 'snow'"),
        ({"methods": "[SHAP: {background: {periode: 2000}}]"}, "Did you mean 'period'"),
        ({"where": "{region: {latitude: [1, 2]}}"}, "where.region: Unknown key 'latitude'"),
        ({"period": "[1980, 1990]"}, "holds no time of 'rain', which runs from 2000-01-01"),
        ({"period": "[01/02/2000, 2003]"}, r"Expected \[first, last\]"),
        ({"region": "{lat: [0, 5]}"}, "holds no cell"),
        ({"select": "{level: 850}"}, "Unknown coordinate in select 'level'"),
        ({"data": "dat.nc"}, "No file matches"),
        ({"data": "era5"}, "no file, and there is no data_catalog.yaml"),
        ({"output": "data.nc"}, "already exists"),
        ({"output": "cube.csv"}, r"\.zarr or \.nc"),
        ({"report": "job.yaml"}, r"name in \.html"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(changes, message, tmp_path, no_compute):
    with no_compute():
        assert re.search(message, refusal("run", write_job(**changes)))
    assert {path.name for path in tmp_path.iterdir()} == {"data.nc", "job.yaml"}


def test_an_empty_list_says_what_to_do():
    job = write_job(predictors="{variables: [], lags: {flow: 1}}")
    assert "predictors.variables: It is empty. Fill it, or leave the key out." in refusal("run", job)


def test_every_listed_estimator_exists():
    assert all(type(Fitting(estimator=name).make_estimator()).__name__ == name for name in ESTIMATORS)


def test_every_method_runs():
    options = {"LIME": None, "PDP": {"pair": ["rain", "heat"], "points": 3}, "ALE": {"bins": 4}}
    left_out = ("BestParameters", "IntegratedGradients")  # which need a search, and a PyTorch module
    methods = {name: options.get(name) for name in method_classes() if name not in left_out}
    assert len(methods) == 9
    cube = run(
        methods=json.dumps(methods),
        select="{lat: 40, lon: [0, 10]}",
        model="{estimator: Ridge, parameters: {alpha: 1e-3}, cv: null}",
    )
    record = json.loads(cube.provenance)
    assert [method["name"] for method in record["methods"]] == list(methods)
    assert (record["model"]["parameters"], record["model"]["cv"]) == ({"alpha": 0.001}, None)
    assert (cube.status.dims, cube.sizes["ale_edge"], cube.sizes["pdp_point"]) == (("lon",), 5, 3)


def test_no_model(data):
    cube = run(model="none", methods="[Importance: {measures: [pearson]}]")
    np.testing.assert_allclose(
        cube.importance.sel(feature="rain", measure="pearson"), xr.corr(data.rain, data.flow, "time")
    )


def test_period_and_region_cut_the_data(data):
    cube = run(period="[2000-03, 2003]", region="{lat: [45, 30], lon: [-10, 5]}")
    np.testing.assert_array_equal(
        cube.observed, data.flow.sel(time=slice("2000-03", "2003"), lat=[40, 30], lon=[0, 350])
    )


def test_numbers_may_be_quoted_and_a_leading_zero_is_not_octal(data):
    data.assign_coords(gauge=("lon", ["0010", "0017", "8", "15"])).to_netcdf("gauges.nc")
    cube = run(data="gauges.nc", select="{gauge: 0017}", seed="010", min_samples="'30'")
    record = json.loads(cube.provenance)
    assert (cube.lon, record["seed"], record["min_samples"]) == (10, 10, 30)


def test_period_in_another_calendar(data):
    data.assign_coords(time=xr.date_range("0850-02-01", periods=60, calendar="360_day")).to_netcdf("old.nc")
    assert run(data="old.nc", period="[850-02-03, 0850-02-30]").sizes["time"] == 28


def test_sums_anomalies_and_the_targets_own_past(data):
    cube = run(
        target="{variable: flow + rain, anomalies: true}", predictors="{variables: heat, lags: {flow: 1}}"
    )
    total = (data.flow + data.rain).groupby("time.month")
    np.testing.assert_allclose(cube.observed[1:], (total - total.mean())[1:], atol=1e-9)
    assert cube.feature.values.tolist() == ["heat", "flow_lag1"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (
            "{period: 2001, region: {lon: [170, -170]}}",
            lambda data: (data.time.dt.year == 2001) & (data.lon == 180),
        ),
        ("{point: {lat: 41, lon: -9}}", lambda data: (data.lat == 40) & (data.lon == 350)),
        ("{mask: land}", lambda data: data.lon.isin([0, 350])),
        ("{mask: {variable: rain, above: 0, below: 1}}", lambda data: (data.rain > 0) & (data.rain < 1)),
        ("{events: {above: 3, gap: 0}}", lambda data: data.flow > 3),
    ],
)
def test_where_limits_the_rows_but_not_the_background(where, expected, data):
    shap = run(where=where).shap.sel(feature="rain")
    np.testing.assert_allclose(
        shap, 2 * (data.rain - data.rain.mean("time")).where(expected(data)), atol=1e-9
    )


def test_a_background_from_another_period_or_source(data):
    shap = run(period="[2002, 2004]", methods="[SHAP: {background: {period: 2000}}]").shap.sel(feature="rain")
    np.testing.assert_allclose(shap, 2 * (data.rain[24:] - data.rain[:12].mean("time")), atol=1e-9)
    (data + 1).to_netcdf("other.nc")
    shap = run("--overwrite", methods="[SHAP: {background: {data: other.nc}}]").shap.sel(feature="rain")
    np.testing.assert_allclose(shap, 2 * (data.rain - data.rain.mean("time") - 1), atol=1e-9)


def test_a_saved_model(data):
    X = xg.predictors(data[["rain", "heat"]])
    xg.save_model(xg.fit(LinearRegression(), X, data.flow), "model.zarr")
    np.testing.assert_allclose(run(model="model.zarr", target=None).prediction, data.flow, atol=1e-9)
    assert "is valid" in command("check", "job.yaml").output


@pytest.mark.parametrize("name", ["model.json", "model.ubj", "model.txt"])
def test_a_boosters_file(name, data, tmp_path):
    table = data[["heat", "rain"]].to_dataframe()
    target, path = data.flow.values.ravel(), tmp_path / name
    if name.endswith("txt"):
        model = pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=5, verbose=-1).fit(table, target)
        path.write_text(model.booster_.model_to_string(), newline="\r\n")
    else:
        model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=9, early_stopping_rounds=3)
        model.fit(table, target, eval_set=[(table, target / 2)], verbose=False).save_model(path)
        assert model.best_iteration < 5
    np.testing.assert_allclose(run(model=name).prediction.values.ravel(), model.predict(table), atol=1e-5)

    content = path.read_bytes()
    altered = re.sub(rb'(left_child=|"left_children":\[)-?\d+', rb"\g<1>90000000", content)
    path.write_bytes(content[:1500] if altered == content else altered)
    assert "is damaged" in refusal("run", "job.yaml", "--overwrite")
    path.write_bytes(pickle.dumps(model))
    assert "a pickle is never loaded" in refusal("run", "job.yaml", "--overwrite")


def test_an_unseeded_job_resumes_with_its_seed(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 2000)
    job = {"seed": None, "methods": "[PermutationImportance]"}
    write, calls = blocks._Writer.__call__, []

    def fail_after_one(*arguments):
        calls.append(None)
        if len(calls) > 1:
            raise OSError("The disk is full.")
        return write(*arguments)

    with monkeypatch.context() as patch, dask.config.set(scheduler="synchronous"):
        patch.setattr(blocks._Writer, "__call__", fail_after_one)
        assert command("run", write_job(**job)).exit_code == 1
    status = command("status", "job.yaml")
    assert status.exit_code == 1
    assert re.search(r"unfinished: 1 of \d+ blocks done, \d+ pending", status.output)
    assert "with --resume, or start afresh with --overwrite." in refusal("run", "job.yaml")
    assert "again with --resume." in refusal("report", "job.yaml")
    assert "--overwrite in place of --resume." in refusal("run", write_job(), "--resume")

    resumed = run("--resume", **job)
    assert command("status", "cube.zarr").exit_code == 0
    job["seed"] = json.loads(resumed.provenance)["seed"]
    xr.testing.assert_identical(resumed, run(output="whole.zarr", **job))


KILLED_AT_THE_SECOND_BLOCK = """
import os, signal, dask
from xaihydro_grid.cli import main
from xaihydro_grid.labels.area import known_weights
from xaihydro_grid.storage import blocks, sources

sources.CHUNK_BYTES, write = 2000, blocks._Writer.__call__

def write_or_die(self, *arguments):
    return os.kill(os.getpid(), signal.SIGKILL) if self.run.done() else write(self, *arguments)

blocks._Writer.__call__ = write_or_die
dask.config.set(scheduler="synchronous")
main(["run", "job.yaml"])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_unseeded_job_resumes_after_a_kill(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 2000)
    job = {"seed": None, "model": "DecisionTreeRegressor", "methods": "[PermutationImportance]"}
    assert "There is no cube" in refusal("status", write_job(**job))
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_SECOND_BLOCK], check=False)
    assert killed.returncode == -signal.SIGKILL
    status = command("status", "job.yaml")
    assert (status.exit_code, "unfinished: 1 of" in status.output) == (1, True)

    resumed = run("--resume", **job)
    assert command("status", "job.yaml").exit_code == 0
    job["seed"] = json.loads(resumed.provenance)["seed"]
    xr.testing.assert_identical(resumed, run(output="whole.zarr", **job))


@pytest.mark.parametrize(
    ("library", "model"),
    [("xgboost", "XGBRegressor"), ("lightgbm", "LGBMRegressor"), ("xgboost", "booster.json")],
)
def test_a_missing_extra_says_what_to_install(library, model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / "booster.json").write_text("{}")
    assert f"pip install {library}" in refusal("run", write_job(model=model))


def test_clusters_give_the_same_cube():
    expected = run()
    xr.testing.assert_identical(run("--workers", "2", output="workers.nc"), expected)
    with local_cluster(n_workers=1, processes=False, protocol="tcp") as cluster:
        xr.testing.assert_identical(
            run("--scheduler", cluster.scheduler_address, output="joined.nc"), expected
        )
        assert cluster.scheduler.n_tasks


def test_a_failed_figure_leaves_the_cube_and_the_other_figure(tmp_path, monkeypatch):
    monkeypatch.setattr(xg.plot, "map", lambda field, **options: 1 / 0)
    result = command("run", write_job(figures="true"))
    assert result.exit_code == 0
    assert "Skipped dominant_driver.png: ZeroDivisionError" in result.stderr
    assert [path.name for path in (tmp_path / "cube_figures").iterdir()] == ["hovmoller.png"]
    assert xg.open_cube("cube.zarr").shap.notnull().all()


def test_nothing_is_replaced_unasked(tmp_path):
    run()
    assert "replace it with --overwrite." in refusal("run", "job.yaml")
    (tmp_path / "cube.html").write_text("mine")
    assert "not a report" in refusal("report", "cube.zarr")
    assert "not a report" in refusal("run", write_job(report="true"), "--overwrite")
    assert (tmp_path / "cube.html").read_text() == "mine"
    (tmp_path / "cube.html").unlink()
    assert command("report", "job.yaml").exit_code == 0
    assert "already exists" in refusal("run", write_job(output="cube.nc", report="true"))
    assert "<html" in (tmp_path / "cube.html").read_text(encoding="utf-8")


def test_a_pattern_does_not_take_in_the_jobs_own_cube():
    job = {"data": "'*.nc'", "output": "cube.nc"}
    first = run(**job)
    xr.testing.assert_identical(run("--overwrite", **job), first)
    only_the_cube = write_job(data="'cu*.nc'", output="cube.nc")
    assert "matches only the job's own output" in refusal("run", only_the_cube, "--overwrite")


def test_cells_too_short_for_statistics_are_counted_in_words():
    job = write_job(methods="[SHAP, ALE]", where="{period: [2000-01, 2000-06]}")
    assert ": 0 cells explained, 12 too few samples." in command("run", job).output


@pytest.mark.parametrize("model", ["LinearRegression", "{estimator: Ridge, per: grid}"])
def test_check_estimates_and_writes_nothing(model, tmp_path):
    output = command("check", write_job(model=model, where="{mask: land}")).output
    assert re.search(
        r"about 6 to explain.*Time: +about \d.*Memory: +about \d.*Disk: +about \d.*is valid",
        output,
        re.DOTALL,
    )
    assert {path.name for path in tmp_path.iterdir()} == {"data.nc", "job.yaml"}
    assert "No cell can be explained" in refusal(
        "check", write_job(where="{mask: {variable: land, above: 5}}")
    )


def test_the_demo_keeps_a_figure_that_is_not_its_own(tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "hovmoller.png").write_text("mine")
    for _ in range(2):
        assert "already exists" in refusal("demo", "--out", ".")


def test_a_time_axis_of_plain_numbers_under_any_name(data):
    data.rename(time="step").assign_coords(step=np.arange(60)).to_netcdf("steps.nc")
    result = command("run", write_job(data="steps.nc", dim="step", period="[10, 49]", figures="true"))
    assert "Skipped" not in result.output
    assert xg.open_cube("cube.zarr").step.values.tolist() == list(range(10, 50))


def test_a_grid_with_no_latitude_gets_its_figures(data, tmp_path):
    metres = {"y": ("y", [3e3, 2e3, 1e3], {"units": "m"}), "x": ("x", [0, 1e3, 2e3, 3e3], {"units": "m"})}
    data.rename(lat="y", lon="x").assign_coords(metres).to_netcdf("projected.nc")
    run(data="projected.nc", figures="true")
    assert {path.stem for path in (tmp_path / "cube_figures").iterdir()} == {"dominant_driver", "hovmoller"}


def test_an_ensemble_gets_its_figures(data, tmp_path):
    data.expand_dims(member=[1, 2]).to_netcdf("members.nc")
    run(data="members.nc", figures="true")
    assert len(list((tmp_path / "cube_figures").iterdir())) == 2


def test_demo(tmp_path):
    result = command("demo")
    assert result.exit_code == 0, result.output
    folder = tmp_path / "xaihydro-demo"
    names = [
        "job.yaml",
        "data_catalog.yaml",
        "runoff.nc",
        "report.html",
        "dominant_driver.png",
        "hovmoller.png",
    ]
    assert {path.name for path in folder.rglob("*.*")} == set(names)
    truth = xg.Catalog(folder / "data_catalog.yaml").open("water_balance")
    found = xg.dominant_driver(xg.open_cube(folder / "runoff.nc"))
    assert (found == truth.true_driver).where(truth.true_margin > 0.2).mean() > 0.9

    edited = (folder / "job.yaml").read_text().replace("seed: 0", "seed: 1")
    (folder / "job.yaml").write_text(edited)
    assert "is kept" in refusal("demo")
    assert yaml.safe_load((folder / "job.yaml").read_text())["seed"] == 1


def test_a_job_groups_drivers_and_says_why_anomalies_cost_skill(data):
    data.assign(flow=data.flow + 9 * np.sin(data.time.dt.month / 2)).to_netcdf("seasonal.nc")
    job = write_job(
        data="seasonal.nc",
        predictors="{variables: [rain, heat], anomalies: true, drivers: {weather: [rain, heat]}}",
        methods="[Residuals, PermutationImportance: {groups: driver, conditional: true, repeats: 2}]",
    )
    assert "removed from rain and heat, but not from flow" in command("run", job).output
    with xg.open_cube("cube.zarr") as cube:
        assert cube.driver.values.tolist() == ["weather"]
