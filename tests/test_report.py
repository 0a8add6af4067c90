"""The HTML report: its statements against known answers, its one pass, and the page in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.linear_model import LinearRegression
from support import lagged_decoy, red_noise, season_of

import xaihydro_grid as xg
from xaihydro_grid.plot import tiles

pytestmark = pytest.mark.filterwarnings("error")
ODD_NAME = '<b id="odd">$\\rain$</b>'


@pytest.fixture(scope="module")
def inputs():
    """Rain drives the row at the equator and heat the one at 60°N, which has half its area.

    At 30°N the target is noise, or sea.
    """
    rng = np.random.default_rng(0)
    time = xr.date_range("2000", periods=96, freq="MS", calendar="360_day")
    coords = {"time": time, "lat": [0.0, 30.0, 60.0], "lon": [10.0, 20.0]}
    rain, heat, noise = (xr.DataArray(rng.normal(size=(96, 3, 2)), coords) for _ in range(3))
    drift = noise + np.arange(96)[:, None, None]  # which no fold can predict
    y = xr.where(rain.lat == 30, drift, xr.where(rain.lat == 0, rain, heat) + 0.1 * noise)
    y.loc[{"lat": 30, "lon": 20}] = np.nan
    return xg.predictors({ODD_NAME: rain, "heat": heat}), y.rename("flow").assign_attrs(units="mm d-1")


def explained(X, y, *methods, **options):
    return xg.explain(xg.fit(LinearRegression(), X, y, rng=7), X, y, methods=methods, rng=7, **options)


@pytest.fixture(scope="module")
def page(inputs, tmp_path_factory):
    methods = [
        *(xg.SHAP(), xg.SHAPInteractions(), xg.BreakDown(), xg.LIME(samples=100), xg.Residuals(), xg.ALE()),
        xg.PDP(points=4, pair=[ODD_NAME, "heat"]),
        xg.PermutationImportance(repeats=3, groups="driver"),
        xg.Importance(["pearson", "eta2"]),
    ]
    folder = tmp_path_factory.mktemp("report")
    xg.save(explained(*inputs, *methods), folder / "cube.zarr")
    return xg.report(folder / "cube.zarr", folder / "new folder" / "é.html")


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The text of a cube's report. Its figures are made but not rendered, which takes most of the time."""
    monkeypatch.setattr(FigureCanvasAgg, "print_png", lambda *args: None)
    return lambda cube, **options: text_of(xg.report(cube, tmp_path / "report.html", **options))


