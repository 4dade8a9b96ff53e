"""Totals, peaks and chances over periods and groups of series, read from sample paths.

Axes: G groups, H steps ahead, N targets, P paths, R rows of the answer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from longcast.data.closures import closed_times
from longcast.model.grouping import Groups, check_names
from longcast.model.periods import Period, as_times
from longcast.model.sampling import Sampler
from longcast.model.under_way import Past, SoFar, UnderWay
from longcast.output.levels import Levels

Columns = dict[str, np.ndarray]
TIMES = ("at", "actual_at")  # columns that a summary gives as steps from the cutoff


class Steps(NamedTuple):
    """The steps of some groups that count, end to end. One that stands for the readings so far may come first."""

    paths: np.ndarray  # [step, P]
    mean: np.ndarray  # [step]
    actual: np.ndarray
    lead: np.ndarray
    row: np.ndarray  # [step] of the answer
    first: np.ndarray  # [R] where each row's steps begin


@dataclass(frozen=True)
class Answers:
    sampler: Sampler
    groups: Groups
    period: Period
    targets: tuple[str, ...]
    mean: np.ndarray  # [O, H, N] NaN where the forecast has no row
    past: Callable[[], Past]
    scored: bool  # whether the panel holds what then happened

    def total(self, quantiles: Levels) -> pd.DataFrame:
        def summary(steps: Steps) -> Columns:
            totals, mean, actual = (_reduced(np.add, x, steps.first) for x in steps[:3])
            return {"actual": actual, **_quantiles(totals, quantiles), "mean": mean}

        return self._table(summary, lambda so_far: so_far.total)

    def peak(self, quantiles: Levels) -> pd.DataFrame:
        def summary(steps: Steps) -> Columns:
            peaks, actual = (_reduced(np.maximum, x, steps.first) for x in (steps.paths, steps.actual))
            wins = np.count_nonzero(steps.paths == peaks[steps.row], axis=1)
            likeliest, real = (np.lexsort((-x, steps.row))[steps.first] for x in (wins, steps.actual))
            columns = {"actual": actual, "actual_at": steps.lead[real], **_quantiles(peaks, quantiles)}
            return columns | {"mean": peaks.mean(1), "at": steps.lead[likeliest]}

        return self._table(summary, lambda so_far: so_far.peak)

    def chance(self, limit: float, sign: int) -> pd.DataFrame:
        """Of a step above the limit; or with a `sign` of -1, below it."""

        def summary(steps: Steps) -> Columns:
            beyond = (sign * x > sign * limit for x in (steps.paths, steps.actual))
            paths, actual = (_reduced(np.logical_or, x, steps.first) for x in beyond)
            return {"actual": actual, "chance": paths.mean(1)}

        return self._table(summary, lambda so_far: so_far.peak, sign)

    def chance_of_total(self, limit: float, sign: int) -> pd.DataFrame:
        def summary(steps: Steps) -> Columns:
            paths, actual = (
                sign * _reduced(np.add, x, steps.first) > sign * limit for x in (steps.paths, steps.actual)
            )
            return {"actual": actual, "chance": paths.mean(1)}

        return self._table(summary, lambda so_far: so_far.total)

    def _table(
        self, summary: Callable[[Steps], Columns], of_past: Callable[[SoFar], np.ndarray], sign: int = 1
    ) -> pd.DataFrame:
        parts = [where | summary(steps) for where, steps in self._steps(of_past, sign)]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        by_name = np.argsort(np.argsort(self.targets))
        order = np.lexsort((columns["group"], by_name[columns["target"]], self.groups.rank[columns["group"]]))
        columns = {name: column[order] for name, column in columns.items()}

        group, start, timeline = columns.pop("group"), columns.pop("start"), self.sampler.panel.timeline
        check_names([*self.groups.keys, timeline.like.name], columns)
        series, cutoff = self.groups.origins.take(group)
        table: dict[str, Any] = {name: column.array.take(group) for name, column in self.groups.keys.items()}
        times = as_times(start, timeline.like) if self.period.offset else timeline.times(series, cutoff + start)
        table |= {timeline.like.name: times, "cutoff": timeline.times(series, cutoff)}
        table["target"] = pd.Index(self.targets).take(columns.pop("target"))
        columns["complete"] = columns.pop("complete")
        table |= {name: timeline.times(series, cutoff + x) if name in TIMES else x for name, x in columns.items()}
        return pd.DataFrame(
            {k: v for k, v in table.items() if self.scored or k not in ("cutoff", "actual", "actual_at")}
        )

    def _steps(self, of_past: Callable[[SoFar], np.ndarray], sign: int) -> Iterator[tuple[Columns, Steps]]:
        """A few groups at a time, after the columns that say which rows of the answer they make."""
        groups, (counted, starts, complete) = self.groups, self._layout
        actual = groups.aligned(self.sampler.panel.after(self.sampler.origins, self.mean.shape[1]))
        if self.scored:  # like is compared with like
            counted = counted & ~np.isnan(actual)
        mean = groups.aligned(self.mean)
        if (in_gap := counted & np.isnan(mean)).any():
            mean[in_gap] = groups.aligned(self.sampler.margins.moments()[0])[in_gap]
        mean, actual = (groups.summed(np.where(counted, x, 0)) for x in (mean, actual))
        used, so_far = (
            groups.summed(counted) > 0,
            UnderWay(self.sampler, groups, self.period, self.mean, self.past).so_far(starts, sign),
        )
        for target, block, sums in self.sampler.sums(groups, counted):
            own = used[block, :, target]
            before = of_past(so_far)[block, target]
            has_past = np.isfinite(before) & (own & (starts[block, :, target] == starts[block, :1, target])).any(1)
            group, lead = np.nonzero(np.column_stack([has_past, own]))
            place = group + block.start, np.maximum(lead - 1, 0), target
            values = [sums[group, place[1]], mean[place], actual[place]]
            for array in values:
                array[lead == 0] = before[has_past].reshape(-1, *[1] * (array.ndim - 1))
            opens = (np.diff(group, prepend=-1) != 0) | (np.diff(starts[place], prepend=0) != 0)
            first, lead = np.flatnonzero(opens), np.where(lead == 0, so_far.lead[place[0], target], lead)
            where = {
                "group": place[0],
                "target": 0 * lead + target,
                "start": starts[place],
                "complete": complete[place],
            }
            steps = Steps(values[0], values[1], values[2], lead, np.cumsum(opens) - 1, first)
            yield {name: column[first] for name, column in where.items()}, steps

    @property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which `[member, H, N]` steps count. Then `[G, H, N]` twice: where each one's period starts, as an instant
        or a lead, and whether the forecast reaches its end.
        """
        groups, shown = self.groups, self.groups.aligned(~np.isnan(self.mean), empty=False)
        leads = np.arange(1, shown.shape[1] + 1)[:, None]
        # Closed times make some horizons reach further than others, and a sum ends with the shortest.
        own_last = np.where(shown.any(1), (leads * shown).max(1), len(leads))
        last = np.minimum.reduceat(own_last, groups.edges[:-1])[:, None]
        shown &= (leads <= last)[groups.group]
        in_sum = groups.summed(shown) > 0
        if not self.period.offset:
            size, count = self.period.steps or len(leads), in_sum.cumsum(1)
            starts = np.maximum.accumulate(leads * (in_sum & ((count - 1) % size == 0)), axis=1)
            return shown, starts, (-(-count // size) * size <= count[:, -1:]) | (self.period.steps is None)

        timeline, origins = self.sampler.panel.timeline, self.sampler.origins
        own = self.period.starts(timeline, groups.origins, np.arange(1, len(leads) + 2))[..., None]
        opening = in_sum.argmax(1)[:, None]
        earliest, after = (np.take_along_axis(own, step, 1) for step in (opening, last))
        starts = np.maximum(own[:, :-1], earliest)
        # The steps of a gap have no rows, but a period that holds them is not whole without them.
        closed = closed_times(self.sampler.panel, origins, self.mean.shape[1])[..., None]
        possible = groups.aligned(~np.isnan(self.sampler.margins.knots[..., 0]) & ~closed, empty=False)
        in_gap = (leads <= opening) & (own[:, :-1] == earliest)
        return shown | (possible & in_gap[groups.group] & shown.any(1, keepdims=True)), starts, starts != after


def _reduced(how: np.ufunc, array: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Along the first axis, from each place of `first` to the next. Runs of one length go several times faster."""
    lengths = np.diff(first, append=len(array))
    if len(first) and (lengths == lengths[0]).all():
        return how.reduce(array.reshape(len(first), -1, *array.shape[1:]), axis=1)
    return how.reduceat(array, first)


def _quantiles(paths: np.ndarray, levels: Levels) -> Columns:
    """Each is the value of some path, so those of counts are whole."""
    ordered, count = np.sort(paths, axis=1), paths.shape[1]
    by_level = {f"q{level}": ordered[:, int(level * count)].copy() for level in levels}
    return {"forecast": ordered[:, count // 2].copy(), **by_level}
