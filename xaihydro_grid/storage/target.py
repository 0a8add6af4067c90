"""The rules for writing any result: what may be replaced, what may be resumed, and in what order."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import xarray as xr

from ..grid.outputs import COUNTS
from ..grid.provenance import FORMAT_VERSION
from ..grid.status import require_explained
from .blocks import count_blocks, regions, streamed, uniform_blocks, write_blocks
from .graphs import sources_of
from .identity import identify, refusal, require_same
from .layout import FORMAT, LAYOUT, Layout, encode
from .netcdf import check_netcdf, checked_file, finish_netcdf
from .recheck import Recheck, Written, same_values
from .settings import PathLike, beside
from .staging import Run, claim, staging_folder, unfinished_run
from .stored import open_stored
from .zarr_store import create_store, finish_store, root_metadata, staged_array, strangers

Kind = Literal["cube", "model"]


def local_path(path: PathLike) -> Path:
    """An absolute path, since workers have working folders of their own."""
    if "://" in os.fspath(path):
        raise ValueError(
            f"{path} is not a local path. Use a disk of this machine or cluster, and copy from it."
        )
    return beside(Path.cwd(), os.fspath(path)).resolve()


def read_header(path: Path, kind: Kind | None = None) -> tuple[Layout, dict[str, Any]]:
    """The layout and global attributes of a finished result."""
    what = kind or "cube or model"
    if not path.exists():
        if run := unfinished_run(path):
            raise FileNotFoundError(f"{path} is unfinished: {_state(run)}. Run it again with resume=True.")
        raise FileNotFoundError(f"There is no {what} at {path}.")
    try:
        attrs = root_metadata(path)["attributes"] if path.is_dir() else _netcdf_attributes(path)
        layout, version = json.loads(attrs[LAYOUT]), int(attrs[FORMAT])
        found = layout["kind"]
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not a {what} saved by xaihydro_grid.") from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, which is too new. Upgrade xaihydro-grid.")
    if kind not in (None, found):
        raise ValueError(f"{path} holds a {found}, not a {kind}. Open it with open_{found}.")
    return layout, attrs


def check_writable(target: Path, kind: Kind, *, overwrite: bool, resume: bool) -> None:
    """Raise unless the target may be written. The caller holds the claim."""
    run = unfinished_run(target)
    if run and not (resume or overwrite) and run.done():
        raise FileExistsError(
            f"{target} is unfinished: {_state(run)}, in {staging_folder(target).name}. "
            "Continue with resume=True, or start afresh with overwrite=True."
        )
    if not target.exists():
        return
    # A run that was begun with leave to overwrite keeps it.
    may_replace = overwrite or bool(resume and run and run.manifest["overwrite"])
    if not may_replace and (run or not resume):
        raise FileExistsError(
            f"{target} already exists. Choose another path, or replace it with overwrite=True."
        )
    if not _is_empty(target):
        _require_ours(target, kind)


def write(
    data: xr.Dataset,
    target: Path,
    kind: Kind,
    *,
    netcdf: bool = False,
    overwrite: bool,
    resume: bool = False,
    progress: bool = False,
    prepare: Callable[[xr.Dataset, Run], xr.Dataset] = lambda data, run: data,
    recheck: Recheck = same_values,
) -> None:
    """Build the result beside the target, and only then put it in place.

    ``prepare`` may give the variables other tasks, once it is known where they will be written.
    """
    with claim(target):
        check_writable(target, kind, overwrite=overwrite, resume=resume)
        provenance = _provenance(data.attrs)
        status = data.data_vars.get("status", xr.DataArray())
        has_lazy_status = status.chunks and "explained" in status.attrs.get("flag_meanings", "")
        # What is in memory already need not travel to a cluster.
        scheduler = None if any(array.chunks is not None for array in data.values()) else "threads"
        data = uniform_blocks(data)
        sources = sources_of(data)
        data, layout = encode(data, netcdf=netcdf)
        data = uniform_blocks(data)  # again, as the cells may have been put in another order
        identity = identify(data, sources)
        wanted = identity | {"provenance": provenance}

        run = unfinished_run(target)
        if resume and run:
            require_same(target, run.manifest, wanted)
            _require_current(data, target, run, recheck)
        elif resume and target.exists() and not _is_empty(target):
            try:
                require_same(target, finished_manifest(target), wanted)
                return _require_current(data, target, None, recheck)
            except ValueError:
                if not overwrite:
                    raise
        if any(path.is_relative_to(target) for path in sources.paths):
            raise ValueError(f"{target} is an input of what is being saved. Save to another path.")

        blocks = count_blocks(data)
        data.attrs[LAYOUT] = json.dumps(layout | {"kind": kind, "blocks": blocks, "identity": identity})
        if not (resume and run):
            run = _begin(data, target, wanted | {"blocks": blocks, "overwrite": overwrite}, netcdf=netcdf)
        if not run.product.exists():
            try:
                write_blocks(prepare(data, run), run, scheduler=scheduler, progress=progress)
            except BaseException:
                if not run.done():
                    run.discard()
                raise
            if has_lazy_status:
                _require_results(data, run)
            if netcdf:
                finish_netcdf(data, run)
            else:
                finish_store(run)
        check_writable(target, kind, overwrite=overwrite, resume=True)  # hours may have passed
        run.publish(target)
        run.discard()


def finished_manifest(target: Path, kind: Kind | None = None) -> dict[str, Any]:
    """What the manifest of a finished result's run said."""
    layout, attrs = read_header(target, kind)
    return layout["identity"] | {"provenance": _provenance(attrs), "blocks": layout["blocks"]}


