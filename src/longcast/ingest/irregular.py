"""Series that are read at uneven times. Each reading is a step, and keeps its real time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from longcast.data.grid import Grid
from longcast.data.panel import spread_out
from longcast.data.timeline import Timeline
from longcast.ingest.rows import Rows, refuse_repeated


@dataclass(frozen=True)
class IrregularTimeline(Timeline):
    """`first` is a place among the `stamps`. Beyond a series' own, steps are the grid's typical gap apart."""

    stamps: np.ndarray  # the ticks of every series, end to end
    bounds: np.ndarray  # [series, 2] the places of its first and its last

    def ticks(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        place = self.first[series] + steps
        inside = np.clip(place, *self.bounds[series].T)
        return self.stamps[inside] + (place - inside) * self.grid.stride

    def clock(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return np.zeros_like(steps)  # steps have no count that every table shares, so a window simply slides

    def steps_before(self, tick: int) -> np.ndarray:
        earlier = np.append(0, np.cumsum(self.stamps < tick))
        return earlier[self.bounds[:, 1] + 1] - earlier[self.bounds[:, 0]]

    def starting_at(self, steps: np.ndarray) -> Self:
        return replace(self, first=self.first + steps)

    def take(self, series: np.ndarray) -> Self:
        return replace(super().take(series), bounds=self.bounds[series])

    def continued(self, future: Rows) -> "IrregularTimeline":
        """With each series' later times in another table as its next steps."""
        own = spread_out(self.bounds[:, 1] - self.bounds[:, 0] + 1)[0]
        theirs = self.labels().get_indexer(future.timeline.labels())[future.series]
        ticks = future.timeline.ticks(future.series, future.step)
        later = (theirs >= 0) & (ticks > self.stamps[self.bounds[theirs, 1]])
        return _timeline(self, np.append(own, theirs[later]), np.append(self.stamps, ticks[later]))[0]


def place_irregular(times: pd.Index, series: np.ndarray, keys: pd.DataFrame, grid: Grid) -> Rows:
    ticks = grid.ticks(times)[0]
    timeline, order = _timeline(Timeline(keys, grid, ticks[:0], times[:0]), series, ticks)
    step = np.empty_like(order)
    step[order] = np.arange(len(order)) - timeline.first[series[order]]
    rows = Rows(timeline, series, step, np.bincount(series))
    if (repeated := (np.diff(timeline.stamps) == 0) & (step[order][1:] > 0)).any():
        refuse_repeated(rows, int(order[repeated.argmax()]))
    return rows


def _timeline(like: Timeline, series: np.ndarray, ticks: np.ndarray) -> tuple[IrregularTimeline, np.ndarray]:
    order, counts = np.lexsort((ticks, series)), np.bincount(series)
    bounds = np.stack([np.cumsum(counts) - counts, np.cumsum(counts) - 1], 1)
    return IrregularTimeline(like.keys, like.grid, bounds[:, 0], like.like, ticks[order], bounds), order
