"""Features that a method treats as one: a driver's, or those that the user lists."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .base import Method, check_choice, feature_columns
from .cell import Setup

Grouping = Literal["driver"] | Mapping[str, Sequence[str]] | None


def check_grouping(method: Method, groups: Grouping) -> None:
    if not (isinstance(groups, Mapping) and groups):
        check_choice(method, "groups", (None, "driver"))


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


def group_axis(groups: Grouping, names: Sequence[str]) -> tuple[str, dict[str, Any], dict[str, str | float]]:
    """The dimension of results by group, with the axes and attributes that an output declares for it."""
    if not groups:
        return "feature", {}, {}
    listed: dict[str, str | float] = (
        {"groups": json.dumps(list(names))} if isinstance(groups, Mapping) else {}
    )
    return "driver", {"driver": list(names)}, listed
