"""Ticks whose labels do not run into each other, however narrow the axes turn out."""

import re
from typing import Any

import numpy as np
from matplotlib.ticker import Locator

#: The width of a digit, and the least gap between two labels, as shares of the font size.
_DIGIT, _GAP = 0.66, 0.6
_MARKUP = re.compile(r"\\mathdefault|[${}]")


class Spaced(Locator):
    """Every so many of another locator's ticks. It decides when drawing, as only then is the size known."""

    def __init__(self, base: Locator) -> None:
        self.base = base

    def set_axis(self, axis: Any) -> None:
        self.axis = axis
        self.base.set_axis(axis)

    def set_params(self, **options: Any) -> None:  # type: ignore[override]
        self.base.set_params(**options)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self.base.nonsingular(v0, v1)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        return self.base.tick_values(vmin, vmax)

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        every = np.sort(self.base())
        ticks = every[(every >= low - 1e-9 * (high - low)) & (every <= high + 1e-9 * (high - low))]
        if len(ticks) < 2:
            return every
        if axis.axis_name == "x":
            texts = "\n".join(axis.get_major_formatter().format_ticks(ticks))
            needed = _DIGIT * max(map(len, _MARKUP.sub("", texts).split("\n"))) + _GAP
            length = axis.axes.bbox.width
        else:
            needed, length = 1.2, axis.axes.bbox.height
        scaled = axis.get_transform().transform(np.r_[low, high, ticks].reshape(-1, 1)).ravel()
        apart = abs(np.diff(scaled[2:]) / (scaled[1] - scaled[0])).min() * length * 72 / axis.axes.figure.dpi
        stride = int(np.ceil(needed * axis.majorTicks[0].label1.get_size() / max(apart, 1e-6)))
        if stride == 1:
            return every
        if stride >= len(ticks):
            return ticks[[len(ticks) // 2]]
        return ticks[abs(ticks).argmin() % stride :: stride]  # so that zero keeps its label


def space_out(axis: Any) -> None:
    if not isinstance(locator := axis.get_major_locator(), Spaced):
        axis.set_major_locator(Spaced(locator))
