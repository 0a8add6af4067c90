"""What kind of number each variable of a cube holds, as its method declared it."""

import json
from collections.abc import Hashable

import xarray as xr

from .drivers import with_driver_axis

#: The roles whose values can be averaged over cells or times.
AMOUNTS = ("amount", "attribution")
#: The values of the attribute ``per`` on statistics over many cells.
POOLED = ("grid", "region")
#: What several methods give, so that it does not show which of them a cube holds.
_SHARED = {"prediction", "max_correlation"}

#: Cubes of format 1 store no roles, so those of their variables that are not plain amounts are listed.
_FORMAT_1_ROLES = {
    "attribution": "shap breakdown contribution",
    "curve": "ale ale_x ale_count pdp pdp_x pdp_pair ice",
    "error": "shap_se permutation_importance_se",
    "p-value": "permutation_importance_p importance_p",
    "order": "breakdown_order",
}
_FORMAT_1_PER_ROW = (
    "shap shap_base shap_se shap_interaction breakdown breakdown_base breakdown_order ice lime lime_effect "
    "lime_r2 lime_ess residual prediction observed feature_value"
)


def role_of(variable: xr.DataArray) -> str:
    if "flag_values" in variable.attrs:
        return "flag"
    earlier = (role for role, names in _FORMAT_1_ROLES.items() if variable.name in names.split())
    return variable.attrs.get("role") or next(earlier, "amount")


def is_per_row(variable: xr.DataArray) -> bool:
    """Whether it has a value for each time, even if only one time is left."""
    return (
        variable.attrs["per"] == "row"
        if "per" in variable.attrs
        else variable.name in _FORMAT_1_PER_ROW.split()
    )


def with_usual_names(cube: xr.Dataset) -> xr.Dataset:
    """Undo ``name=`` for each method whose usual names are free, so that analyses and figures find it.

    A ``driver`` axis that lost its labels to a relabelling gets them back.
    """
    cube = with_driver_axis(cube)
    renamed: dict[Hashable, dict[str, str]] = {}
    for name, variable in cube.data_vars.items():
        if "usual_names" in variable.attrs and name in (names := json.loads(variable.attrs["usual_names"])):
            renamed.setdefault(variable.attrs["method_name"], {}).update(names)
    for names in renamed.values():
        if not any(usual in cube.data_vars for usual in set(names.values()) - _SHARED):
            taken = {*cube.variables, *cube.dims}
            cube = cube.rename(
                {own: usual for own, usual in names.items() if own in taken and usual not in taken}
            )
    return cube
