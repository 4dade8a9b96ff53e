"""The numbers that a page's script reads, packed small. As base64 they can hold no markup, whatever the names."""

import base64
import gzip
import json
from typing import Any

import numpy as np
import pandas as pd

from longcast.report.contents import Briefing, Entry, Line, Plot
from longcast.report.dates import Dates, ticks
from longcast.report.sketch import positions
from longcast.report.wording import magnitude

SPARE_DIGITS = 2  # kept for the download, beyond the three that are shown
TICKS = (5, 8, 12)  # at most, on ever wider screens


def packed(briefing: Briefing) -> str:
    packer = Packer(briefing.dates)
    levels = [[f"q{level}", "forecast" if level == 0.5 else f"q{level}"] for level in briefing.quantiles]
    last = ["actual"] if briefing.kind == "backtest" else ["mean"]
    data = {
        "kind": briefing.kind,
        "time": briefing.time,
        "step": briefing.dates.step,
        "columns": [["forecast", "forecast"], *levels, last * 2],  # of the download: its heading, and its line
        "wholes": [packer.entry(answer.whole) for answer in briefing.answers[: briefing.in_full]],
        "listings": [
            {"ids": own.id_columns, "entries": [packer.entry(entry) for entry in own.entries]}
            for own in briefing.listings
        ],
        "axes": packer.axes,
    }
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=5, mtime=0)).decode()


def decimals(plot: Plot) -> int:
    """As many as give three digits of the forecast, or of the lines' movement. It is negative for large numbers."""
    values = np.concatenate([line.values for line in plot.lines])
    values, forecast = values[values == values], np.abs(plot.values("forecast"))
    largest = np.abs(values).max(initial=0)
    size = np.fmax.reduce(forecast, initial=largest / 100) if (forecast == forecast).any() else largest
    movement = max(np.ptp(values), 1e-10 * size) if len(values) and np.ptp(values) else size
    return 2 - magnitude(min(size, movement))


def shown_decimals(line: Line, digits: int) -> int:
    """Whole numbers get none."""
    return max(digits, 0) if (line.values % 1 > 0).any() else 0


class Packer:
    """Plots on the same times share an axis."""

    def __init__(self, dates: Dates) -> None:
        self.dates = dates
        self.axes: list[dict[str, Any]] = []
        self._places: dict[int, int] = {}

    def entry(self, entry: Entry) -> dict[str, Any]:
        text = {name: getattr(entry, name) for name in ("ids", "target", "facts", "reasons", "cutoff")}
        text["keys"] = [float(f"{cell.value:.6g}") if np.isfinite(cell.value) else None for cell in entry.cells]
        return text | {"plot": self._plot(entry.plot, SPARE_DIGITS), "effects": self._plot(entry.effects, 0)}

    def _plot(self, plot: Plot | None, spare: int) -> dict[str, Any] | None:
        if plot is None:
            return None
        digits = decimals(plot)
        return {"axis": self._axis(plot.times), "lines": [_line(line, digits, spare) for line in plot.lines]}

    def _axis(self, times: pd.Index) -> int:
        if id(times) not in self._places:
            self._places[id(times)] = len(self.axes)
            self.axes.append(
                {
                    "x": positions(times).round(7).tolist(),
                    "labels": [self.dates.label(time) for time in times],
                    "stamps": times.astype(str).tolist(),
                    "ticks": [[places.tolist(), labels] for places, labels in (ticks(times, most) for most in TICKS)],
                }
            )
        return self._places[id(times)]


def _line(line: Line, digits: int, spare: int) -> dict[str, Any]:
    """From its first value to its last, as whole multiples of a power of ten."""
    present = np.flatnonzero(line.values == line.values)
    shown = shown_decimals(line, digits)
    kept = max(digits + spare, 0) if (line.values % 1 > 0).any() else 0
    exact = line.values[present[0] : present[-1] + 1].astype(float) * 10.0**kept
    scaled, unit = exact.round(), 10.0 ** (kept - shown)
    # The script rounds again, and must not turn 0.496 into 0.5 and then into 1.
    scaled -= np.sign(exact) * ((np.abs(scaled) % unit == unit / 2) & (np.abs(exact) < np.abs(scaled)))
    return {
        "name": line.name,
        "style": line.style,
        "column": line.column,
        "notes": line.notes,
        "start": int(present[0]),
        "kept": kept,
        "shown": shown,
        "values": [int(value) if value == value else None for value in scaled.tolist()],
    }
