"""Where each series' forecast starts: from the table's date, from a stated one, or from the series' own end."""

from typing import NamedTuple

import numpy as np

from longcast.data.problem import MAX_HORIZON
from longcast.data.timeline import show_time
from longcast.errors import LongcastError
from longcast.ingest.as_of import AUTO, Shared, shared_date, stated_tick
from longcast.ingest.source import Source


class Starts(NamedTuple):
    """Each is `[series]`."""

    ends: np.ndarray  # the steps up to the cutoff; 0 for a series that has no reading by then
    late: np.ndarray  # whether its readings stop before those of the others
    ended: np.ndarray  # whether they stop so long before, that it gets no forecast


def starts_of(source: Source, as_of: str | Shared, gap: int, horizon: int, delay: int, *, to_last_row: bool) -> Starts:
    """A series may be late by `delay` steps. `to_last_row` counts the rows after the last reading as history too."""
    timeline = source.rows.timeline
    if (tick := stated_tick(as_of, timeline)) is not None:
        return stated_starts(source, str(as_of), tick, delay)
    read, own = source.cutoffs(), source.cutoffs(to_last_row=to_last_row)
    date = shared_date(timeline, read, own, delay) if as_of == AUTO else as_of
    if not isinstance(date, Shared):
        return Starts(own, own < 0, own < 0)

    missed = timeline.steps_before(date.read + 1) - read
    ends, late, ended = timeline.steps_before(date.cutoff + 1), missed > 0, (missed > delay) & (read > 0)
    keeps_own = np.zeros(len(ends), bool)
    if (future := source.future) and not future.issued:
        reach, stride = future.reach(timeline), timeline.grid.stride
        first = future.first_after(timeline, date.cutoff)
        wait = 0 if first is None else (first - date.cutoff) // stride - 1 - gap
        if 0 < wait < MAX_HORIZON and (reach >= ends + wait + gap + horizon).any():  # it names later steps
            ends = ends + wait
        if future.names_series:
            keeps_own = late & (reach < ends + gap + horizon) & (reach >= own + gap + horizon)
            ended &= ~keeps_own & ~((reach > ends + gap) & (missed < MAX_HORIZON))
    begun = (read > 0) & (source.spans[0].min(axis=0) < ends)
    return Starts(np.where(begun & ~ended & ~keeps_own, ends, own), late & ~keeps_own, ended)


def stated_starts(source: Source, as_of: str, tick: int, delay: int) -> Starts:
    """For an `as_of` that is a time, with this tick."""
    timeline = source.rows.timeline
    ends = timeline.steps_before(tick + 1).clip(0)
    read = source.cutoffs(stops=ends)
    missed = (tick - timeline.ticks(np.arange(len(read)), read - 1)) // timeline.grid.stride
    ended = (read > 0) & (missed > delay)
    if not ((read > 0) & ~ended).any():
        first, last = map(show_time, source.rows.span)
        raise LongcastError(
            f"No series has a reading at as_of={as_of!r}, or in the {delay:,} steps before it. The table runs from "
            f"{first} to {last}. Give a time that its readings cover."
        )
    return Starts(np.where((read > 0) & ~ended, ends, read), missed > missed[read > 0].min(), ended)
