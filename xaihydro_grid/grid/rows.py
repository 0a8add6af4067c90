"""The usable rows of one block's cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.batches import as_slice, slices
from ..kernels.jit import Array
from ..kernels.rows import usable_rows, varies
from ..methods.base import require_count
from .blocks import Block
from .cells import refuse_fill_values
from .status import Status

#: A slab holds few enough values to stay in the processor's cache, but cells enough to fill a cache line.
_SLAB_VALUES, _SLAB_CELLS = 2**19, 16


def slabs(block: Block) -> Iterator[Block]:
    """Cut a block into views of neighbouring cells."""
    values = block["X"]
    for part in slices(len(values), max(_SLAB_CELLS, _SLAB_VALUES // max(1, values[0].size))):
        yield {name: array[part] for name, array in block.items()}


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
        rows = np.empty(values.shape, values.dtype)  # numpy asks for huge pages, which numba does not
        usable, suspect = usable_rows(values, wanted, self.missing == "model", rows)
        for column, name in enumerate(self.features if suspect else ()):
            refuse_fill_values(name, np.where(wanted[:, None], values[..., column], np.nan), block)
        return Rows(rows, usable, target)

    def status(self, target: Array | None, n_rows: int) -> Status:
        """Whether rows, whose target has no gaps, are fit for fitting and for statistics over time."""
        if n_rows < self.min_samples:
            return Status.TOO_FEW_SAMPLES if n_rows else Status.NO_DATA
        is_constant = target is not None and not varies(target[None])[0]
        return Status.CONSTANT_TARGET if is_constant else Status.EXPLAINED


@dataclass(frozen=True, eq=False)
class Rows:
    """A cell whose target is empty has no usable rows."""

    #: As (cell, row, feature). Each cell's usable rows come first, and the rest is undefined.
    rows: Array
    #: As (cell, time), as is the target.
    usable: Array
    target: Array | None

    def of(self, cells: int | Array) -> tuple[Array, Array, Array | None]:
        """The rows of a cell, their times, and their target, which may have gaps.

        The rows and target of a stack have its cells as their second axis.
        """
        if isinstance(cells, int):
            (times,) = self.usable[cells].nonzero()
            target = None if self.target is None else self.target[cells].take(times)
            return self.rows[cells, : len(times)], times, target
        (times,), run = self.usable[cells[0]].nonzero(), as_slice(cells)
        target = None if self.target is None else self.target[run][:, as_slice(times)].T
        return np.ascontiguousarray(self.rows[run, : len(times)]).swapaxes(0, 1), times, target

    def stacks(self, cells: Array, *masks: Array) -> Iterator[Array]:
        """Group cells that have rows and a target at the same times, and agree in (cell, time) ``masks``."""
        flags = [self.usable, *masks] + ([] if self.target is None else [np.isfinite(self.target)])
        patterns, alike = np.hstack(flags)[cells], defaultdict(list)
        changes = np.flatnonzero((patterns[1:] != patterns[:-1]).any(axis=1)) + 1
        for run in np.split(np.arange(len(cells)), changes) if len(cells) else ():
            alike[patterns[run[0]].tobytes()].append(cells[run])
        return map(np.concatenate, alike.values())


def with_target(rows: Array, times: Array, target: Array | None) -> tuple[Array, Array, Any]:
    """Leave out the rows whose target is missing."""
    if target is None or (known := np.isfinite(target if target.ndim == 1 else target[:, 0])).all():
        return rows, times, target
    return rows[known], times[known], target[known]
