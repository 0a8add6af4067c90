"""The variables of a cube: what the methods declare, under the names that the user chose."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..labels import axes
from ..labels.periods import lasting_encoding
from ..labels.places import mapping_of
from ..labels.time import doubt_about
from ..methods.base import Method, Output
from ..methods.cell import Setup
from .inputs import Inputs

FEATURE_VALUE, OBSERVED = "feature_value", "observed"
ROWS_USED, ROWS_AVAILABLE = "rows_used", "rows_available"
#: These have values even where nothing was explained.
COUNTS = ("status", ROWS_USED, ROWS_AVAILABLE)
_FEATURE_AXES = ("feature", "feature_2")


def declare(methods: Sequence[Method], setup: Setup, target: str | None) -> list[dict[str, Output]]:
    """Each method's outputs, by the keys of its results. ``target`` is the target's name, if there is one."""
    own = [_own_outputs(method, setup) for method in methods]
    usual = {
        dim: list(labels)
        for m, outputs in zip(methods, own, strict=True)
        if not m.new_name
        for o in outputs
        for dim, labels in o.axes.items()
    }
    declared = []
    for method, outputs in zip(methods, own, strict=True):
        named = _renamed(outputs, method.new_name, usual) if method.new_name else outputs
        declared.append(
            {o.name: new for o, new in zip(outputs, named, strict=True)}
            | _inputs_kept(outputs, setup, target)
        )
    return declared


def _own_outputs(method: Method, setup: Setup) -> list[Output]:
    """Over many cells, the first statistic of a method that gives no error gets one."""
    outputs = list(method.outputs(setup))
    statistics = [output for output in outputs if not output.per_row]
    if (
        setup.pools_cells
        and statistics
        and statistics[0].role != "order"
        and all(o.role != "error" for o in statistics)
    ):
        first = statistics[0]
        outputs.append(
            replace(
                first,
                name=f"{first.name}_se",
                long_name=f"standard error of {first.long_name}",
                attrs={},
                role="error",
            )
        )
    return outputs


def row_counts() -> dict[str, Output]:
    """They differ where a region's rows were sampled."""
    names = {
        ROWS_USED: "rows that the statistics were taken over",
        ROWS_AVAILABLE: "rows that those were drawn from",
    }
    return {name: Output(name, (), long_name, "1", role="order") for name, long_name in names.items()}


def _renamed(outputs: list[Output], name: str, usual_axes: dict[str, list[Any]]) -> list[Output]:
    """The first output takes the name, which replaces its own in the others, or else goes before them."""
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"A method's name must be one word, such as 'seasonal', not {name!r}.")
    stem = outputs[0].name

    def rename(old: str) -> str:
        return name + old.removeprefix(stem) if old == stem or old.startswith(f"{stem}_") else f"{name}_{old}"

    result = []
    for output in outputs:
        # An axis such as "driver" keeps its name, unless another method gives it other labels.
        own = [
            dim
            for dim, labels in output.axes.items()
            if dim.startswith(f"{stem}_") or usual_axes.setdefault(dim, list(labels)) != list(labels)
        ]
        new = {old: rename(old) for old in (output.name, *own)}
        marks = {
            "method_name": name,
            "usual_names": json.dumps({after: before for before, after in new.items()}),
        }
        result.append(
            replace(
                output,
                name=new[output.name],
                dims=tuple(new.get(dim, dim) for dim in output.dims),
                axes={new.get(dim, dim): labels for dim, labels in output.axes.items()},
                attrs={**output.attrs, **marks},
            )
        )
    return result


def _inputs_kept(outputs: list[Output], setup: Setup, target: str | None) -> dict[str, Output]:
    """Figures are made from cubes alone, so per-row results bring the rows' own values along."""
    kept = []
    if any(output.dims[:2] == ("time", "feature") for output in outputs):
        kept.append(Output(FEATURE_VALUE, ("time", "feature"), "feature value"))
    if target is not None and any(output.per_row for output in outputs):
        kept.append(Output(OBSERVED, ("time",), f"observed {target}", setup.target_units))
    return {output.name: output for output in kept}


