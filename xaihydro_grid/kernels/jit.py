"""The one way that kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import locket
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
#: Widens an integer inside a kernel, so that callees are compiled for one type only.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
).digest()


class _Cache(FunctionCache):
    """numba's cache, made safe for upgrades and for workers that start together.

    numba misses a change to a callee in another file, and two processes can give two compilations one
    file name. A cache that cannot be read or written only costs a compilation.
    """

    def _index_key(self, *args: Any) -> Any:
        return super()._index_key(*args), _SOURCES

    def _locked(self, operation: Callable[..., Any], *args: Any) -> Any:
        with suppress(OSError), locket.lock_file(Path(self.cache_path, "kernels.lock")):
            return operation(*args)

    def _load_overload(self, *args: Any) -> Any:
        return self._locked(super()._load_overload, *args)

    def _save_overload(self, *args: Any) -> None:
        self._locked(super()._save_overload, *args)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        # Serial and without the GIL: dask owns the threads, and numba's own abort under them.
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no writable folder: compile once per process instead
            compiled._cache = _Cache(function)
        return compiled

    return compile_lazily


kernel = _compiler()
#: For hot kernels that allocate nothing. They skip numba's atomic counts of references to arrays, and
#: are inlined, as a call passes every field of every array.
inner_kernel = _compiler(_nrt=False, forceinline=True)
#: For kernels whose sums may be reordered, so that they vectorise. NaN keeps its meaning.
summing_kernel = _compiler(fastmath={"reassoc", "contract"})
