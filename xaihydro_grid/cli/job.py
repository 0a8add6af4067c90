"""What a job file may say. Reading one checks its keys and values, and opens no data."""

import dataclasses
import re
from calendar import month_abbr
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

import xaihydro_grid as xg

from ..methods.base import Method
from ..storage.settings import FileName, Integer, Label, Number, Settings, Several, beside, require_known
from .estimators import Fitting, ModelFile, read_model

_MOMENT = r"-?\d+(\.\d+)?|\d+-(0?[1-9]|1[0-2])(-(0?[1-9]|[12]\d|3[01])([T ]\d\d?(:\d\d){0,2})?)?"


def _check_period(period: Any) -> tuple[str, str]:
    ends = [str(end) for end in (period if isinstance(period, list) else [period, period])]
    if len(ends) != 2 or not all(re.fullmatch(_MOMENT, end) for end in ends):
        raise ValueError(f"Expected [first, last], such as [1991, 2020-06-30], not {period!r:.60}.")
    return ends[0], ends[1]


def _check_range(ends: Any) -> Any:
    if not isinstance(ends, list) or len(ends) != 2:
        raise ValueError(f"Expected two numbers in brackets, such as [-10, 40], not {ends!r:.60}.")
    return ends


def _expand_lags(given: Any) -> Any:
    """``1-30`` stands for every lag from 1 to 30, alone or in a list."""
    lags: list[Any] = []
    for each in given if isinstance(given, list) else [given]:
        ends = re.fullmatch(r"(\d{1,5}) *- *(\d{1,5})", each) if isinstance(each, str) else None
        if ends and int(ends[1]) <= int(ends[2]):
            lags += range(int(ends[1]), int(ends[2]) + 1)
        elif isinstance(each, dict | list) or (isinstance(each, str) and not each.isdigit()):
            raise ValueError(
                f"Expected lags such as 30 (that lag alone), 1-30 or [1-7, 14], not {each!r:.60}."
            )
        else:
            lags.append(each)
    return lags


Lags = Annotated[Several[Annotated[Integer, Field(ge=0)]], pydantic.BeforeValidator(_expand_lags)]
Period = Annotated[tuple[str, str], pydantic.BeforeValidator(_check_period)]
Range = Annotated[tuple[Number, Number], pydantic.BeforeValidator(_check_range)]


class Region(Settings):
    lat: Range = (-90, 90)
    lon: Range = (-180, 180)


class Point(Settings):
    lat: Number = Field(ge=-90, le=90)
    lon: Number


class Predictors(Settings):
    variables: Several[str] = Field(default_factory=list)
    #: A variable named only here gives its lags, but not its present value.
    lags: dict[str, Lags] = Field(default_factory=dict)
    rolling: dict[str, dict[int, Several[str]]] = Field(default_factory=dict)
    anomalies: bool | Several[str] = False
    detrend: bool | Several[str] = False
    #: The period that anomalies refer to, the target's too.
    baseline: Period | None = None
    drivers: dict[str, Several[str]] = Field(default_factory=dict)

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"variables": given} if isinstance(given, list | str) else given

    @pydantic.model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.names:
            raise ValueError("The key 'variables' is missing.")
        if idle := [name for name, lags in self.lags.items() if name not in self.variables and 0 in lags]:
            raise ValueError(
                f"Lag 0 of {idle[0]!r} is the variable itself. List it under 'variables' instead."
            )
        require_known(self.rolling, self.variables, "predictor in rolling")
        for chosen in (self.anomalies, self.detrend, *self.drivers.values()):
            require_known(() if isinstance(chosen, bool) else chosen, self.names, "predictor")
        return self

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.variables, *self.lags]))


class Target(Settings):
    #: One variable, or several joined by ``+``.
    variable: str
    name: str | None = None
    anomalies: bool = False
    detrend: bool = False

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"variable": given} if isinstance(given, str) else given

    @property
    def terms(self) -> list[str]:
        return [term.strip() for term in self.variable.split("+")]


class OtherRows(Settings):
    """A background made of the job's predictors, from other data or another period."""

    period: Period | None = None
    data: Several[FileName] | None = None


def method_classes() -> dict[str, Any]:
    """Every public method. Only names with a capital are imported to find them."""
    classes = {name: getattr(xg, name) for name in xg.__all__ if name[0].isupper()}  # type: ignore[attr-defined]
    kinds = {name: each for name, each in classes.items() if isinstance(each, type)}
    return {name: kind for name, kind in kinds.items() if issubclass(kind, Method) and kind is not Method}


