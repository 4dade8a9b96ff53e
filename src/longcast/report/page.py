"""The HTML report: one file that makes no request, and that still reads without its script and in print."""

import base64
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from longcast.disk.files import PathLike, check_writable, replacing
from longcast.errors import LongcastError
from longcast.report.contents import Briefing, Plot
from longcast.report.dates import Dates
from longcast.report.packing import decimals, packed, shown_decimals
from longcast.report.rendering import asset, rendered
from longcast.report.wording import number

SCRIPTS = ("uplot/uPlot.iife.min.js", "data.js", "charts.js", "explorer.js", "page.js")


def check_page(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise LongcastError(f"A report is a web page, so end {path} in .html.")
    check_writable(path)


def write_page(briefing: Briefing, path: PathLike) -> None:
    script = Markup("\n").join([Markup("/* uPlot:\n{}*/").format(asset("uplot/LICENSE")), *map(asset, SCRIPTS)])
    page = rendered(
        f"{briefing.kind}.html",
        **vars(briefing),
        data=packed(briefing),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # no other script may run
        numbers=_numbers,
        image=_image,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _numbers(plot: Plot, dates: Dates) -> Iterator[list[str]]:
    """A heading, and then a row for each step that has a forecast."""
    made, digits = ~np.isnan(plot.values("forecast")), decimals(plot)
    columns: dict[str, list[str]] = {dates.step.capitalize(): [dates.label(time) for time in plot.times[made]]}
    for line in plot.lines:
        if line.style != "filed" and not np.isnan(line.values[made]).all():
            texts = [number(value, shown_decimals(line, digits)) for value in line.values[made]]
            lows = columns.get(line.name) if line.style == "high" else None
            columns[line.name] = [f"{low} to {high}" for low, high in zip(lows, texts, strict=True)] if lows else texts
    yield list(columns)
    yield from map(list, zip(*columns.values(), strict=True))


def _image(chart: str, *tables: Any, height: float = 2.5) -> str:
    """One of the charts of a model's insides, which hold none of the user's text."""
    from longcast.report import charts
    from longcast.report.pictures import Picture

    figure = Picture(5.2, height)
    getattr(charts, chart)(figure.add_subplot(), *tables)
    figure.set_dpi(150)
    return "data:image/png;base64," + base64.b64encode(figure.saved(None)._repr_png_()).decode()
