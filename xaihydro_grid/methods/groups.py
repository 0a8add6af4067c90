"""Features that a method treats as one: a driver's, or those that the user lists."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..kernels.jit import Array
from .base import Method, feature_columns
from .cell import Setup

Grouping = Literal["driver"] | Mapping[str, Sequence[str]] | None


def check_grouping(method: Method, groups: Grouping) -> None:
    if not (groups if isinstance(groups, Mapping) else groups in (None, "driver")):
        raise ValueError(
            f'{type(method).__name__}: groups must be "driver" or a dict of features by group, '
            f'such as {{"water": ["rain", "snow"]}}, not {groups!r}.'
        )


def group_columns(method: Method, groups: Grouping, setup: Setup) -> dict[str, list[int]]:
    """The columns of each group. Without groups, each feature is one."""
    if not isinstance(groups, Mapping):
        found: dict[str, list[int]] = {}
        for column, name in enumerate(setup.drivers if groups else setup.features):
            found.setdefault(name, []).append(column)
        return found
    found = {
        name: feature_columns(method, [members] if isinstance(members, str) else members, setup)
        for name, members in groups.items()
    }
    columns = [column for members in found.values() for column in members]
    if not all(found.values()) or len(set(columns)) < len(columns):
        raise ValueError(f"{type(method).__name__}: each group needs features, and no feature can be in two.")
    return found


def group_tiers(
    method: Method, order: Sequence[Sequence[str]], groups: dict[str, list[int]], setup: Setup
) -> Array:
    """Each group's place in an order of lists of groups, drivers or features. The rest come last."""
    tiers = np.full(len(setup.features), len(order))
    known = group_columns(method, None, setup) | group_columns(method, "driver", setup)
    # A feature at lag 0 may have its driver's name, which then means the whole driver.
    known |= {name: columns for name, columns in groups.items() if name not in known or len(columns) > 1}
    for tier, names in enumerate(order):
        for name in [names] if isinstance(names, str) else names:
            if name not in known:
                raise ValueError(
                    f"{type(method).__name__}: order names {name!r}, which is no feature, group or driver. "
                    f"The drivers are {', '.join(dict.fromkeys(setup.drivers))}."
                )
            if (tiers[known[name]] < tier).any():
                raise ValueError(f"{type(method).__name__}: order gives {name!r} two places. Keep one.")
            tiers[known[name]] = tier
    for name, columns in groups.items():
        if np.ptp(tiers[columns]):
            raise ValueError(
                f"{type(method).__name__}: order parts the group {name!r}, which is one player. "
                "Name the group in it."
            )
    return tiers[[columns[0] for columns in groups.values()]]


def group_axis(groups: Grouping, names: Sequence[str]) -> tuple[str, dict[str, Any], dict[str, str | float]]:
    """The dimension of results by group, with the axes and attributes that an output declares for it."""
    if not groups:
        return "feature", {}, {}
    listed: dict[str, str | float] = (
        {"groups": json.dumps(list(names))} if isinstance(groups, Mapping) else {}
    )
    return "driver", {"driver": list(names)}, listed
