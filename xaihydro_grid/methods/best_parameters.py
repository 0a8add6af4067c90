"""The parameters that a search chose."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from .background import model_traits
from .base import Method, Output, Result
from .cell import Cell, Setup


@dataclass(frozen=True)
class BestParameters(Method):
    """What a search, such as ``GridSearchCV``, chose in each cell of a model from `fit`.

    Gives ``best_<parameter>``, the most frequent choice among the cell's folds. A parameter that was drawn
    from a distribution gets its median instead. Choices that are not all numbers are stored as categories.
    """

    def outputs(self, setup: Setup) -> list[Output]:
        if not (searched := model_traits(setup).searched):
            raise ValueError(
                "BestParameters needs a search, such as GridSearchCV, that was fitted by xg.fit."
            )
        return [
            Output(f"best_{name}", (), f"chosen {name}", attrs=_flags(classes), role="order")
            for name, classes in searched
        ]

    def __call__(self, cell: Cell) -> Result:
        assert cell.fitted is not None
        result = {}
        for name, classes in model_traits(cell.setup).searched:
            chosen = [choice[name] for choice in cell.fitted.choices if name in choice]
            counts = Counter(classes.index(value) if classes else value for value in chosen).most_common()
            is_scattered = not classes and counts and counts[0][1] == 1
            result[f"best_{name}"] = (
                sorted(chosen)[len(chosen) // 2] if is_scattered else counts[0][0] if counts else np.nan
            )
        return result

    def predictions_per_row(self, setup: Setup) -> float:
        return 0


def _flags(classes: tuple[str, ...]) -> dict[str, Any]:
    if not classes:
        return {}
    meanings = " ".join(re.sub(r"[^\w.+@-]", "_", name, flags=re.ASCII) for name in classes)
    return {
        "flag_values": tuple(map(float, range(len(classes)))),
        "flag_meanings": meanings,
        "categories": json.dumps(classes),
    }
