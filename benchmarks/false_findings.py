"""How often each test rejects at the 5% level: where there is nothing to find, and where there is.

python -m benchmarks.false_findings [trend | gaps | links | conditional | lags ...]
"""

import sys

import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

import xaihydro_grid as xg

MONTHS = pd.date_range("1981", periods=480, freq="MS")
MEASURES = ["pearson", "spearman", "src", "eta2", "delta", "beta_ks"]


def noises(count, time, n_cells, memory=0.0):
    """Independent red noises of unit variance."""
    shocks = np.random.default_rng(0).normal(size=(count, len(time) + 100, n_cells))
    values = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=1)[:, 100:]
    return [xr.DataArray(each, {"time": time, "cell": range(n_cells)}) for each in values]


def season(time):
    return xr.DataArray(np.sin(2 * np.pi * time.day_of_year / 365.25), {"time": time})


def rise(time):
    return xr.DataArray(np.linspace(0, 1, len(time)), {"time": time})


def rejected(p):
    return f"{float((p < 0.05).mean()):.1%}" if p.notnull().all() else f"{float(p.isnull().mean()):.0%} NaN"


def false_and_true(p):
    return f"{rejected(p.drop_sel(feature='real'))} / {rejected(p.sel(feature='real'))}"


def trend():
    yield (
        "Years",
        "No trend, ρ = 0",
        "0.3",
        "0.6",
        "0.8",
        "A rise of 2 σ, ρ = 0",
        "4 σ, ρ = 0",
        "4 σ, ρ = 0.6",
    )
    for n_years in (10, 20, 40):
        time = pd.date_range("1981", periods=n_years, freq="YS")
        cases = [(0, 0), (0, 0.3), (0, 0.6), (0, 0.8), (2, 0), (4, 0), (4, 0.6)]
        series = (noises(1, time, 400 if size else 2000, rho)[0] + size * rise(time) for size, rho in cases)
        yield n_years, *(rejected(xg.trend(each).p_value) for each in series)


def gaps():
    yield "Gaps", "No trend", "0.02 K a year"
    time = pd.date_range("1991", "2020-12-31")
    x = 3 * noises(1, time, 400)[0] + 10 * season(time - pd.Timedelta(days=106)).assign_coords(time=time)
    year, day = x.time.dt.year, x.time.dt.dayofyear
    for name, gap in {
        "None": year < 0,
        "1 to 17 January, for 15 years": (year < 2006) & (day <= 17),
        "A winter gap that shrinks from 60 to 30 days": day <= 60 - (year - 1991),
    }.items():
        yield (
            name,
            *(rejected(xg.trend((x + slope * (year - 1991)).where(~gap)).p_value) for slope in (0, 0.02)),
        )


def links():
    yield "Record", *(f"`{name}`" for name in MEASURES), "Permutation"
    years = range(2001, 2016)
    eight = pd.DatetimeIndex([day for y in years for day in pd.date_range(str(y), periods=46, freq="8D")])
    dekads = pd.DatetimeIndex(
        [pd.Timestamp(y, m, d) for y in years for m in range(1, 13) for d in (1, 11, 21)]
    )
    days = pd.date_range("2001", periods=730)
    for name, (time, cycle, drift, memory) in {
        "15 years of 8 days, season": (eight, 5, 0, 0),
        "15 years of 16 days, season": (eight[::2], 5, 0, 0),
        "15 years of dekads, season": (dekads, 5, 0, 0),
        "40 years of months, trend": (MONTHS, 0, 4, 0),
        "40 years of months, both, ρ = 0.8": (MONTHS, 5, 4, 0.8),
        "2 years of days, season, ρ = 0.95": (days, 5, 0, 0.95),
    }.items():
        shared = cycle * season(time) + drift * rise(time)
        real, rest, *decoys = noises(7, time, 150, memory)
        X = xg.predictors({"real": real + shared} | {f"x{k}": x + shared for k, x in enumerate(decoys)})
        y = 0.3 * real + np.sqrt(1 - 0.3**2) * rest + shared
        methods = [xg.Importance(MEASURES, shifts=50), xg.PermutationImportance()]
        cube = xg.explain(xg.fit(LinearRegression(), X, y), X, y, methods=methods, rng=0).compute()
        tests = [*(cube.importance_p.sel(measure=m) for m in MEASURES), cube.permutation_importance_p]
        yield name, *map(false_and_true, tests)


def conditional():
    yield "Real driver and decoy", "Model", "Plain", "Conditional"
    real, other, rest = noises(3, MONTHS, 300, 0.3)
    decoy, cycle = 0.9 * real + np.sqrt(1 - 0.9**2) * other, season(MONTHS)
    methods = [
        xg.PermutationImportance(repeats=5, name="plain"),
        xg.PermutationImportance(repeats=5, conditional=True),
    ]
    for name, pair in {
        "Normal": (real, decoy),
        "With a season": (real + 3 * cycle, decoy + cycle),
        "Rain, dry 76% of the time": [3 * (x - 0.7).clip(min=0) ** 2 for x in (real, decoy)],
    }.items():
        X, y = xg.predictors(dict(zip(("real", "decoy"), pair, strict=True))), pair[0] + rest
        for label, estimator in {
            "Linear": LinearRegression(),
            "Forest": xg.RandomForest(20, max_features=1, min_samples_leaf=5),
        }.items():
            cube = xg.explain(xg.fit(estimator, X, y, rng=0), X, y, methods=methods, rng=0).compute()
            yield name, label, false_and_true(cube.plain_p), false_and_true(cube.permutation_importance_p)


def lags():
    yield "The decoy's lags", "It leads by size", "It leads by skill"
    real, decoy, rest = noises(3, MONTHS, 400)
    for count in (0, 12, 24):
        X = xg.predictors({"real": real, "decoy": decoy}, lags={"decoy": list(range(1, count + 1))})
        y = 0.2 * real + rest
        cube = xg.explain(xg.fit(LinearRegression(), X, y), X, y, methods=[xg.SHAP()]).compute()
        yield count, *(f"{float((xg.dominant_driver(cube, by) == 1).mean()):.0%}" for by in ("size", "skill"))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (trend, gaps, links, conditional, lags)}
    for chosen in sys.argv[1:] or tables:
        for number, row in enumerate(tables[chosen]()):
            print("|", " | ".join(map(str, row)), "|" + f"\n|{'---|' * len(row)}" * (number == 0), flush=True)
        print()
