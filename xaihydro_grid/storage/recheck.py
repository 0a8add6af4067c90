"""Before a run is resumed, compute some of its finished part again. Code can change behind any name."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import numpy as np
import xarray as xr

from .blocks import groups, receipt, regions

#: Of the largest value. Another processor may round sums differently.
_ROUNDING = 1e-5

Region = dict[Any, slice]


@dataclass(frozen=True)
class Written:
    """What an earlier run left."""

    folder: Path
    variables: Mapping[Any, Any]
    #: The receipts of its finished blocks, or None if all are.
    done: set[str] | None

    def read(self, name: str, like: xr.Variable, region: Region) -> np.ndarray:
        stored = self.variables[name]
        stored = stored.transpose(*like.dims) if isinstance(stored, xr.Variable) else stored
        return np.asarray(stored[tuple(region[dim] for dim in like.dims)])

    def regions(self, number: int, group: dict[str, xr.Variable]) -> Iterator[Region]:
        """The finished blocks of one of the `groups`."""
        chunks = {dim: sizes for variable in group.values() for dim, sizes in variable.chunksizes.items()}
        for index, region in zip(
            np.ndindex(*map(len, chunks.values())), regions(tuple(chunks.values())), strict=True
        ):
            if self.done is None or receipt(number, index) in self.done:
                yield dict(zip(chunks, region, strict=True))


#: Tells whether the work that is asked for now gives what was written.
Recheck = Callable[[xr.Dataset, Written], bool]


def same_values(data: xr.Dataset, written: Written) -> bool:
    """Compare a finished block that is not all ocean, of each group of variables."""
    fresh: list[Any] = []
    earlier: list[np.ndarray] = []
    for number, group in enumerate(groups(data)):
        for region in written.regions(number, group):
            values = {name: written.read(name, variable, region) for name, variable in group.items()}
            floats = [block for block in values.values() if block.dtype.kind == "f"]
            if not floats or any(np.isfinite(block).any() for block in floats):
                fresh += [variable.isel(region, missing_dims="ignore").data for variable in group.values()]
                earlier += values.values()
                break
    return all(map(_agree, dask.compute(*fresh), earlier))


def _agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if ours.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return np.allclose(ours, theirs, rtol=0, atol=_ROUNDING * size, equal_nan=True)
