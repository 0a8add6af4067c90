"""Black-box SHAP: the model rows that it takes to match the error of shap's Permutation explainer."""

import numpy as np
import xarray as xr
from sklearn.neural_network import MLPRegressor

import xaihydro_grid as xg

from . import peers
from .data import grid, table

FLOOR, AIM = 10, 30
#: The rows of the cell, which are also its background, and those of them on which errors are measured.
N_ROWS, N_CHECKED = 1000, 20


def compare():
    network = MLPRegressor(hidden_layer_sizes=(64, 32), max_iter=60, random_state=0).fit(*table(20_000))
    X = grid(1, N_ROWS)[0].isel(cell=0).astype(float)
    checked, calls = xr.DataArray(np.arange(N_ROWS) < N_CHECKED, {"time": X.time}), []

    def predict(rows):
        calls.append(len(rows))
        return network.predict(rows)

    def error(values):
        return np.sqrt(np.mean((values[:N_CHECKED] - exact) ** 2) / np.mean(exact**2))

    exact = xg.explain(predict, X, methods=[xg.SHAP(nsim="exact")], where=checked).shap.values[:N_CHECKED]
    calls.clear()
    their_error = error(peers.shap_permutation(predict, X.values[:N_CHECKED], X.values, n_pairs=1))
    their_rows = sum(calls) / N_CHECKED
    print(f"\nBlack box: shap has an error of {their_error:.3f} for {their_rows:,.0f} model rows a row.")
    for nsim in (10, 15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 150, 200):
        calls.clear()
        errors = [
            error(xg.explain(predict, X, methods=[xg.SHAP(nsim=nsim)], rng=seed).shap.values)
            for seed in range(8)
        ]
        our_error, our_rows = np.sqrt(np.mean(np.square(errors))), sum(calls) / len(errors) / N_ROWS
        if our_error <= their_error:
            break
    ratio = their_rows / our_rows
    print(
        f"We have {our_error:.3f} for {our_rows:,.0f} (nsim={nsim}): {ratio:.1f}× fewer; "
        f"floor {FLOOR}×, aim {AIM}×."
    )
    return bool(our_error <= their_error and ratio >= FLOOR)
