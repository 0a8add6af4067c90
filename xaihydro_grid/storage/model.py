"""Save fitted models, pooled or one for each cell, and open them again. No file holds code."""

import hashlib
import json
import uuid
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from ..grid.blocks import Blocks
from ..grid.model import Model
from ..grid.model_grid import CellModel, all_ready
from ..grid.provenance import plain
from ..grid.status import Status, status_attrs
from ..grid.tasks import boxed
from ..grid.tiling import BLOCK_BYTES
from ..kernels.jit import Array
from ..labels.periods import PERIODS, Periods, known_periods, with_dates
from ..models.base import Traits
from ..models.identity import identity
from .blocks import groups
from .cube import open_result
from .estimators import UntrustedError
from .layout import FORMAT
from .recheck import Written
from .records import from_record, to_record
from .settings import PathLike
from .staging import Run
from .target import local_path, read_header, write
from .zarr_store import HELD_BACK, RECORDS, ROOT

#: Where each cell's record lies in its block's file.
_FIELDS = ["offset", "size", "crc32"]
_CHECKSUM = "metadata.sha256"
_CELLS_PER_FILE = 4096
_CODES = ("regions", "places")
_WITH_RECORD = (Status.EXPLAINED, Status.FAILED_FIT)


def save_model(
    model: Model,
    path: PathLike,
    *,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    trusted: Collection[str] = (),
) -> None:
    """Save a model, with its folds, features and units. A lazy fit runs now, one cell at a time.

    Parameters
    ----------
    model : Model
        From `fit` or `wrap`. A plain function cannot be saved.
    path : str or path
        The Zarr store to create, such as ``"forest.zarr"``.
    overwrite, resume, progress : bool
        As for `save`.
    trusted : list of str
        The full names of classes and functions of your own that the model holds. `open_model` needs them too.
    """
    if not isinstance(model, Model):
        raise TypeError(f"save_model takes a Model, not {type(model).__name__}. Pass it through wrap first.")
    if model.traits.memory:
        raise TypeError(
            "A model with memory is code, which save_model cannot store. Keep its source, and a module's "
            "weights with torch.save, and wrap it again. Its cubes can be saved."
        )
    cells = model.cells
    blocks = Blocks.of(None, [cells], cells.dims, BLOCK_BYTES / (_CELLS_PER_FILE if model.is_per_cell else 1))
    models = blocks.cut(cells.variable)

    def variables(folder: Path) -> dict[str, xr.Variable]:
        index = da.map_blocks(
            partial(_write_records, folder, tuple(trusted)),
            models,
            new_axis=cells.ndim,
            chunks=(*models.chunks, 1 + len(_FIELDS)),
            meta=np.empty((0,) * (cells.ndim + 1), np.int64),
        )
        return {
            "status": xr.Variable(cells.dims, index[..., 0].astype(np.int8), status_attrs()),
            "record": xr.Variable((*cells.dims, "record_field"), index[..., 1:]),
        }

    def prepare(data: xr.Dataset, run: Run) -> xr.Dataset:
        folder = run.store / RECORDS
        folder.mkdir(exist_ok=True)
        if (run.store / HELD_BACK).exists():
            (folder / _CHECKSUM).write_text(_sha256(run.store / HELD_BACK))
        return data.assign(
            {name: data[name].variable.copy(data=v.data) for name, v in variables(folder).items()}
        )

    # These tasks only describe the result: `prepare` gives the ones that run.
    data = xr.Dataset(variables(Path(RECORDS)), cells.coords, _describe(model)).assign_coords(
        record_field=_FIELDS
    )
    data = data.assign({name: codes for name in _CODES if (codes := getattr(model, name)) is not None})
    if model.times is not None:
        data = data.assign_coords({model.times.dims[0]: model.times.variable})
        if (periods := known_periods(model.times)) is not None:
            data = data.assign_coords({PERIODS: ((*model.times.dims, "period_field"), np.transpose(periods))})
    write(
        data,
        local_path(path),
        "model",
        overwrite=overwrite,
        resume=resume,
        progress=progress,
        prepare=prepare,
        recheck=partial(_fits_the_same, models, model.n_features, tuple(trusted)),
    )


def open_model(path: PathLike, *, trusted: Collection[str] = ()) -> Model:
    """Open a model from `save_model`. A cell's own model is read, and checked, when that cell is computed.

    Parameters
    ----------
    path : str or path
    trusted : list of str
        The full names of classes and functions that may be built beyond those known to be safe.
        They are imported, so name only code that you trust.

    Returns
    -------
    Model

    Raises
    ------
    ValueError
        If the files are truncated or altered.
    """
    source = local_path(path)
    version = read_header(source, "model")[1][FORMAT]
    with _reading(source):
        if _sha256(source / ROOT) != (source / RECORDS / _CHECKSUM).read_text():
            raise ValueError("its metadata do not match their checksum")
        data = open_result(source, "model")
        about = json.loads(data.attrs["model"])
        time, traits, features = about.pop("time"), about.pop("traits"), about.pop("features")
        if features is not None and len(features) != about["n_features"]:
            raise ValueError("it miscounts its features")
        status, record = data["status"], data["record"]
        if not status.ndim:
            status, record = (array.compute(scheduler="synchronous").chunk() for array in (status, record))
        searched = tuple((name, tuple(classes)) for name, classes in traits.get("searched", ()))
        about |= {name: data[name].compute(scheduler="synchronous") for name in _CODES if name in data}
        reader = _Records(source, about["n_features"], tuple(trusted))
        cells = status.drop_attrs(deep=False).copy(
            data=da.map_blocks(
                reader.readers,
                status.data[..., None],
                record.data,
                drop_axis=status.ndim,
                meta=boxed(None, (0,) * status.ndim),
            )
        )
        model = Model(
            cells.rename(None),
            Traits(**traits | {"categorical": tuple(traits["categorical"]), "searched": searched}),
            json.loads(data.attrs["provenance"]),
            features and tuple(features),
            times=None if time is None else _training_times(data, time, version),
            **about,
        )
    if model.is_per_cell and cells.ndim:
        return model
    if cells.ndim:  # many blocks share each of these models, so it is read in a task of its own
        return replace(
            model,
            cells=model.cells.copy(
                data=cells.data.map_blocks(all_ready, meta=boxed(None, (0,) * cells.ndim))
            ),
        )
    return replace(
        model, cells=cells.copy(data=all_ready(cells.compute(scheduler="synchronous").values)).rename(None)
    )


