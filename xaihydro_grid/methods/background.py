"""The background: the rows that stand in for absent features, and so the question being asked."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..models.base import FEW_ROWS, Background, Predictor, Traits
from .base import GridSample, Method, Result, check_choice, check_count
from .cell import Cell, PerRow, Setup, join_rows

BACKGROUNDS = ("cell", "season", "global", "tree_path")


@dataclass(frozen=True)
class GivenRows:
    """Stands in for a user's background, so that tasks do not carry the whole array."""

    n_rows: int


@dataclass(frozen=True)
class BackgroundMethod(Method):
    """A method that compares each row with a background."""

    #: One of BACKGROUNDS, or a DataArray of reference rows.
    background: Any = "cell"
    #: The number of rows that the "global" background draws from the grid.
    background_size: int = field(default=1000, kw_only=True)

    def __post_init__(self) -> None:
        if not (hasattr(self.background, "dims") or isinstance(self.background, GivenRows)):
            if not isinstance(self.background, str):
                raise TypeError("A background of your own must be a DataArray with a 'feature' dimension.")
            check_choice(self, "background", BACKGROUNDS)
        check_count(self, "background_size")

    @property
    def needs_reference(self) -> Any:
        if isinstance(self.background, str):
            return GridSample(self.background_size) if self.background == "global" else None
        return self.background

    def without_reference(self, n_rows: int) -> Method:
        return replace(self, background=GivenRows(n_rows))

    @property
    def background_name(self) -> str:
        return self.background if isinstance(self.background, str) else "reference"

    @property
    def from_own_record(self) -> bool:
        return self.background_name in ("cell", "season")

    @property
    def table_cost(self) -> float:
        """The rough cost of a row's exact Shapley values, in predictions. Shared tables are built once."""
        return 50 if self.from_own_record else 5

    def most_background_rows(self, setup: Setup) -> int:
        """The largest background that any cell can have."""
        if isinstance(self.background, GivenRows):
            return self.background.n_rows
        if self.background == "season" and setup.months is not None:
            return int(np.bincount(setup.months).max())
        return self.background_size if self.background == "global" else setup.n_times

    def background_attrs(self, setup: Setup, link: str) -> dict[str, str | float]:
        """The attributes that record the question. Refuses a background that cannot serve."""
        name = self.background_name
        if name == "season" and setup.months is None:
            raise ValueError('background="season" needs dates, but the time axis holds plain numbers.')
        if name == "tree_path" and (model_traits(setup).kind != "trees" or link != model_traits(setup).link):
            raise ValueError(
                'background="tree_path" needs a tree model, on its link scale. Use "cell" or "global".'
            )
        return {"background": name, "link": link} | (
            {"background_size": self.background_size} if name == "global" else {}
        )

    def against_background(
        self, cell: Cell, compute: Callable[[Predictor, Array, Background], PerRow]
    ) -> PerRow:
        """Call ``compute(model, rows, background)`` as often as it takes; join the results in row order."""
        name, few = self.background_name, (cell.rows_per_cell or len(cell.X)) <= FEW_ROWS
        if name != "season":
            own = name == "cell"
            background = Background(
                cell.record if own else cell.reference,
                shared=name == "tree_path" or cell.reference_is_shared,
                holds_explained=own and not cell.pooled,
                few_explained=few,
            )
            return cell.each_model(lambda model, index: compute(model, cell.rows(index), background))

        assert cell.setup.months is not None
        months, record_months = cell.setup.months[cell.times], cell.setup.months[cell.record_times]

        def by_month(model: Predictor, index: Array) -> PerRow:
            parts = {month: index[months[index] == month] for month in np.unique(months[index])}
            results = []
            for month, part in parts.items():
                alike = Background(
                    cell.record[record_months == month], holds_explained=True, few_explained=few
                )
                results.append(compute(model, cell.X[part], alike))
            return join_rows(results, list(parts.values()))

        return cell.each_model(by_month)

    def joins_cells(self, setup: Setup) -> bool:
        """Whether cells can go as one. Trees then build their tables once for a shared background."""
        return model_traits(setup).kind == "trees"

    def many(self, cells: Sequence[Cell]) -> Iterator[Result]:
        is_shared = cells[0].reference_is_shared or self.background_name == "tree_path"
        if not is_shared or not self.joins_cells(cells[0].setup):
            yield from map(self, cells)
            return
        alike, results = defaultdict(list), {}
        for cell in cells:
            alike[id(cell.reference), len(cell.X) <= FEW_ROWS].append(cell)
        for group in alike.values():
            rows, times = (np.concatenate([getattr(cell, name) for cell in group]) for name in ("X", "times"))
            joined: Any = self(replace(group[0], X=rows, y=None, times=times, rows_per_cell=len(group[0].X)))
            stops = np.cumsum([len(cell.X) for cell in group]).tolist()
            for cell, stop in zip(group, stops, strict=True):
                results[id(cell)] = {
                    name: values[stop - len(cell.X) : stop] for name, values in joined.items()
                }
        yield from (results[id(cell)] for cell in cells)


def model_traits(setup: Setup) -> Traits:
    return setup.model or Traits()


def link_units(units: str, link: str) -> str:
    """Never label logarithms as millimetres."""
    if link == "identity":
        return units
    return "logit" if link == "logit" else f"{link}({units or 'target'})"
