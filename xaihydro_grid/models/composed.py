"""Models made from other models, which keep their fast paths. A link always stays outermost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..kernels.jit import Array
from .adapters import rescale
from .base import Background, Groups, Predictor, Traits
from .black_box import as_input
from .linear import Linear
from .links import Linked


@dataclass(frozen=True, eq=False)
class Transformed(Predictor):
    """``gain * inner(steps((rows - shift) * scale)) + offset``.

    Shapley values pass through any change that treats each feature alone.
    """

    inner: Predictor
    scale: Array | None = None
    #: A fitted scikit-learn transformer that gives one column for each column.
    steps: Any = None
    gain: float = 1.0
    offset: float = 0.0
    shift: Array | None = None

    @property
    def traits(self) -> Traits:
        return self.inner.traits

    def _input(self, rows: Array) -> Array:
        if self.scale is not None:
            rows = rescale(rows, self.shift, self.scale)
        if self.steps is not None:
            rows = np.asarray(
                self.steps.transform(as_input(rows.copy(), getattr(self.steps, "feature_names_in_", None)))
            )
        return rows

    def _background(self, background: Background) -> Background:
        return (
            background if background.rows is None else replace(background, rows=self._input(background.rows))
        )

    def predict(self, rows: Array) -> Array:
        return self.gain * self.inner.predict(self._input(rows)) + self.offset

    def predict_replaced(self, rows: Array, pool: Array, donors: Array, groups: Groups) -> Array:
        return (
            self.gain * self.inner.predict_replaced(self._input(rows), self._input(pool), donors, groups)
            + self.offset
        )

    def sum_steps(self, rows: Array, pool: Array, upper: Array, columns: Sequence[int]) -> Array:
        return self.gain * self.inner.sum_steps(self._input(rows), self._input(pool), upper, columns)

    def mean_replaced(self, rows: Array, pool: Array, groups: Groups) -> Array:
        return (
            self.gain * self.inner.mean_replaced(self._input(rows), self._input(pool), groups) + self.offset
        )

    def stepwise(self, rows: Array, background: Background, steps: Array) -> Array:
        return self.gain * self.inner.stepwise(self._input(rows), self._background(background), steps)

    def shapley(self, rows: Array, background: Background, players: Array | None = None) -> Array:
        return self.gain * self.inner.shapley(self._input(rows), self._background(background), players)

    def interactions(self, rows: Array, background: Background) -> Array:
        return self.gain * self.inner.interactions(self._input(rows), self._background(background))

    def expected(self, background: Background) -> float:
        return self.gain * self.inner.expected(self._background(background)) + self.offset


@dataclass(frozen=True, eq=False)
class Mean(Predictor):
    members: tuple[Predictor, ...]

    @property
    def traits(self) -> Traits:
        return min((member.traits for member in self.members), key=lambda traits: traits.exact)

    def _mean(self, operation: str, *args: Any) -> Any:
        # Not sum(), which rounds floats differently from arrays.
        return reduce(add, (getattr(member, operation)(*args) for member in self.members)) / len(self.members)

    def predict(self, rows: Array) -> Array:
        return self._mean("predict", rows)

    def predict_replaced(self, rows: Array, pool: Array, donors: Array, groups: Groups) -> Array:
        return self._mean("predict_replaced", rows, pool, donors, groups)

    def sum_steps(self, rows: Array, pool: Array, upper: Array, columns: Sequence[int]) -> Array:
        return self._mean("sum_steps", rows, pool, upper, columns)

    def mean_replaced(self, rows: Array, pool: Array, groups: Groups) -> Array:
        return self._mean("mean_replaced", rows, pool, groups)

    def stepwise(self, rows: Array, background: Background, steps: Array) -> Array:
        return self._mean("stepwise", rows, background, steps)

    def shapley(self, rows: Array, background: Background, players: Array | None = None) -> Array:
        return self._mean("shapley", rows, background, players)

    def interactions(self, rows: Array, background: Background) -> Array:
        return self._mean("interactions", rows, background)

    def expected(self, background: Background) -> float:
        return self._mean("expected", background)


def with_link(margins: Sequence[Predictor], link: str, chosen: int = 0) -> Predictor:
    """Join a library's margins, one per class or output, into the model of the chosen one."""
    if link == "identity":
        return margins[chosen]
    if link != "logit":
        return Linked((margins[chosen],), link)
    if len(margins) > 1:
        return Linked(tuple(margins), link, chosen)
    # Two classes have a single margin, the second one's.
    return Linked((margins[0] if chosen else Transformed(margins[0], gain=-1.0),), link)


def transformed(
    model: Predictor,
    *,
    shift: Array | None = None,
    scale: Array | None = None,
    steps: Any = None,
    gain: float = 1.0,
) -> Predictor:
    """The model of transformed rows, with its predictions multiplied by ``gain``."""

    def changed(margin: Predictor, gain: float, offset: float = 0.0) -> Predictor:
        if not isinstance(margin, Linear) or steps is not None or scale is None:
            return Transformed(margin, scale, steps, gain, offset, shift)
        slopes = gain * margin.coefficients * scale
        return Linear(
            slopes, float(gain * margin.intercept + offset - (0 if shift is None else slopes @ shift))
        )

    if scale is None and steps is None and gain == 1:
        return model
    if not isinstance(model, Linked):
        return changed(model, gain)
    on_link = (1.0, float(np.log(gain))) if model.link == "log" else (float(np.sqrt(gain)), 0.0)
    return replace(model, margins=tuple(changed(margin, *on_link) for margin in model.margins))


def mean_of(models: Sequence[Predictor]) -> Predictor:
    """The models' mean, taken on their link scale so that it is the scale that SHAP explains."""
    linear = [model for model in models if isinstance(model, Linear)]
    if len(linear) == len(models):  # their mean is linear too
        slopes = reduce(add, (model.coefficients for model in linear)) / len(linear)
        return Linear(slopes, reduce(add, (model.intercept for model in linear)) / len(linear))
    linked = [model for model in models if isinstance(model, Linked)]
    if not linked:
        return Mean(tuple(models))
    if len({(len(model.margins), model.chosen) for model in linked}) == 1:
        by_class = zip(*(model.margins for model in linked), strict=True)
        return replace(linked[0], margins=tuple(map(Mean, by_class)))
    # The folds saw different classes.
    return Linked((Mean(tuple(model.margin for model in linked)),), linked[0].link)
