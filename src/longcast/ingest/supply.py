"""A future table, and the known inputs that it supplies to a panel.

It may have fewer id columns than the history, or a static column in their place.
It may hold many issues for one time.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from longcast.data.issues import Issues
from longcast.data.panel import Origins, Panel, in_blocks
from longcast.data.timeline import Timeline, labels, show_time
from longcast.disk import scratch
from longcast.errors import LongcastError
from longcast.ingest.encoding import Encoder
from longcast.ingest.periods import times_at
from longcast.ingest.rows import RepeatedRowsError
from longcast.ingest.source import Layout, Source
from longcast.tables import Table, as_frame, find_column, folded, parse_times


class HasSeries(Protocol):
    """A history that can say which ids and static values its series have: a table, or a stream's."""

    def by_series(self, names: Sequence[str]) -> pd.DataFrame: ...


class Future(Source):
    """With `issued`, each issue is read as a series of its own, so that it is checked as any series is."""

    _follows_a_history = True

    def __init__(self, table: Table, layout: Layout, history: HasSeries | None = None) -> None:
        """Without all the ids, its rows are matched by those that it has, and by static columns of the `history`."""
        with naming_the_future_table():
            frame = as_frame(table, layout.reading)
        columns = set(map(folded, frame.columns))
        self.ids = [name for name in layout.roles.id if folded(name) in columns]
        self.names_series = len(self.ids) == len(layout.roles.id)
        self._groups: pd.DataFrame | None = None  # by series of the history: the values that its rows here have
        static = [name for name in layout.roles.static if folded(name) in columns and name not in self.ids]
        if history and static and not self.names_series:
            self.ids += static
            self._groups = history.by_series(self.ids)

        with naming_the_future_table():
            self.issued = layout.issued and find_column(frame, layout.issued)
            if self.issued:
                frame = frame.assign(**{self.issued: parse_times(frame[self.issued], layout.reading)})
            if self.issued or not self.names_series:
                layout = layout.replace(roles=layout.roles.replace(id=[*self.ids, *filter(None, [self.issued])]))
            try:
                super().__init__(frame, layout)
            except RepeatedRowsError as error:
                raise LongcastError(f"There are several rows for {error.where}. {self._remedy_for_repeats}") from None

    def __str__(self) -> str:
        first, last = map(show_time, self.rows.span)
        issues = f", in {self._issue.max() + 1:,} issues" if self.issued else ""
        return f"The future table runs from {first} to {last}{issues}."

    @property
    def has_every_input(self) -> bool:
        """Whether the history needs no rows ahead. A table of issues may leave some known inputs to those."""
        return not self.issued or all(map(self.has, self.layout.roles.known))

    @property
    def _remedy_for_repeats(self) -> str:
        if not self.names_series:
            remedy = "If they are for different series, add the id or static column that tells them apart."
        else:
            remedy = "Keep one of them."
        by_issue = " If they were issued at different times, name the column that says when with issued= (--issued)."
        return remedy if self.issued else remedy + by_issue

    def steps_known(self, timeline: Timeline, ends: np.ndarray) -> np.ndarray:
        """`[own series]`: its steps up to the latest of another table's `ends`; none, for an issue that came later."""
        series = np.flatnonzero(ends)
        last = times_at(timeline.grid, timeline.ticks(series, ends[series] - 1).max(keepdims=True))
        own = self.rows.timeline
        steps = own.steps_before(own.grid.ticks(last)[0][0] + 1).clip(0)
        return steps * (self._issue < self._issued_by(last)[0])

    def reach(self, timeline: Timeline) -> np.ndarray:
        """`[series]`: the steps of another table up to the last that has a row here; 0 where none has."""
        place = self._owners_of(timeline)
        last = self._ticks_on(timeline, np.arange(len(self.rows.lengths)), self.rows.lengths - 1)
        return np.where(place >= 0, (last[place] - timeline.first) // timeline.grid.stride + 1, 0)

    def first_after(self, timeline: Timeline, tick: int) -> int | None:
        """Its earliest time after this tick of another table's grid."""
        ticks = self._ticks_on(timeline, self.rows.series, self.rows.step)
        return int(ticks[ticks > tick].min()) if (ticks > tick).any() else None

    def supplied(self, panel: Panel, encoders: Sequence[Encoder]) -> Panel:
        """With its `issues`. Where the panel's own inputs are empty, they take the issue that their time had."""
        rows, timeline = self.rows, panel.timeline
        # An issue may revise only some inputs, such as the weather, and leave the rest to the history's own rows.
        columns = [index for index, encoder in enumerate(encoders) if not self.issued or self.has(encoder.name)]
        instants, time = np.unique(rows.timeline.instants(rows.series, rows.step), return_inverse=True)
        cells = self._owners[0][rows.series].astype(np.int64) * len(instants) + time
        count = int(self._issue.max()) + 1
        keys = cells * count + self._issue[rows.series]
        order = np.argsort(keys)
        values = np.empty((len(order), len(columns)), np.float32)
        with naming_the_future_table():
            for place, column in enumerate(columns):
                values[:, place] = encoders[column].encode(self, order)
        if self.issued:  # an empty cell leaves the earlier issue's value standing
            values = pd.DataFrame(values).groupby(cells[order]).ffill().to_numpy(np.float32)

        cell, issued = (scratch.empty((len(panel.known),), np.int64) for _ in range(2))
        issues = Issues(keys[order], values, count, np.array(columns, int), cell, issued, bool(self.issued))
        owners = self._owners_of(timeline)
        for block, series, step in in_blocks(np.diff(panel.offsets)):
            wanted = timeline.instants(series, step)
            time = np.searchsorted(instants, wanted).clip(max=len(instants) - 1)
            found = (instants[time] == wanted) & (owners[series] >= 0)
            cell[block] = np.where(found, owners[series] * len(instants) + time, -1)
            issued[block] = self._issued_by(times_at(timeline.grid, timeline.ticks(series, step))) if self.issued else 1
            own = block.start + np.flatnonzero(found)
            held = panel.known[own]
            panel.known[own] = np.where(np.isnan(held), issues.known_at(panel.known, own, own), held)
        return replace(panel, issues=issues)

    def made_at(self, panel: Panel, origins: Origins, times: pd.Index) -> None:
        """Let forecasts from these origins read all that was issued by these times, which may lie between steps."""
        if panel.issues and self.issued:
            panel.issues.issued[panel.offsets[origins.series] + origins.step] = self._issued_by(times)

    @cached_property
    def _owners(self) -> tuple[np.ndarray, pd.Index]:
        """The number of each own series' ids, whatever its issue; and their labels."""
        return pd.factorize(labels(self.rows.timeline.keys[self.ids]))

    def _owners_of(self, timeline: Timeline) -> np.ndarray:
        """`[series]` of another table: the number of its ids here, or -1."""
        keys = timeline.keys[self.ids] if self._groups is None else self._groups.loc[timeline.labels()]
        return self._owners[1].get_indexer(labels(keys)).astype(np.int64)

    def _ticks_on(self, timeline: Timeline, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        instants = self.rows.timeline.instants(series, steps)
        return timeline.grid.slots_before(instants) if timeline.grid.slots else instants

    @cached_property
    def _issue(self) -> np.ndarray:
        """`[own series]`: the place of its issue in the order of issuing."""
        keys = self.rows.timeline.keys
        return pd.factorize(keys[self.issued], sort=True)[0] if self.issued else np.zeros(len(keys), np.int64)

    def _issued_by(self, times: pd.Index) -> np.ndarray:
        """How many issues had come out at each time. A time without a zone is read on the other's clock."""
        if not self.issued:
            return np.ones(len(times), np.int64)
        issues = pd.Index(self.rows.timeline.keys[self.issued].unique()).sort_values()
        if isinstance(issues, pd.DatetimeIndex) != isinstance(times, pd.DatetimeIndex):
            raise LongcastError(
                f"In the future table, {self.issued!r} and {self.layout.roles.time!r} must both hold dates, or both "
                "integer steps. Convert one."
            )
        if isinstance(issues, pd.DatetimeIndex):
            if (issues.tz is None) != (times.tz is None):
                issues, times = issues.tz_localize(None).sort_values(), times.tz_localize(None)
            return np.searchsorted(issues.as_unit("us").asi8, times.as_unit("us").asi8, side="right")
        return np.searchsorted(issues, times, side="right")


def source_with(table: Table, future: Table | None, layout: Layout) -> Source:
    """The table, which knows its future table. That may hold known inputs that the table lacks."""
    if future is None:
        return Source(table, layout)
    with naming_the_future_table():
        frame = as_frame(future, layout.reading)
    source = Source(table, layout, beside=list(frame.columns))
    source.future = Future(frame, source.layout, source)
    return source


@contextmanager
def naming_the_future_table() -> Iterator[None]:
    try:
        yield
    except LongcastError as error:
        raise LongcastError(f"In the future table: {error}") from None
