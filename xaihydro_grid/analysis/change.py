"""Split the change between two periods among the drivers."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy import special

from ..grid.explain import explain
from ..kernels.jit import Array
from ..kernels.shapley.means import mean_shapley_draws
from ..kernels.shapley.walks import Predicted
from ..labels.axes import time_dim
from ..methods.base import Output, Result
from ..methods.cell import Cell, Setup
from ..methods.shap import SHAP
from .fields import along, labelled, require_dim, whole

_MEMBER_NAMES = {"member", "member_id", "realization", "ensemble", "ens", "number", "model", "source_id"}
_RUNS = 8  # that share the sample, where it is drawn row by row
_ROUNDING = 1e-6  # of a driver's typical effect: a smaller mean has no meaningful sign


@dataclass(frozen=True)
class Change(SHAP):
    """The mean SHAP values of a cell's rows against a reference, by driver."""

    def outputs(self, setup: Setup) -> list[Output]:
        shap = super().outputs(setup)[0]
        drivers = {"driver": list(dict.fromkeys(setup.drivers))}
        beyond = "share of rows outside the reference range"
        title = "standard error of the contribution"
        error = Output("contribution_se", ("driver",), title, shap.units, drivers, role="error")
        return [
            Output(
                "contribution",
                ("driver",),
                "contribution to the change",
                shap.units,
                drivers,
                shap.attrs,
                "attribution",
            ),
            Output("change", (), "change in the mean prediction", shap.units),
            Output("reference_mean", (), "mean prediction for the reference", shap.units),
            Output("outside", ("driver",), beyond, "1", drivers),
            Output("outside_any", (), f"{beyond} of any driver", "1"),
            *[error] * (shap.attrs["estimate"] == "sampled"),
        ]

    def __call__(self, cell: Cell) -> Result:
        setup, reference = cell.setup, cell.reference
        assert reference is not None
        # The mean of the folds answers for all rows: differences between folds would pass for change.
        unseen = replace(setup, training_positions=np.full(setup.n_times, -1))
        belongs = np.array(setup.drivers)[:, None] == list(dict.fromkeys(setup.drivers))
        draws, (before, after), sizes = self._draws(replace(cell, setup=unseen))
        draws = draws @ belongs
        mean = draws.mean(axis=0)
        lowest, highest = np.fmin.reduce(reference), np.fmax.reduce(reference)
        outside = (np.less(cell.X, lowest) | np.greater(cell.X, highest)) @ belongs
        return {
            "contribution": np.where(abs(mean) > _ROUNDING * (sizes @ belongs), mean, 0),
            "contribution_se": draws.std(axis=0) / np.sqrt(max(len(draws) - 1, 1)),
            "change": after - before,
            "reference_mean": before,
            "outside": outside.mean(axis=0),
            "outside_any": outside.any(axis=1).mean(),
        }

    def _draws(self, cell: Cell) -> tuple[Array, tuple[float, float], Array]:
        """Independent estimates of the mean SHAP values; both periods' mean predictions; and effects' sizes.

        The rows of one SHAP run share their sample, so their errors would not tell the error of their mean.
        """
        attrs = SHAP.outputs(self, cell.setup)[0].attrs
        runs: list[Any]
        if attrs["estimate"] != "sampled":
            runs = [super().__call__(cell)]
        elif cell.history or len(cell.models()) > 1:  # each window of years has a model of its own
            few = replace(self, nsim=max(2, -(-int(attrs["nsim"]) // _RUNS)))
            runs = [SHAP.__call__(few, replace(cell, key=(*cell.key, k))) for k in range(_RUNS)]
        else:
            [(model, _)] = cell.models()
            model = model.margin if self.scale == "link" else model
            assert cell.reference is not None
            new, old = (Predicted(rows, model.predict(rows)) for rows in (cell.X, cell.reference))
            draws, sizes = mean_shapley_draws(model.predict, new, old, int(attrs["nsim"]), cell.rng)
            return draws, (old.predictions.mean(dtype="f8"), new.predictions.mean(dtype="f8")), sizes
        before, after = (np.mean(runs[0][name], dtype="f8") for name in ("shap_base", "prediction"))
        draws = np.array([np.nanmean(run["shap"], axis=0, dtype="f8") for run in runs])
        return draws, (before, after), np.nanmean(abs(runs[0]["shap"]), axis=0)

    def joins_cells(self, setup: Setup) -> bool:
        return False


def _agreement(values: Array) -> tuple[Array, Array]:
    """The share of members with the commoner sign, and the chance that coins would agree as well."""
    members = np.isfinite(values).sum(axis=-1)
    agreeing = np.maximum((values > 0).sum(axis=-1), (values < 0).sum(axis=-1))
    chance = np.minimum(2 * special.bdtr(members - agreeing, members, 0.5), 1)
    return agreeing / np.where(members, members, np.nan), np.where(members, chance, np.nan)


def attribute_change(
    model: Any,
    reference: xr.DataArray,
    scenario: xr.DataArray,
    *,
    member: Hashable | None = None,
    nsim: int | Literal["exact"] | None = None,
    scale: Literal["link", "response"] = "response",
    missing: Literal["skip", "model"] = "skip",
    dim: Hashable | None = None,
    rng: int | np.random.Generator | None = None,
) -> xr.Dataset:
    """Split the change in a model's mean prediction among its drivers.

    Each part is the mean SHAP value of the scenario, with each cell's reference rows as the background.
    For a cross-validated model, both periods are predicted by the mean of its folds.

    Parameters
    ----------
    model
        From :func:`fit` or :func:`wrap`. Prefer one of forcings only: a mediator such as soil moisture
        takes the credit for whatever changed it.
    reference, scenario : xarray.DataArray
        Predictors on the same cells. Their calendars and lengths may differ. Each ensemble member is
        compared with its own reference if that has members, and else with the common one.
    member : str, optional
        The ensemble dimension, unless it has a usual name such as ``member`` or ``realization``.
    nsim, scale
        As for :class:`SHAP`, but in the target's units by default.
    missing, dim, rng
        As for :func:`explain`.

    Returns
    -------
    xarray.Dataset
        ``contribution(..., driver)``, which sums to ``change``; ``reference_mean``; ``outside(..., driver)``
        and ``outside_any``, the share of scenario rows beyond the reference's range; and ``status``. Where
        SHAP values are sampled, ``contribution_se`` is the standard error that this leaves. For an
        ensemble also ``agreement``, the share of members whose contributions have the commoner sign, and
        ``agreement_chance``, how often random signs would agree at least as well.
    """
    for name, period in {"reference": reference, "scenario": scenario}.items():
        if not isinstance(period, xr.DataArray):
            raise TypeError(f"{name} must be a DataArray of predictors. Make it with predictors().")
    if member is None:
        member = next((name for name in scenario.dims if str(name).lower() in _MEMBER_NAMES), None)
    else:
        require_dim(scenario, member)
    method = Change(reference, nsim=nsim, scale=scale)
    result = explain(model, scenario, methods=[method], missing=missing, min_samples=2, dim=dim, rng=rng)
    result = result.drop_dims([time_dim(scenario, dim), "feature"], errors="ignore")
    if member is not None:
        parts = result["contribution"]
        share, chance = along(_agreement, whole(parts, member), dim=member, dtypes=["f8", "f8"])
        result["agreement"] = labelled(
            share, parts, None, units="1", long_name="share of members that agree in sign"
        )
        result["agreement_chance"] = labelled(
            chance, parts, None, units="1", long_name="chance of such agreement"
        )
    return result
