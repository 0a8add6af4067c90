"""The one way that kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from ..private import cache_safely

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
#: Widens an integer inside a kernel, so that callees are compiled for one type only.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
).digest()


def _compiler(is_inner: bool = False, **options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        # Serial and without the GIL: dask owns the threads, and numba's own abort under them.
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        if not is_inner:
            cache_safely(compiled, _SOURCES)
        return compiled

    return compile_lazily


kernel = _compiler()
#: For hot kernels that allocate nothing. They skip numba's atomic counts of references to arrays, and
#: are inlined, as a call passes every field of every array.
inner_kernel = _compiler(True, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
#: For kernels whose sums may be reordered, so that they vectorise. NaN keeps its meaning.
summing_kernel = _compiler(fastmath={"reassoc", "contract"})
