"""Named sources of data, listed in a subset of HydroMT's ``data_catalog.yaml``."""

import inspect
import os
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic
import pyproj
import xarray as xr

from ..labels.cf import labelled_as_meant
from ..labels.places import mapping_of
from .joining import Fields
from .settings import FileName, Number, Settings, Several, beside, closest, require_known
from .sources import INFERRED, find_files, merge, open_fields

_FILE_DRIVERS = ("raster_xarray", "dataset_xarray", "geodataset_xarray", "netcdf", "zarr")
_SYNTHETIC_DRIVERS = {
    "water_balance": "xaihydro_grid.datasets:water_balance",
    "drought": "xaihydro_grid.datasets:drought",
}


class _FileOptions(Settings):
    drop_variables: Several[str] = pydantic.Field(default_factory=list)
    group: str | None = None


class _Driver(Settings):
    name: str = "raster_xarray"
    options: dict[str, Any] = pydantic.Field(default_factory=dict)

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        require_known([self.name], [*_FILE_DRIVERS, *_SYNTHETIC_DRIVERS], "driver")
        known = inspect.signature(self.generate or _FileOptions).parameters
        require_known(self.options, known, "option")
        if self.generate is None:
            _FileOptions(**self.options)
        return self

    @property
    def generate(self) -> Callable[..., xr.Dataset] | None:
        """The function that makes a synthetic source."""
        return (
            pkgutil.resolve_name(_SYNTHETIC_DRIVERS[self.name]) if self.name in _SYNTHETIC_DRIVERS else None
        )


class _Adapter(Settings):
    rename: dict[str, str] = pydantic.Field(default_factory=dict)
    unit_mult: dict[str, Number] = pydantic.Field(default_factory=dict)
    unit_add: dict[str, Number] = pydantic.Field(default_factory=dict)


class _Metadata(Settings):
    """Keys other than these only describe the source."""

    model_config = pydantic.ConfigDict(extra="allow", allow_inf_nan=True)

    attrs: dict[str, dict[str, str]] = pydantic.Field(default_factory=dict)
    nodata: float | dict[str, float] | None = None
    crs: str | None = None

    @pydantic.model_validator(mode="after")
    def _refuse_misspelling(self) -> Self:
        fields = type(self).model_fields
        require_known([key for key in self.model_extra or () if closest(key, fields, 0.75)], fields, "key")
        return self

    @pydantic.field_validator("crs")
    @classmethod
    def _check_crs(cls, crs: str | None) -> str | None:
        try:
            return crs and pyproj.CRS(crs).to_wkt()
        except pyproj.exceptions.CRSError:
            raise ValueError(f"Unknown reference system {crs!r}. Give an EPSG code, such as 3035.") from None


