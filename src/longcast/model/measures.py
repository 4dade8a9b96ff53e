"""Whether a target's headline figure is a total or an average. It changes what is shown, and never a forecast."""

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from longcast.data.grid import DAY
from longcast.ingest.source import Layout

if TYPE_CHECKING:
    from longcast.model.forecast import Forecast

MOST_ROWS, OFTEN = 100_000, 0.02
# Words in a column's name for what nobody adds up, and for what adds up over series but not over time.
RATES = (
    "rate ratio percent percentage pct share price prices close index temp temperature humidity pressure speed level"
)
RATES += " avg average mean % 率 价 温度 收盘"
STOCKS = "inventory stock backlog balance employed unemployed employees headcount population subscribers load power"
STOCKS += " mw kw 库存 负荷"


class Measure(NamedTuple):
    """Sales add up both ways, a stock or an electric load only over series, and a temperature neither way."""

    over_time: bool
    over_series: bool
    signed: bool = False  # then a change in percent says nothing
    guessed: bool = False  # from the values alone, so a total is worth giving too

    @property
    def noun(self) -> str:
        return "total" if self.over_time else "average"

    @property
    def adverb(self) -> str:
        return "in all" if self.over_time else "on average"

    def divisor(self, values: np.ndarray, series: np.ndarray) -> np.ndarray:
        """What turns the sum of so many values, from so many series, into the figure."""
        if self.over_time:
            return np.ones(np.shape(values))
        return np.maximum(values, 1) / (np.maximum(series, 1) if self.over_series else 1)


def measures(forecast: "Forecast", layout: Layout | None, adds_up: bool | None = None) -> list[Measure]:
    """One for each target. `adds_up` is the user's word, and so is the layout's `aggregate`."""
    panel, grid = forecast.panel, forecast.panel.timeline.grid
    if adds_up is None and layout and layout.aggregate == "sum":
        adds_up = True
    found = []
    for name, values in zip(forecast.targets, panel.targets[-MOST_ROWS:].T, strict=True):
        values = values[~np.isnan(values)]
        signed = bool(np.count_nonzero(values < 0) > OFTEN * len(values))
        is_count = not (values % 1).any() and values.min(initial=np.inf) <= 1
        is_sampled = (grid.irregular or 0 < grid.duration < DAY) and not is_count  # a sensor's readings
        if adds_up:
            found.append(Measure(True, True, signed))
        elif _names(name, RATES) or (layout and name in layout.percent):
            found.append(Measure(False, False, signed))
        elif _names(name, STOCKS):
            found.append(Measure(False, True, signed))
        elif adds_up is False or (layout and layout.aggregate):
            found.append(Measure(False, False, signed))
        else:
            found.append(Measure(False, False, signed, True) if signed or is_sampled else Measure(True, True))
    return found


def _names(column: str, words: str) -> bool:
    """Whether one of the words stands in the name, be it "unit_price", "UnitPrice" or "单价"."""
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)
    own = {part.lower() for part in (*parts, *re.findall("[A-Za-z]+", column))}
    return any(word in (own if word.isascii() and word.isalpha() else column) for word in words.split())
