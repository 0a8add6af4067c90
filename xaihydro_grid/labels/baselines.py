"""What was removed from each feature, so that anomalies never meet raw values or other anomalies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from dask.base import tokenize

from . import axes
from .spans import between
from .time import label, require_known_periods

#: The coordinate of predictors, and the attribute of one variable, that holds a `Baseline` as text.
COORDINATE, ATTRIBUTE = "feature_baseline", "baseline"
#: In their encoding: a token of the data that the baseline was taken from.
SOURCE = "baseline_source"
_KINDS = {
    "": "raw values",
    "anomalies": "anomalies",
    "detrended": "detrended values",
    "detrended anomalies": "detrended anomalies",
}
_UNLESS = f'If you prepared them alike yourself, pass X.drop_vars("{COORDINATE}").'


class Baseline(NamedTuple):
    """Empty for raw values."""

    kind: str = ""
    period: str = ""

    def __str__(self) -> str:
        return f"{self.kind}: {self.period}" if self.kind else ""

    @classmethod
    def parse(cls, text: str) -> "Baseline":
        return cls(*text.partition(": ")[::2])

    @classmethod
    def of(cls, seasonal: bool, detrended: bool, time: xr.DataArray, chosen: np.ndarray) -> "Baseline":
        kind = " ".join(["detrended"] * detrended + ["anomalies"] * seasonal)
        return cls(kind, " to ".join(label(time, int(k)) for k in np.flatnonzero(chosen)[[0, -1]]))


def in_baseline(time: xr.DataArray, period: slice | None) -> np.ndarray:
    """Whether each time lies in the period that anomalies refer to."""
    if period is None:
        return np.ones(time.size, bool)
    if not isinstance(period, slice) or period.step is not None:
        raise TypeError(f'baseline must be a period, such as slice("1991", "2020"), not {period!r}.')
    require_known_periods(time)
    chosen = between(time, period.start, period.stop)
    if not chosen.any():
        raise ValueError(
            f"The baseline {period.start} to {period.stop} holds no time of the data, which run from "
            f"{label(time, 0)} to {label(time, -1)}. Join the baseline's years to them."
        )
    return chosen


def marked(variable: xr.DataArray) -> str:
    """The baseline that `anomalies` recorded on a variable. Files use the attribute for other things too."""
    text = str(variable.attrs.get(ATTRIBUTE, ""))
    return text if Baseline.parse(text).kind in _KINDS else ""


def baselines(X: xr.DataArray) -> list[str]:
    """Each feature's baseline as text. Empty if X does not record them."""
    if COORDINATE not in X.coords or "feature" not in X[COORDINATE].dims:
        return []
    labels = X[COORDINATE].variable.compute(scheduler="synchronous")  # joining periods gives it a time axis
    return axes.as_text(labels.isel({dim: -1 for dim in labels.dims if dim != "feature"}).values)


def require_same_preparation(X: xr.DataArray, expected: Sequence[str | None], source: str) -> None:
    """Refuse raw values in place of anomalies, or the reverse. None is not known, and passes."""
    for name, ours, theirs in zip(axes.features(X), baselines(X), expected, strict=False):
        kinds = [Baseline.parse(text or "").kind for text in (ours, theirs)]
        if theirs is not None and kinds[0] != kinds[1]:
            ours, theirs = (_KINDS.get(kind, kind) for kind in kinds)
            raise ValueError(
                f"{name!r} holds {ours} in X, but {theirs} in {source}. Give predictors() the same "
                f"anomalies= and detrend= for both. {_UNLESS}"
            )


def require_same_target(y: xr.DataArray, expected: str) -> None:
    """Refuse a raw target for a model of anomalies."""
    if expected and not marked(y):
        raise ValueError(
            f"The model predicts {_KINDS[Baseline.parse(expected).kind]}, but the target holds raw values. "
            "Take them with anomalies(). If you did that yourself, "
            f"pass y.assign_attrs({ATTRIBUTE}={expected!r})."
        )


def require_same_baseline(X: xr.DataArray, reference: xr.DataArray, time: xr.DataArray) -> None:
    """Refuse a reference whose anomalies are its own, as they have lost its difference from X."""
    require_same_preparation(X, baselines(reference), "the reference")
    if not (baselines(X) and baselines(reference)):
        return
    sources = {each[COORDINATE].encoding.get(SOURCE) for each in (X, reference)}
    # A file does not keep the token. Then two arrays for the same times are taken to be two runs.
    are_twins = time.name in reference.coords and time.variable.equals(reference[time.name].variable)
    are_apart = (
        len(sources) > 1
        if None not in sources
        else are_twins and tokenize(X.data) != tokenize(reference.data)
    )
    for name, ours, theirs in zip(axes.features(X), baselines(X), baselines(reference), strict=False):
        # Two runs may each refer to their own years of a common period, if X goes on beyond them.
        first, _, last = Baseline.parse(ours).period.partition(" to ")
        is_own = are_apart and ("detrended" in ours or first <= label(time, 0) <= label(time, -1) <= last)
        if ours and (ours != theirs or is_own):
            raise ValueError(
                f"{name!r} has separate baselines in the two periods ({ours}, and {theirs}), which removes "
                "the very change between them. Join the periods along time, call predictors() once with "
                f"baseline= the reference years, and select each period from the result. {_UNLESS}"
            )
