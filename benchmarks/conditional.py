"""Conditional permutation importance beside hidimstat's, with its sampler fitted anew in each cell too."""

from functools import partial

import numpy as np
from lightgbm import LGBMRegressor

import xaihydro_grid as xg

from .data import by_cell, grid, table
from .workloads import Race

REPEATS = 20


def hidimstat_cfi(model, rows, target):
    from hidimstat import CFI

    return CFI(model, n_permutations=REPEATS, random_state=0).fit(rows).importance(rows, target)


def conditional_permutation(n_cells=4, n_times=3650, n_features=8):
    X, y = grid(n_cells, n_times, n_features)
    model = LGBMRegressor(n_jobs=1, verbose=-1).fit(*table(n_times, n_features))
    method = xg.PermutationImportance("mse", REPEATS, conditional=True)
    return Race(
        y.size,
        lambda: xg.explain(model, X, y, methods=[method], rng=0).permutation_importance.values,
        {"hidimstat": lambda: np.array(list(map(partial(hidimstat_cfi, model), by_cell(X), by_cell(y))))},
        0.1,
        # hidimstat adds shuffled residuals to a regression, so it draws negative rain, the first feature.
        lambda importance: importance[:, 1:],
    )


CONDITIONAL = {"permute-conditional": ("Conditional permutation, 8 features", 10, conditional_permutation)}
