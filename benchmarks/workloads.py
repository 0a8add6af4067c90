"""What is timed. Our side always goes through ``xg.explain``, from the library's own model object."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from xgboost import XGBRegressor

import xaihydro_grid as xg

from . import learners, peers
from .data import boosted, by_cell, forest, grid, table


@dataclass(frozen=True)
class Race:
    rows: int
    #: Each gives its answer as (cell, ...).
    ours: Callable[[], np.ndarray]
    peers: Mapping[str, Callable[[], np.ndarray]]
    #: The largest RMS difference between answers, relative to their size, and the part that is compared.
    tolerance: float = 1e-4
    compared: Callable[[np.ndarray], np.ndarray] = np.asarray
    #: Peers that answer another question, so are timed but not compared.
    unlike: tuple[str, ...] = ()


def _explain(model, X, y, method, name, **options):
    return lambda: (
        xg.explain(model, X, y, methods=[method], rng=0, **options)[name].transpose("cell", ...).values
    )


def _loop(peer, *per_cell):
    """Call a peer on each cell. An argument that is not a list serves all cells."""
    count = max(len(item) for item in per_cell if isinstance(item, list))
    columns = [item if isinstance(item, list) else [item] * count for item in per_cell]
    return lambda: np.array([peer(*arguments) for arguments in zip(*columns, strict=True)])


def _forests(X, y):
    """A forest for each cell, fitted before the clock starts."""
    return [forest().fit(rows, target) for rows, target in zip(by_cell(X), by_cell(y), strict=True)]


def _explain_each(models, X, y, method, name):
    """Each cell with a model of its own, which we read and check on the clock."""
    runs = [_explain(model, X[:, [k]], y[:, [k]], method, name) for k, model in enumerate(models)]
    return lambda: np.concatenate([run() for run in runs])


WOODELF = {"Woodelf": peers.woodelf_shallow}
DEEP = {"Woodelf": peers.woodelf_deep}
ANY_TREE = {"Woodelf (shallow)": peers.woodelf_shallow, "Woodelf": peers.woodelf_deep}
FEW_ROWS = DEEP | {"shap": peers.shap_tree}


def shared_background(n_cells, n_times, method, name, rivals, **options):
    X, _ = grid(n_cells, n_times)
    model, rows, background = boosted(), np.concatenate(by_cell(X)), table(1000, seed=2)[0]
    reference = xr.DataArray(background, {"feature": X.feature}, ["sample", "feature"])

    def run(peer):
        values = peer(model, rows, background)
        return values.reshape(n_cells, n_times, *values.shape[1:])

    ours = _explain(model, X, None, method(reference), name)
    return Race(len(rows), ours, {name: partial(run, peer) for name, peer in rivals.items()}, **options)


def own_background(n_cells, n_times, model=None, n_features=12, rivals=WOODELF, **options):
    X, _ = grid(n_cells, n_times, n_features)
    model, cells = boosted(n_features) if model is None else model, by_cell(X)
    loops = {name: _loop(peer, model, cells, cells) for name, peer in rivals.items()}
    return Race(n_cells * n_times, _explain(model, X, None, xg.SHAP(), "shap"), loops, **options)


def whole_job(ours, theirs, explainers, n_cells, n_times, n_features):
    """Fits included. The peers are a loop over cells and folds, with each library and each explainer.

    On such trees shap is slower than `DEEP`, and Woodelf's shallow algorithm takes minutes a cell.
    """
    X, y = grid(n_cells, n_times, n_features)

    def summarised():
        cube = learners.whole_job(ours, X, y).transpose("cell", ...)
        quartiles = X.quantile([0.25, 0.75], "time").transpose("cell", "feature", ...).values
        effects = np.vectorize(np.interp, signature="(n),(k),(k)->(n)")(quartiles, cube.ale_x, cube.ale)
        parts = cube.shap.values, cube.residual.values, cube.permutation_importance.values, effects
        return np.array([peers.job_summary(*cell) for cell in zip(*parts, strict=True)])

    loops = {
        f"{library} and {name}": _loop(partial(peers.whole_job, estimator, explainer), by_cell(X), by_cell(y))
        for library, estimator in theirs.items()
        for name, explainer in explainers.items()
        if library != "biosphere"  # no explainer reads its trees
    }
    return Race(y.size, summarised, loops, 0.2)


def forest_shap():
    X, y = grid(10, 480, 8)
    models, cells = _forests(X, y), by_cell(X)
    rival = _loop(peers.woodelf_deep, models, cells, cells)
    return Race(y.size, _explain_each(models, X, y, xg.SHAP(), "shap"), {"Woodelf": rival})


def permutation(per_cell=False, model=None, n_features=12, n_cells=10, n_times=3650):
    X, y = grid(10, 480, 8) if per_cell else grid(n_cells, n_times, n_features)
    models, explain = (
        (_forests(X, y), _explain_each) if per_cell else (model or boosted(n_features), _explain)
    )
    run = explain(models, X, y, xg.PermutationImportance(), "permutation_importance")
    return Race(
        y.size, run, {"scikit-learn": _loop(peers.sklearn_permutation, models, by_cell(X), by_cell(y))}, 0.1
    )


def ale(model=None, n_features=12, n_cells=40, n_times=3650):
    X, y = grid(n_cells, n_times, n_features)
    model = model or boosted(n_features)
    edges = list(_explain(model, X, None, xg.ALE(), "ale_x")())

    def inner_slopes(curves):
        """The tools bin and centre differently, so compare rises from the second edge to the last but one."""
        return curves[..., 1:, -2] - curves[..., 1:, 1]

    rival = _loop(peers.effector_ale, model, by_cell(X), edges)
    return Race(y.size, _explain(model, X, None, xg.ALE(), "ale"), {"effector": rival}, 0.1, inner_slopes)


def pdp(model=None, n_cells=10, n_times=3650):
    (X, y), model = grid(n_cells, n_times), model or boosted()
    grids = list(_explain(model, X, None, xg.PDP(), "pdp_x")())
    rival = _loop(peers.sklearn_pdp, model, by_cell(X), grids)
    return Race(y.size, _explain(model, X, None, xg.PDP(), "pdp"), {"scikit-learn": rival})


def model_free(n_times=3650):
    X, y = grid(40, n_times)
    rival = _loop(peers.scipy_measures, by_cell(X), by_cell(y))
    # The peers split the first feature's ties among classes, which we never do.
    return Race(
        y.size,
        _explain(None, X, y, xg.Importance(), "importance"),
        {"scipy and SALib": rival},
        0.05,
        lambda v: v[..., 1:],
    )


def interactions():
    rivals = {"Woodelf": peers.woodelf_interactions, "XGBoost": peers.xgboost_interactions}
    return shared_background(
        20,
        1000,
        xg.SHAPInteractions,
        "shap_interaction",
        rivals,
        compared=lambda v: v * (1 - np.eye(12)),
        unlike=("XGBoost",),
    )


def lime(model=None):
    (X, _), model = grid(2, 3650), model or boosted()
    chosen, cells = X.time.isin(X.time[:100]), by_cell(X)
    ours = _explain(model, X, None, xg.LIME(), "lime_effect", where=chosen)
    rival = _loop(peers.lime_tabular, model, [rows[:100] for rows in cells], cells)
    # The neighbourhoods differ: ours stays in the observed range, which the first feature's zeros bound.
    return Race(200, ours, {"lime": rival}, 0.3, lambda v: v[:, :100, 1:])


def linear():
    X, y = grid(10_000, 480, 8)

    def ours():
        return _explain(xg.fit(LinearRegression(), X, y, cv=None), X, None, xg.SHAP(), "shap")()

    rival = _loop(
        lambda rows, target: peers.shap_linear(LinearRegression().fit(rows, target), rows),
        by_cell(X),
        by_cell(y),
    )
    return Race(y.size, ours, {"scikit-learn and shap": rival})


def season():
    X, y = grid(2, 480)

    def by_month(peer, rows):
        result = np.empty(rows.shape)
        for month in range(12):
            result[month::12] = peer(boosted(), rows[month::12], rows[month::12])
        return result

    loops = {name: _loop(partial(by_month, peer), by_cell(X)) for name, peer in (WOODELF | FEW_ROWS).items()}
    return Race(y.size, _explain(boosted(), X, None, xg.SHAP("season"), "shap"), loops)


def five_folds():
    """Fits included on both sides."""
    X, y = grid(2, 480, 8)

    def folds(rows, target):
        values = []
        for start in range(0, 480, 96):
            train = np.r_[: max(0, start - 1), start + 97 : 480]
            values.append(
                peers.woodelf_deep(forest().fit(rows[train], target[train]), rows[start : start + 96], rows)
            )
        return np.concatenate(values)

    def ours():
        return _explain(xg.fit(forest(), X, y, cv=xg.Folds(contiguous=True)), X, None, xg.SHAP(), "shap")()

    return Race(y.size, ours, {"Woodelf": _loop(folds, by_cell(X), by_cell(y))})


def classes_and_gaps():
    """No peer takes a background with categorical splits, so both sides use the training counts."""

    def roughen(rows):
        rows = rows.copy()
        rows[..., 3] = np.floor(np.abs(rows[..., 3]) * 8)
        rows[..., 4:][np.random.default_rng(0).random(rows[..., 4:].shape) < 0.1] = np.nan
        return rows

    rows, target = table(100_000)
    model = LGBMRegressor(n_estimators=300, verbose=-1, n_jobs=1).fit(
        roughen(rows), target, categorical_feature=[3]
    )
    X, y = grid(10, 3650)
    X = X.copy(data=roughen(X.values))
    rival = _loop(lambda rows: model.predict(rows, pred_contrib=True)[:, :-1], by_cell(X))
    return Race(
        y.size, _explain(model, X, None, xg.SHAP("tree_path"), "shap", missing="model"), {"LightGBM": rival}
    )


def _leafy():
    return LGBMRegressor(n_estimators=100, num_leaves=255, verbose=-1, n_jobs=1).fit(*table(100_000))


def pooled_forest():
    """shap crashes on trees this large. Both sides take time by the tree, so two stand for any number."""
    model = forest().set_params(n_estimators=2).fit(*table(100_000))
    return own_background(1, 480, model, rivals=DEEP)


def break_down():
    """dalex's algorithm, in numpy: it makes the same predictions, without its data frames."""
    X, _ = grid(1, 480)

    def by_predicting(rows):
        def mean(row, fixed):
            return boosted().predict(np.where(np.isin(range(12), fixed), row, rows)).mean(dtype=float)

        base, result = mean(rows[0], []), np.empty(rows.shape)
        for r, row in enumerate(rows):
            order = np.argsort([-abs(mean(row, [k]) - base) for k in range(12)])
            result[r, order] = np.diff([mean(row, order[: k + 1]) for k in range(12)], prepend=base)
        return result

    ours = _explain(boosted(), X, None, xg.BreakDown(), "breakdown")
    return Race(480, ours, {"a loop on predict": _loop(by_predicting, by_cell(X))}, 1e-2)


