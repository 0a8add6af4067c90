"""Load the model file that a job names. None of these formats holds code."""

import importlib
import re
from pathlib import Path
from typing import Any

import xaihydro_grid as xg

from .job import ModelFile

_OWN_SUFFIXES = {".zarr", ".nc", ".nc4"}


def load_model(path: Path, entry: ModelFile) -> "xg.Model":
    """A model from `save_model`, or from the ``save_model`` of XGBoost or LightGBM."""
    options = {key: value for key, value in entry.given().items() if key != "file"}
    if path.is_dir() or path.suffix.lower() in _OWN_SUFFIXES:
        if options:
            raise ValueError(f"model: {path.name} records its own settings. Remove {next(iter(options))!r}.")
        return xg.open_model(path)
    content = path.read_bytes()
    if not content.lstrip().startswith((b"{", b"tree")):
        raise ValueError(
            f"{path} is not an XGBoost (.json, .ubj) or LightGBM (.txt) model, and a pickle is never loaded, "
            "as it can run code. Save the model with xg.save_model, or with the booster's save_model."
        )
    name, load = ("lightgbm", _lightgbm) if content.lstrip().startswith(b"tree") else ("xgboost", _xgboost)
    try:
        library = importlib.import_module(name)
    except ModuleNotFoundError:
        raise ValueError(f"{path} needs {name}. Run: pip install {name}") from None
    try:
        booster = load(library, content)
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or is not a model that {name} can read. Save it again."
        ) from error
    return xg.wrap(booster, **options)


def _xgboost(xgboost: Any, content: bytes) -> Any:
    booster = xgboost.Booster(model_file=bytearray(content))
    # An estimator that stopped early predicts with its best rounds, though it saves them all.
    best = booster.attr("best_iteration")
    return booster[: int(best) + 1] if best and booster.attr("scikit_learn") else booster


def _lightgbm(lightgbm: Any, content: bytes) -> Any:
    text = content.decode()
    if "end of trees" not in text:
        raise ValueError("The file is cut short.")
    # Given the sizes, LightGBM reads in parallel, and aborts the process if line endings have changed.
    return lightgbm.Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text))
