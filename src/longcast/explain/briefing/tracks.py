"""Each series' forecasts, laid along the same steps as what happened and what they are compared with.

Axes: S series, T steps, N targets.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.data.timeline import Timeline
from longcast.evaluation.backtest import Backtest
from longcast.model.forecast import Forecast
from longcast.model.showing import reach, shown_history

COVERED = 0.95  # of a forecast's size must have an earlier value, for the two totals to be compared


@dataclass(frozen=True)
class Tracks:
    timeline: Timeline  # of the S series
    steps: np.ndarray  # [S, T]
    together: np.ndarray  # [S] which lie on the table's latest dates
    # [S, T, N] by the name of a table's column; and "other", the earlier period or a backtest's baseline
    values: dict[str, np.ndarray]
    lag: int | None  # the steps back to the earlier period
    _times: dict[bytes, pd.Index] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, result: Forecast, history: Panel, room: int) -> Self:
        """Of a backtest, the latest windows that fit into `room` steps without overlapping."""
        series, owner = np.unique(result.origins.series, return_inverse=True)
        timeline, (firsts, lasts) = result.panel.timeline.take(series), reach(result)
        width = int((lasts.step - firsts.step).max()) + 1
        ends, together = shared_ends(timeline, pd.Series(lasts.step).groupby(owner).max().to_numpy(), width)
        backs = ends[owner] + 1 - firsts.step
        drawn = np.flatnonzero(_apart(result.origins, width) & (backs <= max(room, 2 * width - 1)))
        length = int(backs[drawn].max())
        length += max(shown_history(width) - (length - width), 0)
        steps = ends[:, None] + np.arange(1 - length, 1)

        def laid(values: np.ndarray) -> np.ndarray:
            track, made = np.full((*steps.shape, values.shape[2]), np.nan), ~np.isnan(result.median[drawn])
            window, lead, target = np.nonzero(made)
            origin = drawn[window]
            place = result.origins.step[origin] + 1 + lead - steps[owner[origin], 0]
            track[owner[origin], place, target] = values[origin, lead, target]
            return track

        values = {"forecast": laid(result.median)}
        values |= {f"q{level}": laid(result.values[..., result.levels.index(level)]) for level in result.quantiles}
        values["mean"] = laid(result.means)
        past = result.panel if timeline.grid.irregular else history
        values["actual"] = _readings(past, timeline, steps)
        if isinstance(result, Backtest):
            return cls(timeline, steps, together, values | {"other": laid(result.seasonal_naive.median)}, None)
        lag, earlier = _earlier(past, timeline, steps, values["forecast"], width)
        return cls(timeline, steps, together, values | {"other": earlier}, lag)

    def times(self, series: int, back: int = 0, start: int = 0) -> pd.Index:
        """Series on the same dates share one index."""
        ticks = self.timeline.ticks(np.array([series]), self.steps[series, start:] - back)
        if (key := ticks.tobytes()) not in self._times:
            self._times[key] = self.timeline.grid.times(ticks, self.timeline.like)
        return self._times[key]


def weights(forecast: np.ndarray) -> np.ndarray:
    """What each value counts for in the share that is `COVERED`."""
    return np.nan_to_num(np.abs(forecast) + 1e-30)


def shared_ends(timeline: Timeline, lasts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each series' last step, and whether it is the table's. One that is a little short is filled out."""
    ticks = timeline.ticks(np.arange(len(lasts)), lasts)
    if timeline.grid.irregular:
        return lasts, np.full(len(lasts), len(lasts) == 1)
    behind, off_grid = np.divmod(ticks.max() - ticks, timeline.grid.stride)
    together = (behind < width) & (off_grid == 0)
    return lasts + behind * together, together


def _apart(origins: Origins, width: int) -> np.ndarray:
    """Every so many windows back from each series' last, so that none overlaps the next."""
    gaps = np.diff(origins.step)[np.diff(origins.series) == 0]
    every = max(round(width / np.median(gaps) + 0.4), 1) if len(gaps) else 1  # a day of 25 hours is no overlap
    back = np.searchsorted(origins.series, origins.series, side="right") - 1 - np.arange(len(origins.series))
    return back % every == 0


def _readings(panel: Panel, timeline: Timeline, steps: np.ndarray) -> np.ndarray:
    """`[S, T, N]` from a panel that may number the series otherwise, and start them earlier."""
    own = panel.timeline.labels().get_indexer(timeline.labels())
    shift = (timeline.first - panel.timeline.first[own]) // (1 if timeline.grid.irregular else timeline.grid.stride)
    steps = steps + shift[:, None]
    inside = (own >= 0)[:, None] & (steps >= 0) & (steps < panel.ends[own, None])
    return np.where(inside[..., None], panel.targets[(panel.offsets[own, None] + steps) * inside], np.nan)


def _earlier(
    panel: Panel, timeline: Timeline, steps: np.ndarray, forecast: np.ndarray, width: int
) -> tuple[int | None, np.ndarray]:
    """The same steps in the longest cycle that the history covers, such as a year or a week; or those just before."""
    weight = weights(forecast)
    cycles = () if timeline.grid.irregular else (*timeline.grid.seasons[::-1], 1)
    lags = [-(-width // cycle) * cycle for cycle in cycles]
    for lag in (*lags, *(2 * lag for lag in lags)):  # the further ones pass over readings that are late
        earlier = _readings(panel, timeline, steps - lag) + 0 * forecast
        if ((weight * ~np.isnan(earlier)).sum((0, 1)) >= COVERED * weight.sum((0, 1))).mean() >= 0.5:
            return lag, earlier
    return None, np.full_like(forecast, np.nan)
