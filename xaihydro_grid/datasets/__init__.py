"""Synthetic grids with known answers."""

from .daily import water_balance as water_balance
from .monthly import drought as drought
from .experiment import experiment_score as experiment_score
from .experiment import virtual_experiment as virtual_experiment
