"""Load the model files of XGBoost and LightGBM, which hold no code.

Both libraries trust a file's indices, and crash on an altered one. So this module first runs as a program,
to try the file in a process that may die.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

_TRIAL_SECONDS = 300


def load_booster(path: Path) -> Any:
    content = path.read_bytes()
    if (library := _library_of(content)) is None:
        raise ValueError(
            f"{path} is not an XGBoost (.json, .ubj) or LightGBM (.txt) model, and a pickle is never loaded, "
            "as it can run code. Save the model with xg.save_model, or with the booster's save_model."
        )
    if importlib.util.find_spec(library) is None:
        raise ValueError(f"{path} needs {library}. Run: pip install {library}")
    try:
        trial = [sys.executable, "-P", __file__]
        subprocess.run(trial, input=content, capture_output=True, check=True, timeout=_TRIAL_SECONDS)
    except subprocess.SubprocessError as error:
        raise ValueError(
            f"{path} is damaged, or is no model that {library} can read. Save it again."
        ) from error
    return _LOADERS[library](content)


def _library_of(content: bytes) -> str | None:
    return {b"{": "xgboost", b"t": "lightgbm"}.get(content.lstrip()[:1])


def _xgboost(content: bytes) -> Any:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    booster.get_dump()  # which walks every tree
    booster.predict(xgboost.DMatrix(np.zeros((1, booster.num_features()))), validate_features=False)
    # An estimator that stopped early predicts with its best rounds, though it saves them all.
    best = booster.attr("best_iteration")
    return booster[: int(best) + 1] if best and booster.attr("scikit_learn") else booster


def _lightgbm(content: bytes) -> Any:
    import lightgbm

    text = content.decode()
    if "end of trees" not in text:
        raise ValueError("The file is cut short.")
    # The trees' sizes in bytes only speed up reading, and are wrong once line endings have changed.
    booster = lightgbm.Booster(model_str=re.sub(r"(?m)^tree_sizes=.*\n", "", text))
    booster.dump_model()  # which walks every tree
    return booster


_LOADERS = {"xgboost": _xgboost, "lightgbm": _lightgbm}

if __name__ == "__main__":
    given = sys.stdin.buffer.read()
    _LOADERS[str(_library_of(given))](given)
