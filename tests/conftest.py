import os
import random
from pathlib import Path
from types import SimpleNamespace

import dask
import hypothesis
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

from xaihydro_grid.grid import cells

matplotlib.use("Agg")
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Runs and estimators without a seed draw the same ones each time, so that no test passes by luck."""
    cells.secrets = SimpleNamespace(randbits=random.Random(0).getrandbits)
    np.random.seed(0)  # noqa: NPY002  scikit-learn's default source


@pytest.fixture(autouse=True)
def no_figures_left():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real climate files, which is not part of the repository."""
    folder = Path(os.environ.get("XAIHYDRO_GRID_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set XAIHYDRO_GRID_DATA")
    return folder


@pytest.fixture
def no_compute():
    """A context in which computing any dask array fails the test."""

    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    return lambda: dask.config.set(scheduler=refuse)