def _deep():
    return XGBRegressor(n_estimators=100, max_depth=10, learning_rate=0.1, n_jobs=1).fit(*table(100_000))


def _linear():
    return LinearRegression().fit(*table(1000))


def _network():
    return MLPRegressor(hidden_layer_sizes=(64, 32), max_iter=50, random_state=0).fit(*table(5000))


#: name: (what, the ratio below which the command fails, the race)
HEADLINE = {
    "M": (
        "The whole job, boosted, 3,650 rows",
        10,
        lambda: whole_job(*learners.boosters(), DEEP, 3, 3650, 12),
    ),
    "N": (
        "The whole job, forests, 480 rows",
        10,
        lambda: whole_job(*learners.forests(learners.SMALL_LEAVES), DEEP, 3, 480, 8),
    ),
    "A": (
        "Boosted, SHAP, shared background",
        20,
        lambda: shared_background(400, 1000, xg.SHAP, "shap", WOODELF),
    ),
    "B": ("Boosted, SHAP, own 3,650 rows", 30, lambda: own_background(20, 3650)),
    "C": ("Boosted, SHAP, own 480 rows", 30, lambda: own_background(30, 480)),
    "D": ("A forest per cell, SHAP", 50, forest_shap),
    "E": ("Boosted, permutation importance", 10, permutation),
    "F": ("Boosted, ALE", 10, ale),
    "G": ("Boosted, PDP", 10, pdp),
    "H": ("A forest per cell, permutation importance", 5, lambda: permutation(per_cell=True)),
    "I": ("Seven model-free measures", 10, model_free),
    "J": ("Boosted, SHAP interactions", 10, interactions),
    "K": ("Boosted, LIME", 5, lime),
    "L": ("A linear model per cell, fit and SHAP", 8, linear),
}
WIDTH = {
    "narrow": ("SHAP, 3 features", 1, lambda: own_background(4, 3650, n_features=3, rivals=ANY_TREE)),
    "wide": ("SHAP, 60 features", 1, lambda: own_background(4, 3650, n_features=60, rivals=ANY_TREE)),
    "stumps": (
        "SHAP, stumps",
        1,
        lambda: own_background(40, 3650, boosted(max_depth=1), rivals=ANY_TREE),
    ),
    "deep": ("SHAP, depth 10", 1, lambda: own_background(1, 3650, _deep(), rivals=DEEP)),
    "leafy": (
        "SHAP, LightGBM with 255 leaves",
        1,
        lambda: own_background(1, 3650, _leafy(), rivals=DEEP),
    ),
    "pooled": ("SHAP, a full-depth forest of 100,000 rows", 1, pooled_forest),
    "classes": ("SHAP, categories and NaN", 1, classes_and_gaps),
    "season": ("SHAP, seasonal background", 1, season),
    "folds": ("Fit and SHAP, a forest per cell, five folds", 1, five_folds),
    "short": ("SHAP, 40 time steps", 1, lambda: own_background(10, 40, rivals=FEW_ROWS)),
    "long": ("SHAP, 15,000 time steps", 1, lambda: own_background(2, 15_000)),
    "one": ("SHAP, one cell of 480 rows", 1, lambda: own_background(1, 480, rivals=ANY_TREE)),
    "permute-wide": ("Permutation, 60 features", 1, lambda: permutation(n_features=60, n_cells=1)),
    "permute-leafy": ("Permutation, 255 leaves", 1, lambda: permutation(model=_leafy(), n_cells=1)),
    "permute-short": ("Permutation, 40 time steps", 1, lambda: permutation(n_cells=40, n_times=40)),
    "break-down": ("Break-down", 1, break_down),
    "ale-deep": ("ALE, depth 10", 1, lambda: ale(_deep(), n_cells=10)),
    "ale-stumps": ("ALE, stumps", 1, lambda: ale(boosted(max_depth=1))),
    "ale-one": ("ALE, one cell", 1, lambda: ale(n_cells=1)),
    "ale-monthly": ("ALE, 480 time steps", 1, lambda: ale(n_times=480)),
    "pdp-deep": ("PDP, depth 10", 1, lambda: pdp(_deep(), n_cells=2)),
    "pdp-monthly": ("PDP, 480 time steps", 1, lambda: pdp(n_times=480)),
    "measures-monthly": ("Seven model-free measures, 480 time steps", 1, lambda: model_free(480)),
    "permute-linear": ("Permutation, linear", 1, lambda: permutation(model=_linear(), n_cells=40)),
    "ale-linear": ("ALE, linear", 1, lambda: ale(_linear())),
    "pdp-linear": ("PDP, linear", 1, lambda: pdp(_linear(), n_cells=40)),
    "lime-linear": ("LIME, linear", 1, lambda: lime(_linear())),
    "lime-deep": ("LIME, depth 10", 1, lambda: lime(_deep())),
    "permute-network": ("Permutation, a network", 1, lambda: permutation(model=_network())),
    "ale-network": ("ALE, a network", 1, lambda: ale(_network())),
    "pdp-network": ("PDP, a network", 1, lambda: pdp(_network())),
}
