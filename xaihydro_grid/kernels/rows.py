"""Sorting a block's rows into those that can be used and those that cannot."""

import numpy as np

from .jit import Array, kernel

#: No quantity is this large; the fill values of CMIP (1e20) and NetCDF (9.97e36) are.
HUGE = 1e19
_CUSTOMARY_FILLS = (-999.0, -999.9, -9999.0, -9999.9, -32767.0, -32768.0, -99999.0)


@kernel
def _is_fill(series: Array, lowest: float) -> bool:
    """Whether a series' lowest value is a customary fill value that stands apart from its data."""
    for fill in _CUSTOMARY_FILLS:
        if np.float32(lowest) == np.float32(fill):
            for value in series:  # noqa: SIM110  numba has no generator expressions
                if lowest < value < lowest / 2:
                    return False
            return True
    return False


@kernel
def find_fill_value(values: Array) -> tuple[int, float]:
    """The first cell of (cell, time) ``values`` with an undeclared fill value, and that value; or -1."""
    for cell in range(len(values)):
        lowest = highest = 0.0
        for value in values[cell]:
            if np.isfinite(value):
                lowest, highest = min(lowest, value), max(highest, value)
        if highest >= HUGE:
            return cell, highest
        if lowest <= -HUGE or _is_fill(values[cell], lowest):
            return cell, lowest
    return -1, 0.0


@kernel
def usable_rows(values: Array, wanted: Array, keep_partial: bool) -> tuple[Array, Array, Array, bool]:
    """Pack the (cell, time, feature) rows that have every feature, or with ``keep_partial`` any.

    Returns the rows, their times, where each cell's rows start, and whether any value could be a fill
    value. Infinite values become NaN. Cells that are not ``wanted`` get no rows.
    """
    n_cells, n_times, n_features = values.shape
    rows = np.empty((n_cells * n_times, n_features), values.dtype)
    times, starts = np.empty(n_cells * n_times, np.int64), np.zeros(n_cells + 1, np.int64)
    count, suspect = 0, False
    for cell in range(n_cells):
        for time in range(n_times if wanted[cell] else 0):
            if not keep_partial and np.isnan(values[cell, time, 0]):
                continue
            known = 0
            for feature in range(n_features):
                value = values[cell, time, feature]
                is_known = np.isfinite(value)
                rows[count, feature] = value if is_known else np.nan
                known += is_known
                suspect |= is_known & ((value <= max(_CUSTOMARY_FILLS)) | (value >= HUGE))
            times[count] = time
            count += known == n_features or (keep_partial and known > 0)
        starts[cell + 1] = count
    return rows[:count], times[:count], starts, suspect
