"""What a lazy result will be computed from: the files that it opens, and a digest of its tasks."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import xarray as xr

from ..grid.model_grid import CellModel
from ..grid.tasks import Opaque
from ..models.identity import Digester, identity
from ..models.user_code import is_instance

_ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray")
#: Tokens and UUIDs, of which dask and xarray draw some at random.
_TOKEN = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_LONGEST_PATH = 4096
_TASK_FIELDS = ("func", "args", "kwargs", "target", "value")
_CACHED = ("key_dependencies", "dependents", "has_legacy_tasks")


class Sources(NamedTuple):
    paths: set[Path]
    #: The same for the same work in another process, whatever names its tasks were given.
    digest: str | None


def sources_of(data: xr.Dataset) -> Sources:
    """Whatever reads a file must carry its path to the workers, so a walk through the graph meets it."""
    walk = _GraphDigester()
    digest = walk.whole(data.__dask_graph__())
    paths = {Path(text).expanduser().resolve() for text in walk.texts if _is_input(text)}
    return Sources(paths, None if walk.met_handle else digest)


class _GraphDigester(Digester):
    def __init__(self) -> None:
        super().__init__()
        self.texts: set[str] = set()

    def text(self, text: str) -> str:
        if (os.sep in text or "." in text) and len(text) < _LONGEST_PATH:
            self.texts.add(text.removeprefix("file://"))
        return _TOKEN.sub("", text)

    def content(self, value: Any) -> Iterable[Any]:
        if isinstance(value, PurePath):
            return [self.digest(str(value))]
        if isinstance(value, Opaque | CellModel):  # the files that a model names are its own affair
            return [identity(value).encode()]
        if is_instance(value, "distributed", "Future"):  # its name is all that is known of it
            return [identity(value.key).encode()]
        # These also cache what was asked of them.
        if is_instance(value, "dask", "HighLevelGraph", "Layer", "GraphNode"):
            own = _TASK_FIELDS if is_instance(value, "dask", "GraphNode") else vars(value)
            fields = [name for name in sorted(own) if not name.startswith("_") and name not in _CACHED]
            return [self.digest(getattr(value, name, None)) for name in fields]
        if type(value) is dict:  # the order of tasks means nothing
            return sorted(self.digest(key) + self.digest(item) for key, item in value.items())
        return super().content(value)


def _is_input(path: str) -> bool:
    # Unlike pathlib's, this test does not raise on text that cannot be a path.
    path = os.path.expanduser(path)  # noqa: PTH111
    return any(map(os.path.isfile, [path, *(f"{path}/{name}" for name in _ZARR_METADATA)]))
