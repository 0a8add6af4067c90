"""The second-order accumulated local effect: what two features do together, beyond what each does alone."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..kernels.jit import Array
from .cell import Cell


class Axis(NamedTuple):
    """Where the rows lie among one feature's edges."""

    column: int
    #: The edges, without their padding.
    edges: Array
    #: Each row's upper edge, and how far the row lies below it, as a share of the bin.
    upper: Array
    below: Array
    #: The edges that the rows step to; 0 is no step. A class steps from the one before and to the next.
    steps: list[Array]
    widths: Array

    @classmethod
    def of(cls, rows: Array, column: int, edges: Array, upper: Array, is_class: bool) -> "Axis":
        edges = edges[~np.isnan(edges)]
        if is_class or len(edges) == 1:
            steps = [upper, (upper + 1) % len(edges)]
            return cls(column, edges, upper, np.zeros(len(upper)), steps, np.ones(len(edges) - 1))
        widths = np.diff(edges)
        return cls(
            column, edges, upper, (edges[upper] - rows[:, column]) / widths[upper - 1], [upper], widths
        )

    def read(self, table: Array, lines: Array) -> Array:
        """Each row's value on its line of a (line, edge) table, which is linear between the edges."""
        lower = np.maximum(self.upper - 1, 0)
        return (1 - self.below) * table[lines, self.upper] + self.below * table[lines, lower]


def pair_surface(cell: Cell, pool: Array, first: Axis, second: Axis) -> tuple[Array, Array]:
    """The surface at the edges, and the rows in the bin that ends at each. Both features must be known."""
    shape = len(first.edges), len(second.edges)
    sums, counts = np.zeros(shape), np.zeros(shape)
    for to_first, to_second in product(first.steps, second.steps):
        np.add.at(sums, (to_first, to_second), _differences(cell, pool, first, second, to_first, to_second))
        np.add.at(counts, (to_first, to_second), 1)
    surface = np.zeros(shape)
    if counts[1:, 1:].any():
        changes = _filled(sums[1:, 1:], counts[1:, 1:], np.outer(first.widths, second.widths))
        surface[1:, 1:] = changes.cumsum(axis=0).cumsum(axis=1)
        surface -= _alone(surface, first, second)[:, None] + _alone(surface.T, second, first)
        high, low = (second.read(surface, k) for k in (first.upper, np.maximum(first.upper - 1, 0)))
        surface -= np.mean(high + first.below * (low - high))
    rows = np.bincount(np.ravel_multi_index((first.upper, second.upper), shape), minlength=surface.size)
    return surface, rows.reshape(shape)


def _differences(
    cell: Cell, pool: Array, first: Axis, second: Axis, to_first: Array, to_second: Array
) -> Array:
    """How much more the second feature's step does at the first one's upper edge than at its lower."""

    def step_at(edge: Array) -> Array:
        rows = cell.X.copy()
        rows[:, first.column] = pool[edge, first.column]
        return cell.each_model(
            lambda model, index: model.predict_steps(
                rows[index], pool, to_second[index, None], [second.column]
            )
        )[:, 0]

    return step_at(to_first) - step_at(np.maximum(to_first - 1, 0))


def _filled(sums: Array, counts: Array, areas: Array) -> Array:
    """Each bin's mean difference. Empty bins take theirs from the bins around, working outwards.

    Quantile bins differ in size, so it is the difference per unit of area that is passed on.
    """
    known, around = counts > 0, np.ones((3, 3))
    changes = sums / np.maximum(counts, 1)
    while not known.all():
        change, area = (ndimage.convolve(each, around, mode="constant") for each in (changes, areas * known))
        reached = ~known & ndimage.binary_dilation(known, around)
        # A tree's step within a sliver of a bin, as among amounts of drizzle, must not be multiplied up.
        growth = np.minimum(areas[reached] / area[reached], 1)
        changes[reached] = change[reached] * growth
        known |= reached
    return changes


def _alone(surface: Array, own: Axis, other: Axis) -> Array:
    """The first-order effect that the surface itself has, along its first axis."""
    rises, size = np.diff(surface, axis=0, prepend=surface[:1]), len(surface)
    sums = sum(np.bincount(step, other.read(rises, step), size) for step in own.steps)
    counts = sum(np.bincount(step, minlength=size) for step in own.steps)
    return np.cumsum(np.where(counts > 0, sums / np.maximum(counts, 1), rises.mean(axis=1)))
