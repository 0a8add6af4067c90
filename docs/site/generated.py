"""The parts of the site that come from the package and the notebooks, so that none is written twice."""

import inspect
import json
import re
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import xaihydro_grid as xg
from xaihydro_grid.reporting.references import REFERENCES

ROOT = Path(__file__).parents[2]
API_PAGES = ROOT / "docs" / "api"


def write_api_pages(app: Sphinx) -> None:
    """Write one page for each public name, which autodoc fills from its docstring."""
    API_PAGES.mkdir(exist_ok=True)
    stale = set(API_PAGES.glob("*.rst"))
    for module in (xg, xg.plot, xg.datasets):
        for name in module.__all__:
            item = getattr(module, name)
            if inspect.ismodule(item):
                continue
            title = f"{module.__name__}.{name}".replace(xg.__name__, "xg")
            body = f"autofunction:: {name}"
            if inspect.isclass(item):
                # The members of a built-in method are the engine's business, and are described under Method.
                is_built_in = xg.Method in item.__mro__[1:]
                body = f"autoclass:: {name}" + ("" if is_built_in else "\n   :members:")
            page = API_PAGES / f"{title}.rst"
            page.write_text(
                f"{title}\n{'=' * len(title)}\n\n.. currentmodule:: {module.__name__}\n.. {body}\n"
            )
            stale.discard(page)
    for page in stale:
        page.unlink()


def link_public_names(app: Sphinx, document: nodes.document) -> None:
    """Link inline code such as ``xg.fit(...)`` to the page of that name."""
    for code in list(document.findall(nodes.literal)):
        found = re.match(r"xg\.((?:plot\.|datasets\.)?\w+)", code.astext())
        if found and isinstance(code.parent, nodes.paragraph):
            target = f"{xg.__name__}.{found[1]}"
            link = addnodes.pending_xref("", refdomain="py", reftype="obj", reftarget=target)
            code.parent.replace(code, link)
            link += code


class Gallery(SphinxDirective):
    """A card for each notebook, with its title and its most detailed stored figure."""

    def run(self) -> list[nodes.Node]:
        cards = nodes.container(classes=["gallery"])
        for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
            self.env.note_dependency(path)
            cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
            shown = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
            figure = max((data.get("image/png", "") for data in shown), key=len).strip()
            title = cells[0]["source"][0].strip("# \n")
            link = addnodes.pending_xref(
                "", refdomain="std", reftype="doc", reftarget=f"/notebooks/{path.stem}", refexplicit=True
            )
            image = nodes.image(uri=f"data:image/png;base64,{figure}", alt=title)
            cards += nodes.container("", image, nodes.paragraph("", "", link))
            link += nodes.inline(text=title)
        return [cards]


class References(SphinxDirective):
    """The package's list of references."""

    def run(self) -> list[nodes.Node]:
        entries = [nodes.paragraph(text=entry) for entry in REFERENCES.values()]
        return [nodes.container("", *entries, classes=["references"])]


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_api_pages)
    app.connect("doctree-read", link_public_names)
    app.add_directive("gallery", Gallery)
    app.add_directive("references", References)
