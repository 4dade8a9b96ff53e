"""The one date from which a table's series are forecast, and which of them have ended by then."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator

from longcast.data.grid import DAY, Grid
from longcast.data.timeline import Timeline
from longcast.ingest.periods import last_ticks, moment, times_of

AUTO, OWN = "auto", "own"
# Undated steps often count from each series' own start, so more must end together to be taken for one date.
MOST, MOST_IF_UNDATED = 0.5, 0.75
MANY, OUTSTANDING = 0.2, 5  # a smaller share will do, if it is so many times that of any other date
LATE_SHORT_STEPS, LATE_LONG_STEPS, LATE_TIME = 14, 4, 2 * DAY


def _as_of(value: Any) -> str:
    try:
        return value if isinstance(value, str) and value in (AUTO, OWN) else moment(value)
    except ValueError:
        raise ValueError(f"as_of={value!r} is not 'auto', 'own' or a time such as '2024-06-30 10:00'.") from None


AsOf = Annotated[str, BeforeValidator(_as_of)]


class Shared(NamedTuple):
    """The ticks at which most series have their last reading, and their last row."""

    read: int
    cutoff: int


def stated_tick(as_of: object, timeline: Timeline) -> int | None:
    """Of an `as_of` that is a time."""
    if not isinstance(as_of, str) or as_of in (AUTO, OWN):
        return None
    return int(last_ticks(timeline.grid, times_of([as_of], timeline, "as_of"))[0])


def longest_delay(grid: Grid, reach: int) -> int:
    """The steps by which a series may be late, for a model that forecasts so far. Any later, and it has ended."""
    if grid.duration > DAY:
        return max(reach, LATE_LONG_STEPS)
    return max(reach, LATE_SHORT_STEPS, min(math.ceil(LATE_TIME / (grid.duration or DAY)), 10 * max(reach, 24)))


def shared_end(timeline: Timeline, ends: np.ndarray, delay: int) -> int | None:
    """The tick at which most series end, unless others go on for more than `delay` steps after it."""
    series = np.flatnonzero(ends > 0)
    if not len(series):
        return None
    ticks, counts = np.unique(timeline.ticks(series, ends[series] - 1), return_counts=True)
    running = counts * (ticks >= ticks[-1] - delay * timeline.grid.stride)
    best = int(running.argmax())
    share, share_running = counts[best] / len(series), running.sum() / len(series)
    if timeline.grid.clock == "steps":
        together = share >= MOST_IF_UNDATED or (share > MOST and share_running >= MOST_IF_UNDATED)
    else:
        most_of_those_running = share_running >= MOST and share > MOST * share_running and counts[best] > 1
        stands_out = share >= MANY and counts[best] >= OUTSTANDING * np.delete(counts, best).max(initial=0)
        together = most_of_those_running or stands_out
    return int(ticks[best]) if together else None


def shared_date(timeline: Timeline, read: np.ndarray, ends: np.ndarray, delay: int) -> Shared | str:
    """From each series' steps up to its last reading, and up to its last row; or `OWN`, if they share no date."""
    if timeline.grid.irregular or (tick := shared_end(timeline, read, delay)) is None:
        return OWN
    last_row = tick if np.array_equal(read, ends) else shared_end(timeline, ends, delay)
    return Shared(tick, tick if last_row is None else max(tick, last_row))
