"""Where each series' forecast starts: from the table's date, from a stated one, or from the series' own end."""

from typing import NamedTuple, Self

import numpy as np

from longcast.data.problem import MAX_HORIZON
from longcast.data.timeline import Timeline, show_time
from longcast.errors import LongcastError
from longcast.ingest.as_of import AUTO, Shared, shared_date, stated_tick
from longcast.ingest.periods import times_at
from longcast.ingest.source import Source
from longcast.ingest.supply import Future


class Ends(NamedTuple):
    """How far the series of a table or a stream go. Each array is `[series]`, and counts steps."""

    timeline: Timeline
    unread: np.ndarray  # before the first reading
    read: np.ndarray  # up to the last reading, or the last by a stated time; 0 for a series that has none
    own: np.ndarray  # up to the series' own cutoff, which is that reading or else its last row
    rows: np.ndarray  # up to the last row

    @classmethod
    def of(cls, source: Source, tick: int | None, *, to_last_row: bool = False) -> Self:
        """No reading after `tick` counts. `to_last_row` takes the rows after the last reading for history too."""
        timeline = source.rows.timeline
        if tick is None:
            read, own = source.cutoffs(), source.cutoffs(to_last_row=to_last_row)
        else:
            read = own = source.cutoffs(stops=timeline.steps_before(tick + 1).clip(0))
        return cls(timeline, source.spans[0].min(axis=0), read, own, source.rows.lengths)


class Starts(NamedTuple):
    """Each is `[series]`."""

    ends: np.ndarray  # the steps up to the cutoff; 0 for a series that has no reading by then
    late: np.ndarray  # whether its readings stop before those of the others
    ended: np.ndarray  # whether they stop so long before, that it gets no forecast


def starts_of(table: Ends, future: Future | None, as_of: str | Shared, wanted: range, delay: int) -> Starts:
    """The steps `wanted` count from 0 for the first after the cutoff. A series may be late by `delay` steps."""
    if (tick := stated_tick(as_of, table.timeline)) is not None:
        return _from_time(table, str(as_of), tick, delay)
    date = shared_date(table.timeline, table.read, table.own, delay) if as_of == AUTO else as_of
    if isinstance(date, Shared):
        return _from_shared_date(table, None if future is None or future.issued else future, date, wanted, delay)
    none = np.zeros(len(table.own), bool)
    return Starts(table.own, none, none)


def stated_starts(source: Source, as_of: str, tick: int, delay: int) -> Starts:
    """For an `as_of` that is a time, with this tick."""
    return _from_time(Ends.of(source, tick), as_of, tick, delay)


def _from_time(table: Ends, as_of: str, tick: int, delay: int) -> Starts:
    timeline, read, every = table.timeline, table.read, np.arange(len(table.read))
    missed = (tick - timeline.ticks(every, read - 1)) // timeline.grid.stride
    begun = read > 0
    running = begun & (missed <= delay)
    if not running.any():
        span = np.array([timeline.ticks(every, 0 * every).min(), timeline.ticks(every, table.rows - 1).max()])
        first, last = map(show_time, times_at(timeline.grid, span))
        raise LongcastError(
            f"No series has a reading at as_of={as_of!r}, or in the {delay:,} steps before it. The table runs from "
            f"{first} to {last}. Give a time that its readings cover."
        )
    ends = np.where(running, timeline.steps_before(tick + 1), read)
    return Starts(ends, late=missed > missed[begun].min(), ended=begun & ~running)


def _from_shared_date(table: Ends, future: Future | None, date: Shared, wanted: range, delay: int) -> Starts:
    """A future table overrules the date: for all series by naming later steps, and for one by naming its own."""
    timeline = table.timeline
    missed = timeline.steps_before(date.read + 1) - table.read
    late, ended = missed > 0, (missed > delay) & (table.read > 0)
    ends = timeline.steps_before(date.cutoff + 1)
    if future:
        ends = ends + _steps_skipped(future, timeline, date.cutoff, wanted)
    on_date = (table.read > 0) & (table.unread < ends)
    if future and future.names_series:
        named = future.reach(timeline)
        keeps_own = late & (named < ends + wanted.stop) & (named >= table.own + wanted.stop)
        revived = (named > ends + wanted.start) & (missed < MAX_HORIZON)
        on_date, late, ended = on_date & ~keeps_own, late & ~keeps_own, ended & ~keeps_own & ~revived
    return Starts(np.where(on_date & ~ended, ends, table.own), late, ended)


def _steps_skipped(future: Future, timeline: Timeline, cutoff: int, wanted: range) -> int:
    """By how much a future table begins after the first step wanted, if it names a whole horizon from there."""
    if (first := future.first_after(timeline, cutoff)) is None:
        return 0
    skipped = (first - cutoff) // timeline.grid.stride - 1 - wanted.start
    is_whole = (future.reach(timeline) >= timeline.steps_before(cutoff + 1) + skipped + wanted.stop).any()
    return skipped if 0 < skipped < MAX_HORIZON and is_whole else 0
