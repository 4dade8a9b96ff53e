"""Every series of a table, stored once: flat arrays with one row a step, and the offset at which each series starts."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from longcast.data.issues import Issues
from longcast.data.timeline import Timeline
from longcast.disk import scratch

INPUT_ROLES = ("known", "observed", "static")
MAX_TARGETS = 10_000
UNKNOWN = 0  # the code of a category that training never saw
COMMONEST = 1  # the code of the category that it saw most
Moments = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Panel:
    """NaN marks whatever is missing, a gap included. Inputs are encoded; targets keep the user's units."""

    timeline: Timeline
    offsets: np.ndarray  # [series + 1]
    ends: np.ndarray  # [series] steps of history; any rows after them hold known inputs only
    targets: np.ndarray  # [row, target] in float64, so that a small wave on a large level survives
    known: np.ndarray  # [row, input]
    observed: np.ndarray  # [row, input]
    static: np.ndarray  # [series, input]
    calendar: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # [row or date, cycle or marker]
    to_calendar: np.ndarray | None = None  # [series] where series share their dates: from a row's number to its date's
    weights: np.ndarray | None = None  # [row]
    absent: np.ndarray | None = None  # [row, 1] the steps that had no row in the table, where those may be closed times
    issues: Issues | None = None  # of a future table; a forecast then reads its known inputs with `known_at`
    _moments: dict[bytes, Moments] = field(default_factory=dict, init=False)

    @classmethod
    def bare(cls, timeline: Timeline, ends: np.ndarray, targets: np.ndarray) -> Self:
        """With no inputs, which is enough for a forecast's table and picture."""
        nothing, static = (np.empty((len(rows), 0), np.float32) for rows in (targets, ends))
        return cls(timeline, np.append(0, np.cumsum(ends)), ends, targets, nothing, nothing, static)

    def by_row(self, by_date: np.ndarray) -> np.ndarray:
        """`[row, column]`, from an array that is laid out as the calendar is."""
        if self.to_calendar is None:
            return by_date
        array = scratch.empty((self.offsets[-1], by_date.shape[1]), by_date.dtype)
        for rows, series, step in in_blocks(np.diff(self.offsets)):
            array[rows] = by_date[(self.offsets[series] + self.to_calendar[series]) + step]
        return array

    def moments(self, ends: np.ndarray) -> Moments:
        """`[series, target]` thrice: the count, mean and standard deviation of the first `ends` steps."""
        if (key := ends.tobytes()) not in self._moments:
            count, total, squares = np.zeros((3, self.targets.shape[1], len(ends)))
            for target, series, values in self._readings(ends):
                np.add.at(count[target], series, 1.0)
                np.add.at(total[target], series, values)
            mean = total / np.maximum(count, 1)
            for target, series, values in self._readings(ends):
                np.add.at(squares[target], series, (values - mean[target, series]) ** 2)
            deviation = np.sqrt(squares / np.maximum(count, 1))
            deviation[deviation <= 1e-11 * np.abs(mean)] = 0  # that is rounding in a constant
            self._moments[key] = count.T.copy(), mean.T.copy(), deviation.T.copy()
        return self._moments[key]

    def _readings(self, ends: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        for _, series, step in in_blocks(ends):
            rows = self.offsets[series] + step
            for target, column in enumerate(self.targets.T):
                seen = ~np.isnan(values := column[rows])
                yield (target, series, values) if seen.all() else (target, series[seen], values[seen])

    def series_at(self, rows: np.ndarray) -> np.ndarray:
        """The series that each of these rows belongs to."""
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def history(self, series: int, end: int) -> np.ndarray:
        """`[step, target]`: the first `end` steps of one series."""
        return self.targets[self.offsets[series] : self.offsets[series] + end]

    def excerpt(self, origins: "Origins", lookback: int, horizon: int) -> Self:
        """A panel with a series of equal length for each window, so that each can be edited apart from the others."""
        steps = origins.step[:, None] + np.arange(1 - lookback, horizon + 1)
        outside = ((steps < 0) | (steps >= np.diff(self.offsets)[origins.series, None])).ravel()
        rows = np.where(outside, 0, (self.offsets[origins.series, None] + steps).ravel())
        arrays = {name: getattr(self, name)[rows] for name in ("targets", "known", "observed")}
        if self.issues:
            ahead = rows.reshape(steps.shape)[:, lookback:]
            arrays["known"].reshape(*steps.shape, self.known.shape[1])[:, lookback:] = self.known_at(ahead, origins)
        dates = rows if self.to_calendar is None else rows + self.to_calendar[origins.series].repeat(steps.shape[1])
        arrays["calendar"] = self.calendar.take(dates, axis=0, mode="clip")
        for array in arrays.values():
            array[outside] = np.nan
        targets = arrays["targets"].reshape(*steps.shape, -1)
        for window, target in np.argwhere(np.isnan(targets[:, :lookback]).all(axis=1)):
            targets[window, 0, target] = self.latest(origins.series[window], origins.step[window], target)
        return replace(
            self,
            timeline=self.timeline.take(origins.series).starting_at(steps[:, 0]),
            offsets=np.arange(len(steps) + 1) * (lookback + horizon),
            ends=np.full(len(steps), lookback),
            static=self.static[origins.series],
            to_calendar=None,
            weights=None,
            absent=None,
            issues=None,
            **arrays,
        )

    def after(self, origins: "Origins", horizon: int, column: np.ndarray | None = None) -> np.ndarray:
        """`[origin, step ahead, target]`: the targets, or another `[row, 1]` column, and NaN past a series' end."""
        steps = origins.step[:, None] + np.arange(1, horizon + 1)
        rows = self.offsets[origins.series, None] + steps
        values = (self.targets if column is None else column).take(rows, axis=0, mode="clip")
        return np.where((steps < self.ends[origins.series, None])[..., None], values, np.nan)

    def before(self, origins: "Origins", width: int, column: np.ndarray | None = None) -> np.ndarray:
        """`[origin, width, target]`: likewise the steps up to each origin, and NaN before a series' start."""
        steps = origins.step[:, None] + np.arange(1 - width, 1)
        rows = self.offsets[origins.series, None] + steps
        values = (self.targets if column is None else column).take(rows, axis=0, mode="clip")
        return np.where((steps >= 0)[..., None], values, np.nan)

    def ahead(self, origins: "Origins", horizon: int, column: int) -> np.ndarray:
        """`[origin, step ahead]`: one known input, and NaN past a series' last row."""
        rows = (self.offsets[origins.series] + origins.step)[:, None] + np.arange(1, horizon + 1)
        inside = rows < self.offsets[origins.series + 1, None]
        known = self.known_at(rows * inside, origins)[..., column] if self.issues else self.known[rows * inside, column]
        return np.where(inside, known, np.float32("nan"))

    def known_at(self, rows: np.ndarray, origins: "Origins") -> np.ndarray:
        """`[origin, step, input]`: the known inputs in these `[origin, step]` rows, as they stood at each origin."""
        if self.issues is None:
            return self.known[rows]
        return self.issues.known_at(self.known, rows, (self.offsets[origins.series] + origins.step)[:, None])

    def silence(self, origins: "Origins") -> np.ndarray:
        """`[origin]`: the steps since the last reading of any target; 0 where there has been none."""
        starts = self.offsets[origins.series]
        rows = starts + origins.step
        if not (silent := np.isnan(self.targets[rows]).all(axis=1)).any():
            return np.zeros(len(rows), np.int64)
        before_holes = [np.array([-1])]
        for block in scratch.blocks(len(self.targets), self.targets.shape[1]):
            empty = np.isnan(self.targets[block.start : block.stop + 1]).all(axis=1)
            before_holes.append(block.start + np.flatnonzero(~empty[:-1] & empty[1:]))
        edges = np.concatenate(before_holes)
        last = edges[np.searchsorted(edges, rows) - 1]
        return np.where(silent & (last >= starts), rows - last, 0)

    def latest(self, series: int, step: int, target: int) -> float:
        """The last reading up to this step, which stands in for a window that has none."""
        earlier = self.history(series, step + 1)[:, target]
        earlier = earlier[~np.isnan(earlier)]
        return earlier[-1] if len(earlier) else 0.0

    @property
    def last_origins(self) -> "Origins":
        return Origins(np.arange(len(self.ends)), self.ends - 1)


class Origins(NamedTuple):
    """Where forecasts start from: a series, and the last step of it that the forecast may read."""

    series: np.ndarray
    step: np.ndarray

    @classmethod
    def among(cls, first: np.ndarray, counts: np.ndarray, most: int) -> Self:
        """Up to `most` of the `counts` steps of each series that start at `first`. In order, and always the same."""
        total = np.cumsum(counts)
        drawn = np.sort(np.random.default_rng(0).choice(total[-1], min(most, total[-1]), replace=False))
        series = np.searchsorted(total, drawn, side="right")
        return cls(series, (first + counts - total)[series] + drawn)

    def take(self, which: slice | list[int] | np.ndarray) -> "Origins":
        return Origins(self.series[which], self.step[which])


def spread_out(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each element's run, and its place in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def in_blocks(lengths: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """`spread_out` a block at a time, each after its place in the whole."""
    edges = np.append(0, np.cumsum(lengths))
    for block in scratch.blocks(edges[-1]):
        first, last = np.searchsorted(edges, [block.start, block.stop - 1], side="right") - 1
        counts = np.diff(edges[first : last + 2].clip(block.start, block.stop))
        starts = edges[first : last + 1].repeat(counts)
        yield block, np.arange(first, last + 1).repeat(counts), np.arange(block.start, block.stop) - starts
