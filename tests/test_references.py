"""The one list of references holds every work that is cited anywhere, and nothing else."""

import json
import re
from pathlib import Path

import pytest

from xaihydro_grid.reporting.references import REFERENCES

ROOT = Path(__file__).parents[1]
NAME, YEAR = r"[A-ZŠ][a-zà-ž]+", r"(?:19|20)\d\d"
CITATION = re.compile(
    rf"({NAME} (?:et al\.|and {NAME})),? \(?({YEAR})\b"  # Li et al. (2022); Lundberg and Lee, 2017
    rf"|({NAME}) \(({YEAR})[),]"  # Breiman (2001)
    rf"|(?:[(\"']|; )({NAME}),? ({YEAR})[);\"']"  # (Wilks 2016); the report's "Wilks, 2016"
)


def cited_in(text):
    found = CITATION.findall(" ".join(text.split()))
    return {", ".join(filter(None, groups)) for groups in found}


def text_of(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"])
    return text


@pytest.fixture(scope="module")
def cited():
    """Each work that is cited, with one file that cites it."""
    patterns = ["*.md", "docs/*.md", "notebooks/*.ipynb", "benchmarks/*.py"]
    patterns += ["xaihydro_grid/**/*.py", "xaihydro_grid/**/*.j2"]
    paths = {path for pattern in patterns for path in ROOT.glob(pattern)}
    paths.remove(ROOT / "xaihydro_grid/reporting/references.py")
    return {work: path.name for path in paths for work in cited_in(text_of(path))}


def test_each_style_of_citation_is_found():
    text = (
        "After Ash (2001), Birch and\nCedar (1999) and others (Elm et al. 2020; Fir 2003), cite('Oak, 1989')."
    )
    expected = {"Ash, 2001", "Birch and Cedar, 1999", "Elm et al., 2020", "Fir, 2003", "Oak, 1989"}
    assert cited_in(f"{text} In March 2001 it rained.") == expected


def test_every_cited_work_is_listed(cited):
    assert {work: file for work, file in cited.items() if work not in REFERENCES} == {}


def test_every_listed_work_is_cited(cited):
    assert set(REFERENCES) - set(cited) == set()


def test_each_key_names_its_entry():
    for key, entry in REFERENCES.items():
        authors, year = key.split(", ")
        assert entry.startswith(f"{authors.split()[0]}, ")
        assert f"({year})." in entry