def _training_times(data: xr.Dataset, dim: str, version: int) -> xr.DataArray:
    """Read as X will be, or the model would take them for new times and answer with folds that saw them."""
    times = data[dim].variable
    if PERIODS in data.coords:
        times.encoding[PERIODS] = Periods(*data[PERIODS].transpose(..., dim).values)
    elif version == 1:  # it kept the file's own stamps, whatever their bounds
        times.attrs.setdefault("bounds", f"{dim}_bounds")
        times.encoding["dtype"] = "float64"
    return with_dates(xr.Dataset(coords={dim: times}), "The model", dim)[dim]


def _fits_the_same(
    models: da.Array, n_features: int | None, trusted: tuple[str, ...], data: xr.Dataset, written: Written
) -> bool:
    """Fit one finished cell again, and compare it with its record."""
    records = _Records(written.folder, n_features, trusted)
    number, group = next(item for item in enumerate(groups(data)) if "status" in item[1])
    for region in written.regions(number, group):
        stored = records.readers(*(written.read(name, group[name], region) for name in ("status", "record")))
        for place, earlier in np.ndenumerate(stored):
            if earlier.pending:
                starts = [region[dim].start + k for dim, k in zip(group["status"].dims, place, strict=True)]
                one = models[tuple(slice(start, start + 1) for start in starts)]
                fitted = (
                    np.asarray(one.map_blocks(all_ready, meta=boxed(None, (0,) * one.ndim))).item().fitted
                )
                again = fitted and from_record(to_record(fitted, trusted), n_features, trusted)
                return identity(again) == identity(earlier.ready().fitted)
    return True


def _describe(model: Model) -> dict[str, str]:
    fields = ("features", "n_features", "feature_units", "units", "target_class", "feature_baselines")
    about = {name: getattr(model, name) for name in fields}
    about |= {"traits": asdict(model.traits), "time": None if model.times is None else model.times.dims[0]}
    return {"model": json.dumps(plain(about)), "provenance": json.dumps(plain(model.provenance))}


def _write_records(folder: Path, trusted: tuple[str, ...], cells: Array) -> Array:
    """Write one block's models to a file; return each cell's status and the place of its record."""
    index = np.zeros((*cells.shape, 1 + len(_FIELDS)), np.int64)
    # No two attempts at a block share a file: one may outlive its client, and a fit need not repeat exactly.
    draft = folder / f"{uuid.uuid4().hex}.partial"
    with draft.open("wb") as file:
        for place, cell in np.ndenumerate(cells):
            ready = cell.ready()
            index[place][0] = ready.status
            if ready.fitted:
                record = zlib.compress(to_record(ready.fitted, trusted), level=1)
                index[place][1:] = file.tell(), len(record), zlib.crc32(record)
                file.write(record)
    draft.replace(folder / _file_name(index[..., 1:]))
    return index


def _file_name(places: Array) -> str:
    """A block's file is named by its part of the index, which holds the checksum of each of its records."""
    return hashlib.sha256(places.astype("<i8").tobytes()).hexdigest()[:32]


@dataclass(frozen=True)
class _Records:
    source: Path
    n_features: int | None
    trusted: tuple[str, ...]

    def readers(self, status: Array, places: Array) -> Array:
        """For each cell, a function that reads its model, so that a block never holds them all."""
        cells, name = np.empty(places.shape[:-1], object), _file_name(places)
        for cell in np.ndindex(cells.shape):
            reason = Status(status[cell].item())
            read = partial(self.read, reason, name, *places[cell].tolist())
            cells[cell] = CellModel(pending=read) if reason in _WITH_RECORD else CellModel(status=reason)
        return cells

    def read(self, status: Status, name: str, offset: int, size: int, checksum: int) -> CellModel:
        with _reading(self.source), (self.source / RECORDS / name).open("rb") as file:
            file.seek(offset)
            record = file.read(size)
            if zlib.crc32(record) != checksum:
                raise ValueError("a record does not match its checksum")
            return CellModel(from_record(zlib.decompress(record), self.n_features, self.trusted), status)


@contextmanager
def _reading(source: Path) -> Iterator[None]:
    """Bad bytes can make a parser raise anything, and it all means the same."""
    try:
        yield
    except ModuleNotFoundError as error:
        # The name comes from the file, so only our own extras are recommended.
        if (library := str(error.name).partition(".")[0]) not in ("xgboost", "lightgbm", "catboost"):
            raise
        raise ModuleNotFoundError(f"{source} needs {library}. Run: pip install {library}") from error
    except (UntrustedError, ImportError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(
            f"The model at {source} is damaged or altered ({error}). Copy or save it again."
        ) from error


def _sha256(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
