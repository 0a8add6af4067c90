"""The notebooks run, quietly and without leaving files, and are stored ready to be read."""

import re
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def count_figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def warnings(notebook):
    return [output.text for output in outputs(notebook) if output.get("name") == "stderr"]


@pytest.mark.notebook
@each_notebook
def test_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # so that figures are drawn inline
    shutil.copytree(FOLDER / "data", tmp_path / "data")
    before = set(tmp_path.rglob("*"))
    notebook = nbformat.read(path, as_version=4)
    if any("import torch" in cell.source for cell in notebook.cells):
        pytest.importorskip("torch")
    stored_figures = count_figures(notebook)

    nbclient.execute(notebook, cwd=tmp_path, timeout=900)

    assert [text for text in warnings(notebook) if not re.fullmatch("Compiling .*\n", text)] == []
    assert count_figures(notebook) == stored_figures
    assert set(tmp_path.rglob("*")) == before


@each_notebook
def test_notebook_is_stored_ready_to_read(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert count_figures(notebook) > 0
    assert warnings(notebook) == []
    assert not re.search(r"/(tmp|home|Users)/", str(outputs(notebook)))
    assert path.stat().st_size < 600_000
