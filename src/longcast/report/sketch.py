"""A plot as plain HTML and SVG, for wherever no script runs. Its labels are text, in the reader's own fonts."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from longcast.report.contents import Line, Plot
from longcast.report.dates import ticks
from longcast.report.wording import axis_labels, magnitude

UNDRAWN = ("listed", "filed")
SIDE = 1000  # of the square that is drawn on, and then stretched


class Sketch(NamedTuple):
    band: str
    paths: list[tuple[Line, str]]
    across: list[tuple[float, str]]  # labels, each at its share of the width
    up: list[tuple[float, str]]


def sketch(plot: Plot, most_ticks: int = 6) -> Sketch:
    lines = [line for line in plot.lines if line.style not in UNDRAWN]
    levels = _levels(np.concatenate([line.values for line in lines]))
    x = 0.02 + 0.96 * positions(plot.times)
    y = {line.style: (line.values - levels[0]) / (levels[-1] - levels[0]) for line in lines}
    edges = [y[style] for style in ("low", "high") if style in y]
    places, labels = ticks(plot.times, most_ticks)
    return Sketch(
        band="".join(_outline(x[run], edges[0][run], edges[1][run]) for run in _runs(edges[0])) if edges else "",
        paths=[(line, _stroke(x, y[line.style])) for line in lines if line.style not in ("low", "high")],
        across=list(zip(x[places], labels, strict=True)),
        up=list(zip(np.linspace(0, 1, len(levels)), axis_labels(levels.tolist()), strict=True)),
    )


def positions(times: pd.Index) -> np.ndarray:
    """From 0 to 1, in proportion to the time that has passed."""
    passed = (times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()).astype(float)
    return (passed - passed[0]) / (passed[-1] - passed[0]) if len(passed) > 1 else np.array([0.5])


def _levels(values: np.ndarray) -> np.ndarray:
    """Round values, evenly spaced, that enclose these. They start at 0 unless that would flatten the lines."""
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    low = 0 if 0 < low < high / 2 else low
    rough = (high - low) / 4 if high - low > 1e-12 * abs(high) else abs(high) / 4 or 1
    spacing = next(size for count in (1, 2, 5, 10) if (size := count * 10.0 ** magnitude(rough)) >= 0.8 * rough)
    first = np.floor(low / spacing)
    return np.arange(first, max(np.ceil(high / spacing), first + 1) + 1) * spacing


def _runs(values: np.ndarray) -> list[slice]:
    return np.ma.clump_unmasked(np.ma.masked_invalid(values))


def _stroke(x: np.ndarray, y: np.ndarray) -> str:
    return "".join(f"M{_points(x[run], y[run])}h0.1" for run in _runs(y))  # the last bit makes a lone value a dot


def _outline(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> str:
    if len(x) == 1:
        x, low, high = x + np.array([-0.004, 0.004]), low.repeat(2), high.repeat(2)
    return f"M{_points(np.append(x, x[::-1]), np.append(low, high[::-1]))}Z"


def _points(x: np.ndarray, y: np.ndarray) -> str:
    return " ".join(f"{SIDE * across:.1f},{SIDE * (1 - up):.0f}" for across, up in zip(x, y, strict=True))
