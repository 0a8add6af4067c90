"""The parameters that a search chose."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from .background import model_traits
from .base import Method, Output, Result, category_attrs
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
            Output(
                f"best_{name}",
                (),
                f"chosen {name}",
                attrs=category_attrs(classes) if classes else {},
                role="order",
            )
            for name, classes in searched
        ]

    def __call__(self, cell: Cell) -> Result:
        assert cell.fitted is not None
        result = {}
        for name, classes in model_traits(cell.setup).searched:
            chosen = [choice[name] for choice in cell.fitted.choices if name in choice]
            counts = Counter(classes.index(value) if classes else value for value in chosen).most_common()
            if not counts:
                result[f"best_{name}"] = np.nan
            elif not classes and counts[0][1] == 1:  # numbers that no two folds agree on
                result[f"best_{name}"] = sorted(chosen)[len(chosen) // 2]
            else:
                result[f"best_{name}"] = counts[0][0]
        return result

    def predictions_per_row(self, setup: Setup) -> float:
        return 0
