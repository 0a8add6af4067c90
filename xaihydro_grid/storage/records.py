"""One cell's model as bytes: a line of JSON, and then the arrays that it lists.

The kernels check no bounds, so the reader accepts only what they can safely walk.
"""

import json
from collections.abc import Collection
from typing import Any

import numpy as np

from ..grid.provenance import plain
from ..kernels.jit import Array
from ..kernels.trees.structure import IN_SET, NODE, Coding, Trees
from ..models.base import Predictor
from ..models.black_box import BlackBox
from ..models.composed import Mean, Transformed
from ..models.fitted import NOBODY, Fitted
from ..models.linear import Linear
from ..models.links import LINKS, Linked
from ..models.seasons import DAYS, HOURS, MONTHS, Pause, Season
from ..models.trees import TreeSum
from .estimators import dump_estimator, load_estimator, parts_of

Entry = dict[str, Any]

_MAX_TIMES = 10**8


def to_record(fitted: Fitted, trusted: Collection[str] = ()) -> bytes:
    writer = _Writer(trusted)
    header: Entry = {"folds": list(map(writer.predictor, fitted.folds)), "season": plain(fitted.season)}
    header |= {
        name: plain(value)
        for name in ("windows", "places", "choices", "own_seasons")
        if (value := getattr(fitted, name))
    }
    header["held_out"] = None if fitted.held_out is None else writer.array(fitted.held_out, "i2")
    return b"".join([json.dumps(header).encode(), b"\n", writer.body])


def from_record(record: bytes, n_features: int | None, trusted: Collection[str] = ()) -> Fitted:
    """Raises if the record is anything but a sound model of this many features."""
    line, _, body = record.partition(b"\n")
    header, reader = json.loads(line), _Reader(body, n_features, trusted)
    folds = reader.predictors(header["folds"])
    if "edges" in header:
        held_out = _between_edges(header["edges"])
    else:
        held_out = None if header["held_out"] is None else reader.array(header["held_out"], "i2")
    windows, places = (tuple(map(int, header.get(name, ()))) for name in ("windows", "places"))
    size, rest = divmod(len(folds), len(places) or 1)
    is_whole = not rest and len(windows) in (0, size) and min(windows, default=0) >= 0
    is_whole &= (
        bool(windows) or size == 1 if held_out is None else NOBODY <= held_out.min() <= held_out.max() < size
    )
    _require(is_whole, "a fold is missing")
    own_seasons = {int(key): _season(pauses) for key, pauses in header.get("own_seasons", {}).items()}
    choices = tuple(map(dict, header.get("choices", ())))
    return Fitted(folds, held_out, _season(header.get("season", [])), windows, places, choices, own_seasons)


def _season(pauses: list[list[int]]) -> Season:
    season = tuple(Pause(*map(int, pause)) for pause in pauses)
    _require(all(pause.cycle in (MONTHS, DAYS, HOURS) for pause in season), "its season is unknown")
    return season


def _between_edges(edges: list[int]) -> Array | None:
    """In format 1, fold k held out the training times from ``edges[k]`` up to ``edges[k + 1]``."""
    _require(
        edges == sorted(set(edges)) and all(0 <= edge < _MAX_TIMES for edge in edges), "the folds overlap"
    )
    return np.repeat(np.arange(-1, len(edges) - 1, dtype="i2"), np.diff(edges, prepend=0)) if edges else None


