"""How far the writing of a cube has come."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .settings import PathLike
from .staging import unfinished_run
from .target import finished_manifest, local_path


@dataclass(frozen=True)
class Progress:
    """The blocks of a cube that are on disk. It is complete once the cube is at its final path."""

    complete: bool
    done: int
    total: int
    provenance: dict[str, Any]


def progress(path: PathLike) -> Progress:
    """Report on a finished, running or interrupted `save`, without disturbing it.

    Parameters
    ----------
    path : str or path
        The path that was given to `save`. If a new cube is being written over an old one, the new one counts.

    Raises
    ------
    FileNotFoundError
        If there is neither a finished nor an unfinished cube.
    """
    target = local_path(path)
    if run := unfinished_run(target):
        with suppress(FileNotFoundError):  # it has just finished
            manifest = run.manifest
            return Progress(False, len(run.done()), manifest["blocks"], manifest["provenance"])
    manifest = finished_manifest(target)
    return Progress(True, manifest["blocks"], manifest["blocks"], manifest["provenance"])
