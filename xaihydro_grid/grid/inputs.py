"""Predictors and target, checked and aligned."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import xarray as xr

from ..labels import axes
from ..labels.align import align
from ..labels.masks import on_labels
from ..labels.measures import stated_area
from ..labels.missing import allows_extremes
from ..labels.places import mapping_of
from .cells import Label, label_inputs

Values = TypeVar("Values")

#: The attribute of the feature axis that lists, as JSON, the features whose values cannot be fill values.
VETTED = "without_fill_values"


class Data(NamedTuple, Generic[Values]):
    """What a block needs for `Rows`: Variables for the grid, and arrays within a block."""

    X: Values
    y: Values | None
    labels: Mapping[Label, Values]


@dataclass(frozen=True, eq=False)
class Inputs:
    X: xr.DataArray
    y: xr.DataArray | None
    time: Hashable

    @classmethod
    def of(cls, X: xr.DataArray, y: xr.DataArray | None, dim: Hashable | None) -> "Inputs":
        if not isinstance(X, xr.DataArray) or "feature" not in X.dims:
            raise ValueError("X must be a DataArray with a 'feature' dimension. Build it with xg.predictors.")
        if len(set(names := axes.features(X))) < len(names):
            raise ValueError(f"X has more than one feature called {max(names, key=names.count)!r}.")
        X = _with_time_axis(X, dim)
        time = axes.time_dim(X, dim)
        if y is None:
            X = align({"X": X}, time)["X"]
        else:
            name = "y" if getattr(y, "name", None) in (None, "X") else str(y.name)
            X, y = align({"X": X, name: _with_time_axis(y, time)}, time).values()
            if time not in y.dims or "feature" in y.dims:
                raise ValueError(
                    f"The target {name!r} must vary over time and have no 'feature' dimension; "
                    f"it has {y.dims}."
                )
            X = X.expand_dims({d: y[d] if d in y.coords else y.sizes[d] for d in y.dims if d not in X.dims})
            for find in (stated_area, mapping_of):  # either file may be the one that has them
                if find(X) is None and (found := find(y)) is not None:
                    X = X.assign_coords({found.name: found.variable})
        if X.dtype not in (np.float32, np.float64):
            X = X.astype(np.result_type(np.float32, X.dtype))
        return cls(X, y, time)

    @property
    def cells(self) -> list[Hashable]:
        return [dim for dim in self.X.dims if dim not in (self.time, "feature")]

    @property
    def arrays(self) -> list[xr.DataArray]:
        return [self.X] if self.y is None else [self.X, self.y]

    @property
    def vetted(self) -> tuple[str, ...]:
        """The names of the variables whose extremes are valid, or that were judged as whole static fields."""
        names = json.loads(self.X["feature"].attrs.get(VETTED, "[]"))
        has_range = self.y is not None and allows_extremes(self.y)
        return (*names, str(self.y.name or "y")) if has_range else tuple(names)  # type: ignore[union-attr]

    @property
    def cell_bytes(self) -> int:
        """One cell's inputs, and their packed copy."""
        return self.X.sizes[self.time] * (2 * self.X.sizes["feature"] * self.X.dtype.itemsize + 24)

    @property
    def cell_coords(self) -> dict[Hashable, xr.Variable]:
        return {name: c.variable for name, c in self.X.coords.items() if set(c.dims) <= set(self.cells)}

    def on_rows(self, field: xr.DataArray, what: str, absent: Any) -> xr.Variable:
        """A mask or weights on the cells and times of X, with ``absent`` at the times that it lacks."""
        return on_labels(field, self.X, what=what, of="X", dim=self.time, absent=absent)

    def data(self) -> Data[xr.Variable]:
        return Data(
            self.X.variable, None if self.y is None else self.y.variable, label_inputs(self.X, self.cells)
        )


def _with_time_axis(array: xr.DataArray, dim: Hashable | None) -> xr.DataArray:
    """Give one selected time its axis back."""
    if not isinstance(array, xr.DataArray) or axes.time_of(array, dim) is not None:
        return array
    scalars = [name for name, c in array.coords.items() if not c.ndim and (name == dim or axes.is_time(c))]
    return array.expand_dims([min(scalars, key=lambda name: name not in (dim, "time"))]) if scalars else array
