"""The shape of a method: a frozen dataclass of options that declares its outputs and fills them."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Literal, NamedTuple, get_args

from ..kernels.jit import Array
from .cell import Cell, Setup

Result = Mapping[str, Array | float]
#: Only amounts, and attributions, which are amounts that add up over features, are ever averaged.
Role = Literal["amount", "attribution", "curve", "error", "p-value", "order"]


class GridSample(NamedTuple):
    """A background of so many rows, drawn from the whole grid."""

    size: int


@dataclass(frozen=True)
class Output:
    """One variable of the cube.

    Parameters
    ----------
    name, long_name, units : str
        The variable's name, and its CF attributes.
    dims : tuple of str
        Its dimensions within one cell: ``"time"`` (first, if at all), ``"feature"`` and any of ``axes``.
    axes : mapping
        The labels of each new dimension that the method adds.
    attrs : mapping
        Further attributes, which must be strings or finite numbers.
    role : {"amount", "attribution", "curve", "error", "p-value", "order"}
        What kind of number it is. Analyses average only amounts and attributions.
    of_record : bool
        Whether it is a statistic of the whole record, which is kept however few rows ``where`` selects.
    """

    name: str
    dims: tuple[str, ...]
    long_name: str
    units: str = ""
    axes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    attrs: Mapping[str, str | float] = field(default_factory=dict)
    role: Role = "amount"
    of_record: bool = False

    def __post_init__(self) -> None:
        if self.role not in get_args(Role):
            raise ValueError(f"The role of {self.name!r} must be one of {get_args(Role)}, not {self.role!r}.")

    @property
    def per_row(self) -> bool:
        return "time" in self.dims


@dataclass(frozen=True)
class Method(ABC):
    """The base of every method. Subclass it as a frozen dataclass whose fields are the options.

    If any output lacks the ``"time"`` dimension, the method counts as a statistic over time. It is then not
    called on cells that have too few rows or a constant target.

    Parameters
    ----------
    name : str, optional
        Renames the method's variables, so that a cube can hold it twice. The first variable takes this name,
        and the others take it as a prefix: ``seasonal``, ``seasonal_base`` and ``seasonal_prediction``.
    """

    name: str | None = field(default=None, kw_only=True)

    @property
    def new_name(self) -> str | None:
        """The value of ``name``, or None if a subclass defines ``name`` as an option of its own."""
        return self.name if self.__dataclass_fields__["name"] is Method.__dataclass_fields__["name"] else None

    @abstractmethod
    def outputs(self, setup: Setup) -> Sequence[Output]:
        """Declare the variables. Options that do not suit ``setup`` are refused here, before any work."""

    @abstractmethod
    def __call__(self, cell: Cell) -> Result:
        """Compute each declared variable for one cell. ``"time"`` runs over the rows of ``cell.X``."""

    @property
    def needs_model(self) -> bool:
        """Whether it uses the model. True by default."""
        return True

    @property
    def needs_target(self) -> bool:
        """Whether it uses the target, and so gets only the rows that have one. False by default."""
        return False

    @property
    def needs_relearned(self) -> bool:
        """Whether to fill ``Cell.relearned``."""
        return False

    @property
    def handles_memory(self) -> bool:
        """Whether it supports a model with memory, which predicts only from ``Cell.history``."""
        return not self.needs_model

    @property
    def needs_reference(self) -> Any:
        """The source of ``Cell.reference``, which is a DataArray of rows, a `GridSample`, or None."""
        return None

    def without_reference(self, n_rows: int) -> "Method":
        """A copy without its background DataArray, whose rows the engine supplies for each cell."""
        return self

    def many(self, cells: Sequence[Cell]) -> Iterator[Result]:
        """Compute cells that share one model. Override it where they can share work."""
        return map(self, cells)

    def predictions_per_row(self, setup: Setup) -> float:
        """The rough cost of one row, in predictions. It only sizes the blocks of work."""
        return 10


def require_count(name: str, value: Any, minimum: int, maximum: float = math.inf) -> None:
    """Refuse a value that is not a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        allowed = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum:,}"
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}.")


def check_count(method: Method, option: str, minimum: int = 1, maximum: int = 10**6) -> None:
    require_count(f"{type(method).__name__}: {option}", getattr(method, option), minimum, maximum)


def check_choice(method: Method, option: str, choices: Collection[Any]) -> None:
    """Refuse an option that is not one of the choices."""
    value = getattr(method, option)
    if value not in list(choices):
        raise ValueError(
            f"{type(method).__name__}: "
            f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}."
        )


def freeze_names(method: Method, *options: str) -> None:
    """Keep options that list features as tuples of distinct names. One name counts as a list."""
    for option in options:
        if (names := getattr(method, option)) is not None:
            if not isinstance(names, Iterable):
                raise ValueError(
                    f"{type(method).__name__}: {option} must be a list of feature names, not {names!r}."
                )
            object.__setattr__(
                method, option, (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
            )


def feature_columns(method: Method, names: Sequence[str], setup: Setup) -> list[int]:
    """The columns of the named features."""
    if unknown := [name for name in names if name not in setup.features]:
        raise ValueError(
            f"{type(method).__name__}: there is no feature {unknown[0]!r}. "
            f"The features are {', '.join(setup.features)}."
        )
    return [setup.features.index(name) for name in names]


def category_attrs(names: Sequence[str]) -> dict[str, Any]:
    """The attributes of codes that count through ``names``. JSON keeps the characters that CF forbids."""
    return {
        "flag_values": tuple(map(float, range(len(names)))),
        "flag_meanings": " ".join(re.sub(r"[^\w.+@-]", "_", name, flags=re.ASCII) for name in names),
        "categories": json.dumps(list(names)),
    }
