"""Turning a backtest's plan into the dates of its cutoffs."""

import numpy as np
import pandas as pd

from longcast.data.timeline import show_time
from longcast.errors import LongcastError
from longcast.evaluation.folds import Cutoffs, Extent, Plan
from longcast.ingest.as_of import AUTO, OWN, longest_delay, shared_end, stated_tick
from longcast.ingest.periods import (
    INSTANT,
    last_ticks,
    most_steps,
    plain_steps,
    shifted,
    steps_in,
    times_at,
    times_of,
)

USUAL_WINDOWS, MOST_CUTOFFS = 10, 100_000


class Calendar:
    """Lays a plan over a table. Steps are counted along the series that ends with the table."""

    def __init__(self, extent: Extent, plan: Plan, until: int | None = None) -> None:
        """The table is taken to end at the tick `until`, or else at a stated `as_of`."""
        self.plan, self.timeline, self.grid = plan, extent.timeline, extent.timeline.grid
        self.until = stated_tick(plan.as_of, extent.timeline) if until is None else until
        self.extent = extent = extent.until(self.until)
        self.reach = plan.gap + most_steps(plan.horizon, self.grid)
        series = np.flatnonzero(extent.ends > extent.starts)
        if not len(series):
            limit = "" if plan.as_of in (AUTO, OWN) else f" up to as_of={plan.as_of!r}"
            raise LongcastError(f"The table has no target values{limit}. Check target= and the table.")
        firsts, lasts = (self.timeline.ticks(series, edge[series]) for edge in (extent.starts, extent.ends - 1))
        end = shared_end(self.timeline, extent.ends, longest_delay(self.grid, self.reach))
        self.first, self.last = int(firsts.min()), int(lasts.max() if end is None else end)
        self.own = plan.as_of == OWN and not (plan.start or plan.cutoffs) and bool(plain_steps(plan.spacing, self.grid))
        self.among_others = len(series) > 1 and not self.own
        lengths = (extent.ends - extent.starts)[series]
        self.lead = int(series[(lengths * (self.own | (lasts == self.last))).argmax()])

    def cutoffs(self) -> Cutoffs:
        plan = self.plan
        if plan.cutoffs:
            times = times_of(plan.cutoffs, self.timeline, "cutoffs").sort_values()
            times = times[~pd.Index(last_ticks(self.grid, times)).duplicated(keep="last")]
            self._check_inside(times, whole=False)
        else:
            times = self._forward(plan.start) if plan.start else self._backward()
        ticks = last_ticks(self.grid, times)
        backs = self.extent.ends[self.lead] - 1 - self._steps(ticks) if self.own else None
        return Cutoffs(plan, times, ticks, backs, self.until, self.among_others)

    def _forward(self, start: str) -> pd.Index:
        first = times_of([start], self.timeline, "start")
        self._check_inside(first, whole=True)
        times = self._spaced(first, 1, self.plan.windows)
        times = times[self._steps_left(times) >= 0]
        if len(times) < (self.plan.windows or 0):
            raise LongcastError(
                f"Only {len(times):,} of the {self.plan.windows:,} windows fit between {start} and the table's end, "
                f"{self._shown(self.last)}. Ask for fewer windows, or start earlier."
            )
        return times

    def _backward(self) -> pd.Index:
        plan, end, start = self.plan, self.extent.ends[self.lead], self.extent.starts[self.lead]
        steps = plain_steps(plan.horizon, self.grid)
        if steps is None:  # the last window is the period that ends with the table
            edge = shifted(self._times(np.array([end])), str(plan.horizon), -1)
            steps = int(end - 1 - self._steps(last_ticks(self.grid, edge - INSTANT))[0])
        times = self._spaced(self._times(np.array([end - 1 - steps - plan.gap])), -1, plan.windows or USUAL_WINDOWS)
        if not (self.own or self.grid.irregular):
            start = self._steps(np.array([self.first]))[0]
        history = self._steps(last_ticks(self.grid, times)) + 1 - plan.delay - start
        if (history > 0).sum() < (plan.windows or 1):
            needed = end - start - history[0 if plan.windows else -1] + 1
            raise LongcastError(
                f"{plan.windows or 1:,} windows of {plan.horizon} steps, {plan.spacing} apart, need {needed:,} steps, "
                f"and the longest series has {end - start:,}. Ask for fewer windows, a shorter stride or horizon."
            )
        # Left to choose, it leaves each forecast as much history as it looks ahead, if one window can have so much.
        return times if plan.windows else times[history >= min(self.reach, history[-1])]

    def _spaced(self, time: pd.Index, direction: int, count: int | None) -> pd.Index:
        """Oldest first: `count` times from this one on, or back; or with None as many as the table holds."""
        spacing, first = self.plan.spacing, self._steps(last_ticks(self.grid, time))
        if stride := plain_steps(spacing, self.grid):
            count = count or int(self.extent.ends[self.lead] - first[0]) // stride + 1
            steps = first + direction * stride * np.arange(self._checked(count))
            # A start between two steps keeps its distance from them, since inputs may be issued in between.
            times = self._times(steps)
            later = times + (time[0] - times[0])
            return later.where(self._steps(last_ticks(self.grid, later)) == steps, times).sort_values()
        end = times_at(self.grid, np.array([self.last]))[0]
        shortest = (shifted(time, str(spacing), 5) - time)[0] / 7  # since days and months vary in length
        count = count or int((end - time[0]) / shortest) + 2
        times = time.append([shifted(time, str(spacing), direction * n) for n in range(1, self._checked(count))])
        times = times.sort_values()
        return times[~pd.Index(self._steps(last_ticks(self.grid, times))).duplicated()]

    def _check_inside(self, times: pd.Index, *, whole: bool) -> None:
        """Each needs a reading before it, and a `whole` window after it or only that window's first step."""
        ticks = last_ticks(self.grid, times)
        left = self._steps_left(times) if whole else self._steps_after(ticks) - 1
        early = ticks - self.plan.delay * self.grid.stride < self.first
        if (outside := early | (left < 0)).any():
            lacks = "no reading before it" if early[outside][0] else "too few readings after it to score"
            raise LongcastError(
                f"The cutoff {show_time(times[outside][0])} has {lacks}. The table's targets run from "
                f"{self._shown(self.first)} to {self._shown(self.last)}. Choose a time further inside."
            )

    def _steps_left(self, times: pd.Index) -> np.ndarray:
        """Between the end of each one's window and the end of the table."""
        ticks = last_ticks(self.grid, times)
        first = self.timeline.ticks(np.full(len(ticks), self.lead), self._steps(ticks) + self.plan.gap + 1)
        return self._steps_after(ticks) - steps_in(self.plan.horizon, self.grid, first)

    def _steps_after(self, ticks: np.ndarray) -> np.ndarray:
        """From the end of each one's gap to the end of the table."""
        return self.extent.ends[self.lead] - 1 - self._steps(ticks) - self.plan.gap

    def _steps(self, ticks: np.ndarray) -> np.ndarray:
        """The leading series' last step at or before each tick."""
        if not self.grid.irregular:
            return (ticks - self.timeline.first[self.lead]) // self.grid.stride
        steps = np.arange(self.extent.ends[self.lead])
        return np.searchsorted(self.timeline.ticks(np.full(len(steps), self.lead), steps), ticks, side="right") - 1

    def _times(self, steps: np.ndarray) -> pd.Index:
        return times_at(self.grid, self.timeline.ticks(np.full(len(steps), self.lead), steps))

    def _shown(self, tick: int) -> str:
        return show_time(times_at(self.grid, np.array([tick]))[0])

    def _checked(self, count: int) -> int:
        if count > MOST_CUTOFFS:
            raise LongcastError(f"A backtest takes up to {MOST_CUTOFFS:,} cutoffs. Lower windows, or raise stride.")
        return count
