"""Read any fitted model into its fastest form that gives the library's own predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import decomposition, impute, preprocessing
from sklearn.pipeline import Pipeline

from ..adapters import Adapter, Rescaled
from ..base import Predictor, Traits
from ..black_box import BlackBox, as_input
from ..composed import transformed, with_link
from ..freezing import freeze
from ..growing.base import is_grown
from ..linear import Linear
from ..links import Linked
from ..parameters import booster_library, quieten
from ..user_code import is_instance, library_of
from . import check, lightgbm, sklearn, xgboost
from .reading import Reading, predicts_as_library
from .searches import candidates, is_search

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)
_COLUMN_BY_COLUMN = (
    *_SCALERS,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    impute.SimpleImputer,
)
_AFFINE = (*_SCALERS, decomposition.PCA, decomposition.TruncatedSVD)
#: Relative errors of the libraries' own sums. XGBoost adds in float32, as linear models may.
_SINGLE, _DOUBLE = 1e-5, 1e-12
#: A step so long that a slope keeps its digits, whatever the feature's units.
_FAR = 2.0**80


@dataclass(frozen=True)
class Wrapped:
    predictor: Predictor
    names: tuple[str, ...] | None
    n_features: int | None
    #: The class whose probability is predicted; None for a regressor.
    target_class: Any = None


def read_model(
    model: Any,
    *,
    target_class: Any = None,
    output: int | None = None,
    missing_value: float = np.nan,
    is_ours: bool = False,
) -> Wrapped:
    """Parse a model and check it against its own ``predict``. Where that fails, it is a black box.

    Whatever is kept of the model is a frozen copy, unless it ``is_ours`` already.
    """
    read = partial(read_model, target_class=target_class, output=output, is_ours=is_ours)
    if is_search(model) and hasattr(model, "best_estimator_"):
        return read(model.best_estimator_, missing_value=missing_value)
    if isinstance(model, Adapter):
        inner = read(model.estimator)
        if not isinstance(model, Rescaled):
            return inner
        units: Any = {"shift": model.shift, "scale": model.scale, "gain": 1 / model.target_scale}
        return replace(inner, predictor=transformed(inner.predictor, **units))
    reading = _read(model, missing_value)
    chosen = _choose(reading, target_class, output)
    if is_grown(model):  # its trees need no reading, and no check
        return Wrapped(model.trees_, reading.names, reading.n_features)
    box = BlackBox(model, reading.names, reading.categories, reading.classes, chosen, missing_value)
    fast = _read_pipeline(model, reading.names, read) if type(model) is Pipeline else _checked(reading, box)
    if fast is None:
        fast = box if is_ours else replace(box, model=quieten(freeze(model)))
        if reading.link not in ("identity", "logit"):  # probabilities can be 0 or 1, which have no logit
            fast = Linked((replace(fast, link=reading.link),), reading.link)
    return Wrapped(
        fast, reading.names, reading.n_features, reading.classes[chosen or 0] if reading.classes else None
    )


def expected_traits(estimator: Any, features: Sequence[str]) -> Traits:
    """What reading an estimator will give, told before it is fitted."""
    if isinstance(estimator, Adapter):
        return expected_traits(estimator.estimator, features)
    if is_search(estimator):
        first, *others = (expected_traits(candidate, features) for candidate in candidates(estimator))
        if any(other.link != first.link for other in others):
            raise ValueError(
                "This search chooses among models with different links, so their attributions would have "
                "different units. Search one kind of loss at a time."
            )
        return first if set(others) <= {first} else Traits(link=first.link, classifier=first.classifier)
    if type(estimator) is Pipeline:
        final = expected_traits(estimator[-1], features)
        steps = _steps(estimator)
        if _column_by_column(steps) or (final.kind == "linear" and _affine(steps)):
            return final
        return Traits(classifier=final.classifier)
    if is_grown(estimator):
        return Traits("trees")
    reader = {"xgboost": xgboost, "lightgbm": lightgbm}.get(booster_library(estimator) or "", sklearn)
    traits = reader.traits(estimator, features)
    is_library_class = library_of(type(estimator)) in ("sklearn", "xgboost", "lightgbm")
    return traits if is_library_class else replace(traits, kind="black box")


def _read(model: Any, missing_value: float) -> Reading:
    if not callable(getattr(model, "predict", model)):
        raise TypeError(
            f"A model needs a predict method or must be a function, which a {type(model).__name__} is not."
        )
    if is_instance(model, "sklearn", "BaseEstimator") and type(model).__module__.startswith(
        ("sklearn", "xgboost", "lightgbm", "xaihydro_grid")
    ):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model, msg="This %(name)s is not fitted. Fit it first, or pass it to xg.fit.")
    if is_instance(model, "xgboost", "XGBModel", "Booster"):
        return xgboost.read(model, missing_value)
    if is_instance(model, "lightgbm", "LGBMModel", "Booster"):
        return lightgbm.read(model)
    return sklearn.read(model)


def _choose(reading: Reading, target_class: Any, output: int | None) -> int | None:
    """The position of the class or output to explain."""
    classes = reading.classes
    if classes is None:
        if target_class is not None:
            raise ValueError(
                "target_class is for classifiers. Choose among a regressor's outputs with output=."
            )
        if len(reading.margins) > 1 and output not in range(len(reading.margins)):
            raise ValueError(
                f"The model has {len(reading.margins)} outputs. Choose one with wrap(model, output=...)."
            )
        return output
    if target_class is None and len(classes) == 2:
        return 1
    if target_class not in classes:
        raise ValueError(
            f"Choose the class to explain with target_class=, one of {', '.join(map(repr, classes))}."
        )
    return classes.index(target_class)


def _checked(reading: Reading, box: BlackBox) -> Predictor | None:
    """The parsed model, if it predicts as the black box does."""
    if not reading.margins or reading.n_features is None or not predicts_as_library(box.model):
        return None
    margins = list(reading.margins)
    chosen = 1 if reading.link == "logit" and box.chosen is None else box.chosen or 0
    if reading.link != "logit" and chosen >= len(margins):
        return None
    probed = margins[min(chosen, len(margins) - 1)]
    rows = check.probes(probed, reading.n_features, known_classes_only=bool(reading.categories))
    try:
        both = np.vstack([rows, check.with_missing(rows, probed)]) if probed.traits.kind == "trees" else rows
        theirs = box.predict(both)
    except ValueError:
        both, theirs, margins = rows, box.predict(rows), check.refusing_missing(margins)
    fast = with_link(margins, reading.link, chosen)
    in_single = probed.traits.kind == "linear" or is_instance(box.model, "xgboost", "XGBModel", "Booster")
    return fast if check.agree(fast.predict(both), theirs, _SINGLE if in_single else _DOUBLE) else None


def _steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps[:-1] if step not in (None, "passthrough")]


def _column_by_column(steps: list[Any]) -> bool:
    return all(
        type(step) in _COLUMN_BY_COLUMN and not getattr(step, "add_indicator", False) for step in steps
    )


def _affine(steps: list[Any]) -> bool:
    return all(type(step) in _AFFINE and not getattr(step, "clip", False) for step in steps)


def _read_pipeline(
    pipeline: Pipeline, names: Sequence[str] | None, read: Callable[[Any], Wrapped]
) -> Predictor | None:
    """A pipeline in terms of its input features, if its steps keep the last one's Shapley values exact.

    The last step is checked as any model is. The others are run by their own ``transform``.
    """
    steps = _steps(pipeline)
    if not (_column_by_column(steps) or _affine(steps)):
        return None
    final = read(pipeline[-1])
    if not steps or not final.predictor.traits.exact:
        return None if steps else final.predictor
    front = Pipeline([(str(k), freeze(step)) for k, step in enumerate(steps)])
    n_features = steps[0].n_features_in_
    if _column_by_column(steps) and final.n_features == n_features:
        return transformed(final.predictor, steps=front)
    if not (_affine(steps) and final.predictor.traits.kind == "linear"):
        return None
    corners = np.asarray(front.transform(as_input(_FAR * np.eye(n_features + 1, n_features), names)))

    def collapsed(margin: Predictor) -> Linear:
        values = margin.predict(corners)
        return Linear((values[:-1] - values[-1]) / _FAR, float(values[-1]))

    inner = final.predictor
    if isinstance(inner, Linked):
        return replace(inner, margins=tuple(map(collapsed, inner.margins)))
    return collapsed(inner)
