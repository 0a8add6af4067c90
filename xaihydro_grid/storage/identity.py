"""What a result was made from: enough to tell whether two runs would write the same thing."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from .blocks import streamed
from .graphs import Sources

Identity = dict[str, Any]


def identify(data: xr.Dataset, sources: Sources) -> Identity:
    """Digests of the chunks and the data. The options are in the provenance."""
    variables = streamed(data)
    labels = {str(name): _content(v.values) for name, v in data.variables.items() if name not in variables}
    files = file_versions(sources.paths)  # xarray's dask names miss a Zarr input that was changed in place
    return {
        "variables": sorted(variables),
        "chunks": {dim: sizes[0] for v in variables.values() for dim, sizes in v.chunksizes.items()},
        "data": _digest([labels, files]),
        # Either will do: the names hold from threads to a cluster, and the tasks where names are random.
        "names": _digest({name: variable.data.name for name, variable in variables.items()}),
        "tasks": sources.digest,
    }


def require_same(target: Path, saved: Identity, wanted: Identity) -> None:
    """Refuse to mix two runs, naming the first things in which they differ."""
    # Every option changes the digest of the data too, so that is only blamed when nothing else differs.
    for part in ("provenance", "variables", "chunks", "data"):
        found = list(_differences(part, saved[part], wanted[part]))
        if found:
            raise refusal(target, "the data differ" if part == "data" else "; ".join(found[:3]))
    if not any(wanted[part] and saved.get(part) == wanted[part] for part in ("names", "tasks")):
        raise refusal(target, "the data differ")


def refusal(target: Path, reason: str) -> ValueError:
    return ValueError(
        f"Cannot resume {target}: {reason}. Run it as it was begun, or start afresh with "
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
    elif name == "model.digest" and saved != wanted:
        yield "the model, or code that it calls, has changed"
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
