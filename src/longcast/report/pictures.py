"""Whole figures. They are made without pyplot, so no window opens and no figure is left behind."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from longcast.disk.files import PathLike, check_writable, replacing
from longcast.errors import LongcastError
from longcast.report.charts import (
    draw_attention,
    draw_bias,
    draw_by_step,
    draw_effects,
    draw_forecast,
    draw_gates,
    draw_importance,
    draw_training,
    shortened,
)
from longcast.report.contents import Chart, Heads
from longcast.report.fonts import make_legible

FORMATS = (".png", ".svg", ".pdf", ".jpg")


class Picture(Figure):
    """A figure that can show users' text, and that a notebook displays by itself."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), dpi=110, layout="constrained")

    def saved(self, path: PathLike | None) -> Self:
        make_legible(self)
        save(self, path)
        return self

    def show(self, warn: bool = True) -> None:
        """Open it in a window. Only pyplot makes those, so the figure moves into one of its own."""
        from matplotlib import pyplot

        canvas = pyplot.figure(figsize=(self.get_figwidth(), self.get_figheight()), dpi=self.dpi).canvas
        canvas.figure = self
        self.set_canvas(canvas)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def save(figure: Figure, path: PathLike | None) -> None:
    if path is not None:
        check_picture(path)
        # An SVG keeps its text as text, so that the reader's fonts draw it.
        with replacing(path) as draft, matplotlib.rc_context({"svg.fonttype": "none"}):
            figure.savefig(draft)


def check_picture(path: PathLike) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise LongcastError(f"Cannot tell a picture format from {path}. End the name in {', '.join(FORMATS)}.")
    check_writable(path)


def forecast_figure(
    charts: list[Chart], steps: dict[str, pd.DataFrame] | None = None, nominal: float | None = None
) -> Picture:
    """`steps` holds a backtest's metrics by step for each model, and `nominal` the coverage aimed at."""
    columns = 1 if len(charts) <= 3 else 2
    rows = -(-len(charts) // columns)
    figure = Picture(10 if columns == 1 else 12, 1.2 + 2.4 * (rows + bool(steps)))
    top, bottom = figure.subfigures(2, squeeze=False, height_ratios=[rows + 0.3, 1]).flat if steps else (figure, figure)
    for place, chart in enumerate(charts, 1):
        _draw_titled(top.add_subplot(rows, columns, place), chart)
    handles, labels = top.axes[0].get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))
    top.legend(named.values(), named, loc="outside lower center", ncols=len(named), frameon=False)
    if steps:
        draw_by_step(bottom.add_subplot(1, 1 + bool(nominal), 1), steps)
    if steps and nominal:
        draw_by_step(bottom.add_subplot(1, 2, 2), steps, nominal)
    return figure


def drawn_on(places: Sequence[Axes], charts: list[Chart], path: PathLike | None) -> Figure:
    """One chart on each of the caller's axes. Their figure is returned."""
    for axes, chart in zip(places, charts, strict=False):
        _draw_titled(axes, chart)
    return finished(places, path)


def finished(places: Sequence[Axes], path: PathLike | None) -> Figure:
    """The caller's figure, once these axes of it are drawn on."""
    for axes in places:
        make_legible(axes)
    figure: Any = places[0].figure.figure  # a subfigure's whole
    save(figure, path)
    return figure


def draw_why(axes: Axes, effects: pd.DataFrame, time: str, series: str) -> None:
    target = effects["target"].iloc[0]
    draw_effects(axes, effects[effects["target"] == target], time)
    axes.set_title(f"What each known input adds to {shortened(target)}{_of(series)}", loc="left")


def _of(series: str) -> str:
    return f": {shortened(series)}" if series else ""


def _draw_titled(axes: Axes, chart: Chart) -> None:
    draw_forecast(axes, chart)
    axes.set_title(shortened(chart.title, 64), loc="left", fontsize=11)


def explanation_figure(
    importance: pd.DataFrame,
    effects: pd.DataFrame,
    attention: pd.DataFrame | None,
    heads: Heads,
    time: str,
    series: str,
) -> Picture:
    rows = 1 + bool(len(effects)) + sum(table is not None for table in (attention, heads.bias, heads.gates))
    of = _of(series)
    figure = Picture(9, 3.2 * rows)
    panels = (figure.add_subplot(rows, 1, place + 1) for place in range(rows))
    draw_importance(axes := next(panels), importance)
    axes.set_title("Importance", loc="left")
    if len(effects):
        draw_why(next(panels), effects, time, series)
    if attention is not None:
        draw_attention(axes := next(panels), attention)
        axes.set_title(f"Attention{of}", loc="left")
    if heads.bias is not None:
        draw_bias(axes := next(panels), heads)
        axes.set_title("Each head's bias by distance", loc="left")
    if heads.gates is not None:
        draw_gates(axes := next(panels), heads.gates, time)
        axes.set_title(f"Each head's gate{of}", loc="left")
    return figure


def training_figure(history: pd.DataFrame) -> Picture:
    figure = Picture(8, 3.6)
    draw_training(figure.add_subplot(), history)
    return figure
