"""What a result was made from: enough to tell whether two runs would write the same thing."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from .blocks import streamed
from .graphs import lasting_names

Identity = dict[str, Any]


def identify(data: xr.Dataset, inputs: set[Path]) -> Identity:
    """Digests of the chunks and the data. The options are in the provenance."""
    variables = streamed(data)
    labels = {str(name): _content(v.values) for name, v in data.variables.items() if name not in variables}
    files = file_versions(inputs)  # xarray's dask names miss a Zarr input that was changed in place
    return {
        "variables": sorted(variables),
        "chunks": {dim: sizes[0] for v in variables.values() for dim, sizes in v.chunksizes.items()},
        "data": _digest([lasting_names(variables), labels, files]),
    }


def require_same(target: Path, saved: Identity, wanted: Identity) -> None:
    """Refuse to mix two runs, naming the first things in which they differ."""
    # Every option changes the digest of the data too, so that is only blamed when nothing else differs.
    for part in ("provenance", "variables", "chunks", "data"):
        found = list(_differences(part, saved[part], wanted[part]))
        if found:
            what = "the data differ" if part == "data" else "; ".join(found[:3])
            raise ValueError(
                f"Cannot resume {target}: {what}. Run it as it was begun, or start afresh with "
                "overwrite=True in place of resume=True."
            )


def _differences(name: str, saved: Any, wanted: Any) -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(wanted, dict):
        for key in saved | wanted:
            label = key if name == "provenance" else f"{name}.{key}"
            yield from _differences(label, saved.get(key), wanted.get(key))
    elif name == "methods" and len(saved or ()) == len(wanted or ()) > 0:
        for old, new in zip(saved, wanted, strict=True):
            same_method = old["name"] == new["name"]
            yield from _differences(f"methods.{old['name']}" if same_method else "method", old, new)
    elif json.dumps(saved) != json.dumps(wanted):  # as text, so that NaN equals itself
        yield f"{name} was {_short(saved)} and is now {_short(wanted)}"


def _short(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def _content(values: np.ndarray) -> Any:
    return values.tolist() if values.dtype == object else hashlib.sha256(values.tobytes()).hexdigest()


def file_versions(paths: set[Path]) -> list[tuple[str, int, int]]:
    """The name, size and modification time of each file at or under the paths."""
    files = sorted(file for path in paths for file in [path, *path.rglob("*")] if file.is_file())
    return [(str(file), stat.st_size, stat.st_mtime_ns) for file in files for stat in [file.stat()]]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]
