"""Models whose trees or terms add up on another scale than their predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.jit import Array
from .base import Groups, Predictor, Traits


class Link(NamedTuple):
    #: From the target's units to the link scale, and back.
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


LINKS = {
    "identity": Link(lambda value: value, lambda margin: margin),
    "log": Link(np.log, np.exp),
    "logit": Link(special.logit, special.expit),
    "sqrt": Link(
        lambda value: np.sign(value) * np.sqrt(np.abs(value)), lambda margin: margin * np.abs(margin)
    ),
    "log_expm1": Link(
        lambda value: value + np.log(-np.expm1(-value)), lambda margin: np.logaddexp(0, margin)
    ),
}


@dataclass(frozen=True, eq=False)
class Linked(Predictor):
    """A model on the link scale, and its link.

    With several classes there is one margin a class, the link is their softmax, and ``chosen`` is explained.
    """

    margins: tuple[Predictor, ...]
    link: str
    chosen: int = 0

    @property
    def traits(self) -> Traits:
        return replace(self.margin.traits, link=self.link)

    @property
    def margin(self) -> Predictor:
        return self.margins[self.chosen]

    def predict(self, rows: Array) -> Array:
        return self._respond([margin.predict(rows) for margin in self.margins])

    def predict_replaced(self, rows: Array, pool: Array, donors: Array, groups: Groups) -> Array:
        return self._respond([margin.predict_replaced(rows, pool, donors, groups) for margin in self.margins])

    def _respond(self, margins: list[Array]) -> Array:
        if len(margins) == 1:
            return LINKS[self.link].inverse(margins[0])
        return special.softmax(margins, axis=0)[self.chosen]
