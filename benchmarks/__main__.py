"""Run us beside the peers, check that the answers agree, and print the ratios.

python -m benchmarks [headline | width | black-box | compile | NAME ...] [--plot FILE]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings

import dask
import numpy as np

from . import black_box
from .conditional import CONDITIONAL
from .timing import best_time, timed
from .workloads import HEADLINE, WIDTH


def race(name, what, floor, make):
    """Print one row of the table. Return our ratio to the fastest peer, and whether all is well."""
    work = make()
    work.ours()  # compiles, or loads the compiled kernels
    ours, answer = best_time(work.ours)
    times, gaps = {}, []
    for peer, run in work.peers.items():
        times[peer], theirs = best_time(run)
        if peer not in work.unlike:
            a, b = work.compared(answer), work.compared(theirs)
            gaps.append(np.sqrt(np.mean((a - b) ** 2) / np.mean(b**2)))
    fastest = min(times, key=times.get)
    ratio, agrees = times[fastest] / ours, max(gaps) <= work.tolerance
    verdict = "DISAGREES" if not agrees else "" if ratio >= floor else f"BELOW {floor}×"
    ours, theirs = (f"{float(f'{seconds / work.rows * 1e6:.3g}'):,g}" for seconds in (ours, times[fastest]))
    row = [
        name,
        what,
        f"{work.rows:,}",
        ours,
        f"{fastest} {theirs}",
        f"{ratio:.1f}×",
    ]
    print("|", " | ".join([*row, f"{max(gaps):.0e} {verdict}".strip()]), "|", flush=True)
    return ratio, agrees and ratio >= floor


def compile_time():
    """The demo's first run, which compiles its kernels, against its second."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-m", "xaihydro_grid", "demo", "--out"]
        cold, warm = (
            timed(
                lambda k=k: subprocess.run(
                    [*command, f"{folder}/{k}"], env=environment, check=True, capture_output=True
                )
            )[0]
            for k in range(2)
        )
    print(
        f"\nThe demo takes {cold:.0f} s at first and {warm:.0f} s after: {cold - warm:.0f} s of compilation."
    )


def plot(ratios, path):
    from matplotlib.figure import Figure

    names = [name for name in HEADLINE if name in ratios]
    ax = Figure(figsize=(8, 4.6), layout="constrained").subplots()
    labels = [f"{name}. {HEADLINE[name][0]}" for name in names]
    ax.barh(labels, [ratios[name] for name in names], color="#4477aa", height=0.6)
    for label, name in zip(labels, names, strict=True):
        ax.annotate(f"{ratios[name]:.0f}×", (1.1, label), color="white", va="center", weight="bold")
    ax.set(xscale="log", xlim=(1, None), xlabel="times faster than the fastest peer, on one thread")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(path, dpi=110)


def main():
    workloads, sets = (
        HEADLINE | WIDTH | CONDITIONAL,
        {"headline": [*HEADLINE, "black-box", "compile"], "width": [*WIDTH, *CONDITIONAL]},
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["headline"], help=", ".join([*sets, *workloads]))
    parser.add_argument("--plot", help="draw the headline ratios in this file")
    arguments = parser.parse_args()
    names = [name for given in arguments.names for name in sets.get(given, [given])]
    warnings.simplefilter("ignore")
    dask.config.set(scheduler="synchronous")

    print("| | Work | Rows | Ours, µs a row | Fastest peer, µs a row | Ratio | Difference |")
    print("|---|---|--:|--:|--:|--:|--:|")
    results = {name: race(name, *workloads[name]) for name in names if name not in ("black-box", "compile")}
    all_well = all(well for _, well in results.values())
    if "black-box" in names:
        all_well &= black_box.compare()
    if "compile" in names:
        compile_time()
    if arguments.plot:
        plot({name: ratio for name, (ratio, _) in results.items()}, arguments.plot)
    sys.exit(not all_well)


main()
