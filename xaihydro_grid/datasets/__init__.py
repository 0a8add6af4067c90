"""Synthetic grids with known answers."""

from .daily import water_balance
from .experiment import experiment_score, virtual_experiment
from .monthly import drought

__all__ = ["drought", "experiment_score", "virtual_experiment", "water_balance"]
