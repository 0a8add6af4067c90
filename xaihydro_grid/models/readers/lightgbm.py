"""LightGBM's estimators and boosters, from their text form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...kernels.jit import Array
from ..base import Traits
from ..black_box import class_values
from ..parameters import lightgbm_values
from ..tree_builder import Tree, build_trees
from ..user_code import is_instance
from .reading import Reading, classes_of, columns_in

#: The objectives whose predictions are a link of the trees' sum, and no more.
_LINKS = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["custom", "lambdarank", "rank_xendcg"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "log"),
    **dict.fromkeys(["binary", "multiclass", "cross_entropy"], "logit"),
    "cross_entropy_lambda": "log_expm1",
}
_OBJECTIVE_ALIASES = {
    "regression": "regression_l2 l2 mean_squared_error mse l2_root root_mean_squared_error rmse",
    "regression_l1": "l1 mean_absolute_error mae",
    "mape": "mean_absolute_percentage_error",
    "multiclass": "softmax",
    "multiclassova": "multiclass_ova ova ovr",
    "cross_entropy": "xentropy",
    "cross_entropy_lambda": "xentlambda",
}
_ZERO_BAND = float(np.float32(1e-35))
# The bits of a split's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8

Fields = Mapping[str, str]


def objective_of(parameters: Mapping[str, Any]) -> Any:
    """The objective's main name, or the user's function. The default counts as regression."""
    given = [*lightgbm_values(parameters, "objective"), "regression"][0]
    if callable(given):
        return given
    return next(
        (name for name, others in _OBJECTIVE_ALIASES.items() if given.lower() in others.split()),
        given.lower(),
    )


def traits(estimator: Any, features: Sequence[str]) -> Traits:
    """What an estimator's parameters say, fitted or not."""
    parameters = estimator.get_params()
    objective, classifier = objective_of(parameters), is_instance(estimator, "lightgbm", "LGBMClassifier")
    if objective not in _LINKS:
        return Traits(classifier=classifier)
    link = "logit" if classifier else "sqrt" if parameters.get("reg_sqrt") else _LINKS[objective]
    is_sum = not any(lightgbm_values(parameters, "linear_tree")) and not parameters.get("pred_early_stop")
    classes = [*lightgbm_values(parameters, "categorical_feature"), None][0]
    return Traits("trees" if is_sum else "black box", link, classifier, columns_in(classes, features))


def read(model: Any) -> Reading:
    booster = getattr(model, "booster_", model)
    text = booster.model_to_string()  # stops at the best iteration, as predict does
    header, *trees = map(_fields, text[: text.index("end of trees")].split("\nTree="))
    names, n_outputs = tuple(header["feature_names"].split()), int(header["num_tree_per_iteration"])
    objective, *options = header.get("objective", "custom").split()
    settings = _fields("\n".join(options).replace(":", "="))
    ranges = header["feature_infos"].split()
    columns = sorted(_categorical_columns(text, ranges))
    labels = dict(zip(columns, booster.pandas_categorical or (), strict=False))
    is_classifier = booster is model and objective in ("binary", "multiclass", "multiclassova")
    reading = Reading(
        None if names == tuple(f"Column_{k}" for k in range(len(names))) else names,
        len(names),
        classes_of(model) or (tuple(range(max(n_outputs, 2))) if is_classifier else None),
        labels,
        link="sqrt" if "sqrt" in settings else _LINKS.get(objective, "identity"),
    )
    stops_sure = booster is not model and model.get_params().get("pred_early_stop")  # it skips later trees
    if any(tree.get("is_linear") == "1" for tree in trees) or objective not in _LINKS or stops_sure:
        return reading

    # Without labels, values are codes, and those that training saw are listed.
    codes = {c: np.arange(len(labels[c])) if c in labels else _seen_codes(ranges[c]) for c in columns}
    classes = {c: class_values(labels[c]) if c in labels else codes[c].astype(float) for c in columns}
    weight = float(settings.get("sigmoid", 1)) / (len(trees) / n_outputs if "average_output" in header else 1)
    missing = np.full(len(names), np.nan)
    for tree in trees:
        missing[_numbers(tree, "split_feature")[_numbers(tree, "decision_type") & _ZERO_IS_MISSING > 0]] = 0
    margins = [
        build_trees(
            [_tree(tree, weight, codes) for tree in trees[output::n_outputs]],
            len(names),
            0,
            single_precision=False,
            classes=classes,
            truncate_classes=not labels,
            missing=missing,
            zero_band=_ZERO_BAND,
        )
        for output in range(n_outputs)
    ]
    return replace(reading, margins=margins)


def _fields(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.splitlines())


def _numbers(tree: Fields, key: str, dtype: type = int) -> Array:
    return np.array(tree.get(key, "").split(), dtype)


def _categorical_columns(text: str, ranges: list[str]) -> set[int]:
    """A range in brackets marks an amount. A constant column has none, so the parameters must tell."""
    listed = text.partition("[categorical_feature: ")[2].partition("]")[0]
    declared = {int(item) for item in listed.split(",") if item.isdigit()}
    return declared | {column for column, values in enumerate(ranges) if values[0] not in "[n"}


def _seen_codes(values: str) -> Array:
    codes = np.array([] if values == "none" else values.split(":"), int)
    return codes[codes >= 0]


def _tree(tree: Fields, weight: float, codes: Mapping[int, Array]) -> Tree:
    """LightGBM numbers splits and leaves apart; here the leaves follow the splits."""
    feature, decision = _numbers(tree, "split_feature"), _numbers(tree, "decision_type")
    threshold, leaf_value = _numbers(tree, "threshold", float), _numbers(tree, "leaf_value", float)
    n_splits = len(feature)
    is_class = decision & _CATEGORICAL > 0
    # A split that met no missing value in training reads NaN as zero.
    missing_left = np.where(
        decision & (_ZERO_IS_MISSING | _NAN_IS_MISSING), decision & _DEFAULT_LEFT > 0, threshold >= 0
    )
    class_splits = {}
    bounds, words = _numbers(tree, "cat_boundaries"), _numbers(tree, "cat_threshold", np.uint32)
    for node in np.flatnonzero(is_class).tolist():
        bitset = words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]]
        members = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little"))
        class_splits[node] = np.append(np.isin(codes[feature[node]], members), False)

    def with_leaves(splits: Array, leaves: Array | int = 0) -> Array:
        return np.concatenate([splits, np.broadcast_to(leaves, n_splits + 1)])

    left, right = (
        np.where(c < 0, n_splits + ~c, c)
        for c in (_numbers(tree, "left_child"), _numbers(tree, "right_child"))
    )
    return Tree(
        with_leaves(left, -1),
        with_leaves(right),
        with_leaves(feature),
        with_leaves(threshold),
        with_leaves(missing_left & ~is_class),
        with_leaves(np.zeros(n_splits), leaf_value * weight),
        with_leaves(_numbers(tree, "internal_count"), _numbers(tree, "leaf_count") if n_splits else 1),
        class_splits,
    )
