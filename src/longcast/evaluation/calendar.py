"""Turning a backtest's plan into the dates of its cutoffs."""

from typing import NoReturn

import numpy as np
import pandas as pd

from longcast.data.timeline import show_time
from longcast.errors import LongcastError
from longcast.evaluation.folds import Cutoffs, Extent, Plan
from longcast.ingest.as_of import AUTO, OWN, longest_delay, shared_end, stated_tick
from longcast.ingest.periods import INSTANT, last_ticks, most_steps, plain_steps, shifted, steps_in, times_at, times_of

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

        # The ticks between which the table runs. A few series that are ahead of the rest do not move its end.
        firsts, lasts = (self.timeline.ticks(series, edge[series]) for edge in (extent.starts, extent.ends - 1))
        end = shared_end(self.timeline, extent.ends, longest_delay(self.grid, self.reach))
        self.first, self.last = int(firsts.min()), int(lasts.max() if end is None else end)

        # Stated times and calendar periods are the same for all series, whatever `as_of` says.
        is_dated = plan.start or plan.cutoffs or not plain_steps(plan.spacing, self.grid)
        self.own = plan.as_of == OWN and not is_dated
        self.among_others = len(series) > 1 and not self.own
        may_lead = self.own | (lasts == self.last)
        self.lead = int(series[((extent.ends - extent.starts)[series] * may_lead).argmax()])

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
        plan, end = self.plan, self.extent.ends[self.lead]
        last_cutoff = self._times(np.array([end - 1 - self._last_window() - plan.gap]))
        times = self._spaced(last_cutoff, -1, plan.windows or USUAL_WINDOWS)
        by_own_steps = self.own or self.grid.irregular
        start = self.extent.starts[self.lead] if by_own_steps else self._steps(np.array([self.first]))[0]
        history = self._steps_at(times) + 1 - plan.delay - start  # what each forecast can read
        if (lacking := 1 - history[0 if plan.windows else -1]) > 0:
            self._refuse_short(end - start, lacking)
        # Left to choose, it leaves each forecast as much history as it looks ahead, if one window can have so much.
        return times if plan.windows else times[history >= min(self.reach, history[-1])]

    def _last_window(self) -> int:
        """The steps of the horizon that ends with the table."""
        if steps := plain_steps(self.plan.horizon, self.grid):
            return steps
        end = self.extent.ends[self.lead]
        begins = shifted(self._times(np.array([end])), str(self.plan.horizon), -1)
        return int(end - 1 - self._steps_at(begins - INSTANT)[0])

    def _refuse_short(self, steps: int, lacking: int) -> NoReturn:
        plan = self.plan
        window = f"{plan.horizon:,} steps" if isinstance(plan.horizon, int) else plan.horizon
        window += f" after a gap of {plan.gap:,}" if plan.gap else ""
        if plan.windows and plan.windows > 1:
            asked = f"{plan.windows:,} windows of {window}, {plan.spacing} apart, need"
            remedy = "Ask for fewer windows, a shorter stride or horizon."
        else:
            asked, remedy = f"A window of {window} needs", "Add history, or look less far ahead."
        raise LongcastError(f"{asked} {steps + lacking:,} steps, and the longest series has {steps:,}. {remedy}")

    def _spaced(self, time: pd.Index, direction: int, count: int | None) -> pd.Index:
        """Oldest first: `count` times from this one on, or back; or with None as many as the table holds."""
        spacing = self.plan.spacing
        if stride := plain_steps(spacing, self.grid):
            return self._steps_apart(time, direction * stride, count).sort_values()
        return self._periods_apart(time, str(spacing), direction, count)

    def _steps_apart(self, time: pd.Index, stride: int, count: int | None) -> pd.Index:
        first = self._steps_at(time)[0]
        count = count or int(self.extent.ends[self.lead] - first) // stride + 1
        steps = first + stride * np.arange(_checked(count))
        # A start between two steps keeps its distance from them, since inputs may be issued in between.
        times = self._times(steps)
        later = times + (time[0] - times[0])
        return later.where(self._steps_at(later) == steps, times)

    def _periods_apart(self, time: pd.Index, period: str, direction: int, count: int | None) -> pd.Index:
        """Times that fall on one step count once, as a Friday and its weekend do among business days."""
        usual = (shifted(time, period, 5) - time)[0] / 5
        if 2 * usual <= pd.Timedelta(self.grid.duration, "us"):
            raise LongcastError(f"stride={period!r} is shorter than the table's {self.grid}. Give a longer one.")
        first, last = times_at(self.grid, np.array([self.first, self.last]))
        tried = _checked(count or int((last - time[0]) / usual) + 1)
        while True:
            times = time.append([shifted(time, period, direction * number) for number in range(1, tried + 1)])
            has_left = times.min() < first or times.max() > last
            times = times.sort_values()
            times = times[~pd.Index(self._steps_at(times)).duplicated()]
            if has_left or (count and len(times) >= count):
                return times[::direction][:count][::direction]
            tried *= 2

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

    def _steps_at(self, times: pd.Index) -> np.ndarray:
        return self._steps(last_ticks(self.grid, times))

    def _times(self, steps: np.ndarray) -> pd.Index:
        return times_at(self.grid, self.timeline.ticks(np.full(len(steps), self.lead), steps))

    def _shown(self, tick: int) -> str:
        return show_time(times_at(self.grid, np.array([tick]))[0])


def _checked(count: int) -> int:
    if count > MOST_CUTOFFS:
        raise LongcastError(f"A backtest takes up to {MOST_CUTOFFS:,} cutoffs. Lower windows, or raise stride.")
    return count
