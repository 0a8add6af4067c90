"""Run the virtual experiment, and print its time and its tables as Markdown.

python benchmarks/virtual_experiment.py [--simulations 100] [--workers 2]
"""

import argparse
import time

import dask
import xarray as xr
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

import xaihydro_grid as xg

LENGTHS = (100, 1000, 10_000)


def run(n: int, simulations: int) -> xr.DataArray:
    """The mean score of each measure in each case."""
    experiment = xg.datasets.virtual_experiment(n=n, simulations=simulations)
    model = xg.fit(LinearRegression(), experiment.X, experiment.y, rng=0)
    cube = xg.explain(model, experiment.X, experiment.y, methods=[xg.Importance()], rng=0)
    return xg.datasets.experiment_score(cube.compute(), experiment).mean("simulation")


def markdown(columns: dict[str, xr.DataArray]) -> str:
    """One row a measure, the best in the first column first."""
    first = next(iter(columns.values()))
    lines = [f"| Measure | {' | '.join(columns)} |", "|---|" + "--:|" * len(columns)]
    for measure in first.sortby(-first).measure.values:
        scores = (f"{float(column.sel(measure=measure)):.3f}" for column in columns.values())
        lines.append(f"| `{measure}` | {' | '.join(scores)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2, help="threads")
    options = parser.parse_args()

    start, results = time.perf_counter(), []
    with dask.config.set(num_workers=options.workers), threadpool_limits(1):
        for n in LENGTHS:
            results.append(run(n, options.simulations).expand_dims(n=[n]))
            print(f"N = {n:,} done after {time.perf_counter() - start:.0f} s", flush=True)
    scores = xr.concat(results, "n")

    def mean(chosen: xr.DataArray | bool = True) -> xr.DataArray:
        return scores.where(chosen).mean(["n", "case"])

    by_length = {"All": mean()} | {f"N = {n:,}": mean(scores.n == n) for n in LENGTHS}
    by_case = {
        "Independent": mean((scores.correlation == 0) & (scores.autocorrelation == 0)),
        "Correlation 0.5": mean((scores.correlation == 0.5) & (scores.autocorrelation == 0)),
        "Correlation 0.9": mean(scores.correlation == 0.9),
        "Autocorrelation 0.9": mean((scores.correlation == 0) & (scores.autocorrelation == 0.9)),
        "Lognormal": mean(scores.distribution == "lognormal"),
        "Noise 0.5": mean(scores.noise == 0.5),
    }
    print(f"\n{markdown(by_length | by_case)}")
    print(
        f"\n{scores.sizes['case']} cases, {options.simulations} simulations each: "
        f"{time.perf_counter() - start:.0f} s on {options.workers} threads."
    )


if __name__ == "__main__":
    main()
