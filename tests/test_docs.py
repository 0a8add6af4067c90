"""The manual's examples run, its links lead somewhere, and the public interface is documented."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import xaihydro_grid as xg

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {
    f"{prefix}.{name}": item
    for prefix, module in [("xg", xg), ("xg.plot", xg.plot), ("xg.datasets", xg.datasets)]
    for name in module.__all__
    if not inspect.ismodule(item := getattr(module, name))
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        if "import torch" in block:
            pytest.importorskip("torch")
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    # A page with a Sphinx directive reads well only on the site, whose build checks its own navigation.
    plain = [page for page in PAGES[1:] if "```{" not in page.read_text(encoding="utf-8")]
    assert [page.name for page in plain if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented(name):
    item = PUBLIC[name]
    assert f"`{name}" in (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert item.__doc__
    if inspect.isfunction(item):
        listed = set(
            re.findall(r"\w+", " ".join(re.findall(r"^(\S[^:\n]*)", inspect.getdoc(item), re.MULTILINE)))
        )
        assert "Parameters" in listed
        assert set(inspect.signature(item).parameters) <= listed


def test_importing_loads_no_heavy_library():
    code = (
        "import sys, xaihydro_grid; print(*{'matplotlib', 'cartopy', 'numba', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
