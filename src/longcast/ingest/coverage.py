"""Which steps of an aggregated table its rows do not cover: an unfinished first or last one, and those of an outage."""

import numpy as np
import pandas as pd

from longcast.data.calendar import step_days
from longcast.data.grid import DAY, WEEK, Grid

WHOLE = -1  # stands for the table, among the series
USUAL = 0.9  # the quantile of the other steps' idle edges that an edge must pass
FEWEST_GAPS, FEWEST_STEPS = 30, 3  # for a series to show its own pace
OUTAGE, RARELY = 3, 180 * DAY  # times the longest gap that comes this often
SLIGHT = 0.05  # of a step; an outage that takes less leaves it a reading
YEAR, ABOUT = 365 * DAY, 3 * WEEK


class Coverage:
    """Rows are judged by their own pace, so daily rows, month totals and transactions need no setting."""

    def __init__(self, series: np.ndarray, clock: np.ndarray, ticks: np.ndarray, grid: Grid) -> None:
        """Of each row with a target, in the order of time: its series, its local clock and its step's tick."""
        self.grid, days = grid, pd.unique(clock // DAY)
        used = np.bincount(pd.DatetimeIndex(days.view("M8[D]")).day_of_week, minlength=7) > 0
        self.weekdays = used if len(days) >= 4 * used.sum() and np.median(np.diff(days)) <= 7 else np.ones(7, bool)
        rows = pd.DataFrame({"series": series, "clock": clock, "tick": ticks})
        parts = [rows.assign(series=WHOLE), *[rows] * bool(series.any())]
        self.rows = pd.concat(parts, ignore_index=True).drop_duplicates(["series", "clock"])
        self.rows["open"] = self._open(self.rows["clock"].to_numpy())
        self.rows["gap"] = self.rows.groupby("series")["open"].diff()

    def partial(self, series: np.ndarray, ticks: np.ndarray, *, first: bool, last: bool) -> np.ndarray:
        """Which of these steps are no readings. An unfinished `first` or `last` one counts only if asked for."""
        late, early = self._unfinished()
        parts = [self._in_outages(), *[late] * first, *[early] * last]
        flawed = pd.concat([part[["series", "tick"]] for part in parts])
        everywhere = np.isin(ticks, flawed.loc[flawed["series"] == WHOLE, "tick"])
        return everywhere | pd.MultiIndex.from_arrays([series, ticks]).isin(pd.MultiIndex.from_frame(flawed))

    def _unfinished(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """First steps whose rows begin unusually late; and the table's last, if its rows end unusually early.

        A series that ends while the table goes on has stopped selling, so its last step is a reading.
        """
        steps = self.rows.groupby(["series", "tick"])["open"].agg(["min", "max"]).reset_index()
        begin, end = map(self._open, self._edges(steps["tick"].to_numpy()))
        gaps = self.rows.groupby("series")["gap"]
        slack = gaps.median() / 2 + 3 * (gaps.quantile(0.75) - gaps.quantile(0.25))
        judged = (gaps.count() >= FEWEST_GAPS) & (steps.groupby("series").size() >= FEWEST_STEPS)

        def beyond_usual(idle: pd.Series, edge: str) -> pd.DataFrame:
            others = steps["series"].duplicated(keep=edge)
            usual = idle[others].groupby(steps["series"]).quantile(USUAL, interpolation="higher")
            return steps[~others & (idle > steps["series"].map(usual + slack))]

        late, early = beyond_usual(steps["min"] - begin, "first"), beyond_usual(end - steps["max"], "last")
        return late[late["series"].map(judged) | (late["series"] == WHOLE)], early[early["series"] == WHOLE]

    def _in_outages(self) -> pd.DataFrame:
        """The steps that lie in a silence far longer than any that recurs, unless it comes back every year."""
        rows, groups = self.rows, self.rows.groupby("series")
        rare = 3 + (groups["clock"].transform("max") - groups["clock"].transform("min")) // RARELY
        usual = rows["gap"].where(groups["gap"].rank(method="first", ascending=False) > rare)
        least = np.maximum(OUTAGE * usual.groupby(rows["series"]).transform("max"), self._shortest_outage)
        steady = (groups["gap"].transform("count") >= FEWEST_GAPS) & (
            rows["gap"] > 10 * groups["gap"].transform("mean")
        )
        silences = rows.assign(before=groups["tick"].shift(fill_value=0))
        silences = silences.assign(pace=groups["gap"].transform("median"))[steady & (rows["gap"] > least)]
        pairs = silences.reset_index().merge(silences, on="series")
        yearly = pairs.loc[((pairs["clock_x"] - pairs["clock_y"]).abs() - YEAR).abs() < ABOUT, "index"]
        silences = silences.drop(yearly.unique())

        counts = ((silences["tick"] - silences["before"]) // self.grid.stride + 1).to_numpy(np.int64)
        steps = silences.loc[silences.index.repeat(counts)]
        ticks = (steps["before"] + steps.groupby(level=0).cumcount() * self.grid.stride).to_numpy(np.int64)
        begin, end = map(self._open, self._edges(ticks))
        lost = np.minimum(end, steps["open"]) - np.maximum(begin, steps["open"] - steps["gap"] + steps["pace"])
        return steps.assign(tick=ticks)[lost >= SLIGHT * (end - begin)]

    @property
    def _shortest_outage(self) -> int:
        return WEEK if self.grid.duration >= DAY else DAY

    def _edges(self, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The local clock at which each step begins, and at which it ends."""
        if self.grid.duration < DAY:
            return self.grid.clock_at(ticks), self.grid.clock_at(ticks) + int(self.grid.duration)
        first, end = step_days(self.grid, ticks)
        return first * DAY, end * DAY

    def _open(self, clock: np.ndarray) -> np.ndarray:
        """A clock that stands still on the weekdays that never have a row, so that a weekend is no gap."""
        days = (clock // DAY).view("M8[D]")
        passed = np.busday_count(np.datetime64("1970-01-01"), days, weekmask=self.weekdays)
        return passed * DAY + clock % DAY * np.is_busday(days, weekmask=self.weekdays)
