"""Learners turn rows into predictors. Each sees all of a cell's folds at once."""

from typing import Any

from .base import Learner, Problem
from .grown import TreeGrower
from .least_squares import LeastSquares
from .library import LibraryLearner


def learner_for(estimator: Any, problem: Problem) -> Learner:
    """The quickest learner that fits what the estimator would. Later changes to it have no effect."""
    general = LibraryLearner.of(estimator, problem)
    return LeastSquares.of(general) or TreeGrower.of(general) or general
