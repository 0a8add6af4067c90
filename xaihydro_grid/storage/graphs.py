"""Read from a dask graph which files it opens, and a name for it that holds from one process to the next."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from graphlib import TopologicalSorter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph

#: How dask names the object that an array's chunks are sliced from.
_SOURCE = "original-"
_ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def input_paths(data: xr.Dataset) -> set[Path]:
    """The files and Zarr stores from which lazy variables will be read."""
    found: set[str] = set()

    def note(part: Any) -> int | None:
        if isinstance(part, Path) or (isinstance(part, str) and os.sep in part):
            found.add(str(part))
        return 0 if isinstance(part, Path | np.ndarray) else None

    # Whatever reads a file must carry its path to the workers, so pickling meets every path.
    for name, layer in getattr(data.__dask_graph__(), "layers", {}).items():
        if name.startswith(_SOURCE):
            _pickled_digest(layer, note)
    return {Path(path).resolve() for path in found if _is_input(path)}


def lasting_names(variables: Mapping[str, xr.Variable]) -> dict[str, str]:
    """Each variable's dask name, or a digest of its tasks where that name is partly random.

    ``open_dataset(path).chunk()`` takes a random name, which passes to everything made from it.
    """
    graph = HighLevelGraph.merge(*(variable.data.dask for variable in variables.values()))
    digests: dict[str, str] = {}
    for name in TopologicalSorter(graph.dependencies).static_order():
        chunked_late = name.startswith(_SOURCE) and not name.startswith(f"{_SOURCE}open_dataset")
        if chunked_late or not digests.keys().isdisjoint(graph.dependencies[name]):
            digests[name] = _layer_digest(graph.layers[name], name.rpartition("-")[2], digests)
    return {name: digests.get(variable.data.name, variable.data.name) for name, variable in variables.items()}


def _layer_digest(layer: Any, own_token: str, digests: Mapping[str, str]) -> str:
    def steady(part: Any) -> Any:
        if isinstance(part, str):
            return digests.get(part) or _UUID.sub("", part.replace(own_token, ""))
        if isinstance(part, set | frozenset):  # whose order changes from process to process
            return " ".join(sorted(_pickled_digest(member, steady) for member in part))
        return "lock" if hasattr(type(part), "locked") else None

    return _pickled_digest(layer, steady)


def _pickled_digest(value: Any, substitute: Callable[[Any], Any]) -> str:
    """A digest of a pickle, in which any part may be replaced by what ``substitute`` returns for it."""
    digest = hashlib.sha256()
    _Substituting(SimpleNamespace(write=digest.update), substitute).dump(value)
    return digest.hexdigest()


class _Substituting(cloudpickle.Pickler):
    def __init__(self, file: Any, substitute: Callable[[Any], Any]) -> None:
        super().__init__(file)
        self.substitute = substitute

    def persistent_id(self, part: Any) -> Any:
        replacement = self.substitute(part)
        return None if replacement is None else str(replacement).encode(errors="surrogatepass")


def _is_input(path: str) -> bool:
    # Unlike pathlib's, this test does not raise on text that is too long to be a path.
    return any(map(os.path.isfile, [path, *(f"{path}/{name}" for name in _ZARR_METADATA)]))
