"""The one way that kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
#: Widens an integer inside a kernel, so that callees are compiled for one type only.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
Function = TypeVar("Function", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        # Serial and without the GIL: dask owns the threads, and numba's own abort under them.
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no writable folder: compile once per process instead
            compiled.enable_caching()
        return compiled

    return compile_lazily


kernel = _compiler()
#: For hot kernels that allocate nothing. They skip numba's atomic counts of references to arrays.
inner_kernel = _compiler(_nrt=False)
#: For kernels whose sums may be reordered, so that they vectorise. NaN keeps its meaning.
summing_kernel = _compiler(fastmath={"reassoc", "contract"})
