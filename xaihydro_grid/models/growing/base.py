"""What our two regressors share: scikit-learn's interface, and growing many models from one table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ...kernels.batches import batches
from ...kernels.growing.thresholds import rounding_of
from ...kernels.jit import Array
from ...kernels.trees.structure import Coding
from ..trees import TreeSum, encode
from .rows import Training, are_counts, by_content, checked_weights

#: The kernels sum rows in 30 bits, and number nodes in 31.
MAX_ROWS, MAX_NODES = 100_000_000, 2**31 - 1
#: The values that a kernel works through in one call, between which Ctrl-C is heard.
_CALL_VALUES = 2**25
_READ: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
#: The features' names, or None for each.
Names = Sequence[str | None]


class Run(NamedTuple):
    """What all the models of one call share."""

    coding: Coding
    rounding: float
    #: One for each tree.
    seeds: Array
    features: Names

    def calls(self, starts: Array, training: Training) -> Iterator[tuple[Array, Array]]:
        """The seeds and starts of the trees for each call of a kernel."""
        for part in batches(len(self.seeds), training.codes.size, _CALL_VALUES):
            yield self.seeds[part], starts[part.start :]


class GrownTrees(RegressorMixin, BaseEstimator, ABC):
    #: The parameters that are whole numbers, with the least of each. Those in ``_OPTIONAL`` may be None.
    _LEAST: ClassVar[dict[str, int]]
    _OPTIONAL: ClassVar[tuple[str, ...]] = ("max_depth", "max_leaf_nodes")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on (row, feature) ``X``, which may hold NaN.

        Rows of weight zero are left out. Small whole weights, from 1 up, count as repeated rows; of any
        others only the ratios matter.
        """
        # scikit-learn's checks take a sixth of a small fit, and `grow` checks the values itself.
        is_plain = _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y)
        X, y = validate_data(self, X, y, skip_check_array=is_plain, y_numeric=True, **_READ)
        target, weights = np.asarray(y, float), None
        if sample_weight is not None:
            weights = checked_weights(sample_weight, len(X))
            are_copies = self._repeats_rows and are_counts(weights)
            rows = np.arange(len(X)).repeat((weights if are_copies else weights > 0).astype(int))
            X, target, weights = X[rows], target[rows], None if are_copies else weights[rows]
        names = getattr(self, "feature_names_in_", [None] * X.shape[1])
        (self.trees_,) = self.grow(X, target, [np.ones(len(X), np.uint8)], weights, names)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.trees_.predict(validate_data(self, X, reset=False, **_READ))

    def grow(
        self, rows: Array, target: Array, counts: Iterable[Array], weights: Array | None, features: Names
    ) -> list[TreeSum]:
        """Grow several models from rows that are sorted or binned once, and leave the estimator as it is.

        Each vector of ``counts`` says how often one model takes each row. The target of a row that it does
        not take has no effect on it. ``weights`` are above zero, and only their ratios matter.
        """
        self.check_parameters(features)
        if len(rows) > MAX_ROWS:
            raise ValueError(f"{type(self).__name__} takes at most {MAX_ROWS:,} rows, not {len(rows):,}.")
        ordered, rounding = rows.T.copy(), rounding_of(rows)
        ordered.sort()
        if np.isinf(ordered).any():
            raise ValueError("The features have infinite values. Make them NaN, or leave those rows out.")
        coding = self._coding(ordered, rounding)
        del ordered
        codes, seed = encode(rows, coding), self.random_state
        order = by_content(codes, target)
        seeds = np.random.SeedSequence(
            seed if is_whole(seed) else check_random_state(seed).randint(2**31 - 1)
        )
        run = Run(coding, rounding, seeds.generate_state(self.n_estimators, np.uint64), features)
        return [
            self._grow_one(Training.of(codes, target, weights, order.repeat(own[order])), run)
            for own in counts
        ]

    def check_parameters(self, features: Names) -> None:
        """Refuse parameters that cannot serve these features."""
        seed, n_features = self.random_state, len(features)
        is_seed = seed is None or isinstance(seed, np.random.RandomState) or (is_whole(seed) and seed >= 0)
        self._require("random_state", is_seed, "a whole number that is not negative, a RandomState or None")
        for name, least in self._LEAST.items():
            value, optional = getattr(self, name), name in self._OPTIONAL
            allowed = f"a whole number of at least {least}" + ", or None" * optional
            self._require(name, (optional and value is None) or (is_whole(value) and value >= least), allowed)
        allowed = f'a share up to 1.0, a number up to {n_features}, "sqrt", "log2" or None'
        self._require("max_features", 1 <= self._drawn_features(n_features) <= n_features, allowed)

    def _require(self, name: str, holds: Any, allowed: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {name} must be {allowed}, not {getattr(self, name)!r}.")

    def _drawn_features(self, n_features: int) -> int:
        """The features that each split chooses from, or 0 if the parameter means nothing."""
        if self.max_features is None or isinstance(self.max_features, str):
            named = {None: n_features, "sqrt": np.sqrt(n_features), "log2": max(1, np.log2(n_features))}
            return int(named.get(self.max_features, 0))
        if is_whole(self.max_features):
            return int(self.max_features)
        return (
            max(1, int(self._rounded(self.max_features * n_features))) if is_share(self.max_features) else 0
        )

    def _node_arrays(self, most_leaves: int) -> tuple[Array, Array, Array]:
        """Room for the nodes' fields, values and covers."""
        count = self.n_estimators * (2 * most_leaves - 1)
        if count > MAX_NODES:
            raise ValueError(
                f"{type(self).__name__} could grow {count:,} nodes, and the limit is {MAX_NODES:,}. "
                "Raise min_samples_leaf, or lower max_depth or n_estimators."
            )
        return np.zeros(4 * count, np.int32), np.zeros(count), np.zeros(count, np.float32)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    #: How a share of the features becomes a number, as in scikit-learn's estimator of the same kind.
    _rounded: ClassVar[Any]

    @property
    def _repeats_rows(self) -> bool:
        """Whether ``fit`` takes whole weights for repeated rows."""
        return True

    @abstractmethod
    def _coding(self, ordered: Array, rounding: float) -> Coding:
        """The codes that all models grow on, from each feature's sorted values."""

    @abstractmethod
    def _grow_one(self, training: Training, run: Run) -> TreeSum:
        """One of the models."""


def _is_plain(array: Any, ndim: int) -> bool:
    return (
        type(array) is np.ndarray and array.dtype in _READ["dtype"] and array.ndim == ndim and array.size > 0
    )


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def is_share(value: Any) -> bool:
    return is_number(value) and 0 < value <= 1


def is_grown(model: Any) -> bool:
    """Whether it is one of ours, and predicts by its trees alone."""
    return isinstance(model, GrownTrees) and getattr(model.predict, "__func__", None) is GrownTrees.predict