class MethodCall(Settings):
    name: str
    options: dict[str, Any]
    background: OtherRows | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = {given: None}
        if not isinstance(given, dict) or len(given) != 1:
            raise ValueError(f"Write each as '- ALE' or '- ALE: {{bins: 10}}', not {given!r:.60}.")
        ((name, options),) = given.items()
        classes = method_classes()
        require_known([name], classes, "method")
        if not isinstance(options := {} if options is None else options, dict):
            raise ValueError(f"Write the options of {name} as {{option: value}}, not {options!r:.60}.")
        known = {field.name: field for field in dataclasses.fields(classes[name]) if field.init}
        require_known(options, known, f"{name} option")
        for key, value in options.items():
            if isinstance(known[key].default, bool) and not isinstance(value, bool):
                raise ValueError(f"{name}: {key} must be true or false, not {value!r}.")
        options = dict(options)
        background = options.pop("background") if isinstance(options.get("background"), dict) else None
        try:
            classes[name](**options)
        except TypeError as error:
            raise ValueError(f"{name}: an option in {options} is of the wrong kind ({error}).") from error
        return {"name": name, "options": options, "background": background}

    def make(self, **more: Any) -> Method:
        return getattr(xg, self.name)(**self.options, **more)


class Mask(Settings):
    """Where a variable lies between two limits or, with neither, is not zero."""

    variable: str
    above: Number | None = None
    below: Number | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"variable": given} if isinstance(given, str) else given

    def in_words(self) -> str:
        limits = [
            f"{side} {limit:g}" for side, limit in self.given("above", "below").items() if limit is not None
        ]
        return f"{self.variable} is {' and '.join(limits) or 'not zero'}"


class Events(Settings):
    """The target's extremes, with the options of `events`."""

    quantile: Number | None = None
    above: Number | None = None
    below: Number | None = None
    gap: Integer | None = None
    block: str | None = None


class Season(Settings):
    """The rows that the job keeps, for fitting too, once its lags are made. All keys must hold."""

    months: Several[Annotated[Integer, Field(ge=1, le=12)]] | None = None
    mask: Mask | None = None

    def in_words(self) -> str:
        """Empty if all rows are kept."""
        months = f" of {', '.join(month_abbr[month] for month in self.months)}" if self.months else ""
        mask = f" where {self.mask.in_words()}" if self.mask else ""
        return f"the rows{months}{mask}" if months or mask else ""


class Where(Settings):
    """What is explained: the rows that meet all of these."""

    period: Period | None = None
    region: Region | None = None
    point: Point | None = None
    mask: Mask | None = None
    events: Events | None = None


class Job(Settings):
    """A whole job file. A key that is left out takes the default of the function that it is passed to."""

    data: Several[FileName]
    catalog: FileName | None = None
    coordinates: Several[str] = Field(default_factory=list)
    area: str | None = None
    period: Period | None = None
    region: Region | None = None
    select: dict[str, Label | list[Label]] = Field(default_factory=dict)
    predictors: Predictors
    target: Target | None = None
    model: Annotated[Fitting | ModelFile | None, pydantic.PlainValidator(read_model)] = None
    methods: Several[MethodCall]
    season: Season = Season()
    where: Where = Where()
    #: "cell", "grid" or the variable that labels regions.
    per: str = "cell"
    missing: Literal["skip", "model"] | None = None
    min_samples: Integer | None = None
    dim: str | None = None
    seed: Integer | None = Field(None, ge=0)
    output: FileName
    figures: bool | FileName = True
    report: bool | FileName = True

    @property
    def variables(self) -> list[str]:
        """All that it names."""
        masks = [mask.variable for mask in (self.where.mask, self.season.mask) if mask]
        of_model = self.model.variables if isinstance(self.model, Fitting) else []
        regions = [] if self.per in ("cell", "grid") else [self.per]
        return [
            *self.predictors.names,
            *(self.target.terms if self.target else []),
            *masks,
            *of_model,
            *regions,
        ]

    @pydantic.field_validator("methods", mode="before")
    @classmethod
    def _list_methods(cls, given: Any) -> Any:
        return [{name: options} for name, options in given.items()] if isinstance(given, dict) else given

    @pydantic.model_validator(mode="after")
    def _check_needs(self) -> Self:
        for call in self.methods:
            if self.model is None and call.make().needs_model:
                raise ValueError(
                    f"{call.name} needs a model. Add one, such as 'model: RandomForestRegressor'."
                )
            if self.target is None and call.make().needs_target:
                raise ValueError(f"{call.name} needs a target. Name its variable with 'target'.")
        if self.target is None and (isinstance(self.model, Fitting) or self.where.events is not None):
            raise ValueError(
                "Fitting a model, or finding events, needs a target. Name its variable with 'target'."
            )
        if self.target and self.target.variable in self.predictors.variables:
            raise ValueError(
                f"The target {self.target.variable!r} would predict itself. Take it out of "
                "predictors.variables; to use its past, name it under lags alone."
            )
        return self


def cube_of(path: Path) -> Path:
    """The cube at a path, or the one that a job file writes."""
    return beside(path.parent, Job.read(path).output) if path.suffix.lower() in {".yaml", ".yml"} else path
