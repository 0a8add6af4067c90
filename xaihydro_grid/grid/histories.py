"""What is refused for a model with memory, before any work."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ..labels import axes
from ..labels.time import step_of
from ..methods.base import Method
from ..methods.cell import Setup
from .inputs import Inputs


def check_memory(memory: int, setup: Setup, methods: Sequence[Method], inputs: Inputs) -> None:
    for method in methods:
        if not method.handles_memory:
            raise ValueError(
                f"{type(method).__name__} changes single rows, which has no meaning for a model with memory. "
                "Use SHAP, PermutationImportance, IntegratedGradients or Residuals."
            )
        if isinstance(reference := method.needs_reference, xr.DataArray):
            _check_reference(reference, inputs.X[inputs.time], memory)
    if setup.pools_cells:
        raise ValueError(
            'explain(per=) pools rows without their histories. For a model with memory use per="cell", '
            "and then regional_mean."
        )
    if (longest := np.bincount(setup.steps - np.arange(setup.n_times)).max()) < memory:
        raise ValueError(
            f"The model needs {memory} time steps of history, but X has no run longer than {longest}. "
            "Give X the earlier times too, and choose the rows to explain with where=."
        )


def _check_reference(reference: xr.DataArray, time: xr.DataArray, memory: int) -> None:
    dim = time.name if time.name in reference.dims else axes.find_time(reference)
    own, theirs = step_of(time), None if dim is None else step_of(reference[dim])
    if own and (not theirs or abs(theirs.length / own.length - 1) > 0.02):
        raise ValueError(
            f"A model with memory takes whole histories from the background, which therefore needs a time "
            f"axis with the step of X ({own}). It has {f'a step of {theirs}' if theirs else 'none'}."
        )
    if dim is not None and reference.sizes[dim] < memory:
        raise ValueError(
            f"The model needs {memory} time steps of history, but the background has only "
            f"{reference.sizes[dim]}. Give it the earlier times too."
        )
