"""The one way that kernels are compiled and cached."""

import gc
import hashlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from ..private import cache_safely, inlining_compiler

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
#: Widens an integer inside a kernel, so that callees are compiled for one type only.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]

_SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
).digest()
#: The seconds of compilation that pass without a word.
_PATIENCE = 1.0


class _Compilations(event.Listener):
    """Says once that our kernels are being compiled. numba compiles in one thread at a time.

    It also pauses the garbage collector, whose searches would take a tenth of the time.
    """

    def __init__(self) -> None:
        self.depth, self.seconds, self.started, self.has_spoken = 0, 0.0, 0.0, False
        self.was_collecting = False

    def on_start(self, happening: Any) -> None:
        if not self.depth:
            if not str(happening.data["dispatcher"].py_func.__module__).startswith("xaihydro_grid."):
                return
            self.started, self.was_collecting = time.monotonic(), gc.isenabled()
            gc.disable()
        self.depth += 1
        if not self.has_spoken and self.seconds + time.monotonic() - self.started >= _PATIENCE:
            self.has_spoken = True
            logging.getLogger("xaihydro_grid").warning(
                "Compiling xaihydro_grid's kernels for this machine. This takes up to half a minute, and "
                "later runs find them cached."
            )

    def on_end(self, happening: Any) -> None:
        if self.depth == 1:
            self.seconds += time.monotonic() - self.started
            if self.was_collecting:
                gc.enable()
        self.depth = max(self.depth - 1, 0)


_COMPILATIONS = _Compilations()
event.register("numba:compile", _COMPILATIONS)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    # Serial and without the GIL: dask owns the threads, and numba's own abort under them.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compile_lazily(function: Function) -> Function:
        compiled: Any = numba.njit(**options)(function)
        if not options.get("no_cpython_wrapper"):  # the others are cached inside their callers
            cache_safely(compiled, _SOURCES)
        return compiled

    return compile_lazily


kernel = _compiler()
#: For hot kernels that allocate nothing, and that only other kernels call. They skip numba's atomic counts
#: of references to arrays, and are inlined, as a call passes every field of every array.
inner_kernel = _compiler(
    _nrt=False, forceinline=True, no_cpython_wrapper=True, pipeline_class=inlining_compiler()
)
#: For kernels whose sums may be reordered, so that they vectorise. NaN keeps its meaning.
summing_kernel = _compiler(fastmath={"reassoc", "contract"})
