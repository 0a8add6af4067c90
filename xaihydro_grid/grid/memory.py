"""Refuse a pooled fit that would not fit in memory, before its rows are gathered."""

import sys
from typing import Any

import dask
import numpy as np
import psutil
from dask.utils import format_bytes

from .inputs import Inputs

MAX_POOLED_VALUES = 2 * 10**9


def require_room(inputs: Inputs, share: float, copies: float, n_folds: int) -> Any:
    """Raise now, or return a lazy check that must run first: only the target tells how many rows there are.

    The largest region has this ``share`` of the cells. The fit of one fold holds ``copies`` of its rows.
    """
    X, y = inputs.X, inputs.y
    assert y is not None
    if share * X.size > MAX_POOLED_VALUES:
        raise ValueError(
            f"A pooled fit would gather {share * X.size:,.0f} values; the limit is {MAX_POOLED_VALUES:,}. "
            "Fit on a subset of the cells, and explain them all."
        )
    features = X.sizes["feature"] * X.dtype.itemsize
    room, threads = _worker()
    row_bytes = features + y.dtype.itemsize + 2 + min(threads, n_folds) * copies * (features + 12)
    n_rows = X.size // X.sizes["feature"]
    if share * n_rows * row_bytes <= room:
        return None
    known = np.minimum(np.isfinite(y.data).sum() * (n_rows // y.size), round(share * n_rows))
    return (
        _refuse(known, row_bytes, room)
        if y.chunks is None
        else dask.delayed(_refuse, pure=True)(known, row_bytes, room)
    )


def _refuse(n_rows: int, row_bytes: float, room: int) -> None:
    if n_rows * row_bytes > room:
        raise ValueError(
            f"A pooled fit of {n_rows:,} rows needs about {format_bytes(int(n_rows * row_bytes))} of memory "
            f"on one worker, which has {format_bytes(room)}. "
            "Fit on a subset of the cells, and explain them all."
        )


def _worker() -> tuple[int, int]:
    """The memory and the threads of the place where the fit would run."""
    import distributed  # slow to import

    try:
        workers = distributed.get_client().scheduler_info().get("workers", {}).values()
    except ValueError:  # no client
        room = min(psutil.virtual_memory().available, distributed.system.MEMORY_LIMIT)  # a container's limit
        return room, dask.config.get("num_workers", None) or dask.system.CPU_COUNT
    # A cluster may have no workers yet, or no limit.
    return max(((w["memory_limit"] or sys.maxsize, w["nthreads"]) for w in workers), default=(sys.maxsize, 1))
