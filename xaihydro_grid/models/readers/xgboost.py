"""XGBoost's estimators and boosters, from their saved form."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...kernels.jit import Array
from ..base import Predictor, Traits
from ..black_box import Labels, class_values
from ..linear import Linear
from ..links import LINKS
from ..tree_builder import Tree, build_trees
from ..user_code import is_instance
from . import ubjson
from .reading import Reading, classes_of

#: The objectives whose predictions are a link of the trees' sum, and no more.
_LINKS = {
    **{
        f"reg:{loss}error": "identity"
        for loss in ("squared", "squaredlog", "pseudohuber", "absolute", "quantile", "expectile")
    },
    **dict.fromkeys(["reg:linear", "rank:pairwise", "rank:ndcg", "rank:map", "binary:logitraw"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], "log"),
    **dict.fromkeys(["reg:logistic", "binary:logistic", "multi:softprob", "multi:softmax"], "logit"),
}
#: XGBoost's type codes for uint16, uint32 and uint64 labels, which it writes as signed.
_UNSIGNED = (12, 14, 16)


def traits(estimator: Any, features: Sequence[str]) -> Traits:
    """What an estimator's parameters say, fitted or not."""
    classifier = is_instance(estimator, "xgboost", "XGBClassifier")
    if (estimator.objective or "reg:squarederror") not in _LINKS or estimator.objective == "binary:logitraw":
        return Traits(classifier=classifier)
    categorical = tuple(column for column, kind in enumerate(estimator.feature_types or ()) if kind == "c")
    link = "logit" if classifier else _LINKS.get(estimator.objective, "identity")
    return Traits("linear" if estimator.booster == "gblinear" else "trees", link, classifier, categorical)


def read(model: Any, missing_value: float) -> Reading:
    is_estimator = hasattr(model, "get_booster")
    saved = ubjson.loads(bytes((model.get_booster() if is_estimator else model).save_raw("ubj")))
    learner = saved["learner"]
    sizes, objective = learner["learner_model_param"], learner["objective"]["name"]
    n_features, n_classes = int(sizes["num_feature"]), int(sizes["num_class"])
    link = _LINKS.get(objective, "identity")
    n_outputs = max(n_classes, int(sizes["num_target"]))
    intercepts = np.full(n_outputs, np.array(json.loads(sizes["base_score"]), np.float32), float)
    if not n_classes:
        intercepts = LINKS[link].forward(intercepts)

    booster = learner["gradient_booster"]
    content = booster.get("gbtree", booster)["model"]
    labels = {
        c: _labels(entry)
        for c, entry in enumerate(content.get("cats", {}).get("enc", ()))
        if len(entry["values"])
    }
    margins: list[Predictor]
    if booster["name"] == "gblinear":
        terms = np.array(content["weights"], float).reshape(n_features + 1, n_outputs)
        margins = [Linear(w[:-1].copy(), float(w[-1] + b)) for w, b in zip(terms.T, intercepts, strict=True)]
    else:
        trees = content["trees"]
        if is_estimator and "best_iteration" in learner["attributes"]:  # a bare booster predicts with all
            trees = trees[: content["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]]
        weights = [*booster.get("weight_drop", content.get("weight_drop", ()))] or [1.0] * len(trees)
        classes = _classes(trees, learner["feature_types"], labels)
        missing = np.float32(model.missing if is_estimator and model.missing is not None else missing_value)
        margins = [
            build_trees(
                [
                    _tree(tree, output, weight, classes)
                    for tree, weight, owner in zip(trees, weights, content["tree_info"], strict=False)
                    if owner == output or "leaf_weights" in tree
                ],
                n_features,
                intercept,
                single_precision=True,
                classes=classes,
                truncate_classes=not labels,
                missing=float(missing),
            )
            for output, intercept in enumerate(intercepts)
        ]
    # A regressor may have such an objective too, to predict a fraction.
    is_classifier = not is_estimator and objective.startswith(("binary:logistic", "multi:"))
    targets = classes_of(model) or (tuple(range(max(n_classes, 2))) if is_classifier else None)
    if objective not in _LINKS or (n_outputs > 1 and _orders_outputs(objective, saved["version"])):
        margins = []
    return Reading(tuple(learner["feature_names"]) or None, n_features, targets, labels, margins, link)


def _orders_outputs(objective: str, version: Sequence[int]) -> bool:
    """Later versions keep quantiles and expectiles from crossing, which few rows would show."""
    return objective in ("reg:quantileerror", "reg:expectileerror") and tuple(version) >= (3, 3)


def _labels(entry: Mapping[str, Any]) -> Labels:
    """Numbers keep their type, as XGBoost refuses to predict from any other."""
    values = entry["values"]
    if "offsets" not in entry:
        return values.astype(f"{'u' if entry['type'] in _UNSIGNED else values.dtype.kind}{values.itemsize}")
    text = values.tobytes()
    return [text[start:stop].decode(errors="replace") for start, stop in pairwise(entry["offsets"])]


def _classes(trees: list[Any], feature_types: list[str], labels: Mapping[int, Labels]) -> dict[int, Array]:
    """The values of each categorical feature, by code. Without labels, values are codes."""
    n_codes = 1 + int(np.concatenate([[0], *(tree["categories"] for tree in trees)]).max())
    columns = {column for column, kind in enumerate(feature_types) if kind == "c"}
    columns |= {
        tree["split_indices"].item(node) for tree in trees for node in tree["categories_nodes"].tolist()
    }
    return {column: class_values(labels.get(column, range(n_codes))) for column in columns}


def _tree(tree: Mapping[str, Any], output: int, weight: float, classes: Mapping[int, Array]) -> Tree:
    left, right, feature = tree["left_children"], tree["right_children"], tree["split_indices"]
    condition = np.array(tree["split_conditions"], np.float32)
    value = condition
    if "leaf_weights" in tree:  # one tree for all outputs
        vectors = tree["leaf_weights"].reshape(-1, int(tree["tree_param"]["size_leaf_vector"]))
        value = vectors[np.where(left < 0, right, 0), output]
    class_splits = {}
    for k, node in enumerate(tree["categories_nodes"].tolist()):
        start, size = tree["categories_segments"][k], tree["categories_sizes"][k]
        if feature[node] in classes and left[node] >= 0:
            class_splits[node] = np.ones(len(classes[feature[node]]) + 1, bool)
            class_splits[node][tree["categories"][start : start + size]] = False
    threshold = np.nextafter(condition, np.float32(-np.inf))  # XGBoost's test is x < condition, in float32
    return Tree(
        left,
        right,
        feature,
        threshold,
        tree["default_left"],
        value.astype(float) * weight,
        tree["sum_hessian"],
        class_splits,
    )
