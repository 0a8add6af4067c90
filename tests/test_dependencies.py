"""pyproject.toml declares every library that the package imports, and no other."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
#: Extras that the package imports, each under the name of its module.
OPTIONAL = {"lightgbm", "torch", "xgboost"}
#: cf_xarray.units imports pint without requiring it.
INDIRECT = {"pint"}


def name_of(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


@pytest.fixture(scope="module")
def imported():
    """The modules of other libraries that the package imports, at the top of a file or inside a function."""
    modules = set()
    for path in (ROOT / "xaihydro_grid").rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {module.split(".")[0] for module in modules} - sys.stdlib_module_names - {"xaihydro_grid"}


def test_the_dependencies_are_exactly_what_is_imported(imported):
    providers = packages_distributions()
    needed = {name_of(providers[module][0]) for module in imported - OPTIONAL}
    assert set(map(name_of, PROJECT["dependencies"])) == needed | INDIRECT


def test_optional_libraries_are_extras(imported):
    assert imported.intersection(PROJECT["optional-dependencies"]) == OPTIONAL


def test_all_that_the_tests_install_has_a_lower_bound():
    """Without one, ``.ci/versions lowest`` would install a library's first release."""
    requirements = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["test"]
    assert [requirement for requirement in requirements if ">=" not in requirement] == []
