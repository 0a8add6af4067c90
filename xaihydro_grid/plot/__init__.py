"""Figures from cubes. Each takes ``ax=`` and returns its artist; none shows itself or uses the network."""

from .hovmollers import hovmoller
from .maps import map

__all__ = ["hovmoller", "map"]
