"""Assemble the report, and write it."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import xarray as xr

from ..grid.provenance import read_provenance
from ..storage.cube import open_cube
from ..storage.settings import beside
from . import cautions, designs, details, overview, timing
from .atlas import Atlas
from .digest import Digest
from .paragraph import Paragraph
from .parts import Finding, Gallery, Part, Table, listing
from .study import Study

_MARK = '<meta name="generator" content="xaihydro-grid report">'
_CHAPTERS = {
    "Skill": [overview.skill, cautions.preparation, cautions.rows, overview.coverage],
    "Drivers": [overview.drivers, designs.stability, cautions.static],
    "Over regions": [designs.regions],
    "Seasons": [timing.seasons],
    "Through the record": [timing.record],
    "Effects": [details.effects, details.dependencies],
    "Permutation importance": [details.permutation],
    "Single predictions": [details.example],
    "Residuals": [details.residuals],
    "Importance measures": [details.measures],
}
_FIRST_FINDINGS = (
    "Skill",
    "Anomalies",
    "Beyond the seasons",
    "Rows",
    "Drivers",
    "Size and skill",
    "Stability",
    "Seasons",
    "Significance",
    "Measures",
)


def report(
    cube: xr.Dataset | str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    area: xr.DataArray | None = None,
    min_skill: float = 0.0,
) -> Path:
    """Write one self-contained HTML page about a cube, whichever methods it holds.

    The cube is read once, a piece at a time. Save a lazy result first, or its work is done again here.

    Parameters
    ----------
    cube
        A cube, or the path of a saved one.
    path
        Ends in ``.html``. An earlier report there is replaced; any other file is not.
    title
        The page's heading.
    area
        The area of each cell, times its land fraction if you wish. By default it follows from the grid;
        where it cannot, cells count equally and the page says so.
    min_skill
        Cells whose NSE is at most this are grey on the maps, and left out of the summaries of drivers.

    Returns
    -------
    pathlib.Path
        The page.
    """
    target = check_report_path(path)
    if not isinstance(cube, xr.Dataset | str | os.PathLike):
        raise TypeError(f"report takes a whole cube or its path, not a {type(cube).__name__}.")
    if not isinstance(cube, xr.Dataset):
        with open_cube(cube) as opened:
            return report(opened, target, title=title, area=area, min_skill=min_skill)
    read_provenance(cube)
    if "status" not in cube:
        raise ValueError("The cube has no 'status'. Keep that variable when you select others.")
    if narrowed := [
        name for name in ("feature", "metric", "measure") if name in cube.coords and name not in cube.dims
    ]:
        raise ValueError(f"The cube was narrowed to one {narrowed[0]}. Report on all, or select with a list.")
    html = _render(Digest(cube, area, min_skill), title)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.html")
    try:
        draft.write_text(html, encoding="utf-8")
        draft.replace(check_report_path(target))
    finally:
        draft.unlink(missing_ok=True)
    return target


def check_report_path(path: str | os.PathLike[str]) -> Path:
    """The path, if a report may be written there."""
    target = beside(Path(), os.fspath(path))
    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report is an HTML page. End its name in .html, unlike {path}.")
    if target.exists():
        with target.open("rb") as file:
            if _MARK.encode() not in file.read(200):
                raise FileExistsError(
                    f"{path} exists and is not a report of xaihydro-grid. Choose another path."
                )
    return target


def _render(digest: Digest, title: str | None) -> str:
    atlas = Atlas(digest)
    study = Study(digest, atlas)
    with plt.ioff(), plt.style.context("default"):
        chapters: dict[str, list[Part]] = {name: [] for name in _CHAPTERS}
        for name, writers in _CHAPTERS.items():
            for write in writers:
                with atlas.attempt(f"Part of “{name}”"):
                    chapters[name].extend(write(digest, atlas, study))  # what it yields first is kept
    parts = [part for chapter in chapters.values() for part in chapter]
    findings = [part for part in parts if isinstance(part, Finding)]
    findings.sort(key=lambda finding: (*_FIRST_FINDINGS, finding.topic).index(finding.topic))
    if atlas.has_maps and (
        averaged := [repr(dim) for dim in digest.unmapped_dims if digest.cube.sizes[dim] > 1]
    ):
        findings.append(
            Finding("Maps", f"Maps show means over {listing(averaged)}; the statistics count each one.")
        )
    if atlas.failures:
        findings.append(Finding("Not drawn", " ".join(atlas.failures), caution=True))
    bodies = {name: _body(chapter) for name, chapter in chapters.items()}
    paragraph = Paragraph(study)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html.j2").render(
        title=title or f"What drives {study.target}",
        facts=study.facts,
        findings=findings,
        lead=_joined([part for part in parts if isinstance(part, Gallery) and part.leads]),
        chapters={name: body for name, body in bodies.items() if body},
        paragraph=paragraph.text,
        references=paragraph.references,
        provenance=json.dumps(study.provenance, indent=1, ensure_ascii=False),
    )


def _joined(galleries: list[Gallery]) -> Gallery:
    shown = [gallery for gallery in galleries if gallery.pictures]
    return Gallery(" ".join(g.caption for g in shown), [picture for g in shown for picture in g.pictures])


def _body(parts: list[Any]) -> list[Table | Gallery]:
    """A chapter's tables and galleries. Lone pictures that follow each other share a row."""
    body: list[Any] = []
    for part in parts:
        if isinstance(part, Table) or (isinstance(part, Gallery) and part.pictures and not part.leads):
            if isinstance(part, Gallery) and _has_lone_picture(part) and body and _has_lone_picture(body[-1]):
                part = _joined([body.pop(), part])
            body.append(part)
    return body


def _has_lone_picture(part: Part) -> bool:
    return isinstance(part, Gallery) and part.columns == 2 and len(part.pictures) % 2 == 1
