"""scikit-learn's trees, forests, gradient boosting and linear models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, svm, tree
from sklearn.base import is_classifier

from ... import private
from ...kernels.jit import Array
from ..base import Predictor, Traits
from ..black_box import as_input, class_values
from ..linear import Linear
from ..tree_builder import Tree, build_trees
from .reading import Reading, classes_of, columns_in

_FORESTS = (
    tree.DecisionTreeRegressor,
    tree.DecisionTreeClassifier,
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)
_BOOSTING = (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier)
_HISTOGRAM_BOOSTING = (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier)
_NOT_LINEAR = (linear_model.RANSACRegressor,)


def traits(estimator: Any, features: Sequence[str]) -> Traits:
    """What the estimator's class and parameters say, fitted or not."""
    classifier = hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    has_log_link = getattr(estimator, "loss", None) in ("poisson", "gamma")
    link = "logit" if classifier else "log" if has_log_link else "identity"
    if isinstance(estimator, _FORESTS):
        return Traits("trees", classifier=classifier)
    if isinstance(estimator, _BOOSTING) and estimator.init in (None, "zero"):
        return Traits("trees", link, classifier)
    if isinstance(estimator, _HISTOGRAM_BOOSTING):
        return Traits("trees", link, classifier, columns_in(estimator.categorical_features, features))
    if isinstance(estimator, linear_model.PoissonRegressor | linear_model.GammaRegressor):
        return Traits("linear", "log")
    if isinstance(estimator, linear_model.TweedieRegressor):
        is_log = estimator.link == "log" or (estimator.link == "auto" and estimator.power > 0)
        return Traits("linear", "log" if is_log else "identity")
    if isinstance(estimator, linear_model.LogisticRegression):
        return Traits("linear", "logit", classifier)
    in_linear_family = any(c.__module__.startswith("sklearn.linear_model") for c in type(estimator).__mro__)
    if (
        not classifier
        and not isinstance(estimator, _NOT_LINEAR)
        and (in_linear_family or isinstance(estimator, svm.LinearSVR))
    ):
        return Traits("linear")
    return Traits(classifier=classifier)


def read(model: Any) -> Reading:
    """Also the names and classes of anything else that follows scikit-learn's conventions."""
    names, found = _names(model), traits(model, ())
    n_features = getattr(model, "n_features_in_", None) or len(getattr(model, "feature_names_", None) or ())
    reading = Reading(names, n_features or None, classes_of(model), link=found.link)
    if found.kind == "linear":
        coefficients = np.atleast_2d(np.asarray(model.coef_, float))
        intercepts = np.broadcast_to(model.intercept_, len(coefficients))
        return replace(
            reading,
            margins=[Linear(c.copy(), float(b)) for c, b in zip(coefficients, intercepts, strict=True)],
        )
    if isinstance(model, _HISTOGRAM_BOOSTING):
        return _read_histogram_boosting(model, reading)
    if found.kind == "trees":
        return replace(reading, margins=_boosting(model) if isinstance(model, _BOOSTING) else _forest(model))
    return reading


def _names(model: Any) -> tuple[str, ...] | None:
    """The names of the columns that it was trained on, wherever its library keeps them."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        names = getattr(model, "feature_names_", None)
        if names is None or list(names) == list(map(str, range(len(names)))):  # CatBoost numbers unnamed ones
            return None
    return tuple(map(str, names))


def _tree(estimator: Any, output: int, weight: float) -> Tree:
    t = estimator.tree_
    value = t.value.reshape(t.node_count, -1)[:, output] * weight
    return Tree(
        t.children_left,
        t.children_right,
        t.feature,
        t.threshold,
        t.missing_go_to_left,
        value,
        t.weighted_n_node_samples,
    )


def _forest(model: Any) -> list[Predictor]:
    members = getattr(model, "estimators_", [model])
    return [
        build_trees(
            [_tree(m, output, 1 / len(members)) for m in members],
            model.n_features_in_,
            0,
            single_precision=True,
        )
        for output in range(members[0].tree_.value[0].size)
    ]


def _boosting(model: Any) -> list[Predictor]:
    to_log_odds = 2 if model.loss == "exponential" else 1
    row = np.zeros((1, model.n_features_in_), np.float32)
    stages = model.staged_decision_function if is_classifier(model) else model.staged_predict
    first_trees = model.learning_rate * np.array([member.predict(row)[0] for member in model.estimators_[0]])
    start = np.ravel(next(stages(as_input(row, _names(model))))) - first_trees
    return [
        build_trees(
            [_tree(member, 0, to_log_odds * model.learning_rate) for member in members],
            model.n_features_in_,
            to_log_odds * intercept,
            single_precision=True,
        )
        for members, intercept in zip(model.estimators_.T, start, strict=True)
    ]


def _read_histogram_boosting(model: Any, reading: Reading) -> Reading:
    """Its trees number the categorical columns first."""
    if (inside := private.histogram_trees(model)) is None:
        return reading
    stages, intercepts, known = inside
    is_class = (
        np.zeros(model.n_features_in_, bool) if model.is_categorical_ is None else model.is_categorical_
    )
    column_of = np.argsort(~is_class, kind="stable")
    labels = {
        int(column): [v for v in values.tolist() if v == v]
        for column, values in zip(column_of, known, strict=False)
    }
    classes = {column: class_values(values) for column, values in labels.items()}

    def one_tree(predictor: Any) -> Tree:
        nodes = predictor.nodes
        feature = column_of[nodes["feature_idx"]]
        class_splits: dict[int, Array] = {}
        for i in np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"] & 1).tolist():
            bits = np.unpackbits(
                predictor.raw_left_cat_bitsets[nodes["bitset_idx"][i]].view(np.uint8), bitorder="little"
            )
            class_splits[i] = np.append(
                bits[: len(classes[feature[i]])], nodes["missing_go_to_left"][i]
            ).astype(bool)
        left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
        return Tree(
            left,
            nodes["right"],
            feature,
            nodes["num_threshold"],
            nodes["missing_go_to_left"],
            nodes["value"],
            nodes["count"],
            class_splits,
        )

    margins = [
        build_trees(
            list(map(one_tree, trees)),
            model.n_features_in_,
            intercept,
            single_precision=False,
            classes=classes,
        )
        for trees, intercept in zip(zip(*stages, strict=True), intercepts, strict=True)
    ]
    return replace(reading, categories=labels if reading.names else {}, margins=margins)
