"""Fitting one model per cell, or one for the whole grid."""

from collections.abc import Hashable
from functools import partial
from typing import Any, Literal

import xarray as xr

from ..labels import axes
from ..labels.baselines import baselines
from ..labels.time import clock_of, label
from ..methods.base import require_count
from ..models.identity import identity
from ..models.learners import learner_for
from ..models.learners.base import Problem
from .cells import recorded_seed
from .designs import Design, Folds
from .inputs import Inputs
from .model import Model
from .provenance import describe_estimator, plain
from .rows import RowRules
from .status import Status, require_explained
from .training import Training


def fit(
    estimator: Any,
    X: xr.DataArray,
    y: xr.DataArray,
    *,
    per: Literal["cell", "grid"] = "cell",
    cv: int | Folds | None = 5,
    gap: int | None = None,
    standardize: bool = True,
    target_class: Any = None,
    missing: Literal["skip", "model"] = "skip",
    min_samples: int = 20,
    dim: Hashable | None = None,
    rng: Any = None,
) -> Model:
    """Fit an estimator to each cell, or to all cells pooled. Lazy if X or y is.

    Searches and early stops inside the estimator validate on blocks of time, unless given a splitter.

    Parameters
    ----------
    estimator : object with ``fit`` and ``predict``
        It is copied, and left as it is.
    X, y : DataArray
        Predictors, with a ``feature`` dimension, and the target.
    per : {"cell", "grid"}
    cv : int, Folds or None
        A number is short for ``Folds(time=cv)``. Each training time is then predicted and explained by the
        fold that did not see it, and any other time by the folds' mean. None fits once, on everything.
    gap : int, optional
        The time steps that training leaves out beside a block. By default the longest lag, and at least one.
    standardize : bool
        Give standardised features to a bare scikit-learn estimator that depends on their scale: a linear,
        kernel, neighbour or network model. Pipelines get the values as they are.
    target_class : optional
        The class that a classifier predicts. It may be left out for a target of 0 and 1.
    missing : {"skip", "model"}
        Leave out rows with a missing predictor, or hand them to an estimator that routes NaN.
    min_samples : int
        Cells with fewer rows get no model.
    dim : str, optional
        The time dimension, where metadata does not tell it.
    rng : int or Generator, optional
        Seeds whatever is random inside the estimator, and has no seed of its own.

    Returns
    -------
    Model
    """
    if isinstance(estimator, type) or not (
        hasattr(estimator, "fit") and "predict" in dir(type(estimator)) + dir(estimator)
    ):
        raise TypeError(
            f"fit needs an estimator, such as RandomForestRegressor(), not {estimator!r}. "
            "For a fitted model use wrap."
        )
    if per not in ("cell", "grid"):
        raise ValueError(f'per must be "cell" or "grid", not {per!r}.')
    if y is None:
        raise ValueError("fit needs a target.")
    inputs = Inputs.of(X, y, dim)
    time, features = inputs.X[inputs.time], tuple(axes.features(inputs.X))
    reach = max(map(int, axes.feature_labels(X, "feature_reach", ["0"])))
    gap = max(1, reach) if gap is None else gap
    require_count("gap", gap, 0)
    design, seed = Design(Folds.of(cv), gap, clock_of(time)), recorded_seed(rng)
    learner = learner_for(
        estimator, Problem(features, design.clock.steps, gap, bool(standardize), target_class)
    )
    traits = learner.traits
    if target_class is not None and not traits.classifier:
        raise ValueError(f"target_class is for classifiers, which {type(estimator).__name__} is not.")
    lazy = any(array.chunks is not None for array in inputs.arrays)
    rules = RowRules(features, str(y.name or "y"), missing, min_samples)
    training = Training(learner, design, rules, seed, is_pooled=per == "grid", later=lazy)

    cells = training.run(inputs)
    if not lazy:  # a failed fit can still predict
        require_explained([Status.EXPLAINED if cell.fitted else cell.status for cell in cells.values.flat])
    chosen = (1 if target_class is None else target_class) if traits.classifier else None
    provenance = describe_estimator(estimator) | plain(
        {
            "kind": traits.kind,
            "link": traits.link,
            "digest": identity(learner.estimator),
            "per": per,
            "seed": seed,
        }
        | design.describe(reach)
        | {
            "standardized": learner.standardizes,
            "target": y.name,
            "period": [label(time, 0), label(time, -1)],
        }
        | {"missing": missing, "min_samples": min_samples}
        | ({"target_class": chosen} if traits.classifier else {})
    )
    return Model(
        cells,
        traits,
        provenance,
        features if "feature" in X.coords else None,
        len(features),
        dict(zip(features, axes.feature_units(inputs.X), strict=True)),
        "1" if traits.classifier else axes.units(y),
        chosen,
        dict(zip(features, baselines(inputs.X), strict=False)),
        times=time.reset_coords(drop=True) if design.folds else None,
        refit=partial(training.run_shuffled, inputs),
        seconds_per_fit=training.seconds_per_cell if lazy else 0.0,
    )
