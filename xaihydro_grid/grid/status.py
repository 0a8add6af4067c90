"""Why a cell has no results."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np
import xarray as xr

from .designs import REPLICATE


class Status(IntEnum):
    EXPLAINED = 0
    NO_DATA = 1
    TOO_FEW_SAMPLES = 2
    CONSTANT_TARGET = 3
    NOT_SELECTED = 4
    FAILED_FIT = 5


_REASONS = {
    Status.NO_DATA: "no time with every predictor and the target (is a variable empty, or a lag too long?)",
    Status.TOO_FEW_SAMPLES: "too few samples to fit or for statistics over time "
    "(see min_samples, cv, where, memory, and gap, which is as long as the longest lag)",
    Status.CONSTANT_TARGET: "a constant target",
    Status.NOT_SELECTED: "no usable row that where= selects",
    Status.FAILED_FIT: "a fit that came out constant, or far off the target's scale (do the estimator's "
    "penalties suit the target's units, and its leaves the number of rows?)",
}


def status_attrs() -> dict[str, Any]:
    return {
        "long_name": "status of the cell",
        "flag_values": np.array(list(Status), np.int8),
        "flag_meanings": " ".join(status.name.lower() for status in Status),
    }


def of_cells(status: xr.DataArray) -> xr.DataArray:
    """One status a cell, however many replicates it has: explained, if any of them is."""
    return status.min(REPLICATE, keep_attrs=True) if REPLICATE in status.dims else status


def require_explained(status: Any, results: Iterable[Any] = ()) -> None:
    """Refuse a run in which no cell got any result, saying why.

    A cell that is too short for one method may still have the ``results`` of another.
    """
    counts = np.bincount(np.asarray(status, int).ravel(), minlength=len(Status))
    if not counts[Status.EXPLAINED] and all(np.isnan(values).all() for values in results):
        reasons = "; ".join(
            f"{counts[kind]:,} with {reason}" for kind, reason in _REASONS.items() if counts[kind]
        )
        raise ValueError(f"No cell can be explained: {reasons}.")