def text_of(path):
    body = path.read_text(encoding="utf-8").split("<body>")[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_it_leads_with_skill_and_drivers_by_area(page):
    text = text_of(page)
    areas = 2 + np.cos(np.radians(30)) + 1
    assert f"has skill (NSE above 0) in {3 / areas:.0%} of the area" in text
    assert f"The dominant driver of flow is {ODD_NAME} in 67% of the area with skill, then heat (33%)" in text
    assert f"significantly for {ODD_NAME} in 67% of the area with skill and heat in 33%" in text
    assert re.findall("<h2>(.*)</h2>", page.read_text(encoding="utf-8")) == [
        *("Skill", "Drivers", "Seasons", "Through the record", "Effects", "Permutation importance"),
        *("Single predictions", "Residuals", "Importance measures", "Methods"),
    ]
    assert not plt.get_fignums()


def test_the_methods_paragraph_covers_the_checklist(page):
    methods, references = text_of(page).split("We related")[1].split("References")
    for item in ("computed exactly", "ALE and partial dependence are both sound", "local R² averaged 1.00"):
        assert item in methods
    for item in (
        "3 repeats",
        "residuals are shown",
        "seed was 7",
        "5 folds of two blocks of time",
        "2000-01 to 2007-12",
    ):
        assert item in methods
    cited = re.findall(r"[(;] ?(\w+)[^(;]*?, (\d{4})(?=[;)])", methods)
    assert len(set(cited)) >= 12
    for author, year in cited:
        assert re.search(rf"{author}, [^(]*\({year}\)", references)


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_in_a_browser_at_desktop_and_phone_widths(page, tmp_path):
    frames = "".join(
        f'<iframe width={width} srcdoc="{html.escape(page.read_text("utf-8"))}"></iframe>'
        for width in (1200, 360)
    )
    script = """onload = () => document.body.textContent = JSON.stringify(
      Array.from(frames, ({document: d}) => ({
        overflow: d.documentElement.scrollWidth - d.documentElement.clientWidth,
        drawn: [...d.images].map(i => i.naturalWidth > 0 && i.alt > "" && i.src.startsWith("data:")),
        abreast: d.images[0].x < d.images[1].x,
        foreign: d.querySelectorAll("#odd, script, [href^=http]").length,
        deadLinks: [...d.links].filter(link => !d.querySelector(link.getAttribute("href"))).length,
    })))"""
    probe = tmp_path / "probe.html"
    probe.write_text(f'<meta charset="utf-8"><script>{script}</script>{frames}', encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", probe.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    desktop, phone = json.loads(re.search("<body>(.*)</body>", shown)[1])
    for view in (desktop, phone):
        assert (view["overflow"], view["foreign"], view["deadLinks"]) == (0, 0, 0)
        assert len(view["drawn"]) > 20
        assert all(view["drawn"])
    assert (desktop["abreast"], phone["abreast"]) == (True, False)


def test_each_chunk_is_read_once_and_the_pieces_change_nothing(inputs, read, monkeypatch):
    cube = explained(*inputs, xg.SHAP(background="season"), xg.Residuals())
    whole, reads = read(cube), Counter()

    def counted(values, name, block_id=None):
        reads[name, block_id] += 1
        return values

    lazy = cube.copy()
    for name, values in cube.chunk(lat=1, lon=1).items():
        lazy[name] = values.variable.copy(data=values.data.map_blocks(counted, name, meta=values.data._meta))
    monkeypatch.setattr(tiles, "TILE_BYTES", cube.nbytes // 6)
    assert read(lazy) == whole
    assert set(reads.values()) == {1}
    assert "why a time is unusual for its month" in whole


def test_catchments_without_positions_or_dates(inputs, read):
    X, y = (
        a.stack(basin=["lat", "lon"]).drop_vars(["basin", "lat", "lon"]).assign_coords(time=range(96))
        for a in inputs
    )
    text = read(explained(X, y, xg.SHAP(), xg.Residuals()))
    assert "in 80% of the cells" in text
    assert "All cells count equally" in text


def test_one_selected_time_and_a_time_axis_of_any_name(inputs, read):
    cube = explained(*(array.isel(lat=0, lon=0) for array in inputs), xg.SHAP())
    assert "for 2000-04-01." in read(cube.isel(time=3))
    assert "for 0 to 95." in read(cube.rename(time="step").assign_coords(step=range(96)))


def test_members_are_averaged_on_maps(inputs, read):
    X, y = (array.expand_dims(member=["a", "b"]) for array in inputs)
    text = read(explained(X, y, xg.PermutationImportance(repeats=2)))
    assert "means over 'member'" in text
    assert "Skill was not measured" in text


def test_one_cell_without_skill(inputs, read):
    text = read(
        explained(*(array.isel(lat=1, lon=0) for array in inputs), xg.SHAP(), xg.Residuals(), xg.ALE())
    )
    assert "30°N, 10°E" in text
    assert "describes the model, not flow" in text


def test_measures_without_a_model(inputs, read):
    X, y = (array.isel(lat=[2]) for array in inputs)
    text = read(xg.explain(None, X, y, methods=[xg.Importance(["spearman", "eta2"])]))
    assert "heat ranks first" in text
    assert "No model was fitted" in text


def test_pooled_statistics_are_stated_for_a_model_from_elsewhere(inputs, read):
    cube = xg.explain(lambda rows: rows[:, 0], *inputs, methods=[xg.Residuals()], per="grid")
    text = read(cube)
    assert "skill were taken over the rows of the grid, with jackknife errors" in text
    assert "every row had the same weight" in text


def test_sampled_shap_of_one_row_states_nsim(inputs, read):
    X = xg.predictors({f"x{k}": inputs[0].isel(feature=0, drop=True) ** k for k in range(1, 6)})
    model = xg.wrap(lambda rows: rows.max(axis=1))
    text = read(xg.explain(model, X, methods=[xg.SHAP(nsim=2)], where=(X.time == X.time[3]) & (X.lat == 0)))
    assert "nsim = 2 antithetic pairs" in text
    assert "not selected (4)" in text


def test_only_a_report_is_ever_replaced(inputs, read, tmp_path, no_compute):
    cube = explained(*(array.isel(lat=0, lon=0) for array in inputs), xg.ALE())
    assert read(cube, title="first") != read(cube, title="second")
    thesis = tmp_path / "thesis.html"
    thesis.write_text("<p>mine</p>")
    with no_compute(), pytest.raises(FileExistsError, match="not a report"):
        xg.report(cube.chunk(), thesis)
    with pytest.raises(ValueError, match=r"\.html"):
        xg.report(cube, tmp_path / "cube.nc")
    with pytest.raises(ValueError, match="not a cube"):
        xg.report(cube.drop_attrs(), tmp_path / "other.html")
    assert thesis.read_text() == "<p>mine</p>"
    assert {path.name for path in tmp_path.iterdir()} == {"thesis.html", "report.html"}


def test_no_leader_is_named_that_the_target_does_not_bear_out(read):
    X, y = lagged_decoy(20)
    text = read(explained(X, y, xg.SHAP()))
    assert "No dominant driver is named" in text
    assert "The leader by skill is real in" in text
    assert "is decoy" not in text
    unchecked = read(xg.explain(xg.fit(LinearRegression(), X[:, 0], y[:, 0]), X[:, 0], methods=xg.SHAP()))
    assert "by size alone: the cube has no target" in unchecked


def test_persistent_noise_has_no_leader_and_a_persistent_driver_has(read):
    rng, time = np.random.default_rng(0), xr.date_range("1981", periods=480, freq="MS")
    rain, heat, wind, noise = (red_noise(rng, time, 100, 0.95) for _ in range(4))
    X = xg.predictors({"rain": rain, "heat": heat, "wind": wind})
    undecided = re.search(r"In (\d+)% of the cells, the driver with", read(explained(X, noise, xg.SHAP())))
    assert int(undecided[1]) >= 88
    assert re.search(r"target is rain in (9\d|100)%", read(explained(X, rain + noise, xg.SHAP())))


@pytest.fixture(scope="module")
def basin():
    rng, time = np.random.default_rng(0), xr.date_range("2001", periods=3000)
    rain, noise = (red_noise(rng, time, 2) for _ in range(2))
    return rain, (rain + 0.6 * noise).rename("flow")


@pytest.mark.parametrize("quantile", [0.99, 0.999])
def test_floods_are_explained_but_the_whole_record_is_judged(quantile, basin, read):
    X, y = xg.predictors({"rain": basin[0]}), basin[1]
    floods = explained(X, y, xg.SHAP(), xg.Residuals(), where=xg.events(y, quantile=quantile, gap=0))
    np.testing.assert_allclose(floods.record_skill, explained(X, y, xg.Residuals()).skill)
    assert not (floods.skill.sel(metric="nse") > 0).any()
    text = read(floods)
    assert "has skill (NSE above 0) in all of the cells" in text
    assert f"high flow”. That is {round(3000 * (1 - quantile))} of 3,000 time steps" in text


def test_static_and_grouped_predictors_are_called_what_they_are(basin, read):
    rain, y = basin
    X = xg.predictors(
        {"rain": rain, "melt": rain**2, "clay": 1.0 + rain.cell}, drivers={"water": ["rain", "melt"]}
    )
    text = read(explained(X, y, xg.PermutationImportance(repeats=2, conditional=True)))
    assert "clay never changes within a cell" in text
    assert "clay in none" not in text
    assert "beyond season and trend given the other predictors" in text
    text = read(explained(X[:, 0], y[:, 0], xg.SHAP()))
    assert "clay never changes within a cell" in text
    assert "counted as one driver: water (rain, melt)" in text


def test_anomalies_beside_a_seasonal_target_are_said_to_cost_skill(basin, read):
    rain, y = (each[:, 0] + 3 * season_of(each.indexes["time"])[:, 0] for each in basin)
    X = xg.predictors({"rain": rain}, anomalies=True)
    text = read(explained(X, y, xg.Residuals()))
    assert re.search(r"removed from rain, but not from flow, where it makes up 7\d% of the variance", text)
    assert "positive where the model is too high" in text
    assert "but not from flow" not in read(explained(X, xg.anomalies(y), xg.Residuals()))


def test_a_fit_without_folds_is_not_said_to_have_seen_what_it_has_not(basin, read):
    X, y = xg.predictors({"rain": basin[0]}), basin[1]
    model = xg.fit(LinearRegression(), X[:1000, :1], y[:1000, :1], per="grid", cv=None)
    elsewhere, later = (
        read(xg.explain(model, X[times, 1], y[times, 1], methods=[xg.Residuals()]))
        for times in (slice(1000), slice(1000, None))
    )
    assert "flatter the model wherever and whenever it trained" in elsewhere
    assert "training data" not in elsewhere
    assert "Scores are for times outside the training period" in later


def test_anomalies_get_no_scores_that_divide_by_their_mean(basin, read):
    rain, y = (each[:800, 0] for each in basin)
    X, y = xg.predictors({"rain": rain}, anomalies=True), xg.anomalies(y)
    cube = explained(X, y, xg.Residuals(), xg.SHAP(), xg.SHAP(conditional=True, nsim=2, name="second"))
    assert cube.metric[cube.skill.isnull()].values.tolist() == ["kge", "pbias"]
    text = read(cube)
    assert "KGE" not in text
    assert "The seasonal cycle was removed from rain and flow" in text
    assert "is not drawn. Conditional SHAP values" in text
    with pytest.raises(ValueError, match="KGE divides by the mean"):
        explained(X, y, xg.PermutationImportance("kge"))


def test_groups_in_causal_order_are_drawn_and_described(basin, read):
    rain, y = (each[:400, 0] for each in basin)
    X = xg.predictors({"rain": rain, "melt": rain**2, "soil": y.shift(time=1)})
    groups = {"water": ["rain", "melt"]}
    shap = xg.SHAP(nsim=4, groups=groups, conditional=True, order=[["water"]])
    text = read(explained(X, y, shap, xg.PermutationImportance(repeats=2, groups=groups, name="shuffled")))
    assert "Not drawn" not in text
    assert "The strongest is water" in text
    assert "assumed causal order" in text
    assert text.count("each group (water: rain, melt)") == 2
