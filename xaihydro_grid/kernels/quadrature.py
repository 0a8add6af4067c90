"""Integrate the parts of a function's slope along paths, with steps only where the function bends.

Over any piece of a path the parts must add up to the function's own change, which tells the error for free.
The pieces' errors are added without their signs, so that they cannot cancel by luck. The parts' errors can
cancel too, so halving a piece must also leave each part nearly as it was.
"""

from collections.abc import Callable

import numpy as np

from .batches import slices
from .jit import Array

#: Given some paths and the fraction of the way along each: the function's values, and its slope's parts.
Evaluate = Callable[[Array, Array], tuple[Array, Array]]

#: A function that jumps never converges. Its path stops at about this many pieces, none narrower than this.
MAX_PIECES, _NARROWEST = 512, 2.0**-20
_SIMPSON = np.array([1, 4, 1]) / 6
#: How much smaller an error is than the last refinement's change. For a smooth function it tends to 15.
_CONVERGENCE = 4
_PATHS_AT_ONCE = 256
#: Errors below this part of the values are the rounding of single precision.
_ROUNDING = 1e-6


def integrate_paths(evaluate: Evaluate, n_paths: int, tolerance: float) -> tuple[Array, Array]:
    """Each path's integrals, to within a part of the function's change, and its first value."""
    parts = [
        _simpson(evaluate, np.arange(n_paths)[part], tolerance) for part in slices(n_paths, _PATHS_AT_ONCE)
    ]
    integrals, firsts = map(np.concatenate, zip(*parts, strict=True))
    return integrals, firsts


def _simpson(evaluate: Evaluate, paths: Array, tolerance: float) -> tuple[Array, Array]:
    # Points are only ever added. A piece holds the numbers of its first, middle and last.
    owners, fractions = np.arange(len(paths)).repeat(3), np.tile([0, 0.5, 1], len(paths))
    values, slopes = evaluate(paths[owners], fractions)
    shape, slopes, pieces = (
        slopes.shape[1:],
        slopes.reshape(len(slopes), -1),
        np.arange(len(owners)).reshape(-1, 3),
    )

    def integrals(pieces: Array) -> Array:
        return np.ptp(fractions[pieces], axis=1, keepdims=True) * (_SIMPSON @ slopes[pieces])

    first, last, parts = values[pieces[:, 0]], values[pieces[:, 2]], integrals(pieces)
    rounding = _ROUNDING * (abs(first) + abs(last))
    allowed = np.maximum(tolerance * abs(last - first), rounding) + np.finfo(float).tiny
    doubts = np.linalg.norm(parts - slopes[pieces[:, 1]], axis=1) / _CONVERGENCE
    while True:
        owner, totals = owners[pieces[:, 0]], np.zeros((len(paths), slopes.shape[1]))
        np.add.at(totals, owner, parts)
        incomplete = abs(parts.sum(axis=1) - (values[pieces[:, 2]] - values[pieces[:, 0]])) / allowed[owner]
        allowed_doubt = tolerance / 2 * np.linalg.norm(totals, axis=1) + rounding + np.finfo(float).tiny
        errors = np.maximum(incomplete, doubts / allowed_doubt[owner])
        error, count = np.bincount(owner, errors), np.bincount(owner)
        split = ((error > 1) & (count < MAX_PIECES))[owner] & (errors >= (error / count)[owner])
        split &= np.ptp(fractions[pieces], axis=1) > _NARROWEST
        if not split.any():
            return totals.reshape(-1, *shape), first
        ends = pieces[split][:, [0, 1, 1, 2]].reshape(-1, 2)
        middles = len(owners) + np.arange(len(ends))
        owners, fractions = (
            np.append(owners, owners[ends[:, 0]]),
            np.append(fractions, fractions[ends].mean(axis=1)),
        )
        more = evaluate(paths[owners[middles]], fractions[middles])
        values, slopes = np.append(values, more[0]), np.vstack([slopes, more[1].reshape(len(ends), -1)])
        halves = np.column_stack([ends[:, 0], middles, ends[:, 1]])
        finer = integrals(halves)
        moved = np.linalg.norm(finer[::2] + finer[1::2] - parts[split], axis=1)
        doubts = np.append(doubts[~split], moved.repeat(2) / (2 * _CONVERGENCE))
        pieces, parts = np.vstack([pieces[~split], halves]), np.vstack([parts[~split], finer])
