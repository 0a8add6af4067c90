"""The folder beside a target in which its next version is built, under a lock, until it is whole."""

import errno
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import locket

_RUN = "xaihydro-run-"
_LOCK = "xaihydro.lock"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


def staging_folder(target: Path) -> Path:
    return target.with_name(f"{target.name}.partial")


@dataclass(frozen=True)
class Run:
    """One attempt to write a target, which any number of processes may continue in turn.

    Each has a folder of its own, so that tasks which outlive their client cannot write into a later run.
    """

    folder: Path

    @classmethod
    def new(cls, target: Path) -> Self:
        run = cls(staging_folder(target) / f"{_RUN}{uuid.uuid4().hex[:12]}")
        run.receipts.mkdir(parents=True)
        return run

    @property
    def store(self) -> Path:
        return self.folder / "store"

    @property
    def receipts(self) -> Path:
        return self.folder / "done"

    @property
    def product(self) -> Path:
        """Where the whole result waits to be published."""
        return self.folder / "product"

    @property
    def replaced(self) -> Path:
        return self.folder / "replaced"

    @property
    def manifest(self) -> dict[str, Any]:
        return json.loads((self.folder / "manifest.json").read_text())

    def done(self) -> set[str]:
        return {receipt.name for receipt in self.receipts.iterdir()}

    def begin(self, manifest: dict[str, Any]) -> None:
        """Make the run one that can be resumed."""
        draft = self.folder / "manifest.draft"
        draft.write_text(json.dumps(manifest))
        draft.replace(self.folder / "manifest.json")

    def is_unfinished(self) -> bool:
        """Begun, and not yet published."""
        return (self.folder / "manifest.json").exists() and (self.store.exists() or self.product.exists())

    def publish(self, target: Path) -> None:
        if self.store.exists():
            self.store.rename(self.folder / "spent")  # so that the last rename alone ends the run
        if target.is_dir() or (target.exists() and self.product.is_dir()):
            target.rename(self.replaced)  # no rename replaces a folder; `_tidy` undoes this if we stop here
        self.product.replace(target)

    def discard(self) -> None:
        (self.folder / "manifest.json").unlink(missing_ok=True)  # first, so that half a run is no run
        shutil.rmtree(self.folder, ignore_errors=True)


def unfinished_run(target: Path) -> Run | None:
    return next((run for run in _runs(target) if run.is_unfinished()), None)


@contextmanager
def claim(target: Path) -> Iterator[None]:
    """Be the only writer of a target. The system frees the lock if this process dies."""
    folder = staging_folder(target)
    folder.mkdir(parents=True, exist_ok=True)
    lock = locket.lock_file(str(folder / _LOCK), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise FileExistsError(
            f"Another run is writing {target}. Wait for it to end, or choose another path."
        ) from None
    except OSError as error:
        _vacate(folder)
        if error.errno not in _NO_LOCKS:
            raise
        raise OSError(
            f"The file system of {target.parent} has no file locks (flock), which keep two runs from writing "
            "one result. Save to another disk and copy from it, or have it mounted with the option flock."
        ) from error
    with ExitStack() as afterwards:
        afterwards.callback(_leave, folder, lock)
        afterwards.callback(_tidy, target)
        _tidy(target)
        yield


def _leave(folder: Path, lock: Any) -> None:
    """The lock's file goes while it is held, or another run could lock the old one. Windows forbids that."""
    is_gone = _vacate(folder)
    lock.release()
    if not is_gone:
        _vacate(folder)


def _vacate(folder: Path) -> bool:
    try:
        (folder / _LOCK).unlink(missing_ok=True)
    except OSError:
        return False
    with suppress(OSError):  # the folder stays if it holds an unfinished run, or anything not ours
        folder.rmdir()
    return True


def _runs(target: Path) -> list[Run]:
    return [Run(folder) for folder in sorted(staging_folder(target).glob(f"{_RUN}*"))]


def _tidy(target: Path) -> None:
    """Undo half a publication, and remove what is left of runs that cannot be resumed."""
    for run in _runs(target):
        if run.replaced.exists() and run.product.exists() and not target.exists():
            run.replaced.rename(target)
        if not run.is_unfinished():
            run.discard()
