"""The HTML report: one file, with its pictures inside it, no script and no request to the network."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from longcast.disk.files import PathLike, check_writable, replacing
from longcast.errors import LongcastError
from longcast.report import charts
from longcast.report.contents import Chart, Heads
from longcast.report.pictures import Picture


@dataclass(frozen=True)
class Briefing:
    """All that the page says, as plain text and tables. A part that does not apply is None or empty."""

    title: str
    summary: str
    notes: list[str]
    facts: dict[str, str]
    time: str  # the name of the time column
    nominal: float | None  # the share of values that the interval should hold
    galleries: dict[str, list[Chart]]  # by heading
    scoring: str
    accuracy: pd.DataFrame | None  # `target`, `model` and the metrics
    steps: dict[str, pd.DataFrame] | None  # by model: the first target's metrics at each step ahead
    importance: pd.DataFrame
    example: str  # the series that the effects and the attention belong to
    effects: pd.DataFrame
    effect_sentences: list[str]
    attention: pd.DataFrame | None
    heads: Heads
    selection: pd.DataFrame | None
    gates: pd.DataFrame | None
    training: pd.DataFrame


def check_page(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise LongcastError(f"A report is a web page, so end {path} in .html.")
    check_writable(path)


def number(value: float) -> str:
    """Three significant digits, or all of a whole number's."""
    if not np.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def share(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:,.0%}" if abs(value) >= 0.2 else f"{round(value, 3) + 0:.1%}"


def _image(draw: Callable[..., None], *tables: Any, height: float = 2.5) -> str:
    figure = Picture(5.2, height)
    draw(figure.add_subplot(), *tables)
    figure.set_dpi(150)
    return "data:image/png;base64," + base64.b64encode(figure.saved(None)._repr_png_()).decode()


def write_page(briefing: Briefing, path: PathLike) -> None:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": number, "share": share}
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    page = template.render(**vars(briefing), image=_image, charts=charts)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
