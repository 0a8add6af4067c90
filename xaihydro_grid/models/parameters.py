"""The parameters that we set on our own copy of an estimator, under each library's names for them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .user_code import is_instance

#: LightGBM takes each parameter under several names, of which the earliest here wins.
_LIGHTGBM_ALIASES = [
    "objective app loss application objective_type",
    "num_threads n_jobs nthread nthreads num_thread",
    "verbosity verbose",
    "seed random_seed random_state",
    "linear_tree linear_trees",
    "categorical_feature cat_column cat_feature categorical_column categorical_features",
    "min_gain_to_split min_split_gain",
    "lambda_l1 reg_alpha l1_regularization",
    "lambda_l2 lambda reg_lambda l2_regularization",
    "max_delta_step max_leaf_output max_tree_output",
    "min_sum_hessian_in_leaf min_hessian min_sum_hessian min_child_weight min_sum_hessian_per_leaf",
    "early_stopping_round early_stopping n_iter_no_change early_stopping_rounds",
    "forcedsplits_filename fs forced_splits forced_splits_file forced_splits_filename",
]
_ALIASES = {names.split()[0]: names.split() for names in _LIGHTGBM_ALIASES}
_CATBOOST_LOGGING = ("logging_level", "verbose", "silent")


def booster_library(estimator: Any) -> str | None:
    classes = {"xgboost": "XGBModel", "lightgbm": "LGBMModel", "catboost": "CatBoost"}
    return next((library for library, name in classes.items() if is_instance(estimator, library, name)), None)


def lightgbm_values(parameters: Mapping[str, Any], name: str) -> list[Any]:
    """What a parameter is set to under each of its names, the one that counts first."""
    return [parameters[alias] for alias in _ALIASES.get(name, [name]) if parameters.get(alias) is not None]


def components(estimator: Any) -> Iterator[Any]:
    """An estimator, and every estimator and splitter inside it, a search's candidates included."""
    if isinstance(estimator, Mapping | list | tuple):
        for item in estimator.values() if isinstance(estimator, Mapping) else estimator:
            yield from components(item)
    elif not isinstance(estimator, type) and hasattr(estimator, "get_params"):
        yield estimator
        yield from components(estimator.get_params(deep=False))
    elif not isinstance(estimator, type) and hasattr(estimator, "get_n_splits"):
        yield estimator


def replace_inside(estimator: Any, change: Callable[[Any], Any]) -> None:
    """Put ``change(inner)`` in place of each estimator among an estimator's own parameters."""

    def changed(value: Any) -> Any:
        if type(value) not in (dict, list, tuple):
            return change(value) if hasattr(value, "fit") and not isinstance(value, type) else value
        if not any(True for _ in components(value)):
            return value
        return (
            {k: changed(v) for k, v in value.items()}
            if type(value) is dict
            else type(value)(map(changed, value))
        )

    for name, value in (estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}).items():
        if (new := changed(value)) is not value:
            estimator.set_params(**{name: new})


def quieten(estimator: Any) -> Any:
    """Give it one thread, as dask runs many at once, and no log unless the user asked for one."""
    for part in components(estimator):
        if hasattr(part, "set_params") and (changes := _quiet_parameters(part)):
            part.set_params(**changes)
    return estimator


def _quiet_parameters(part: Any) -> dict[str, Any]:
    given = {name: value for name, value in part.get_params(deep=False).items() if value is not None}
    match booster_library(part):
        case "lightgbm":
            log = {} if lightgbm_values(given, "verbosity") else {"verbosity": -1}
            return {"n_jobs": 1} | dict.fromkeys(given.keys() & _ALIASES["num_threads"], 1) | log
        case "xgboost":
            return {"n_jobs": 1, "verbosity": given.get("verbosity", 0)} | dict.fromkeys(
                given.keys() & {"nthread"}, 1
            )
        case "catboost" if not part.is_fitted():
            log = {} if given.keys() & _CATBOOST_LOGGING else {"silent": True}
            return {"thread_count": 1, "allow_writing_files": False} | log
    return {"n_jobs": 1} if "n_jobs" in given else {}


def seed(estimator: Any, key: tuple[int, ...]) -> None:
    """Seed whatever is random inside it, and has no seed of the user's."""
    state = int(np.random.default_rng(key).integers(2**31))
    for part in components(estimator):
        if not hasattr(part, "get_params"):  # a splitter
            if getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True):
                part.random_state = state
            continue
        given, library = part.get_params(deep=False), booster_library(part)
        is_unseeded = not lightgbm_values(given, "seed") if library else given.get("random_state", 0) is None
        if is_unseeded and hasattr(part, "set_params"):
            part.set_params(random_state=state)
