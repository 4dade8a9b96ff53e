"""A time that lies far from all the others is a typo, and would move the forecast to its own year."""

import numpy as np
import pandas as pd

from longcast.data.grid import DAY, distinct, local_clock
from longcast.data.timeline import show_time
from longcast.errors import LongcastError

MOST_ROWS, FEWEST_OTHERS = 2, 10
APART = 10  # times the longest gap among the others
NEARLY_A_YEAR, MANY_STEPS = 300 * DAY, 500  # after a shorter silence, readings may simply have resumed


def refuse_lone_time(times: pd.Index) -> None:
    if len(times) <= FEWEST_OTHERS:
        return
    ticks = times.asi8 if isinstance(times, pd.DatetimeIndex) else times.to_numpy()
    if min(np.count_nonzero(ticks == edge) for edge in (ticks.min(), ticks.max())) > MOST_ROWS:
        return
    if (steps := np.diff(ticks)).min() > 0 and steps.max() // APART < steps.min():  # in order, and with no long gap
        return
    ordered = distinct(times).sort_values()
    dated = isinstance(ordered, pd.DatetimeIndex)
    gaps = np.diff((local_clock(ordered) if dated else ordered.to_numpy()).astype(float))
    if len(gaps) < FEWEST_OTHERS + MOST_ROWS:
        return
    inner = gaps[MOST_ROWS:-MOST_ROWS]
    long = min(max(inner.sum(), MANY_STEPS * np.median(inner)), NEARLY_A_YEAR if dated else np.inf)
    far = gaps > max(APART * inner.max(), long)
    for place in np.flatnonzero(far):
        at_end = place >= MOST_ROWS
        lone, nearest = (place + 1, place) if at_end else (place, place + 1)
        if (times >= ordered[lone] if at_end else times <= ordered[lone]).sum() <= MOST_ROWS:
            raise LongcastError(
                f"Column {times.name!r} holds {show_time(ordered[lone])} in row "
                f"{(times == ordered[lone]).argmax() + 1:,}, far from all the rest, which "
                f"{'end' if at_end else 'begin'} at {show_time(ordered[nearest])}. "
                "Correct the mistyped time, or delete the row."
            )
