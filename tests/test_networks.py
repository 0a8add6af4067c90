"""PyTorch modules. These tests are skipped without it."""

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from forcings import MEMORY, WEIGHTS, filtered, forcings, linear
from support import local_cluster

import xaihydro_grid as xg

torch = pytest.importorskip("torch")
X = forcings(400).astype("f4")
SOME = X.time.isin(X.time[[60, 200, 399]])


class Filter(torch.nn.Module):
    def __init__(self, last):
        super().__init__()
        self.last, self.weights = last, torch.nn.Parameter(torch.tensor(WEIGHTS[None, :, ::-1].copy()))

    def forward(self, series):
        flow = torch.conv1d(torch.nn.functional.pad(series.mT, (MEMORY - 1, 0)), self.weights)[:, 0]
        return flow[:, -1] if self.last else flow


class LSTM(torch.nn.Module):
    """Its weights are large enough to bend it."""

    def __init__(self, gain=3, forget=0, last=False, **options):
        super().__init__()
        torch.manual_seed(0)
        self.lstm = torch.nn.LSTM(4, 8, **{"batch_first": True} | options)
        self.head = torch.nn.Sequential(
            torch.nn.Dropout(0.5), torch.nn.Linear(8 << self.lstm.bidirectional, 1)
        )
        self.register_buffer("scale", torch.tensor([5.0, 8, 1, 100]) / gain)
        self.lstm.bias_hh_l0.data[8:16] += forget
        self.last = last

    def forward(self, series):
        flow = self.head(self.lstm(series / self.scale)[0])
        return flow[:, -1] if self.last else flow


def gradients(module, memory=MEMORY, where=SOME, data=X, **options):
    methods = [xg.IntegratedGradients(**options)]
    return xg.explain(xg.wrap(module, memory=memory, units="mm"), data, methods=methods, where=where)


def completeness(cube):
    found = cube.integrated_gradients.sum(["feature", "lag"]) / (
        cube.prediction - cube.integrated_gradients_base
    )
    return float(abs(found - 1).max())


@pytest.mark.parametrize("last", [False, True])
def test_gradients_of_a_linear_filter_are_its_closed_form(last):
    cube = gradients(Filter(last), lags=[1, 2, 5, 900], baseline={"rain": 0}).isel(time=200, cell=1)
    baseline = X[:, 1].mean("time").values * [0, 1, 1, 1]
    each = WEIGHTS * (X.values[200 : 200 - MEMORY : -1, 1] - baseline).T
    np.testing.assert_array_equal(cube.lag, [0, 1, 2, 5])
    np.testing.assert_allclose(cube.integrated_gradients, np.add.reduceat(each, [0, 1, 2, 5], 1), atol=1e-4)
    np.testing.assert_allclose(cube.prediction, linear(X.values[None, :201, 1])[0, -1], rtol=1e-6)


def test_a_seasonal_baseline_credits_only_the_weather():
    data = forcings(3 * 365, 1)
    cube = gradients(Filter(False), data=data, where=data.time == data.time[500], lags=0, baseline="season")
    weather = data.groupby("time.dayofyear") - data.groupby("time.dayofyear").mean()
    expected = (WEIGHTS * weather.values[500 : 500 - MEMORY : -1, 0].T).sum(axis=1)
    np.testing.assert_allclose(cube.integrated_gradients[500, 0, :, 0], expected, atol=1e-8)


@pytest.mark.parametrize("gain", [0.3, 3, 10])
def test_gradients_agree_with_captum(gain):
    peer, module = pytest.importorskip("captum.attr"), LSTM(gain, last=True).eval()
    cube = gradients(module, lags=MEMORY).isel(cell=0)
    windows = torch.tensor(X.values[np.flatnonzero(SOME)[:, None] + np.arange(1 - MEMORY, 1), 0])
    baseline = torch.tensor(X.values[:, 0].mean(axis=0)).expand_as(windows)
    expected = peer.IntegratedGradients(module).attribute(windows, baseline, n_steps=300).numpy()
    missed = cube.integrated_gradients[SOME].values - expected[:, ::-1].swapaxes(1, 2)
    assert (np.linalg.norm(missed, axis=(1, 2)) < 0.01 * np.linalg.norm(expected, axis=(1, 2))).all()


@pytest.mark.parametrize("options", [{"gain": 30}, {"forget": 4}])
def test_gradients_add_up_to_the_prediction_however_sharp_or_long_the_memory(options):
    cube = gradients(LSTM(**options), memory=10, where=X.time > X.time[350])
    assert completeness(cube) < 0.01
    total = cube.integrated_gradients.sum(["feature", "lag"], skipna=False) + cube.integrated_gradients_base
    np.testing.assert_allclose(total + cube.integrated_gradients_error, cube.prediction, atol=1e-6)


