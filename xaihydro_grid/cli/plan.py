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
from ..grid.provenance import cube_attrs, read_provenance
from ..labels import axes
from ..labels.align import align_cells, align_variables
from ..labels.area import cell_weights
from ..labels.units import require_same_units
from ..methods.background import BackgroundMethod
from ..methods.base import Method
from ..storage.settings import beside
from .boosters import load_booster
from .estimators import Fitting, FoldOptions, ModelFile
from .job import Job, Mask, MethodCall, Season, Target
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
    #: The labels and weights that options name.
    fields: Variables

    @classmethod
    def of(cls, job: Job, folder: Path) -> Self:
        variables = read_variables(job, folder, job.variables)
        X = _predictors(job, variables)
        y = _target(job.target, variables, job.dim, _baseline(job)) if job.target else None
        model = (
            _load_model(beside(folder, job.model.file), job.model)
            if isinstance(job.model, ModelFile)
            else None
        )
        methods = [_method(call, job, folder, X, variables) for call in job.methods]
        inputs = _in_season(Inputs.of(X, y, job.dim), job.season, variables)
        named = [job.per, *(job.model.variables if isinstance(job.model, Fitting) else ())]
        fields = {name: variables[name] for name in named if name in variables}
        if isinstance(job.model, Fitting) and job.model.weights == "area":
            fields["area"] = cell_weights(inputs.X).rename("area")
        return cls(job, inputs.X, inputs.y, model, methods, _masks(job, variables, inputs), fields)

    def cube(self, seed: int) -> xr.Dataset:
        job, model = self.job, self.loaded_model
        shared: dict[str, Any] = {**job.given("missing", "min_samples", "dim"), "rng": seed}
        if isinstance(job.model, Fitting):
            assert self.y is not None
            options = self._with_fields(
                job.model.given(*Fitting.model_fields.keys() - {"estimator", "parameters"})
            )
            if isinstance(job.model.cv, FoldOptions):
                options["cv"] = xg.Folds(**self._with_fields(job.model.cv.given()))
            model = xg.fit(job.model.make_estimator(), self.X, self.y, **options, **shared)
        options = self._with_fields(job.given("per"))
        cube = xg.explain(model, self.X, self.y, methods=self.methods, where=self.where, **options, **shared)
        if season := job.season.in_words():  # which `explain` sees only as missing rows
            cube.attrs = cube_attrs(read_provenance(cube) | {"season": season})
        return cube

    def _with_fields(self, options: dict[str, Any]) -> dict[str, Any]:
        return {
            key: self.fields.get(value, value) if key in ("per", "weights", "space") else value
            for key, value in options.items()
        }

    def part(self, cells: Mapping[Hashable, slice]) -> Self:
        """The same job on some of its cells."""

        def cut(array: Any) -> Any:
            if not isinstance(array, xr.DataArray):
                return array
            placed = align_cells(array, self.X, what="An input", dim=self.job.dim)
            return placed.isel(cells, missing_dims="ignore")

        methods: list[Any] = [
            replace(method, background=cut(method.background))
            if isinstance(method, BackgroundMethod)
            else method
            for method in self.methods
        ]
        where, fields = list(map(cut, self.where)), {name: cut(field) for name, field in self.fields.items()}
        return replace(self, X=cut(self.X), y=cut(self.y), methods=methods, where=where, fields=fields)


def _baseline(job: Job) -> slice | None:
    if job.predictors.baseline and not (job.predictors.anomalies or (job.target and job.target.anomalies)):
        raise ValueError(
            "predictors.baseline is the period of anomalies, but none are taken. Add 'anomalies: true'."
        )
    return slice(*job.predictors.baseline) if job.predictors.baseline else None


def _predictors(job: Job, variables: Variables) -> xr.DataArray:
    wanted = job.predictors
    options = wanted.given("lags", "rolling", "anomalies", "detrend", "drivers")
    options["baseline"] = _baseline(job) if wanted.anomalies else None
    X = xg.predictors({name: variables[name] for name in wanted.names}, **options, dim=job.dim)
    if only_lagged := set(wanted.lags) - set(wanted.variables):
        X = X.isel(feature=[k for k, name in enumerate(axes.features(X)) if name not in only_lagged])
    return X


def _target(target: Target, variables: Variables, dim: str | None, baseline: slice | None) -> xr.DataArray:
    terms = align_variables({name: variables[name] for name in target.terms}, dim)
    y, *others = terms.values()
    for other in others:
        require_same_units(str(other.name), axes.units(other), axes.units(y), f"the target's term {y.name!r}")
    if others:
        units = next(filter(None, map(axes.units, terms.values())), "")
        y = reduce(operator.add, others, y).drop_attrs(deep=False).assign_attrs(units=units)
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


def _method(call: MethodCall, job: Job, folder: Path, X: xr.DataArray, variables: Variables) -> Method:
    if (reference := call.background) is None:
        return call.make()
    season = job.season
    if season.mask and axes.time_of(variables[season.mask.variable], job.dim) is None:
        season = season.model_copy(update={"mask": None})  # it leaves each cell that is explained whole
    if not (job.predictors.anomalies or job.predictors.detrend):
        # Other data have their own period, unless one is given.
        other = job.model_copy(update={"data": reference.data or job.data, "period": reference.period})
        masks = [season.mask.variable] if season.mask else []
        variables = read_variables(other, folder, [*job.predictors.names, *masks])
        X = _predictors(other, variables)
    elif reference.data:
        raise ValueError(
            f"{call.name}: anomalies of other data would have another baseline. Put both in one source, "
            "and give the background as a period."
        )
    elif reference.period:
        inside = in_period(X, reference.period, job.dim)
        X = X.isel({inside.dims[0]: inside.values})
    return call.make(background=_in_season(Inputs.of(X, None, job.dim), season, variables).X)


def _in_season(inputs: Inputs, season: Season, variables: Variables) -> Inputs:
    time, masks = inputs.X[inputs.time], []
    if season.months:
        if not axes.holds_dates(time):
            raise ValueError(f"season.months needs dates, but {time.name!r} holds plain numbers.")
        masks.append(time.dt.month.isin(season.months).variable.to_base_variable())
    if season.mask:
        masks.append(
            inputs.on_rows(_between(variables[season.mask.variable], season.mask), "season.mask", False)
        )
    if not masks:
        return inputs
    kept = xr.DataArray(reduce(operator.and_, masks))
    return replace(inputs, X=inputs.X.where(kept), y=None if inputs.y is None else inputs.y.where(kept))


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
