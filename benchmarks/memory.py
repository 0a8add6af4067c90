"""An LSTM of 64 units on 365 days of five forcings, beside captum.

python -m benchmarks.memory
"""

from functools import partial

import dask
import numpy as np
import torch
import xarray as xr
from captum.attr import IntegratedGradients, ShapleyValueSampling

import xaihydro_grid as xg
from tests.forcings import bucket, forcings

from .timing import timed

MEMORY, N_DAYS, PEER_WALKS = 365, 3650, 200


class LSTM(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = torch.nn.LSTM(5, 64, batch_first=True), torch.nn.Linear(64, 1)

    def forward(self, series):
        return self.head(self.lstm(series)[0])[..., 0]


def trained():
    """An untrained network is nearly additive, so this one learns a snow and soil model."""
    X = forcings(N_DAYS, 1).isel(cell=0)
    flow = torch.tensor(bucket(X.values[None])[0], dtype=torch.float32)
    weather = X.values[:, :3]
    noisy = (
        weather[:, 1:] + weather[:, 1:].std(axis=0) * np.random.default_rng(0).normal(size=(N_DAYS, 2)) / 2
    )
    rows = np.hstack([weather, noisy])
    rows = torch.tensor((rows - rows.mean(axis=0)) / rows.std(axis=0), dtype=torch.float32)
    torch.manual_seed(0)
    network = LSTM()
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(400):
        days = torch.randint(N_DAYS - 500, (16, 1)) + torch.arange(500)
        optimiser.zero_grad()
        (network(rows[days]) - flow[days] / flow.std())[:, 200:].square().mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    return network.eval(), xr.DataArray(rows.numpy(), {"time": X.time, "feature": list("abcde")})


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def windows(X, ends):
    return torch.tensor(X.values[ends[..., None] + np.arange(-MEMORY, 1)])


def shapley(network, X, rng):
    """captum gets a new donor for each walk, which is its cheapest way to a given error.

    Its walks are independent, so their variance tells how many it needs for ours.
    """
    model, days = xg.wrap(network, memory=MEMORY), rng.integers(MEMORY, N_DAYS, 48)
    truth = xg.explain(model, X, methods=[xg.SHAP(nsim=1000)], rng=1).shap.values
    seconds, cube = timed(xg.explain, model, X, methods=[xg.SHAP()], rng=0)
    ours, error = seconds / (N_DAYS - MEMORY), rms(cube.shap.values - truth) / rms(truth)

    sampler = ShapleyValueSampling(lambda series: network(series)[:, -1])
    walk = partial(sampler.attribute, windows(X, days), feature_mask=torch.arange(5)[None, None], n_samples=1)
    runs = [timed(walk, windows(X, rng.integers(MEMORY, N_DAYS, len(days)))) for _ in range(PEER_WALKS)]
    credits = np.array([answer[:, -1].numpy() for _, answer in runs])
    walks = credits.var(axis=0, ddof=1).mean() / rms((cube.shap.values - truth)[days]) ** 2
    theirs = walks * np.median([seconds for seconds, _ in runs]) / len(days)
    print(
        f"SHAP to an error of {error:.1%}: {ours * 1e3:.2f} ms a day against {theirs * 1e3:.0f} ms for "
        f"captum's {walks:.0f} walks, {theirs / ours:.0f} times faster. The mean of its {PEER_WALKS} is "
        f"{rms(credits.mean(axis=0) - truth[days]) / rms(truth[days]):.1%} from our values."
    )


def gradients(name, network, X):
    """captum gets the fewest steps that give our median completeness error. Its worst is then larger."""
    model = xg.wrap(network, memory=MEMORY)
    flow = model.predict(X)
    floods = flow >= flow.quantile(0.99)
    runs = [timed(xg.explain, model, X, methods=[xg.IntegratedGradients()], where=floods) for _ in range(2)]
    ours, cube = min(runs, key=lambda run: run[0])
    errors = abs(cube.integrated_gradients_error / (cube.prediction - cube.integrated_gradients_base))

    def last(series):
        return network(series)[:, -1]

    given = windows(X, np.flatnonzero(floods))
    baseline, peer = torch.tensor(X.values.mean(axis=0)).expand_as(given), IntegratedGradients(last)
    with torch.no_grad():
        change = last(given) - last(baseline)
    for steps in sorted({round(2 ** (k / 2)) for k in range(2, 19)}):
        theirs, credits = timed(
            peer.attribute, given, baseline, n_steps=steps, internal_batch_size=len(given)
        )
        if (missed := abs(credits.sum(dim=(1, 2)) / change - 1)).median() <= float(errors.median()):
            break
    print(
        f"Integrated gradients, {name}: {ours / len(given) * 1e3:.1f} ms a flood (errors: median "
        f"{errors.median():.2%}, worst {errors.max():.2%}) against {theirs / len(given) * 1e3:.1f} ms "
        f"for captum's {steps} steps ({missed.median():.2%}, {missed.max():.2%}), "
        f"{theirs / ours:.1f} times faster."
    )


if __name__ == "__main__":
    dask.config.set(scheduler="synchronous")
    torch.set_num_threads(1)
    network, X = trained()
    gradients("untrained", LSTM().eval(), X)
    gradients("trained", network, X)
    shapley(network, X, np.random.default_rng(0))
