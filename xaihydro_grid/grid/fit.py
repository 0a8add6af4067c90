"""Fitting one model per cell, or one for the whole grid."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import xarray as xr

from ..labels import axes
from ..labels.baselines import baselines, marked
from ..labels.time import clock_of, label
from ..methods.base import require_count
from ..models.identity import identity
from ..models.learners import learner_for
from ..models.learners.base import Problem
from .cells import recorded_seed
from .designs import REPLICATE, Design, Folds
from .inputs import Inputs
from .layouts import Layout, lay_out, require_long_windows, windows_of
from .model import Model
from .pooling import fit_pooled
from .provenance import describe_estimator, plain
from .rows import RowRules
from .status import Status, require_explained
from .training import Training, fit_each

MAX_REPLICATES = 1000


def fit(
    estimator: Any,
    X: xr.DataArray,
    y: xr.DataArray,
    *,
    per: Literal["cell", "grid"] | xr.DataArray = "cell",
    neighbours: int = 0,
    window: int | None = None,
    cv: int | Folds | None = 5,
    gap: int | None = None,
    bootstrap: int | None = None,
    weights: xr.DataArray | None = None,
    standardize: bool = True,
    target_class: Any = None,
    missing: Literal["skip", "model"] = "skip",
    min_samples: int = 20,
    dim: Hashable | None = None,
    rng: Any = None,
) -> Model:
    """Fit an estimator to each cell, to each region, or to all cells pooled.

    The fit is cross-validated in blocks of time. Searches and early stopping inside the estimator also
    validate on blocks of time, unless they have a splitter of their own.

    Parameters
    ----------
    estimator : object with ``fit`` and ``predict``
        An unfitted estimator, such as ``xg.RandomForest()``. It is copied, and never modified.
    X, y : DataArray
        The predictors, with a ``feature`` dimension, and the target.
    per : "cell", "grid" or DataArray of labels
        Whether to fit one model for each cell, one for the whole grid, or one for each region.
    neighbours : int
        Also train each cell's model on the cells up to this many grid steps away, so that 1 means 3 × 3
        cells. The model still explains only its own cell.
    window : int, optional
        Fit a separate model to each period of this many calendar years, counted from the first year.
    cv : int, Folds or None
        A number is short for ``Folds(time=cv)``. Each training time is then predicted and explained by the
        fold that did not see it, and any other time by the folds' mean. None fits one model to all rows.
    gap : int, optional
        The number of time steps that are left out of training on each side of a held-out block. The default
        is the longest lag or rolling window, and at least one.
    bootstrap : int, optional
        The number of refits on resampled blocks of time. Results gain a ``replicate`` dimension.
    weights : DataArray, optional
        The training weight of each cell, time or row, such as its area. Only the ratios matter.
    standardize : bool
        Standardise the features for a linear, kernel, nearest-neighbour or neural network model of
        scikit-learn. This does not apply to an estimator inside a pipeline.
    target_class : optional
        The class whose probability a classifier predicts. It can be omitted if the target is 0 or 1.
    missing : {"skip", "model"}
        Whether rows with a missing predictor are left out, or passed to an estimator that can handle NaN.
    min_samples : int
        Cells with fewer rows than this get no model.
    dim : str, optional
        The time dimension, if the metadata do not identify it.
    rng : int or Generator, optional
        Seeds every random part of the estimator that has no seed of its own.

    Returns
    -------
    Model
        If ``X`` or ``y`` is lazy, the fit runs only when a result is computed.
    """
    if isinstance(estimator, type) or not (
        hasattr(estimator, "fit") and "predict" in dir(type(estimator)) + dir(estimator)
    ):
        raise TypeError(
            f"fit needs an estimator, such as RandomForestRegressor(), not {estimator!r}. "
            "For a fitted model use wrap."
        )
    if y is None:
        raise ValueError("fit needs a target.")
    inputs = Inputs.of(X, y, dim)
    time, features = inputs.X[inputs.time], tuple(axes.features(inputs.X))
    reach = max(map(int, axes.feature_labels(X, "feature_reach", ["0"])))
    gap = max(1, reach) if gap is None else gap
    require_count("gap", gap, 0)
    folds, seed = Folds.of(cv), recorded_seed(rng)
    if bootstrap is not None:
        require_count("bootstrap", bootstrap, 2, MAX_REPLICATES)
        if REPLICATE in inputs.X.dims or REPLICATE in inputs.X.coords:
            raise ValueError(f"bootstrap adds the dimension {REPLICATE!r}, which X has already. Rename that.")
    rules = RowRules(features, str(y.name or "y"), missing, min_samples, inputs.vetted)
    layout = lay_out(inputs, per, space := folds and folds.space, neighbours, weights)
    n_places = int(layout.places.max()) + 1 if isinstance(space, xr.DataArray) else space or 0  # type: ignore[union-attr]
    n_folds, contiguous = (folds.time, folds.contiguous) if folds else (None, False)
    design = Design(
        clock_of(time),
        n_folds,
        contiguous,
        gap,
        windows_of(time, window),
        min_samples,
        bootstrap,
        n_places,
        seed,
    )
    n_cells = inputs.X.size // (time.size * len(features)) if layout.is_pooled else (2 * neighbours + 1) ** 2
    require_long_windows(design, n_cells)
    learner = learner_for(
        estimator, Problem(features, design.clock.steps, gap, bool(standardize), target_class)
    )
    traits = learner.traits
    if target_class is not None and not traits.classifier:
        raise ValueError(f"target_class is for classifiers, which {type(estimator).__name__} is not.")
    if weights is not None and not learner.takes_weights:
        raise ValueError(f"{type(estimator).__name__} cannot weigh its rows: its fit takes no sample_weight.")
    lazy = any(array is not None and array.chunks is not None for array in (*inputs.arrays, layout.weights))
    training = Training(learner, design, rules, later=lazy)

    cells = _train(training, inputs, layout)
    if not lazy:  # a failed fit can still predict
        require_explained([Status.EXPLAINED if cell.fitted else cell.status for cell in cells.values.flat])
    chosen = (1 if target_class is None else target_class) if traits.classifier else None
    used = {
        "neighbours": neighbours,
        "window": window,
        "years": window and time.dt.year.values[[0, -1]].tolist(),
        "regions": layout.regions is not None and int(layout.regions.max()) + 1,
        "space": n_places,
        "bootstrap": bootstrap,
        "target_baseline": marked(y),
        "weights": weights is not None and str(weights.name or "given"),
    }
    provenance = describe_estimator(estimator) | plain(
        {
            "kind": traits.kind,
            "link": traits.link,
            "digest": identity(learner.estimator),
            "per": per if isinstance(per, str) else "region",
            "seed": seed,
        }
        | {"cv": n_folds, "gap": gap}
        | ({"folds": "dealt" if design.is_dealt(reach) else "contiguous"} if n_folds else {})
        | {name: value for name, value in used.items() if value}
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
        features=features if "feature" in X.coords else None,
        n_features=len(features),
        feature_units=dict(zip(features, axes.feature_units(inputs.X), strict=True)),
        units="1" if traits.classifier else axes.units(y),
        target_class=chosen,
        feature_baselines=dict(zip(features, baselines(inputs.X), strict=False)),
        times=time.reset_coords(drop=True) if n_folds or not n_places else None,
        regions=layout.regions,
        places=layout.places,
        refit=partial(_train, replace(training, later=True), inputs, layout),
        seconds_per_fit=training.seconds(1 if layout.is_pooled else n_cells) if lazy else 0.0,
    )


def _train(training: Training, inputs: Inputs, layout: Layout, shuffled: int | None = None) -> xr.DataArray:
    train = fit_pooled if layout.is_pooled else fit_each
    return train(replace(training, shuffled=shuffled), inputs, layout)
