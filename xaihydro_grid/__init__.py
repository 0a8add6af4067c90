"""Explain models of gridded climate and hydrology data, cell by cell."""

import lazy_loader

# The public names are listed once, in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"
