"""The models of a grid's cells, with the labels that inputs must match."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from ..kernels.jit import Array
from ..labels import axes
from ..labels.baselines import require_same_preparation, require_same_target
from ..labels.time import recognise
from ..labels.units import require_same_units
from ..models.base import Traits
from ..models.fitted import Fitted
from .designs import REPLICATE
from .inputs import Inputs
from .provenance import holds_nothing_out
from .status import Status

REGION = "model_of_region"


@dataclass(eq=False, slots=True)
class CellModel:
    """A cell's model, or the reason that it has none. It may still have to be fitted or read."""

    fitted: Fitted | None = None
    status: Status = Status.EXPLAINED
    pending: Callable[[], "CellModel"] | None = None

    def ready(self) -> "CellModel":
        """Fit or read it. The result is not kept, so that a block never holds hundreds of forests."""
        return self.pending() if self.pending else self


def all_ready(cells: Array) -> Array:
    return np.frompyfunc(CellModel.ready, 1, 1)(cells, out=np.empty(cells.shape, object))


@dataclass(frozen=True, eq=False, repr=False)
class ModelGrid:
    #: An object array of `CellModel`: over the cells, or over regions, or 0-d; and over any replicates.
    cells: xr.DataArray
    traits: Traits
    provenance: Mapping[str, Any]
    features: tuple[str, ...] | None = None
    n_features: int | None = None
    feature_units: Mapping[str, str] = field(default_factory=dict)
    units: str = ""
    target_class: Any = None
    #: What was removed from each feature before training, where that is known.
    feature_baselines: Mapping[str, str] = field(default_factory=dict)
    #: The training times, unless only places are held out.
    times: xr.DataArray | None = None
    #: Each cell's position along the dimension REGION of ``cells``, and its space fold; or -1.
    regions: xr.DataArray | None = None
    places: xr.DataArray | None = None
    #: Gives ``cells`` again with one column shuffled in training.
    refit: Callable[[int], xr.DataArray] | None = None
    #: The rough time of the fit that each cell still has ahead of it.
    seconds_per_fit: float = 0.0

    @property
    def is_per_cell(self) -> bool:
        return self.provenance.get("per") == "cell"

    def recognise(self, time: xr.DataArray) -> tuple[Array, str | None]:
        """Each time's position among the training times, or -1; and what that makes of scores, if known."""
        positions, validation = (
            (np.full(time.size, -1), None) if self.times is None else recognise(time, self.times)
        )
        if validation != "unseen" and holds_nothing_out(self.provenance):
            return positions, "in sample"
        return positions, validation

    def arrange(self, inputs: Inputs) -> Inputs:
        """The inputs with the model's features, in its order. Refuses any that are not as in training."""
        X, given = inputs.X, axes.features(inputs.X)
        if self.features is not None and "feature" in X.coords:
            columns = [_find_feature(name, given) for name in self.features]
            if columns != list(range(len(given))):
                X = X.isel(feature=columns)
        elif self.n_features not in (None, len(given)):
            raise ValueError(
                f"The model takes {self.n_features} features, but X has {len(given)}: {', '.join(given)}."
            )
        names = self.features or given
        for name, units in zip(names, axes.feature_units(X), strict=True):
            require_same_units(name, units, self.feature_units.get(name, ""), "the model")
        require_same_preparation(
            X, [self.feature_baselines.get(name) for name in names], "the model's training data"
        )
        if inputs.y is not None and isinstance(self.target_class, str):
            raise ValueError(
                f"y holds numbers, so it cannot tell the model's class {self.target_class!r}. "
                "Leave y out, or train the model on the same numeric codes."
            )
        if inputs.y is not None and self.target_class is None:
            require_same_target(inputs.y, self.provenance.get("target_baseline", ""))
            require_same_units(str(inputs.y.name or "y"), axes.units(inputs.y), self.units, "the model")
        if REPLICATE in self.cells.dims and REPLICATE not in X.coords:
            X = X.expand_dims({REPLICATE: self.cells[REPLICATE].values}, X.get_axis_num("feature"))
        return replace(inputs, X=X)


def _find_feature(name: str, given: list[str]) -> int:
    """LightGBM turns spaces into underscores, and files differ in letter case."""
    if name in given:
        return given.index(name)
    alike = [
        k
        for k, other in enumerate(given)
        if other.lower().replace(" ", "_") == name.lower().replace(" ", "_")
    ]
    if len(alike) != 1:
        raise ValueError(
            f"The model needs the feature {name!r}, but X has {', '.join(given)}. "
            "Add it, or rename the one that it is."
        )
    return alike[0]
