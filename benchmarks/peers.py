"""The other tools, each given the whole of the work: left to their defaults, several shrink it."""

import numpy as np
import pandas as pd


def _frame(rows):
    return pd.DataFrame(rows, columns=[f"f{k}" for k in range(rows.shape[1])])


def woodelf_shallow(model, rows, background):
    from woodelf.core.cube_metric import ShapleyValues
    from woodelf.simple_woodelf import calculate_background_metric

    frame = _frame(rows)
    values = calculate_background_metric(model, frame, _frame(background), ShapleyValues(), verbose=False)
    return np.column_stack([values.get(name, np.zeros(len(rows))) for name in frame])


def woodelf_deep(model, rows, background):
    from woodelf import WoodelfExplainer

    return WoodelfExplainer(model, _frame(background)).shap_values(_frame(rows), verbose=False)


def woodelf_interactions(model, rows, background):
    """Off the diagonal only, which spares it the SHAP values that ours include."""
    from woodelf.core.cube_metric import ShapleyInteractionValues
    from woodelf.simple_woodelf import calculate_background_metric

    frame, result = _frame(rows), np.zeros((*rows.shape, rows.shape[1]), np.float32)
    values = calculate_background_metric(
        model, frame, _frame(background), ShapleyInteractionValues(), verbose=False
    )
    for pair, column in values.items():
        result[:, *map(frame.columns.get_loc, pair)] = column
    return result


def xgboost_interactions(model, rows, background):
    """Against the training counts: XGBoost takes no background."""
    from xgboost import DMatrix

    return model.get_booster().predict(DMatrix(rows), pred_interactions=True)[:, :-1, :-1]


def shap_tree(model, rows, background):
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    return shap.TreeExplainer(model, masker).shap_values(rows, check_additivity=False)


def shap_linear(model, rows):
    import shap

    return shap.LinearExplainer(model, shap.maskers.Independent(rows, max_samples=len(rows))).shap_values(
        rows
    )


def shap_permutation(predict, rows, background, n_pairs):
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.PermutationExplainer(predict, masker, seed=0)
    return explainer(rows, max_evals=n_pairs * (2 * rows.shape[1] + 1), silent=True).values


def sklearn_permutation(model, rows, target):
    from sklearn.inspection import permutation_importance

    scoring = "neg_root_mean_squared_error"
    return permutation_importance(
        model, rows, target, scoring=scoring, n_repeats=20, random_state=0
    ).importances_mean


def sklearn_pdp(model, rows, grids):
    from sklearn.inspection import partial_dependence

    curves = [
        partial_dependence(model, rows, [k], custom_values={k: grid}, method="brute")
        for k, grid in enumerate(grids)
    ]
    return np.array([curve["average"][0] for curve in curves])


def effector_ale(model, rows, points):
    """Its bins are of equal width, so its curves are read at ``points`` to compare them."""
    import effector

    ale = effector.ALE(rows, model.predict, nof_instances="all")
    ale.fit("all", centering=True, binning_method=effector.axis_partitioning.Fixed(nof_bins=20))
    return np.array([ale.eval(k, x, centering=True) for k, x in enumerate(points)])


def scipy_measures(rows, target):
    """pearson, spearman, kendall, src, eta2, delta and beta_ks, as (measure, feature)."""
    from SALib.analyze import delta
    from scipy import stats

    n = len(rows)
    n_classes = min(int(np.ceil(n ** (2 / (7 + np.tanh((1500 - n) / 500))))), 48)
    scores = stats.norm.ppf((stats.rankdata(target) - 0.5) / n)  # SALib's densities fail on a skewed target
    bounds, heights = np.linspace(0, n, n_classes + 1), np.linspace(scores.min(), scores.max(), 100)
    slopes = np.linalg.lstsq(rows - rows.mean(axis=0), target - target.mean())[0]

    def measures(x, slope):
        classes = np.array_split(target[np.argsort(x)], n_classes)
        return [
            *(test(x, target).statistic for test in (stats.pearsonr, stats.spearmanr, stats.kendalltau)),
            slope * x.std() / target.std(),
            np.var([part.mean() for part in classes]) / target.var(),
            delta.calc_delta(scores, heights, x, bounds),
            np.mean([stats.ks_2samp(part, target, method="asymp").statistic for part in classes]),
        ]

    return np.transpose([measures(x, slope) for x, slope in zip(rows.T, slopes, strict=True)])


def lime_tabular(model, rows, record):
    """Slopes per standard deviation, sampled round the row as ours are."""
    from lime.lime_tabular import LimeTabularExplainer

    explainer = LimeTabularExplainer(
        record, mode="regression", discretize_continuous=False, sample_around_instance=True, random_state=0
    )
    found = [
        explainer.explain_instance(row, model.predict, num_features=len(row), num_samples=5000)
        for row in rows
    ]
    return np.array([[weight for _, weight in sorted(explanation.local_exp[1])] for explanation in found])


def folds(n_times):
    """The rows that each of five folds holds out: ten blocks, dealt back and forth."""
    fold_of = np.array([0, 1, 2, 3, 4, 4, 3, 2, 1, 0])[np.arange(n_times) * 10 // n_times]
    return [fold_of == fold for fold in range(5)]


def whole_job(estimator, explainer, rows, target):
    """Five fits, each with SHAP, ALE, permutation and residuals on its held-out rows, as `job_summary`."""
    shap, residual, importance, curves = np.empty(rows.shape), np.empty(len(rows)), [], []
    for held in folds(len(rows)):
        model = estimator.fit(rows[~held], target[~held])
        shap[held], residual[held] = (
            explainer(model, rows[held], rows),
            target[held] - model.predict(rows[held]),
        )
        importance.append(sklearn_permutation(model, rows[held], target[held]))
        curves.append(effector_ale(model, rows[held], np.quantile(rows, [0.25, 0.75], axis=0).T))
    return job_summary(shap, residual, np.mean(importance, axis=0), np.mean(curves, axis=0))


def job_summary(shap, residual, importance, quartile_effects):
    """What two models with other random draws should still agree on, all in the target's units."""
    return np.hstack([np.abs(shap).mean(axis=0), residual.std(), importance, np.diff(quartile_effects)[:, 0]])
