"""Fitting an estimator to one set of rows, fold by fold."""

import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import Pipeline
from threadpoolctl import ThreadpoolController

from ..kernels.jit import Array
from ..kernels.rows import spreads, varies
from .base import Predictor, Traits
from .black_box import BlackBox, as_input, is_instance, on_one_thread
from .composed import transformed
from .folds import LinearFolds, fold_edges
from .linear import Linear, by_cell, solve
from .links import LINKS, Linked
from .readers import expected_traits, read_model
from .tree_builder import build_trees

#: Standard deviations in this range are ordinary. Below it, tree libraries take splits for rounding noise.
ORDINARY_SPREAD = (2.0**-10, 2.0**24)
#: A fold that keeps fewer rows than this to train on makes its cell too short.
MIN_TRAINING_ROWS = 5


class Samples(NamedTuple):
    rows: Array
    target: Array
    #: Each row's position on the time axis.
    positions: Array
    #: Seeds the estimator.
    key: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to fit: everything but the data."""

    estimator: Any
    features: tuple[str, ...]
    n_folds: int | None
    #: Time steps left out on each side of a fold's block.
    gap: int
    #: Each training time's count of steps since the first.
    steps: Array
    #: For a classifier. None stands for 1, of the classes 0 and 1.
    target_class: Any = None

    @cached_property
    def traits(self) -> Traits:
        return expected_traits(self.estimator, self.features)

    @property
    def rough_seconds(self) -> float:
        """A guess at the time to fit all folds of one cell, which only sizes the blocks of work."""
        if self.penalty is not None:
            each = 2e-5
        else:
            n_trees = 0 if self.traits.kind == "linear" else self._parameters.get("n_estimators") or 100
            each = 0.005 + 3e-6 * n_trees * len(self.steps)
        return each * (self.n_folds or 1)

    def edges(self, positions: Array) -> tuple[int, ...] | None:
        """The folds of rows at these time positions, or None if one would have too few to train on."""
        if not self.n_folds:
            return ()
        times = np.flatnonzero(np.bincount(positions))
        if len(times) < self.n_folds:
            return None
        edges = fold_edges(times, self.n_folds)
        sizes = (len(self._training_rows(positions, edges, fold)) for fold in range(self.n_folds))
        return edges if min(sizes) >= MIN_TRAINING_ROWS else None

    def fit_fold(
        self, data: Samples, edges: tuple[int, ...], fold: int, shuffled: int | None = None
    ) -> Predictor:
        """Fit one fold. With ``shuffled``, that column is permuted among the fold's training rows."""
        chosen = self._training_rows(data.positions, edges, fold)
        rows, target = (data.rows.take(chosen, axis=0), data.target[chosen]) if edges else data[:2]
        if shuffled is not None:
            rows = rows.copy()
            np.random.default_rng([*data.key, shuffled, fold]).shuffle(rows[:, shuffled])
        return self._fit_rescaled(rows, target, data)

    def solve_stack(self, data: Samples, edges: tuple[int, ...]) -> list[LinearFolds | None]:
        """Fit a stack of cells at once, as ``fit_fold`` would each. Those that need more care get None."""
        assert self.penalty is not None
        folds = (self._training_rows(data.positions, edges, k) for k in range(self.n_folds or 1))
        terms = np.stack([solve(data.rows, data.target, chosen, self.penalty) for chosen in folds], axis=1)
        plain = varies(by_cell(data.target)) & ~np.isnan(terms[..., -1]).any(axis=1)
        if self.penalty:
            plain &= (np.hstack([_rescaling(data.rows), _rescaling(data.target[..., None])]) == 1).all(axis=1)
        return [
            LinearFolds(own, edges) if is_plain else None
            for own, is_plain in zip(terms, plain.tolist(), strict=True)
        ]

    def _training_rows(self, positions: Array, edges: tuple[int, ...], fold: int) -> Array:
        """The rows that lie more than ``gap`` time steps from the fold's block."""
        if not edges:
            return np.arange(len(positions))
        when, first, last = self.steps[positions], self.steps[edges[fold]], self.steps[edges[fold + 1] - 1]
        return np.flatnonzero((when < first - self.gap) | (when > last + self.gap))

    def _fit_rescaled(self, rows: Array, target: Array, record: Samples) -> Predictor:
        """The whole record tells the scale: a fold with a mere trace of snow is not in other units."""
        if self.penalty == 0 and (solved := _solve(rows, target, 0.0)):  # least squares ignores scale
            return solved
        scale, key = _rescaling(record.rows[:, None])[0], record.key
        has_no_units = self.traits.classifier or self.traits.link in ("logit", "log_expm1")
        target_scale = 1.0 if has_no_units else _rescaling(record.target[:, None, None]).item()
        if (scale == 1).all() and target_scale == 1:
            return self._fit_estimator(rows, target, key)
        model = self._fit_estimator((rows * scale).astype(rows.dtype), target * target_scale, key)
        return transformed(model, scale=scale, gain=1 / target_scale)

    def _fit_estimator(self, rows: Array, target: Array, key: tuple[int, ...]) -> Predictor:
        if self.penalty and (solved := _solve(rows, target, self.penalty)):
            return solved
        chosen = None
        if self.traits.classifier:
            classes, codes = np.unique(target, return_inverse=True)
            chosen = 1 if self.target_class is None else self.target_class
            if self.target_class is None and not np.isin(classes, (0, 1)).all():
                raise ValueError(
                    f"The target has the classes {classes[:8].tolist()}. Choose one with target_class=."
                )
            if len(classes) == 1 or chosen not in classes:
                return self._constant((np.count_nonzero(target == chosen) + 0.5) / (len(target) + 1))
            last = self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator
            if is_instance(last, "xgboost", "XGBModel"):  # it insists on 0, 1, 2, ...
                target, chosen = codes, classes.tolist().index(chosen)
        elif self.traits.link == "log" and not target.any():  # the libraries refuse a fold that is all dry
            return self._constant(float(np.finfo(np.float32).tiny))

        estimator = fresh_copy(self.estimator)
        if self._unseeded:
            estimator.set_params(
                **dict.fromkeys(self._unseeded, int(np.random.default_rng(key).integers(2**31)))
            )
        with _thread_pools().limit(limits=1):
            estimator.fit(as_input(rows.copy(), self._names), target.copy())
            model = read_model(estimator, target_class=chosen).predictor
        return self._on_declared_link(model)

    def _on_declared_link(self, model: Predictor) -> Predictor:
        """The cube's units were declared from the estimator's parameters, so every cell must keep to them."""
        link = self.traits.link
        if model.traits.link == link:
            return model
        if isinstance(model, BlackBox):
            return Linked((replace(model, link=link),), link)
        raise ValueError(
            f"The fitted model has a {model.traits.link} link, but its parameters say {link}. "
            "Fit it yourself and use wrap."
        )

    def _constant(self, value: float) -> Predictor:
        """A tree of one leaf, which suits every background."""
        link = self.traits.link
        margin = float(LINKS[link].forward(np.array(value)))
        leaf = build_trees([], len(self.features), margin, single_precision=False)
        return leaf if link == "identity" else Linked((leaf,), link)

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        return self.estimator.get_params() if hasattr(self.estimator, "get_params") else {}

    @cached_property
    def _unseeded(self) -> list[str]:
        return [
            name
            for name, value in self._parameters.items()
            if name.endswith("random_state") and value is None
        ]

    @cached_property
    def _names(self) -> tuple[str, ...] | None:
        """The feature names, if the estimator's parameters pick columns by name."""
        text = repr(list(self._parameters.values()))
        return self.features if any(repr(name) in text for name in self.features) else None

    @cached_property
    def penalty(self) -> float | None:
        """The ridge penalty, if the estimator is plain least squares or ridge, which are solved directly."""
        estimator = self.estimator
        if (
            type(estimator) not in (LinearRegression, Ridge)
            or estimator.positive
            or not estimator.fit_intercept
        ):
            return None
        penalty = getattr(estimator, "alpha", 0.0)
        return float(penalty) if isinstance(penalty, int | float) and penalty >= 0 else None


def fresh_copy(estimator: Any) -> Any:
    """An unfitted copy, on one thread."""
    return on_one_thread(clone(estimator) if hasattr(estimator, "get_params") else copy.deepcopy(estimator))


def _solve(rows: Array, target: Array, penalty: float) -> Linear | None:
    (terms,) = solve(rows[:, None], target[:, None], np.arange(len(rows)), penalty)
    return None if np.isnan(terms[-1]) else Linear.of(terms)


def _rescaling(rows: Array) -> Array:
    """1 or the power of two, which loses no digit, that makes each spread in a stack's rows ordinary."""
    spread = spreads(by_cell(rows))
    unusual = (spread > 0) & ((spread < ORDINARY_SPREAD[0]) | (spread > ORDINARY_SPREAD[1]))
    return np.where(unusual, np.ldexp(2.0, -np.frexp(spread)[1]), 1.0)


@cache
def _thread_pools() -> ThreadpoolController:
    """OpenMP's limit belongs to the calling thread, so dask's threads can each set their own."""
    return ThreadpoolController().select(user_api="openmp")
