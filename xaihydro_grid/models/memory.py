"""A model with memory: a function or network of (batch, time, feature) arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.jit import Array
from .base import Predictor, Traits
from .networks import Network

#: The time steps, over all series, in one call. A network holds hundreds of numbers for each.
_FUNCTION_STEPS, _NETWORK_STEPS = 2**20, 2**16
#: Answers that differ by less than this part of their size differ by rounding alone.
_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class WithMemory(Predictor):
    function: Callable[[Array], Any]
    memory: int
    #: The output to explain, where the last axis holds several.
    output: int | None = None

    @property
    def traits(self) -> Traits:
        return Traits(memory=self.memory, has_gradients=isinstance(self.function, Network))

    @property
    def steps_a_call(self) -> int:
        return _NETWORK_STEPS if isinstance(self.function, Network) else _FUNCTION_STEPS

    def predict(self, rows: Array) -> Array:
        raise ValueError("A model with memory cannot predict rows without their histories.")

    def run(self, series: Array) -> Array:
        """(batch, time) if it answers at each step, or (batch,). It may change ``series``."""
        result = self.function(series)
        if isinstance(result, tuple | dict):
            raise ValueError(
                f"The model returned a {type(result).__name__}. It must return only its predictions."
            )
        return self.chosen(np.asarray(result, float), series.shape)

    def chosen(self, result: Any, given: tuple[int, ...]) -> Any:
        """The output to explain, of an array or tensor."""
        shape, allowed = tuple(result.shape), (given[:2], given[:1])
        if self.output is None and shape in allowed:
            return result
        if self.output is None and given[0] == 1 and shape in ((), given[1:2]):  # the model squeezed it
            return result[None]
        has_outputs = bool(shape) and shape[:-1] in allowed
        if has_outputs and (shape[-1] == 1 if self.output is None else 0 <= self.output < shape[-1]):
            return result[..., self.output or 0]
        raise ValueError(
            f"For (batch, time, feature) input of shape {given}, the model returned shape {shape}. It must "
            f"return {allowed[0]} or {allowed[1]}, or have one more axis that wrap(output=) chooses from."
        )

    def answers_each_step(self, history: Array, record: Array) -> bool:
        """Try it on some steps of a cell's record, and refuse one that cannot be explained."""
        # A count that is not that of the times or the features, so that a transposed answer shows.
        count = next(n for n in (6, 7, 8) if n not in history.shape)
        series, cuts = np.repeat(history[None], count, axis=0), [-(-len(history) // 3), len(history) - 1]
        # Only values that occur are used, as a process model may refuse any others.
        # They come from the whole record, because the piece may be a dry spell.
        futures = [(cut, end.reduce(record)) for cut in cuts for end in (np.fmax, np.fmin)]
        for changed, (cut, values) in zip(series[1:], futures, strict=False):
            changed[cut:] = values
        together, alone = self.run(series), self.run(history[None].copy())
        scale = _ROUNDING * np.abs(together[np.isfinite(together)]).max(initial=0)
        if (np.abs(together[[0, -1]] - alone) > scale).any():
            raise ValueError(
                "The model gives different answers for the same series. It must not be random, keep a state "
                "between calls, or mix the series of a batch (a recurrent layer needs batch_first=True)."
            )
        if together.ndim == 1:
            return False
        for answers, (cut, _) in zip(together[1:], futures, strict=False):
            if (np.abs(answers - together[0])[:cut] > scale).any():
                raise ValueError(
                    "The model looks ahead in time: its answers changed when only later steps did. Is it "
                    "bidirectional, centred, or scaled by its input's own mean? If it needs a whole window, "
                    "return only the last step."
                )
        return True
