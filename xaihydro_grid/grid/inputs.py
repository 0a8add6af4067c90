"""Predictors and target, checked and aligned, and their usable rows in one block."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..kernels.rows import usable_rows
from ..methods.base import require_count
from . import axes
from .align import align
from .blocks import Block
from .labels import cell_keys, label_inputs, refuse_fill_values
from .status import Status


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
    def cell_bytes(self) -> int:
        """One cell's inputs, and their packed copy."""
        return self.X.sizes[self.time] * (2 * self.X.sizes["feature"] * self.X.dtype.itemsize + 24)

    @property
    def cell_coords(self) -> dict[Hashable, xr.Variable]:
        return {name: c.variable for name, c in self.X.coords.items() if set(c.dims) <= set(self.cells)}

    def variables(self) -> dict[Hashable, xr.Variable]:
        """What a block needs for `Rows`."""
        return dict(zip("Xy", (array.variable for array in self.arrays), strict=False)) | label_inputs(
            self.X, self.cells
        )


def _with_time_axis(array: xr.DataArray, dim: Hashable | None) -> xr.DataArray:
    """Give one selected time its axis back."""
    if not isinstance(array, xr.DataArray) or dim in array.dims or axes.find_time(array) is not None:
        return array
    scalars = [name for name, c in array.coords.items() if not c.ndim and (name == dim or axes.is_time(c))]
    return array.expand_dims([min(scalars, key=lambda name: name not in (dim, "time"))]) if scalars else array


@dataclass(frozen=True)
class RowRules:
    """Which rows and cells are usable."""

    features: Sequence[str]
    target_name: str
    missing: str
    min_samples: int

    def __post_init__(self) -> None:
        if self.missing not in ("skip", "model"):
            raise ValueError(f'missing must be "skip" or "model", not {self.missing!r}.')
        require_count("min_samples", self.min_samples, 2)

    def read(self, block: Block, wanted: Array | None = None) -> "Rows":
        values = block["X"]
        wanted = np.ones(len(values), bool) if wanted is None else wanted
        target = None
        if "y" in block:
            target = np.array(block["y"], float, order="C")
            refuse_fill_values(self.target_name, target, block)
            wanted = wanted & np.isfinite(target).any(axis=1)
        rows, times, starts, suspect = usable_rows(values, wanted, self.missing == "model")
        for column, name in enumerate(self.features if suspect else ()):
            refuse_fill_values(name, np.where(wanted[:, None], values[..., column], np.nan), block)
        return Rows(rows, times, starts.tolist(), target, cell_keys(block).tolist())

    def status(self, target: Array | None, n_rows: int) -> Status:
        """Whether rows, whose target has no gaps, are fit for fitting and for statistics over time."""
        if n_rows < self.min_samples:
            return Status.TOO_FEW_SAMPLES if n_rows else Status.NO_DATA
        is_constant = target is not None and target[0] == target[-1] and (target == target[0]).all()
        return Status.CONSTANT_TARGET if is_constant else Status.EXPLAINED


@dataclass(frozen=True, eq=False)
class Rows:
    """The usable rows of a block's cells. A cell whose target is empty has none."""

    rows: Array
    times: Array
    starts: list[int]
    target: Array | None
    keys: list[int]

    def of_cell(self, cell: int) -> tuple[Array, Array, Array | None]:
        """Its rows, their times, and their target, which may have gaps."""
        part = slice(self.starts[cell], self.starts[cell + 1])
        times = self.times[part]
        return self.rows[part], times, None if self.target is None else self.target[cell].take(times)


def with_target(rows: Array, times: Array, target: Array | None) -> tuple[Array, Array, Any]:
    """Leave out the rows whose target is missing."""
    if target is None or (known := np.isfinite(target)).all():
        return rows, times, target
    return rows[known], times[known], target[known]
