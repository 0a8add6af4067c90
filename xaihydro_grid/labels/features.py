"""The names of features: which are lags of a variable, and how to list many in a line."""

import re
from collections.abc import Sequence
from itertools import groupby

_LINE = 160


def lags_of(features: Sequence[str]) -> dict[str, dict[int, int]]:
    """For each lagged variable, the column of each of its lags, in order. The variable itself is lag 0."""
    found: dict[str, dict[int, int]] = {}
    for column, feature in enumerate(features):
        if match := re.fullmatch(r"(.+)_lag(\d+)", feature):
            present = {0: features.index(match[1])} if match[1] in features else {}
            found.setdefault(match[1], present)[int(match[2])] = column
    return {name: dict(sorted(columns.items())) for name, columns in found.items()}


def summary(features: Sequence[str]) -> str:
    """Such as ``"rain, rain (lags 1-30), heat (lag 7 only)"``, cut short where it gets long."""
    entries = {column: (name, 1) for column, name in enumerate(features)}
    for name, columns in lags_of(features).items():
        columns.pop(0, None)
        for column in columns.values():
            del entries[column]
        if columns:
            entries[min(columns.values())] = f"{name} ({_spans(list(columns))})", len(columns)
    shown: list[str] = []
    left = len(features)
    for _, (text, count) in sorted(entries.items()):
        if shown and len(", ".join([*shown, text])) > _LINE:
            return f"{', '.join(shown)} and {left} more"
        shown, left = [*shown, text], left - count
    return ", ".join(shown)


def _spans(lags: list[int]) -> str:
    if len(lags) == 1:
        return f"lag {lags[0]} only"
    runs = [[lag for _, lag in run] for _, run in groupby(enumerate(lags), lambda each: each[1] - each[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return (
        f"lags {', '.join(spans)}"
        if len(spans) <= 6
        else f"{len(lags)} lags between {lags[0]} and {lags[-1]}"
    )
