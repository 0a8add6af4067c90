"""Zarr: the store that every result is first written to."""

import json
import warnings
from pathlib import Path
from typing import Any

import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from .blocks import placeholders, streamed
from .staging import Run

ROOT = "zarr.json"
HELD_BACK = "root.json"
#: The folder in which a saved model keeps the records of its cells.
RECORDS = "records"


def create_store(data: xr.Dataset, run: Run) -> None:
    """Write the labels and empty arrays. The root's metadata is held back, so nothing can open the store."""
    encoding: dict[Any, dict[str, Any]] = {
        name: variable.encoding
        | {
            "compressors": [BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"), Crc32cCodec()],
            "chunk_key_encoding": {"name": "default", "separator": "."},  # not a folder for each chunk
        }
        for name, variable in data.variables.items()
    }
    for name, variable in streamed(data).items():
        encoding[name]["chunks"] = variable.data.chunksize
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")  # xarray warns on opening without it
        placeholders(data).to_zarr(
            run.store, mode="w-", zarr_format=3, encoding=encoding, compute=False, write_empty_chunks=True
        )
    (run.store / ROOT).rename(run.store / HELD_BACK)


def staged_array(run: Run, name: str) -> zarr.Array:
    return zarr.open_array(run.store / name, mode="r", zarr_format=3)


def finish_store(run: Run) -> None:
    for leftover in run.store.glob("*/*.partial"):  # of writers that were killed
        leftover.unlink(missing_ok=True)
    if (run.store / HELD_BACK).exists():
        (run.store / HELD_BACK).rename(run.store / ROOT)
    run.store.rename(run.product)


def root_metadata(path: Path) -> dict[str, Any]:
    return json.loads((path / ROOT).read_bytes())


def strangers(path: Path) -> list[str]:
    """The names in a store's folder that are no part of the store."""
    members = {ROOT, RECORDS, ".DS_Store", *root_metadata(path)["consolidated_metadata"]["metadata"]}
    return sorted(entry.name for entry in path.iterdir() if entry.name not in members)
