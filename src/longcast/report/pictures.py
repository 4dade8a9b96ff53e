"""Whole figures. They are made without pyplot, so no window opens and no figure is left behind."""

import io
import re
from functools import cache
from pathlib import Path
from typing import Self

import pandas as pd
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from longcast.disk.files import PathLike, check_writable, replacing
from longcast.errors import LongcastError
from longcast.report.charts import (
    Chart,
    Heads,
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

FORMATS = (".png", ".svg", ".pdf", ".jpg")
CJK_FONT_FILES = r"cjk.*regular|sourcehan.*regular|wqy|msyh|simhei|simsun|pingfang|hiragino sans gb|heiti|fallback"


class Picture(Figure):
    """A figure that can show users' text, and that a notebook displays by itself."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), dpi=110, layout="constrained")

    def saved(self, path: PathLike | None) -> Self:
        for text in self.findobj(Text):
            text.set_parse_math(False)  # a user's "$" is a dollar, not the start of a formula
            if not text.get_text().isascii():
                text.set_fontfamily([*text.get_fontfamily(), *_cjk_fonts()])
        if path is not None:
            check_picture(path)
            with replacing(path) as draft:
                self.savefig(draft)
        return self

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


@cache
def _cjk_fonts() -> list[str]:
    """A font with Chinese letters, if one is installed. matplotlib's own list misses fonts newer than its cache."""
    for path in sorted(font_manager.findSystemFonts()):
        if re.search(CJK_FONT_FILES, Path(path).name, re.IGNORECASE):
            font_manager.fontManager.addfont(path)
            return [font_manager.FontProperties(fname=path).get_name()]
    return []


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
        draw_forecast(axes := top.add_subplot(rows, columns, place), chart)
        axes.set_title(shortened(chart.title, 64), loc="left", fontsize=11)
    handles, labels = top.axes[0].get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))
    top.legend(named.values(), named, loc="outside lower center", ncols=len(named), frameon=False)
    if steps:
        draw_by_step(bottom.add_subplot(1, 1 + bool(nominal), 1), steps)
    if steps and nominal:
        draw_by_step(bottom.add_subplot(1, 2, 2), steps, nominal)
    return figure


def explanation_figure(
    importance: pd.DataFrame,
    effects: pd.DataFrame,
    attention: pd.DataFrame | None,
    heads: Heads,
    time: str,
    series: str,
) -> Picture:
    rows = 1 + bool(len(effects)) + sum(table is not None for table in (attention, heads.bias, heads.gates))
    of = f": {shortened(series)}" if series else ""
    figure = Picture(9, 3.2 * rows)
    panels = (figure.add_subplot(rows, 1, place + 1) for place in range(rows))
    draw_importance(axes := next(panels), importance)
    axes.set_title("Importance", loc="left")
    if len(effects):
        target = effects["target"].iloc[0]
        draw_effects(axes := next(panels), effects[effects["target"] == target], time)
        axes.set_title(f"What each known input adds to {shortened(target)}{of}", loc="left")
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