class _Writer:
    def __init__(self, trusted: Collection[str]) -> None:
        self.body, self.trusted = bytearray(), trusted

    def array(self, values: Array, dtype: str) -> list[int]:
        """Append little-endian values; return their offset and count."""
        place = [len(self.body), len(values)]
        self.body += np.asarray(values, f"<{dtype}").tobytes()
        return place

    def estimator(self, estimator: Any) -> list[int]:
        return self.array(np.frombuffer(dump_estimator(estimator, self.trusted), "u1"), "u1")

    def predictor(self, model: Predictor) -> Entry:
        match model:
            case TreeSum():
                return self.trees(model)
            case Linear():
                coefficients = self.array(model.coefficients, "f8")
                return {"type": "linear", "coefficients": coefficients, "intercept": float(model.intercept)}
            case Linked():
                margins = list(map(self.predictor, model.margins))
                return {"type": "linked", "margins": margins, "link": model.link, "chosen": int(model.chosen)}
            case Mean():
                return {"type": "mean", "members": list(map(self.predictor, model.members))}
            case Transformed():
                return {
                    "type": "transformed",
                    "inner": self.predictor(model.inner),
                    "scale": None if model.scale is None else self.array(model.scale, "f8"),
                    "shift": None if model.shift is None else self.array(model.shift, "f8"),
                    "steps": None if model.steps is None else self.estimator(model.steps),
                    "gain": float(model.gain),
                    "offset": float(model.offset),
                }
            case BlackBox():
                options = {name: plain(getattr(model, name)) for name in _BLACK_BOX_OPTIONS}
                options["label_types"] = {
                    column: labels.dtype.name
                    for column, labels in model.categories.items()
                    if isinstance(labels, np.ndarray)
                }
                return {"type": "black box", "estimator": self.estimator(model.model), **options}
        raise TypeError(f"A model of type {type(model).__name__} cannot be saved.")

    def trees(self, model: TreeSum) -> Entry:
        trees, coding = model.trees, model.coding
        arrays = {
            "is_split": trees.nodes["right"] != np.arange(len(trees.nodes)),
            **{name: trees.nodes[name] for name in ("feature", "low", "high")},
            **{name: getattr(trees, name) for name in ("value", "cover", "sets")},
            **{name: getattr(coding, name) for name in ("edges", "starts", "categorical", "missing")},
        }
        return {name: self.array(arrays[name], dtype) for name, dtype in _TREE_ARRAYS.items()} | {
            "type": "trees",
            "intercept": float(model.intercept),
            "zero_band": float(coding.zero_band),
            "single_precision": bool(coding.single_precision),
            "truncate_classes": bool(coding.truncate_classes),
            "routes_missing": bool(model.routes_missing),
        }


_BLACK_BOX_OPTIONS = ("names", "categories", "classes", "chosen", "missing_value", "link")
_TREE_ARRAYS = {
    "is_split": "u1",
    "feature": "i4",
    "low": "i4",
    "high": "i4",
    "value": "f8",
    "cover": "f4",
    "sets": "u1",
    "edges": "f8",
    "starts": "i8",
    "categorical": "u1",
    "missing": "f8",
}


class _Reader:
    def __init__(self, body: bytes, n_features: int | None, trusted: Collection[str]) -> None:
        self.body, self.n_features, self.trusted = body, n_features, trusted

    def array(self, place: list[int], dtype: str) -> Array:
        offset, count = place
        _require(count >= 0, "an array has a negative length")
        return np.frombuffer(self.body, f"<{dtype}", count, offset).astype(dtype)

    def per_feature(self, place: list[int]) -> Array:
        values = self.array(place, "f8")
        _require(len(values) == self.n_features, "it has another number of features")
        return values

    def estimator(self, place: list[int]) -> Any:
        estimator = load_estimator(self.array(place, "u1").tobytes(), self.trusted)
        for part in [part for part in parts_of(estimator) if isinstance(part, TreeSum)]:
            writer = _Writer(())  # our own trees inside it pass the checks of any others
            entry, reader = writer.trees(part), _Reader(bytes(writer.body), len(part.coding.missing), ())
            vars(part).clear()
            vars(part).update(vars(reader.trees(entry)))
        return estimator

    def predictors(self, entries: list[Entry]) -> tuple[Predictor, ...]:
        _require(len(entries) > 0, "a list of models is empty")
        return tuple(map(self.predictor, entries))

    def predictor(self, entry: Entry) -> Predictor:
        match entry["type"]:
            case "trees":
                return self.trees(entry)
            case "linear":
                return Linear(self.per_feature(entry["coefficients"]), float(entry["intercept"]))
            case "linked":
                margins, chosen = self.predictors(entry["margins"]), int(entry["chosen"])
                _require(entry["link"] in LINKS and 0 <= chosen < len(margins), "its link is unknown")
                return Linked(margins, entry["link"], chosen)
            case "mean":
                return Mean(self.predictors(entry["members"]))
            case "transformed":
                return self.transformed(entry)
            case "black box":
                types = entry.get("label_types", {})
                return BlackBox(
                    self.estimator(entry["estimator"]),
                    entry["names"] and tuple(entry["names"]),
                    {
                        int(column): np.array(labels, types[column]) if column in types else labels
                        for column, labels in entry["categories"].items()
                    },
                    entry["classes"] and tuple(entry["classes"]),
                    entry["chosen"],
                    float(entry["missing_value"]),
                    entry["link"],
                )
        raise ValueError(f"there is no kind of model called {entry['type']!r}")

    def transformed(self, entry: Entry) -> Transformed:
        model = Transformed(
            self.predictor(entry["inner"]),
            None if entry["scale"] is None else self.per_feature(entry["scale"]),
            None if entry["steps"] is None else self.estimator(entry["steps"]),
            float(entry["gain"]),
            float(entry["offset"]),
            None if entry.get("shift") is None else self.per_feature(entry["shift"]),
        )
        if model.steps is not None:
            rows = np.ones((2, self.n_features or 0))
            _require(model._input(rows).shape == rows.shape, "its scalers change the number of features")
        return model

    def trees(self, entry: Entry) -> TreeSum:
        arrays = {name: self.array(entry[name], dtype) for name, dtype in _TREE_ARRAYS.items()}
        coding = Coding(
            arrays["edges"],
            arrays["starts"],
            arrays["categorical"] != 0,
            self.per_feature(entry["missing"]),
            bool(entry["single_precision"]),
            float(entry["zero_band"]),
            bool(entry["truncate_classes"]),
        )
        _check_coding(coding)
        is_split = arrays["is_split"] != 0
        sizes = {len(arrays[name]) for name in ("is_split", "feature", "low", "high", "value", "cover")}
        _require(len(sizes) == 1, "the arrays of its nodes differ in length")
        nodes = np.empty(len(is_split), NODE)
        nodes["right"], starts = _link_nodes(is_split)
        for name, at_leaves in (("feature", 0), ("low", 1), ("high", 0)):
            nodes[name] = np.where(is_split, arrays[name], at_leaves)
        trees = Trees(
            nodes, arrays["sets"] != 0, starts, np.where(is_split, 0, arrays["value"]), arrays["cover"]
        )
        _check_splits(nodes[is_split], len(trees.sets), coding)
        _require(np.isfinite(trees.value).all() and np.isfinite(trees.cover).all(), "a leaf is not finite")
        return TreeSum(trees, coding, float(entry["intercept"]), bool(entry["routes_missing"]))