def distinct(methods: Sequence[Method], declared: Sequence[dict[str, Output]]) -> list[Output]:
    """Different methods may declare the very same output, and then share it."""
    found: dict[str, tuple[Output, type]] = {}
    for method, outputs in zip(methods, declared, strict=True):
        for key, output in outputs.items():
            earlier, owner = found.get(output.name, (output, object))
            is_twice = owner is type(method) and key not in (FEATURE_VALUE, OBSERVED)
            if earlier != output or is_twice or output.name == "status":
                raise ValueError(f"Two methods would both give {output.name!r}. Give one of them a name=.")
            if "time" in output.dims[1:]:
                raise ValueError(f"'time' must be the first dimension of the output {output.name!r}.")
            found[output.name] = output, type(method)
    return [output for output, _ in found.values()]


def axis_labels(outputs: Sequence[Output], setup: Setup) -> dict[str, list[Any]]:
    labels: dict[str, list[Any]] = {"feature": list(setup.features)}
    for output in outputs:
        known = {**dict.fromkeys(_FEATURE_AXES, setup.features), **output.axes}
        if "driver" in known and labels.get("driver", list(known["driver"])) != list(known["driver"]):
            raise ValueError(
                f"{output.name!r} has other groups than an earlier method ({', '.join(labels['driver'])}), "
                "and a cube has one 'driver' axis. Give both the same groups, or give one of them a name=."
            )
        for dim in set(output.dims) - {"time"}:
            if dim not in known or labels.setdefault(dim, list(known[dim])) != list(known[dim]):
                raise ValueError(
                    f"The output {output.name!r} must give labels for {dim!r} in axes, the same as any "
                    "other output's."
                )
    if clash := [o.name for o in outputs if o.name in (*labels, "driver", "feature_driver", "feature_units")]:
        raise ValueError(f"The cube needs {clash[0]!r} for its labels. Choose another name=.")
    return dict(sorted(labels.items()))


def attributes(output: Output, per: str) -> dict[str, Any]:
    units = {"units": output.units} if output.units else {}
    kind = {"role": output.role, "per": "row" if output.per_row else "cell" if output.of_record else per}
    return {"long_name": output.long_name, **units, **kind, **output.attrs}


def labelled_cube(
    variables: dict[str, xr.Variable], inputs: Inputs, setup: Setup, labels: dict[str, list[Any]]
) -> xr.Dataset:
    X = inputs.X
    if clash := [name for name in (*labels, *variables) if name != "feature" and name in X.dims]:
        raise ValueError(f"X has a dimension called {clash[0]!r}, which the results need. Rename it.")
    coordinates = {
        name: coordinate.variable.copy(deep=False)
        for name, coordinate in X.coords.items()
        if "feature" not in coordinate.dims and name not in variables
    }
    for name, coordinate in coordinates.items():  # the bounds stay behind in the input's Dataset
        if name == inputs.time and doubt_about(X[name]):
            continue
        coordinate.attrs = {key: value for key, value in coordinate.attrs.items() if key != "bounds"}
        coordinate.encoding = lasting_encoding(coordinate) if name == inputs.time else {}
    if not axes.is_time(X[inputs.time]):  # named by dim=, so mark it for figures and analyses
        coordinates[inputs.time] = X[inputs.time].assign_attrs(axis="T").variable
    for dim, values in labels.items():
        coordinates[dim] = xr.Variable(dim, np.array(values, object if isinstance(values[0], str) else None))
    coordinates["feature_driver" if "driver" in labels else "driver"] = xr.Variable(
        "feature", np.array(setup.drivers, object)
    )
    coordinates["feature_units"] = xr.Variable("feature", np.array(setup.feature_units, object))
    if (mapping := mapping_of(X)) is not None:
        for variable in variables.values():
            variable.attrs["grid_mapping"] = str(mapping.name)
    return xr.Dataset(variables, coordinates)
