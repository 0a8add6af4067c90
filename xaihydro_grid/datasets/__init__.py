"""Synthetic grids with known answers."""

from .daily import water_balance as water_balance
from .monthly import drought as drought
