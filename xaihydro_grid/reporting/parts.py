"""What a page is made of. All text here is plain; the template escapes it."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.backends.backend_agg import FigureCanvasAgg

_DPI = 150


@dataclass(frozen=True)
class Finding:
    """A sentence for the top of the page."""

    topic: str
    text: str
    caution: bool = False


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    description: str
    png: str  # in base 64
    width: int
    height: int


@dataclass(frozen=True)
class Gallery:
    """Pictures that share a caption, ``columns`` abreast on a wide screen. ``leads`` puts it at the top."""

    caption: str
    pictures: Sequence[Picture]
    columns: int = 2
    leads: bool = False


Part = Finding | Table | Gallery


def picture(artist: Any, description: str) -> Picture:
    """Render the figure that holds ``artist``, and close it."""
    figure = artist.fig if hasattr(artist, "fig") else artist.figure
    buffer = io.BytesIO()
    plt.close(figure)
    figure.set_dpi(_DPI)
    FigureCanvasAgg(figure).print_png(buffer)  # savefig would draw everything twice
    width, height = (round(100 * inches) for inches in figure.get_size_inches())
    return Picture(description, base64.b64encode(buffer.getvalue()).decode(), width, height)


def listing(items: Iterable[object]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    """A share that is rounded to 0% or 100% only if it is so."""
    if 1e-9 < share < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"