def _begin(data: xr.Dataset, target: Path, manifest: dict[str, Any], *, netcdf: bool) -> Run:
    run = Run.new(target)
    if netcdf:
        check_netcdf(data, run)
    create_store(data, run)
    if earlier := unfinished_run(target):
        earlier.discard()
    run.begin(manifest)
    return run


def _require_current(data: xr.Dataset, target: Path, run: Run | None, recheck: Recheck) -> None:
    """Refuse an unfinished run, or else the finished target, whose values would not come out again."""
    if run and not run.product.exists():
        is_same = recheck(
            data, Written(run.store, {name: staged_array(run, name) for name in streamed(data)}, run.done())
        )
    else:
        whole = run.product if run else target
        with open_stored(whole) as stored:
            is_same = recheck(data, Written(whole, stored.variables, None))
    if not is_same:
        raise refusal(
            target,
            "a finished cell now gives other values, so the model's code or the data have changed, "
            "or the model draws random numbers without a seed",
        )


def _require_results(data: xr.Dataset, run: Run) -> None:
    results = {name: v for name, v in streamed(data).items() if v.dtype.kind == "f" and name not in COUNTS}
    blocks = (staged_array(run, name)[region] for name, v in results.items() for region in regions(v.chunks))
    try:
        require_explained(staged_array(run, "status")[...], blocks)
    except ValueError:
        run.discard()  # resuming could only fail again
        raise


def _require_ours(target: Path, kind: Kind) -> None:
    try:
        read_header(target, kind)
        others = strangers(target) if target.is_dir() else []
    except (ValueError, KeyError, TypeError) as error:
        raise FileExistsError(
            f"{target} is not a {kind} that this version of xaihydro_grid saved, so it is never replaced. "
            "Choose another path, or remove it yourself."
        ) from error
    if others:
        raise FileExistsError(
            f"{target} holds {others[0]!r}, which is no part of the {kind}. Move it, or choose another path."
        )


def _is_empty(path: Path) -> bool:
    return not any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size == 0


def _netcdf_attributes(path: Path) -> dict[str, Any]:
    with checked_file(path) as file:
        return dict(file.get_attrs())


def _provenance(attrs: dict[Any, Any]) -> dict[str, Any]:
    """Derived results may have lost the attribute, and other data may use its name for plain text."""
    try:
        return dict(json.loads(attrs["provenance"]))
    except (KeyError, TypeError, ValueError):
        return {}


def _state(run: Run) -> str:
    return f"{len(run.done())} of {run.manifest['blocks']} blocks are done"