def _link_nodes(is_split: Array) -> tuple[Array, Array]:
    """Right children and the trees' starts. Preorder implies them, so a file cannot get them wrong."""
    # A split leaves a right child waiting, and a leaf takes one up, or else ends its tree.
    balance = np.append(0, np.cumsum(np.where(is_split, 1, -1)))
    waiting = balance - np.minimum.accumulate(balance)
    ends_tree = ~is_split & (waiting[:-1] == 0)
    _require(0 < len(is_split) < 2**31 and ends_tree[-1], "a tree is cut short")
    # A split's right child is the next node at which as many are waiting.
    order = np.argsort(waiting.astype(np.min_scalar_type(waiting.max())), kind="stable")
    following = np.zeros_like(order)
    following[order[:-1]] = order[1:]
    right = np.where(is_split, following[:-1], np.arange(len(is_split)))
    return right, np.append(0, np.flatnonzero(ends_tree) + 1).astype(np.int32)


def _check_coding(coding: Coding) -> None:
    starts, edges = coding.starts, coding.edges
    _require(len(starts) - 1 == len(coding.categorical) == len(coding.missing), "a feature has no thresholds")
    in_order = starts[0] == 0 and starts[-1] == len(edges) and (starts[:-1] <= starts[1:]).all()
    _require(in_order, "its thresholds are misplaced")
    falls = np.flatnonzero(edges[1:] < edges[:-1]) + 1
    _require(np.isin(falls, starts).all() and not np.isnan(edges).any(), "its thresholds are not sorted")


def _check_splits(splits: Array, n_set_codes: int, coding: Coding) -> None:
    feature, low, high = splits["feature"], splits["low"], splits["high"]
    _require(((feature >= 0) & (feature < len(coding.missing))).all(), "a split is on an unknown feature")
    n_edges = np.diff(coding.starts)[feature]
    # The codes of a feature are: missing, one for each edge, and one for all the rest.
    highest = np.where(low == IN_SET, n_set_codes - n_edges - 2, n_edges)
    sound = (low >= IN_SET) & (low <= 1) & (high >= np.maximum(low, 0)) & (high <= highest)
    _require(sound.all(), "a split has an unknown threshold")


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
