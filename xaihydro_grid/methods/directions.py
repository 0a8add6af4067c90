"""Which way a region's cells respond to a feature. Opposite responses cancel in the region's own curve."""

import numpy as np

from ..kernels.jit import Array
from .base import Output
from .cell import Setup

DIRECTIONS = ("rising", "falling")
#: A response under this share of the mean size of the region's responses has no direction.
WEAK = 0.1


def direction_outputs(name: str, title: str, axes: dict[str, range], setup: Setup) -> list[Output]:
    """What a curve along ``axes`` gains over a region."""
    ways, split = {f"{name}_direction": DIRECTIONS}, ("feature", f"{name}_direction")
    what, rows = f"{title} by direction", "share of rows in the cells of a direction"
    return [
        Output(f"{name}_by_direction", (*split, *axes), what, setup.target_units, axes | ways, role="curve"),
        Output(f"{name}_direction_share", split, rows, "1", ways, role="curve"),
    ] * setup.pools_cells


def directions(responses: Array, weights: Array) -> Array:
    """1 or -1 for the sign of each cell's response, and 0 where it is weak."""
    return np.sign(responses) * (abs(responses) > WEAK * np.average(abs(responses), weights=weights))


def curves_by_direction(steps: Array, upper: Array, cells: Array, n_edges: int) -> tuple[Array, Array]:
    """One feature's ALE in the rising and falling cells, as (direction, edge), and their shares of rows.

    ``steps`` is each row's change across the bin that ends at ``upper``.
    """
    curves, shares = np.full((2, n_edges), np.nan), np.zeros(2)
    steps, cells, upper = steps[upper > 0], cells[upper > 0], upper[upper > 0]
    sizes = np.bincount(cells)
    # A static feature keeps each cell in one bin, so no cell shows a response of its own.
    if len(np.unique(cells * n_edges + upper)) == np.count_nonzero(sizes):
        return curves, shares
    signs = directions(np.bincount(cells, steps) / np.maximum(sizes, 1), sizes)[cells]
    for k, own in enumerate([signs > 0, signs < 0]):
        if own.any():
            counts = np.bincount(upper[own], minlength=n_edges)
            curve = np.cumsum(np.bincount(upper[own], steps[own], n_edges) / np.maximum(counts, 1))
            reached = slice(upper[own].min() - 1, upper[own].max() + 1)
            curves[k, reached] = curve[reached] - np.average(curve[1:] + curve[:-1], weights=counts[1:]) / 2
            shares[k] = own.mean()
    return curves, shares
