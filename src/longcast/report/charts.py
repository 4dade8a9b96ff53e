"""Each kind of chart, drawn on axes that someone else lays out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, MaxNLocator

from longcast.report.contents import Chart, Heads
from longcast.report.dates import ticks
from longcast.report.wording import axis_labels, number

INK, BLUE, GREY = "#24292f", "#1f6feb", "#8c959f"
ROLE_COLOURS = {"target": GREY, "known": BLUE, "observed": "#bf8700", "static": "#1a7f37"}
LINE_COLOURS = (BLUE, "#bf8700", "#1a7f37", "#cf222e", "#8250df", GREY)
MOST_BARS = 15


class Readable(Formatter):
    """12.5m, where matplotlib would write 1.25 and put 1e7 in a corner."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return number(x)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        return axis_labels(values)


def draw_forecast(axes: Axes, chart: Chart) -> None:
    actual = chart.actual
    alone = actual.notna() & actual.shift().isna() & actual.shift(-1).isna()  # a line would not show these
    style: dict[str, Any] = {"marker": ".", "markevery": alone.tolist()} if alone.any() else {}
    axes.plot(_clock(actual.index), actual, color=INK, linewidth=1.1, label="actual", **style)
    for forecast in chart.forecasts:
        times, levels, single = _clock(forecast.index), list(forecast), len(forecast) == 1
        bands = list(zip(levels[: len(levels) // 2], reversed(levels), strict=False))
        for depth, (low, high) in enumerate(bands):
            style = {"alpha": 0.4 / len(bands)} if depth else {"alpha": 0.2, "label": f"{high - low:.0%} range"}
            axes.fill_between(times, forecast[low], forecast[high], color=BLUE, linewidth=6 * single, **style)
        axes.plot(times, forecast[0.5], color=BLUE, linewidth=1.6, label="forecast", marker="o" if single else "")
    _time_axis(axes, chart.times)


def draw_by_step(axes: Axes, steps: dict[str, pd.DataFrame], nominal: float | None = None) -> None:
    """The error of a baseline and a model at each step ahead; or their coverage, beside the `nominal` one."""
    for (name, table), colour in zip(steps.items(), (GREY, BLUE), strict=True):
        values = 100 * table["coverage"] if nominal else table["mae"]
        axes.plot(table["step"], values, color=colour, label=name, marker="o" * (len(table) < 30), ms=3)
    if nominal:
        axes.axhline(100 * nominal, color=INK, linewidth=0.8, linestyle="--")
    else:
        axes.legend(frameon=False, fontsize=9, reverse=True)
    what = f"inside the {nominal:.0%} range (%)" if nominal else "average error"
    axes.set(xlabel="steps ahead", ylabel=what, ylim=(0, 102 if nominal else 1.1 * axes.get_ylim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    _plain(axes)


def draw_importance(axes: Axes, importance: pd.DataFrame) -> None:
    shown = importance.head(MOST_BARS)[::-1].reset_index(drop=True)
    for role, rows in shown.groupby("role", sort=False):
        bars = axes.barh(
            rows.index, 100 * rows["importance"].fillna(0), color=ROLE_COLOURS[role], label=role, height=0.6
        )
        axes.bar_label(bars, fmt="{:.0f}%", padding=3, fontsize=9)
    axes.set_yticks(shown.index, [shortened(name) for name in shown["variable"]])
    axes.set_xlabel("rise in error without it (%)")
    axes.margins(x=0.12)
    axes.set_ylim(min(len(shown) - 4, 0) - 0.5, len(shown) - 0.5)  # a lone bar stays a bar
    axes.legend(frameon=False, loc="lower right", reverse=True)
    _plain(axes, grid=False)


def draw_effects(axes: Axes, effects: pd.DataFrame, time: str) -> None:
    """The largest few inputs of one series and target. The column `against` has each reference in words."""
    largest = effects["effect"].abs().groupby(effects["variable"]).sum().nlargest(len(LINE_COLOURS)).index
    axes.axhline(0, color=GREY, linewidth=0.8)
    lines = []
    for name, colour in zip(largest, LINE_COLOURS, strict=False):
        own = effects[effects["variable"] == name]
        lines += axes.plot(_clock(pd.Index(own[time])), own["effect"], color=colour, marker="o" * (len(own) < 40), ms=4)
    against = effects.drop_duplicates("variable").set_index("variable")["against"]
    axes.legend(lines, [f"{shortened(name)}, against {against[name]}" for name in largest], frameon=False, fontsize=9)
    _time_axis(axes, pd.Index(effects[time].unique()))


def draw_attention(axes: Axes, weights: pd.DataFrame) -> None:
    """Rows are the times that look, and columns the times looked at."""
    image = axes.imshow(
        weights, aspect="auto", cmap="Blues", vmin=0, vmax=np.percentile(weights, 99.5) or None, interpolation="nearest"
    )
    _label_times(axes.xaxis, weights.columns, 6)
    _label_times(axes.yaxis, weights.index, 6)
    axes.set(xlabel="time looked at", ylabel="time that looks")
    axes.figure.colorbar(image, ax=axes, label="weight", pad=0.02, extend="max")


def draw_bias(axes: Axes, heads: Heads) -> None:
    """The first few heads of the first two layers, each head with its own colour and each layer with its own dash."""
    assert heads.bias is not None
    lives = {} if heads.half_lives is None else heads.half_lives.set_index(["layer", "head"])["half_life"]
    shown = heads.bias[(heads.bias["layer"] < 2) & (heads.bias["head"] < len(LINE_COLOURS))]
    for (layer, head), rows in shown.groupby(["layer", "head"]):
        name = f"{layer}.{head}" + (f": {lives[layer, head]:,.0f}" if len(lives) else "")
        axes.plot(rows["lag"], rows["bias"], "--" if layer else "-", color=LINE_COLOURS[head], label=name, lw=1.1)
    axes.set(xlabel="steps back", ylabel="added to the score")
    axes.set_ylim(bottom=max(axes.get_ylim()[0], -6), top=shown["bias"].max() + 0.2)  # lower has no weight left
    title = "layer.head" + ":\nhalf-life" * bool(len(lives))
    axes.legend(title=title, frameon=False, fontsize=8, title_fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    _plain(axes)


def draw_gates(axes: Axes, gates: pd.DataFrame, time: str) -> None:
    table = gates.pivot(index=["layer", "head"], columns=time, values="gate")
    image = axes.imshow(table, aspect="auto", cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    named = range(0, len(table), len(table) // 12 + 1)
    axes.set_yticks(named, ["{}.{}".format(*table.index[row]) for row in named], fontsize=8)
    axes.set_ylabel("layer.head")
    _label_times(axes.xaxis, table.columns, 6)
    axes.figure.colorbar(image, ax=axes, label="how far open", pad=0.02)


def draw_training(axes: Axes, history: pd.DataFrame) -> None:
    smooth = history["loss"].rolling(max(len(history) // 40, 1), min_periods=1, center=True).mean()
    axes.plot(history["step"], smooth, color=GREY, label="training")
    if len(checks := history.dropna(subset="validation_loss")):
        best = checks.loc[checks["validation_loss"].idxmin()]
        axes.plot(checks["step"], checks["validation_loss"], color=BLUE, marker=".", label="validation")
        axes.plot(best["step"], best["validation_loss"], "o", color=INK, fillstyle="none", ms=10, label="weights kept")
    axes.set(xlabel="step", ylabel="loss")
    axes.legend(frameon=False)
    _plain(axes)


def shortened(name: str, most: int = 32) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"


def _clock(times: pd.Index) -> pd.Index:
    """Local clock times, because matplotlib would label zoned ones in UTC."""
    return times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times


def _label_times(axis: Axis, times: pd.Index, most: int) -> None:
    """Along an image, which has a cell for each."""
    axis.set_ticks(*ticks(times, most), fontsize=8)


def _time_axis(axes: Axes, times: pd.Index) -> None:
    places, labels = ticks(times, most=max(int(1.3 * axes.bbox.width / axes.figure.dpi), 4))
    axes.set_xticks(_clock(times)[places], labels)
    axes.margins(x=0.02)
    _plain(axes)


def _plain(axes: Axes, *, grid: bool = True) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    if grid:
        axes.grid(axis="y", color=GREY, alpha=0.2)
        axes.yaxis.set_major_formatter(Readable())
