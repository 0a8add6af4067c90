"""Compiled kernels are cached safely, and work where nothing can be cached."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.compiler import Compiler

import xaihydro_grid
from xaihydro_grid import private
from xaihydro_grid.kernels import jit, rows

SCRIPT = """
import sys
import numpy as np
from xaihydro_grid.kernels.rows import find_fill_value

found = find_fill_value(np.array([[1, 2], [3, -9999]], sys.argv[1]))
print(found[0], len(find_fill_value.stats.cache_hits))
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the kernels, never yet compiled."""
    package, ignored = Path(xaihydro_grid.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(package / "kernels", tmp_path / "xaihydro_grid" / "kernels", ignore=ignored)
    shutil.copy(package / "private.py", tmp_path / "xaihydro_grid")
    (tmp_path / "xaihydro_grid" / "__init__.py").touch()
    return tmp_path


def run_together(folder, *dtypes, **variables):
    """What each process prints: the cell that it found, and whether its kernel came from the cache."""
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT, dtype],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for dtype in dtypes
    ]
    return [process.communicate()[0].strip() for process in processes]


def test_cold_workers_fill_one_cache_that_any_change_outdates(install):
    assert run_together(install, "f4", "f8") == ["1 0", "1 0"]
    assert run_together(install, "f4", "f8") == ["1 1", "1 1"]
    with (install / "xaihydro_grid" / "kernels" / "trees" / "walk.py").open("a") as file:
        file.write("# an upgrade\n")
    assert run_together(install, "f4") == ["1 0"]


def test_a_read_only_install(install):
    """Files stand where the cache folders would go, which stops root too."""
    blocked = install / "xaihydro_grid" / "kernels" / "__pycache__"
    blocked.touch()
    assert run_together(install, "f4", XDG_CACHE_HOME=str(blocked), HOME=str(blocked)) == ["1 0"]
    assert not list(install.rglob("*.nbi"))


def test_an_unknown_numba_compiles_in_its_own_way(monkeypatch):
    monkeypatch.setattr(private, "_LAST_KNOWN_NUMBA", (0, 1))
    assert private.inlining_compiler.__wrapped__() is Compiler


def test_a_long_compilation_is_announced_once_and_leaves_the_collector_on(monkeypatch, caplog):
    monkeypatch.setattr(jit, "_PATIENCE", 0)
    monkeypatch.setattr(jit._COMPILATIONS, "has_spoken", False)
    for dtype in ("f4", "f8"):
        numba.njit(rows.varies.py_func)(np.zeros(2, dtype))
    assert caplog.text.count("Compiling") == 1
    assert gc.isenabled()