class Source(Settings):
    """One entry of a catalog."""

    uri: Several[FileName] = pydantic.Field(default_factory=list)
    driver: _Driver = _Driver()
    data_adapter: _Adapter = _Adapter()
    metadata: _Metadata = _Metadata()
    data_type: str | None = None
    version: str | None = None
    provider: str | None = None

    @pydantic.model_validator(mode="after")
    def _check_uri(self) -> Self:
        if not self.uri and self.driver.name in _FILE_DRIVERS:
            raise ValueError("The key 'uri' is missing.")
        if self.uri and self.driver.name in _SYNTHETIC_DRIVERS:
            raise ValueError(f"The driver {self.driver.name} reads no files. Remove 'uri'.")
        return self

    def fields(self, folder: Path) -> Fields:
        """Each variable, renamed and converted but not yet aligned with the others."""
        if generate := self.driver.generate:
            data = generate(**self.driver.options)
            fields = {str(name): data.drop_vars(set(data.data_vars) - {name}) for name in data.data_vars}
        else:
            fields = open_fields(find_files(self.uri, folder), **dict(_FileOptions(**self.driver.options)))
        fields = _rename(fields, self.data_adapter.rename)
        require_known(
            [*self.data_adapter.unit_mult, *self.data_adapter.unit_add], fields, "variable to convert"
        )
        require_known(self.metadata.attrs, fields, "variable in attrs")
        if isinstance(self.metadata.nodata, dict):
            require_known(self.metadata.nodata, fields, "variable in nodata")
        return {
            name: self._locate(field.assign({name: self._convert(field[name])}))
            for name, field in fields.items()
        }

    def _convert(self, array: xr.DataArray) -> xr.DataArray:
        name, adapter, nodata = str(array.name), self.data_adapter, self.metadata.nodata
        nodata = nodata.get(name) if isinstance(nodata, dict) else nodata
        if nodata is not None and np.isfinite(nodata) and array.dtype.kind in "iuf":
            # The tolerance lets 9.97e36 stand for a float32 that has more digits.
            array = array.where(abs(array - nodata) > abs(nodata) * (1e-3 if abs(nodata) > 1e15 else 1e-7))
        if (change := (adapter.unit_mult.get(name, 1.0), adapter.unit_add.get(name, 0.0))) != (1, 0):
            # The old units, range and standard name would now be wrong.
            kept = {key: array.attrs[key] for key in ("long_name", "cell_methods") if key in array.attrs}
            array = (array * change[0] + change[1]).drop_attrs(deep=False).assign_attrs(kept)
        return array.assign_attrs(self.metadata.attrs.get(name, {}))

    def _locate(self, field: xr.Dataset) -> xr.Dataset:
        """Add the stated reference system where the file has none."""
        mapping = mapping_of(field)
        if not self.metadata.crs or (mapping is not None and INFERRED not in mapping.encoding):
            return field
        crs = xr.Variable((), np.int32(0), pyproj.CRS(self.metadata.crs).to_cf())
        return labelled_as_meant(field.assign_coords(crs=crs))


def _rename(fields: Fields, names: dict[str, str]) -> Fields:
    known = {key: None for field in fields.values() for key in [*field.variables, *field.dims]}
    require_known(names, known, "name to rename")
    renamed: Fields = {}
    for name, field in fields.items():
        if (new := names.get(name, name)) in renamed:
            raise ValueError(f"Two variables would be called {new!r}. Rename one of them differently.")
        renamed[new] = field.rename({old: names[old] for old in names if old in field or old in field.dims})
    return renamed


class _Meta(Settings):
    roots: Several[FileName] = pydantic.Field(default_factory=list)
    root: FileName = "."
    name: str | None = None
    version: str | None = None
    hydromt_version: str | None = None


class _CatalogFile(Settings):
    model_config = pydantic.ConfigDict(extra="allow")

    meta: _Meta = _Meta()
    __pydantic_extra__: dict[str, Source]


class Catalog:
    """The sources that a ``data_catalog.yaml`` lists.

    The file is checked at once, but no data are read until a source is opened. Iterating gives the names.

    Parameters
    ----------
    path : str or path
        The catalog. Paths in it are relative to its folder.
    """

    def __init__(self, path: str | os.PathLike[str] = "data_catalog.yaml") -> None:
        self.path = beside(Path.cwd(), os.fspath(path))
        content = _CatalogFile.read(self.path)
        roots = []
        for root in content.meta.roots:
            with suppress(ValueError):  # a variable that is set only on another machine
                roots.append(beside(self.path.parent, root))
        roots = roots or [beside(self.path.parent, (content.meta.roots or [content.meta.root])[0])]
        self.folder = next((root for root in roots if root.is_dir()), roots[0])
        self.sources: dict[str, Source] = dict(content.model_extra or {})

    def __iter__(self) -> Iterator[str]:
        return iter(self.sources)

    def __repr__(self) -> str:
        return f"<Catalog {self.path}: {', '.join(self)}>"

    def open(self, name: str, *, variables: Sequence[str] | None = None) -> xr.Dataset:
        """Open a source lazily.

        Parameters
        ----------
        name : str
            The source's key in the catalog.
        variables : sequence of str, optional
            The variables to keep, by their new names. By default, all.

        Returns
        -------
        xarray.Dataset
            The variables on the cells and times that they share. Bounds and grid mappings are coordinates.
        """
        return merge(self.fields(name), variables)

    def fields(self, name: str) -> Fields:
        """Open a source's variables as separate Datasets, without aligning their times."""
        require_known([name], self.sources, "source")
        try:
            return self.sources[name].fields(self.folder)
        except ValueError as error:
            raise ValueError(f"Source {name!r}: {error}") from error
