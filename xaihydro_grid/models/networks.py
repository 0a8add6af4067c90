"""PyTorch modules, on numpy arrays. No other module imports PyTorch, and this one only once it meets one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.jit import Array
from .freezing import freeze
from .user_code import is_instance


def is_module(model: Any) -> bool:
    return is_instance(model, "torch", "Module")


@dataclass(frozen=True, eq=False)
class Network:
    module: Any

    @classmethod
    def of(cls, module: Any) -> "Network":
        """A copy in evaluation mode."""
        copy = freeze(module).eval()
        for parameter in copy.parameters():
            parameter.requires_grad_(False)
        return cls(copy)

    def __call__(self, values: Array) -> Any:
        import torch

        with torch.no_grad():
            result = self.module(self._tensor(values))
            if values.ndim == 2 and len(values) > 2 and torch.is_tensor(result):
                self._require_independent_rows(values, result)
        return result.cpu().numpy() if torch.is_tensor(result) else result

    def gradients(self, values: Array, choose: Callable[[Any], Any]) -> tuple[Array, Array]:
        """The one number that ``choose`` takes from each series' output, and its gradient."""
        import torch

        given = self._tensor(values).requires_grad_()
        with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):  # cuDNN's only work in training
            result = choose(self.module(given))
            if not result.requires_grad:
                raise ValueError("The module has no gradient. Does it detach its input, or use no_grad?")
            (slopes,) = torch.autograd.grad(result.sum(), given)
        return result.detach().cpu().numpy().astype(float), slopes.cpu().numpy()

    def _require_independent_rows(self, rows: Array, result: Any) -> None:
        """A recurrent layer takes (row, feature) for one sequence, and gives an answer without complaint."""
        import torch

        if any(isinstance(layer, torch.nn.RNNBase) for layer in self.module.modules()):
            apart = self.module(self._tensor(rows[-2:]))
            if (
                apart.shape != result[-2:].shape
                or (apart - result[-2:]).abs().max() > 1e-4 * result.abs().max()
            ):
                raise ValueError(
                    "The module's answer for a row depends on the rows before it. "
                    "Give the time steps that it remembers, as in wrap(module, memory=365)."
                )

    def _tensor(self, values: Array) -> Any:
        """In the precision of the module's weights, and on their device."""
        import torch

        held = (*self.module.parameters(), *self.module.buffers())
        like = next((each for each in held if each.is_floating_point()), None)
        tensor = torch.from_numpy(np.ascontiguousarray(values))
        return tensor if like is None else tensor.to(like)
