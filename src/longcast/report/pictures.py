"""A forecast with its bands and history. Made without pyplot, so no window opens and no figure is left behind."""

import io
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from longcast.errors import LongcastError
from longcast.files import PathLike, check_writable, replacing

INK, BLUE, GREY = "#24292f", "#1f6feb", "#8c959f"
FORMATS = (".png", ".svg", ".pdf", ".jpg")


class Picture(Figure):
    """A figure that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def forecast_figure(forecast: pd.DataFrame, past: pd.DataFrame, ids: list[str], time: str, most: int) -> Figure:
    """A panel for each of the first `most` series and targets. `past` has the ids, the time and a column a target."""
    groups = list(forecast.groupby([*ids, "target"], sort=False, observed=True))[:most]
    columns = 1 if len(groups) <= 3 else 2
    rows = -(-len(groups) // columns)
    figure = Picture(figsize=(10 if columns == 1 else 12, 1.2 + 2.4 * rows), dpi=110, layout="constrained")
    for index, ((*key, target), ahead) in enumerate(groups):
        axes = figure.add_subplot(rows, columns, index + 1)
        own = past[(past[ids] == key).all(axis=1)] if ids else past
        _draw(axes, _clock(own[time]), own[target], ahead.assign(**{time: _clock(ahead[time])}), time)
        # A user's "$" is a dollar, not the start of a formula.
        axes.set_title(" · ".join(map(str, [*key, target])), loc="left", fontsize=11, parse_math=False)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    named = dict(zip(labels, handles, strict=True))
    figure.legend(named.values(), named, loc="outside lower center", ncols=len(named), frameon=False)
    return figure


def check_picture(path: PathLike) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise LongcastError(f"Cannot tell a picture format from {path}. End the name in {', '.join(FORMATS)}.")
    check_writable(path)


def save_figure(figure: Figure, path: PathLike) -> None:
    check_picture(path)
    with replacing(path) as draft:
        figure.savefig(draft)


def _clock(times: pd.Series) -> pd.Series:
    """Local clock times, because matplotlib would label zoned ones in UTC."""
    return times.dt.tz_localize(None) if times.dtype.kind == "M" else times


def _draw(axes: Axes, times: pd.Series, actual: pd.Series, ahead: pd.DataFrame, time: str) -> None:
    alone = actual.notna() & actual.shift().isna() & actual.shift(-1).isna()  # a line would not show these
    axes.plot(
        times,
        actual,
        color=INK,
        linewidth=1.1,
        label="actual",
        marker=".",
        markevery=alone.tolist() if alone.any() else [],
    )
    levels = list(ahead.columns[ahead.columns.get_loc("forecast") + 1 :])
    bands = list(zip(levels[: len(levels) // 2], reversed(levels), strict=False))
    for _, window in ahead.groupby("cutoff", sort=False):
        for depth, (low, high) in enumerate(bands):
            label = f"{float(high[1:]) - float(low[1:]):.0%} interval" if not depth else None
            shade: dict[str, Any] = {
                "color": BLUE,
                "alpha": 0.2 if not depth else 0.4 / len(bands),
                "linewidth": 0 if len(window) > 1 else 6,
            }
            axes.fill_between(window[time], window[low], window[high], label=label, **shade)
        axes.plot(
            window[time],
            window["forecast"],
            color=BLUE,
            linewidth=1.6,
            label="forecast",
            marker="o" if len(window) == 1 else "",
        )
    if times.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=9))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.grid(axis="y", color=GREY, alpha=0.2)
    axes.margins(x=0.01)
