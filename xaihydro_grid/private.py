"""All our uses of other libraries' private parts. Where one has changed, each falls back to a slower way."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import locket

_CHANGED = (ImportError, AttributeError, KeyError, TypeError)
#: The newest version on which the tests have passed with `inlining_compiler`.
_LAST_KNOWN_NUMBA = (0, 68)


def cache_safely(compiled: Any, sources: bytes) -> None:
    """Give a kernel numba's cache, made safe for upgrades and for workers that start together.

    numba misses a change to a callee in another file, and two processes can give two compilations one
    file name. Where there can be no cache, the kernel is compiled once in each process.
    """
    with suppress(RuntimeError, *_CHANGED):  # the first means that no folder is writable
        from numba.core.caching import FunctionCache as Cache

        key, load, save = Cache._index_key, Cache._load_overload, Cache._save_overload
        store: Any = Cache(compiled.py_func)

        def locked(operation: Callable[..., Any]) -> Callable[..., Any]:
            def call(*args: Any) -> Any:
                with suppress(OSError), locket.lock_file(Path(store.cache_path, "kernels.lock")):
                    return operation(store, *args)

            return call

        store._index_key = lambda *args: (key(store, *args), sources)
        store._load_overload, store._save_overload = locked(load), locked(save)
        compiled._cache = store


@cache
def inlining_compiler() -> Any:
    """numba's compiler, for kernels that are only ever inlined.

    By itself numba optimises each one and makes machine code of it, and does both again in every caller up
    the chain. Here that is left to the outermost kernel, which saves a quarter of the time.
    """
    import numba
    from numba.core.compiler import Compiler

    if numba.version_info.short > _LAST_KNOWN_NUMBA:  # a change inside it could crash, and not raise
        return Compiler
    from llvmlite.binding import parse_assembly
    from numba.core.codegen import JITCodeLibrary

    class Library(JITCodeLibrary):
        _final_module: Any

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            # numba still writes to the function's environment, so that much must exist.
            code = self._final_module
            names = [each.name for each in code.global_variables if "NumbaEnv" in each.name]
            self._final_module = parse_assembly("".join(f'@"{n}" = common global ptr null\n' for n in names))
            super()._finalize_final_module()
            self._final_module = code

    class Inlining(Compiler):
        def compile_extra(self, function: Any) -> Any:
            self.state.library = Library(self.state.targetctx.codegen(), function.__qualname__)
            return super().compile_extra(function)

    return Inlining


def compiles_for(context: Any, feature: str) -> bool:
    """Whether numba is making code for a processor that has these instructions."""
    with suppress(IndexError, *_CHANGED):
        return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")
    return False


def histogram_trees(model: Any) -> tuple[Any, Any, Any] | None:
    """The stages, intercepts and categories of histogram boosting. None makes it a black box."""
    with suppress(*_CHANGED):
        has_classes = model.is_categorical_ is not None and model.is_categorical_.any()
        categories = model._preprocessor.named_transformers_["encoder"].categories_ if has_classes else []
        return model._predictors, model._baseline_prediction[0], categories
    return None


def check_parameters(estimator: Any) -> None:
    """Refuse bad parameters now, which scikit-learn would only do at the first fit."""
    if hasattr(estimator, "_parameter_constraints") and hasattr(estimator, "_validate_params"):
        estimator._validate_params()


def tell_facets(grid: Any, meshes: list[Any]) -> None:
    """Let a FacetGrid's own ``add_colorbar`` find what was drawn on its panels."""
    with suppress(*_CHANGED):
        grid._mappables.extend(meshes)


def computed_after(first: list[Any], arrays: list[Any]) -> list[Any]:
    """Copies of dask arrays whose tasks all wait for others; or else the arrays, which are then held.

    This is dask's ``bind``, which by itself loses the inputs of a slice or a rechunk.
    """
    import dask.array as da
    from dask.base import clone_key, tokenize
    from dask.graph_manipulation import bind, chunks
    from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer

    try:
        from dask._task_spec import Task, TaskRef, convert_legacy_graph
    except ImportError:
        return arrays

    class Tasks(MaterializedLayer):
        def clone(self, keys: set[Any], seed: Any, bind_to: Any = None) -> tuple[Layer, bool]:
            tasks, is_bound = {}, False
            for old, task in convert_legacy_graph(dict(self), keys).items():
                key, inputs = (
                    clone_key(old, seed),
                    {each: clone_key(each, seed) for each in task.dependencies},
                )
                tasks[key] = task.substitute(inputs, key=key)
                if not inputs:
                    tasks[key], is_bound = Task(key, chunks.bind, tasks[key], TaskRef(bind_to)), True
            return MaterializedLayer(tasks), is_bound

    copies = []
    for array in arrays:
        layers = {
            name: Tasks(each) if type(each).clone is Layer.clone else each
            for name, each in array.dask.layers.items()
        }
        # A cluster knows its shuffles and its stored results by their names, so those cannot be copied.
        kinds = {
            type(task).__name__
            for each in layers.values()
            if isinstance(each, Tasks)
            for task in each.values()
        }
        if kinds & {"P2PBarrierTask", "Future"}:
            return arrays
        graph = HighLevelGraph(layers, array.dask.dependencies)
        copies.append(da.Array(graph, array.name, array.chunks, meta=array))
    return bind(copies, first, seed=tokenize(*first))


@cache
def netcdf_lock() -> Any:
    """The lock that xarray holds around calls to NetCDF, whose library is not safe for threads."""
    try:
        from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK
    except ImportError:
        from dask.utils import SerializableLock

        return SerializableLock("netcdf")
    return NETCDF4_PYTHON_LOCK


def close_netcdf_handles(path: str) -> None:
    """HDF5 answers from its cache while any handle is open on a file, even one that was changed in place."""
    import netCDF4
    from xarray.backends import file_manager

    try:
        handles = file_manager.FILE_CACHE
        for key, file in list(handles._cache.items()):
            if isinstance(file, netCDF4.Dataset) and file.isopen() and file.filepath() == path:
                handles.pop(key).close()
    except _CHANGED:
        import xarray as xr

        with xr.set_options(file_cache_maxsize=1):  # which closes the others; they open again on use
            pass
