"""Why a cell has no results."""

from enum import IntEnum
from typing import Any

import numpy as np
import xarray as xr


class Status(IntEnum):
    EXPLAINED = 0
    NO_DATA = 1
    TOO_FEW_SAMPLES = 2
    CONSTANT_TARGET = 3
    NOT_SELECTED = 4


_REASONS = {
    Status.NO_DATA: "no time with every predictor and the target (is a variable empty, or a lag too long?)",
    Status.TOO_FEW_SAMPLES: "too few samples to fit or for statistics over time (see min_samples, cv, where)",
    Status.CONSTANT_TARGET: "a constant target",
    Status.NOT_SELECTED: "no usable row that where= selects",
}


def status_attrs() -> dict[str, Any]:
    return {
        "long_name": "status of the cell",
        "flag_values": np.array(list(Status), np.int8),
        "flag_meanings": " ".join(status.name.lower() for status in Status),
    }


def require_explained(status: xr.DataArray) -> None:
    """Refuse a run in which no cell got any result, saying why."""
    counts = np.bincount(np.asarray(status, int).ravel(), minlength=len(Status))
    if not counts[Status.EXPLAINED]:
        reasons = "; ".join(
            f"{counts[kind]:,} with {reason}" for kind, reason in _REASONS.items() if counts[kind]
        )
        raise ValueError(f"No cell can be explained: {reasons}.")