def test_a_module_is_frozen_in_evaluation_mode_and_the_users_is_untouched():
    module = LSTM()
    model = xg.wrap(module, memory=MEMORY)
    assert module.training
    assert all(parameter.requires_grad for parameter in module.parameters())
    expected = module.eval()(torch.tensor(X.values[None, :, 0]))[0, MEMORY:, 0].detach()
    assert xg.wrap(module, memory=MEMORY).provenance == model.provenance
    module.lstm.weight_ih_l0.data *= 2
    assert xg.wrap(module, memory=MEMORY).provenance != model.provenance
    np.testing.assert_allclose(model.predict(X.astype("f8"))[MEMORY:, 0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "reason"), [({"bidirectional": True}, "looks ahead"), ({"batch_first": False}, "batch_first")]
)
def test_a_network_that_misreads_time_is_refused(options, reason):
    with pytest.raises(ValueError, match=reason):
        xg.wrap(LSTM(**options), memory=MEMORY).predict(X)


def test_a_module_without_memory_is_a_black_box():
    layer = torch.nn.Linear(4, 1)
    expected = (X[:50, 0] - X[:50, 0].mean("time")) * layer.weight.detach().numpy()[0]
    np.testing.assert_allclose(xg.explain(layer, X[:50, 0], methods=xg.SHAP()).shap, expected, atol=1e-4)


def test_a_cluster_gives_the_same_and_a_run_is_resumed(tmp_path):
    def cube(data):
        methods = [xg.SHAP(nsim=4), xg.IntegratedGradients()]
        return xg.explain(xg.wrap(LSTM(), memory=MEMORY), data, methods=methods, where=SOME, rng=0)

    with local_cluster(n_workers=1, threads_per_worker=2) as cluster, Client(cluster):
        xg.save(cube(X.chunk(cell=1)), tmp_path / "cube.zarr")
    xg.save(cube(X.chunk(cell=1)), tmp_path / "cube.zarr", resume=True)
    saved = xg.open_cube(tmp_path / "cube.zarr")
    for name in ("shap", "integrated_gradients"):
        xr.testing.assert_allclose(saved[name], cube(X)[name], atol=1e-5)


def test_the_lags_are_drawn_and_reported(tmp_path):
    cube = gradients(Filter(False), lags=[0, 1, 5])
    flood = cube.isel(time=200, cell=0)
    rain, warmth = xg.plot.lags(flood)
    np.testing.assert_allclose(warmth.get_ydata(), flood.integrated_gradients.sel(feature="warmth"))
    assert [label.get_text() for label in rain.axes.get_xticklabels()] == ["0", "1–4", "5+"]
    page = xg.report(cube, tmp_path / "report.html").read_text()
    assert "Integrated gradients by lag" in page
    assert "Sundararajan" in page


def test_drivers_are_ranked_by_gradients_summed_over_their_lags():
    cube = gradients(Filter(False), lags=3).assign(observed=lambda cube: cube.prediction)
    parts = X.copy(data=filtered((X - X.mean("time")).values.swapaxes(0, 1)).swapaxes(0, 1))[SOME]
    np.testing.assert_allclose(xg.by_driver(cube)[SOME], parts, atol=1e-3)
    sizes = abs(parts).mean("time")
    np.testing.assert_allclose(xg.driver_share(cube), sizes / sizes.sum("feature"), atol=1e-4)
    np.testing.assert_array_equal(xg.dominant_driver(cube), sizes.argmax("feature"))
    assert xg.dominant_driver(cube, by="skill").notnull().all()
    table = xg.event_table(cube, SOME)
    np.testing.assert_allclose(table.prediction, table["size"], atol=1e-3)


@pytest.mark.parametrize("last", [False, True])
def test_a_module_may_squeeze_away_a_batch_of_one(last):
    class Squeezed(Filter):
        def forward(self, series):
            return super().forward(series).squeeze()

    one = {"data": X[:, :1], "where": X.time == X.time[200]}
    xr.testing.assert_allclose(gradients(Squeezed(last), **one), gradients(Filter(last), **one))


def test_a_recurrent_module_is_refused_without_its_memory():
    with pytest.raises(ValueError, match="memory=365"):
        xg.wrap(LSTM()).predict(X)

    class OfLags(LSTM):
        def forward(self, rows):
            return super().forward(rows[:, None])[:, 0]

    assert xg.wrap(OfLags()).predict(X).notnull().all()
