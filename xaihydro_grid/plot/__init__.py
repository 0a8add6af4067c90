"""Figures from cubes. Each takes ``ax=`` and returns its artist; none shows itself or uses the network."""

from .attributions import beeswarm, dependence
from .diagnostics import residuals
from .effects import ale, ice, pdp
from .hovmollers import hovmoller
from .lagged import lags
from .local import lime, waterfall
from .maps import map
from .pairs import ale_pair, pdp_pair
from .rankings import importance, measures

__all__ = [
    "ale",
    "ale_pair",
    "beeswarm",
    "dependence",
    "hovmoller",
    "ice",
    "importance",
    "lags",
    "lime",
    "map",
    "measures",
    "pdp",
    "pdp_pair",
    "residuals",
    "waterfall",
]
