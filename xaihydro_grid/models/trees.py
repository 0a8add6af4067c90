"""A sum of trees: the one form that every tree library is read into, and the choice of its kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from ..kernels.batches import slices
from ..kernels.jit import Array
from ..kernels.shapley import pairs as shap_pairs
from ..kernels.shapley import tables as shap_tables
from ..kernels.shapley.fragments import cut_fragments
from ..kernels.shapley.partners import Partners
from ..kernels.shapley.sweep import ranges
from ..kernels.shapley.sweep import run as sweep
from ..kernels.trees import bits as tree_bits
from ..kernels.trees import means as tree_means
from ..kernels.trees import replaced as tree_replaced
from ..kernels.trees import steps as tree_steps
from ..kernels.trees import structure
from ..kernels.trees import walk as tree_walk
from ..kernels.trees.conditions import MAX_BITS
from ..kernels.trees.row_sets import SET_ROWS
from ..kernels.trees.structure import Coding, Paths, Trees
from ..kernels.vectors import WIDTH
from .base import FEW_ROWS, NO_MISSING, Background, Groups, Predictor, Traits

_MAX_SET_BYTES = 2**28
#: From this many leaves a tree, a few rows reach so few of them that tables are a waste.
_HUGE_TREE = 2000
_ROWS_AT_ONCE = 4096
_NO_FOCUS = -1
#: On up to so many rows, fusing the leaves of shallow trees gains nothing over a sweep.
_FEW_TO_FUSE = 1200
#: The rows for each node of a tree at which sets of rows break even: in predicting, and in summing steps.
_SETS_TO_PREDICT, _SETS_TO_STEP = 0.4, 0.75
#: The most leaves a tree for which replacing features leaf by leaf can pay.
_MOST_TO_VISIT = 1500


@dataclass(frozen=True, eq=False)
class TreeSum(Predictor):
    trees: Trees
    coding: Coding
    intercept: float
    #: False if the library's own ``predict`` refuses NaN.
    routes_missing: bool = True

    @property
    def traits(self) -> Traits:
        return Traits("trees", categorical=tuple(np.flatnonzero(self.coding.categorical).tolist()))

    @property
    def _is_huge(self) -> bool:
        return self._leaves_a_tree > _HUGE_TREE

    @property
    def _leaves_a_tree(self) -> float:
        return len(self.trees.nodes) / (len(self.trees.starts) - 1) / 2

    @cached_property
    def _most_leaves(self) -> int:
        return int((self.trees.starts[1:] - self.trees.starts[:-1]).max()) // 2 + 1

    @cached_property
    def _first_codes(self) -> Array:
        """Where each feature's codes start when all are numbered through, and then their number."""
        return self.coding.starts + 2 * np.arange(len(self.coding.starts))

    def encode(self, rows: Array) -> Array:
        """The rows' codes, as (feature, row)."""
        codes = encode(rows, self.coding)
        if not self.routes_missing and not codes.all():
            raise ValueError(NO_MISSING)
        return codes

    def predict(self, rows: Array) -> Array:
        codes = self.encode(rows)
        if self._sets_pay(len(rows), _SETS_TO_PREDICT) and self._most_leaves <= 2**16:
            return self.intercept + tree_bits.predict(self.trees, self._first_codes, codes, self._most_leaves)
        return self.intercept + tree_walk.predict(self.trees, codes.T.copy())

    def predict_replaced(self, rows: Array, pool: Array, donors: Array, groups: Groups) -> Array:
        result = np.empty((len(rows), donors.shape[1], len(groups)))
        codes, others = self.encode(rows), self.encode(pool)
        work = np.array(donors, np.int32, order="C"), _group_of(groups, rows.shape[1]), result
        if self._leaves_pay(*donors.shape[:2]):
            tree_replaced.predict_replaced(self.trees, codes, others, *work)
        else:
            tree_walk.predict_replaced(self.trees, codes.T.copy(), others.T.copy(), *work)
        result += self.intercept
        return result

    def _leaves_pay(self, n_rows: int, n_alternatives: int) -> bool:
        """Whether visiting every leaf with sets of rows is quicker than walking each row's alternatives."""
        leaves = self._leaves_a_tree
        is_allowed = not len(self.trees.sets) and len(self.trees.nodes) <= tree_replaced.MAX_NODES
        return (
            is_allowed
            and leaves <= _MOST_TO_VISIT
            and n_rows * (min(n_alternatives, 21) + 8) > 12 * (leaves + 40)
        )

    def sum_steps(self, rows: Array, pool: Array, upper: Array, columns: Sequence[int]) -> Array:
        if len(pool) > tree_steps.MAX_VALUES or not self._sets_pay(len(rows), _SETS_TO_STEP):
            return super().sum_steps(rows, pool, upper, columns)
        codes, values, paths = self.encode(rows), self.encode(pool), structure.trace_paths(self.trees.nodes)
        steps = np.zeros_like(codes)
        steps[columns] = upper.T
        return tree_steps.sum_steps(self.trees, paths, self._first_codes, codes, values, steps)[columns]

    def _sets_pay(self, n_rows: int, rows_a_node: float) -> bool:
        """Whether visiting every node with sets of rows is quicker than following each row, and fits."""
        return (
            min(n_rows, SET_ROWS) * (len(self.trees.starts) - 1) >= rows_a_node * len(self.trees.nodes)
            and self._first_codes[-1] * SET_ROWS // 8 <= _MAX_SET_BYTES
        )

    def mean_replaced(self, rows: Array, pool: Array, groups: Groups) -> Array:
        paths = structure.trace_paths(self.trees.nodes)
        if paths.width.max() > MAX_BITS or (self._is_huge and len(pool) <= FEW_ROWS):
            return super().mean_replaced(rows, pool, groups)
        result, codes = np.zeros((len(groups), len(pool))), self.encode(np.vstack([pool, rows]))
        tree_means.add_group_means(self.trees, paths, codes, _group_of(groups, rows.shape[1]), result)
        return self.intercept + result.T

    def stepwise(self, rows: Array, background: Background, steps: Array) -> Array:
        paths = structure.trace_paths(self.trees.nodes)
        if paths.width.max() > MAX_BITS or (self._is_huge and background.few_explained):
            return super().stepwise(rows, background, steps)
        parts = []
        for part in slices(len(rows), _ROWS_AT_ONCE):
            parts.append(np.zeros(rows[part].shape[::-1]))
            codes = self.encode(np.vstack([rows[part], background.required_rows()]))
            tree_means.add_stepwise(
                self.trees, paths, codes, steps[part].T.astype(np.int16, order="C"), parts[-1]
            )
        return np.hstack(parts).T

    def expected(self, background: Background) -> float:
        if background.rows is None:
            return self.intercept + structure.training_mean(self.trees)
        return super().expected(background)

    def shapley(self, rows: Array, background: Background, players: Array | None = None) -> Array:
        return next(self._attribute(rows, background, [_NO_FOCUS], players))

    def interactions(self, rows: Array, background: Background) -> Array:
        """A feature's interactions are the Shapley values of its own effect."""
        result, focuses = np.zeros((*rows.shape, rows.shape[1])), list(range(rows.shape[1] - 1))
        for focus, values in zip(focuses, self._attribute(rows, background, focuses), strict=True):
            result[:, focus, focus + 1 :] = result[:, focus + 1 :, focus] = values[:, focus + 1 :]
        return result

    def _attribute(
        self, rows: Array, background: Background, focuses: list[int], players: Array | None = None
    ) -> Iterator[Array]:
        codes = self.encode(rows)
        given = rows[:0] if background.rows is None else background.rows
        others = codes if given is rows else self.encode(given)
        trees = self.trees
        if not background.shared:
            trees = _in_reach(trees, others if background.holds_explained else np.hstack([codes, others]))
        trees = _centred(trees)
        paths = structure.trace_paths(trees.nodes, players)
        n_players = rows.shape[1] if players is None else players.max() + 1
        widest, focused = int(paths.width.max()), focuses != [_NO_FOCUS]
        fuse_tests, max_width = self._table_limits(background, focused)
        sweeps = not (focused or background.shared or len(trees.sets)) and _sweep_pays(
            paths, len(rows), len(given)
        )
        max_width = min(max_width, ranges.MAX_WIDTH if sweeps else MAX_BITS)
        weights, tabulated = _set_weights(min(max_width, widest)), min(max_width, widest)
        for focus in focuses:
            result = np.full((len(rows), n_players), 0.0)  # unlike zeros(), in huge pages
            if sweeps:
                for part in slices(len(rows) * bool(tabulated), ranges.MAX_ROWS):
                    own = np.ascontiguousarray(codes[:, part])
                    sweep.add_shapley(
                        trees, paths, tabulated, self._first_codes, own, others, weights, result[part]
                    )
            else:
                fragments = cut_fragments(trees, paths, fuse_tests, max_width, focus)
                shap_tables.add_shapley(
                    trees, paths, fragments, codes, others, background.holds_explained, focus, weights, result
                )
            if widest > max_width:
                for part in slices(len(rows), _ROWS_AT_ONCE):
                    shap_pairs.add_shapley(
                        trees,
                        paths,
                        max_width + 1,
                        codes[:, part].copy(),
                        others,
                        focus,
                        Partners.of(_shapley_weights(widest), len(given), widest),
                        _quadrature(widest),
                        result[part],
                    )
            yield result

    def _table_limits(self, background: Background, focused: bool) -> tuple[int, int]:
        """The most tests to fuse into one table, and the widest leaf that gets a table at all.

        They decide the last bits of a result, so they never depend on how many cells came together.
        """
        if background.few_explained and background.rows is not None and self._is_huge:
            return 0, 0
        if background.shared:
            return 8 if focused else 10, 14  # interactions build tables once a feature
        size = len(background.required_rows()).bit_length()
        return min(max((size + 6) // 2, 5), 10), min(max(size + 3, 8), MAX_BITS)


def encode(rows: Array, coding: Coding) -> Array:
    """The rows' codes, as (feature, row)."""
    if rows.shape[1] != len(coding.missing):
        raise ValueError(f"The trees take {len(coding.missing)} features, not {rows.shape[1]}.")
    fits_16_bits = len(coding.edges) + 2 <= 2**16 or np.diff(coding.starts).max() + 2 <= 2**16
    codes = np.empty(rows.shape[::-1], np.uint16 if fits_16_bits else np.uint32)
    structure.encode(rows if rows.flags.carray else rows.copy(), coding, codes)
    return codes


def _sweep_pays(paths: Paths, n_rows: int, n_background: int) -> bool:
    """Whether a sweep is quicker than tables, which fuse many leaves if those have few conditions."""
    mean_sets = np.exp2(np.minimum(paths.width[::7], MAX_BITS)).mean()
    return 0 < n_background <= ranges.MAX_ROWS and n_rows <= max(mean_sets**2, _FEW_TO_FUSE)


def _group_of(groups: Groups, n_features: int) -> Array:
    """Each feature's group, or -1."""
    group_of = np.full(n_features, -1)
    for group, columns in enumerate(groups):
        group_of[list(columns)] = group
    return group_of


def reordered(trees: Trees, left: Array, right: Array, roots: Array) -> Trees:
    """The nodes that these children reach from the roots, in preorder."""
    order, new_right, starts = structure.preorder(left, right, roots)
    nodes = trees.nodes.take(order)
    nodes["right"] = new_right
    return Trees(nodes, trees.sets, starts, trees.value.take(order), trees.cover.take(order))


def _in_reach(trees: Trees, codes: Array) -> Trees:
    """Drop the branches that no mix of these rows can take. Static features lose all their splits."""
    left, right = structure.children_in_reach(trees, codes.min(axis=1), codes.max(axis=1))
    return reordered(trees, left, right, trees.starts[:-1])


def _centred(trees: Trees) -> Trees:
    """Take each tree's mean off its leaves. Shapley values stay, and float32 tables keep their digits."""
    sizes = np.diff(trees.starts)
    means = np.add.reduceat(trees.value, trees.starts[:-1]) / (sizes // 2 + 1)
    return trees._replace(value=trees.value - np.repeat(means, sizes))


@cache
def _shapley_weights(width: int) -> Array:
    """``[s + 1, t + 1]`` is the chance that s given players come before one and t after it; 0 for -1."""
    counts = np.arange(1, width + 2)
    return np.pad(special.beta(counts[:, None], counts), (1, 0))


@cache
def _set_weights(width: int) -> Array:
    """At 2**n + S, for coalition S of n players: its weight to an outsider, and that plus a member's."""
    entry, weights = np.maximum(np.arange((2 << width) + WIDTH), 1), _shapley_weights(width)
    players = np.minimum(np.frexp(entry)[1] - 1, width)
    size = np.minimum(np.bitwise_count(entry) - 1, players)
    outsider = weights[size + 1, players - size]
    return np.array([outsider, outsider + weights[size, players - size + 1]])


@cache
def _quadrature(width: int) -> Array:
    """Points and weights that integrate polynomials of degree ``width`` over [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(width // 2 + 1)
    return np.column_stack([(points + 1) / 2, weights / 2])
