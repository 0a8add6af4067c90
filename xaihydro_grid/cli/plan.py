"""From a job file to its lazy cube, by the calls that a user of the library would make."""

import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Self

import xarray as xr

import xaihydro_grid as xg

from ..grid.inputs import Inputs
from ..labels import axes
from ..labels.align import align, align_cells
from ..labels.units import require_same_units
from ..methods.background import BackgroundMethod
from ..methods.base import Method
from ..storage.settings import beside
from .boosters import load_booster
from .estimators import Fitting, FoldOptions, ModelFile
from .job import Job, Mask, MethodCall, Target
from .selection import Variables, in_period, in_region, read_variables


@dataclass(frozen=True, eq=False)
class Plan:
    """A job with its data opened and nothing computed."""

    job: Job
    X: xr.DataArray
    y: xr.DataArray | None
    loaded_model: "xg.Model | None"
    methods: list[Method]
    where: list[xr.DataArray]

    @classmethod
    def of(cls, job: Job, folder: Path) -> Self:
        names = [*job.predictors.names, *(job.target.terms if job.target else [])]
        variables = read_variables(job, folder, names + ([job.where.mask.variable] if job.where.mask else []))
        X = _predictors(job, variables)
        y = _target(job.target, variables, job.dim, _baseline(job)) if job.target else None
        model = (
            _load_model(beside(folder, job.model.file), job.model)
            if isinstance(job.model, ModelFile)
            else None
        )
        methods = [_method(call, job, folder, X) for call in job.methods]
        inputs = Inputs.of(X, y, job.dim)
        return cls(job, inputs.X, inputs.y, model, methods, _masks(job, variables, inputs))

    def cube(self, seed: int) -> xr.Dataset:
        job, model = self.job, self.loaded_model
        shared: dict[str, Any] = {**job.given("missing", "min_samples", "dim"), "rng": seed}
        if isinstance(job.model, Fitting):
            assert self.y is not None
            options = job.model.given("per", "cv", "gap", "standardize", "target_class")
            if isinstance(job.model.cv, FoldOptions):
                options["cv"] = xg.Folds(**job.model.cv.given())
            model = xg.fit(job.model.make_estimator(), self.X, self.y, **options, **shared)
        return xg.explain(model, self.X, self.y, methods=self.methods, where=self.where, **shared)

    def part(self, cells: Mapping[Hashable, slice]) -> Self:
        """The same job on some of its cells."""

        def cut(array: Any) -> Any:
            if not isinstance(array, xr.DataArray):
                return array
            placed = align_cells(array, self.X, what="An input", dim=self.job.dim)
            return placed.isel(cells, missing_dims="ignore")

        model = self.loaded_model and replace(self.loaded_model, cells=cut(self.loaded_model.cells))
        methods: list[Any] = [
            replace(method, background=cut(method.background))
            if isinstance(method, BackgroundMethod)
            else method
            for method in self.methods
        ]
        return type(self)(self.job, cut(self.X), cut(self.y), model, methods, list(map(cut, self.where)))


def _baseline(job: Job) -> slice | None:
    if job.predictors.baseline and not (job.predictors.anomalies or (job.target and job.target.anomalies)):
        raise ValueError(
            "predictors.baseline is the period of anomalies, but none are taken. Add 'anomalies: true'."
        )
    return slice(*job.predictors.baseline) if job.predictors.baseline else None


def _predictors(job: Job, variables: Variables) -> xr.DataArray:
    wanted = job.predictors
    options = wanted.given("lags", "rolling", "anomalies", "detrend")
    options["baseline"] = _baseline(job) if wanted.anomalies else None
    X = xg.predictors({name: variables[name] for name in wanted.names}, **options, dim=job.dim)
    if only_lagged := set(wanted.lags) - set(wanted.variables):
        X = X.isel(feature=[k for k, name in enumerate(axes.features(X)) if name not in only_lagged])
    return X


def _target(target: Target, variables: Variables, dim: str | None, baseline: slice | None) -> xr.DataArray:
    y, *others = align({name: variables[name] for name in target.terms}, dim).values()
    for other in others:
        require_same_units(str(other.name), axes.units(other), axes.units(y), f"the target's term {y.name!r}")
    if others:
        y = reduce(operator.add, others, y).drop_attrs(deep=False).assign_attrs(units=axes.units(y))
    y = y.rename(target.name or " + ".join(target.terms))
    if target.anomalies or target.detrend:
        y = xg.anomalies(
            y,
            seasonal=target.anomalies,
            detrend=target.detrend,
            baseline=baseline if target.anomalies else None,
            dim=dim,
        )
    return y


def _load_model(path: Path, entry: ModelFile) -> "xg.Model":
    options = {key: value for key, value in entry.given().items() if key != "file"}
    if not path.is_dir() and path.suffix.lower() not in {".zarr", ".nc"}:
        return xg.wrap(load_booster(path), **options)
    if options:
        raise ValueError(f"model: {path.name} records its own settings. Remove {next(iter(options))!r}.")
    return xg.open_model(path)


def _method(call: MethodCall, job: Job, folder: Path, X: xr.DataArray) -> Method:
    if (reference := call.background) is None:
        return call.make()
    if not (job.predictors.anomalies or job.predictors.detrend):
        # Other data have their own period, unless one is given.
        other = job.model_copy(update={"data": reference.data or job.data, "period": reference.period})
        return call.make(background=_predictors(other, read_variables(other, folder, job.predictors.names)))
    if reference.data:
        raise ValueError(
            f"{call.name}: anomalies of other data would have another baseline. Put both in one source, "
            "and give the background as a period."
        )
    if reference.period:
        inside = in_period(X, reference.period, job.dim)
        X = X.isel({inside.dims[0]: inside.values})
    return call.make(background=X)


def _masks(job: Job, variables: Variables, inputs: Inputs) -> list[xr.DataArray]:
    where, X = job.where, inputs.X
    masks: list[Any] = [
        where.period and in_period(X, where.period, job.dim),
        where.region and in_region(X, where.region),
        where.point and xg.point(X, **where.point.given()),
        where.mask and _between(variables[where.mask.variable], where.mask),
        where.events and xg.events(inputs.y, **where.events.given(), dim=job.dim),  # type: ignore[arg-type]
    ]
    return [mask for mask in masks if mask is not None]


def _between(values: xr.DataArray, mask: Mask) -> xr.DataArray:
    limits = [
        compare(values, limit)
        for compare, limit in [(operator.gt, mask.above), (operator.lt, mask.below)]
        if limit is not None
    ]
    return reduce(operator.and_, limits or [values != 0], values.notnull())
