"""What a period that began before the forecast has come to so far.

Axes: O origins, G groups, H steps ahead, W steps before, N targets.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from longcast.data.closures import closed_times
from longcast.data.panel import Origins, Panel
from longcast.disk import scratch
from longcast.errors import LongcastError, LongcastWarning
from longcast.model.grouping import Groups
from longcast.model.periods import Period
from longcast.model.sampling import Sampler


class Past(NamedTuple):
    """The readings that a period under way has had."""

    panel: Panel
    columns: pd.DataFrame  # the ids and static columns of its series, by their labels
    is_short: np.ndarray  # [series] whether it holds only the latest steps


class SoFar(NamedTuple):
    """`[G, N]` each, of a group's readings in its first period. Where it has none, the value changes nothing."""

    total: np.ndarray
    peak: np.ndarray
    lead: np.ndarray  # of the peak, from the cutoff


@dataclass(frozen=True)
class UnderWay:
    sampler: Sampler
    groups: Groups
    period: Period
    mean: np.ndarray  # [O, H, N]
    past: Callable[[], Past]

    def so_far(self, starts: np.ndarray, sign: int) -> SoFar:
        """`starts` is `[G, H, N]`: when each step's period begins. With a `sign` of -1 the peak is the lowest step."""
        groups, timeline = self.groups, self.sampler.panel.timeline
        total, peak = np.full((2, len(groups), self.mean.shape[2]), np.nan)
        so_far = SoFar(total, peak, np.zeros(total.shape, np.int64))
        if not self.period.offset:
            return so_far
        start = starts[:, 0].max(1, keepdims=True)

        def holds(lead: int) -> bool:
            return bool((self.period.starts(timeline, groups.origins, np.array([lead])) == start).any())

        if not holds(0):
            return so_far
        past = self.past()
        pairs = groups.holding(past.columns)
        group, series = pairs["group"].to_numpy(), pairs["series"].to_numpy()
        origins = Origins(series, _steps_at(past.panel, series, self.sampler.panel, groups.origins.take(group)))
        gaps, width = 0, 1
        while width <= origins.step.max() + 1 and holds(1 - width):  # back to the period's start, or to the table's
            width *= 2
        for block in scratch.blocks(len(groups), width * self.mean.shape[2] * (len(pairs) // len(groups) + 1)):
            leads, which = np.arange(1 - width, 1), slice(*np.searchsorted(group, [block.start, block.stop]))
            inside = self.period.starts(timeline, groups.origins.take(block), leads) == start[block]
            own, owner = origins.take(which), group[which] - block.start
            readings, missing = _readings(past, own, inside[owner], self._stand_in(past, own, group[which]))
            sums, read = np.zeros((2, len(inside), *readings.shape[1:]))
            np.add.at(sums, owner, np.nan_to_num(readings))
            np.add.at(read, owner, readings == readings)
            signed, gaps = np.where(read > 0, sign * sums, -np.inf), gaps + missing
            total[block], peak[block] = sums.sum(1), sign * signed.max(1)
            so_far.lead[block] = leads[signed.argmax(1)]
        if gaps:
            message = f"The period under way has {gaps:,} empty readings, which count as nothing. Fill them in."
            warnings.warn(message, LongcastWarning, stacklevel=6)
        return so_far

    def _stand_in(self, past: Past, origins: Origins, group: np.ndarray) -> np.ndarray:
        """`[series, N]`: the average forecast of each that has one, for the readings with which it is late."""
        place = self._members.get_indexer(pd.MultiIndex.from_arrays([group, past.columns.index[origins.series]]))
        mean = np.ma.masked_invalid(self.mean[self.groups.members[place]]).mean(1).filled(np.nan)
        return np.where(place[:, None] < 0, np.nan, mean)

    @cached_property
    def _members(self) -> pd.MultiIndex:
        labels = self.sampler.panel.timeline.labels()[self.sampler.origins.series[self.groups.members]]
        return pd.MultiIndex.from_arrays([self.groups.group, labels])


def _steps_at(panel: Panel, series: np.ndarray, other: Panel, origins: Origins) -> np.ndarray:
    """The steps of these series that have the times of the other panel's origins."""
    timeline = panel.timeline
    if timeline.grid.irregular:  # then no series are summed, and both panels end at the same reading
        return panel.ends[series] - other.ends[origins.series] + origins.step
    return (other.timeline.ticks(*origins) - timeline.first[series]) // timeline.grid.stride


def _readings(past: Past, origins: Origins, inside: np.ndarray, stand_in: np.ndarray) -> tuple[np.ndarray, int]:
    """`[series, W, N]` at the steps `inside` the period, and how many rows there have an empty reading."""
    panel, width = past.panel, inside.shape[1]
    if (short := past.is_short[origins.series] & (inside.sum(1) > origins.step + 1)).any():
        series = origins.series[short.argmax()]
        raise LongcastError(
            f"The period under way began before {panel.timeline.when(series, 0)}, and earlier rows of "
            f"{panel.timeline.name(series)} are not kept. Give a shorter period, or use Forecaster.predict."
        )
    steps = origins.step[:, None] + np.arange(1 - width, 1)
    held = inside & (steps >= 0) & (steps < panel.ends[origins.series, None])
    readings = np.where(held[..., None], panel.before(origins, width), np.nan)
    has_row = held if panel.absent is None else held & (panel.before(origins, width, panel.absent)[..., 0] == 0)
    later = np.cumsum(readings[:, ::-1] == readings[:, ::-1], axis=1)[:, ::-1] > 0
    closed = closed_times(panel, Origins(origins.series, origins.step - width), width)
    late = ~later & (inside & (steps >= 0) & ~closed)[..., None]
    missing = np.count_nonzero(np.isnan(readings) & later & has_row[..., None])
    return np.where(late, stand_in[:, None], readings), int(missing)
