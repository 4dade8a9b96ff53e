"""The series that get no forecast, and why."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.timeline import Timeline, labels, series_name
from longcast.errors import LongcastError, LongcastWarning
from longcast.ingest.supply import Future

NO_VALUES = "it has no values"
NO_HISTORY = "it has no history, and no static inputs like those of series that do"
NO_WINDOW = "it has no recent reading at any cutoff"
ENDED = "it ended long before the others"
NO_INPUTS = "it is late, and has no rows for its known inputs ahead"


def listed(timeline: Timeline, targets: Sequence[str], which: np.ndarray, reason: str) -> pd.DataFrame:
    """The ids, `target` and `reason` wherever `[target, series]` is true."""
    series, target = np.nonzero(which.T)
    rest = pd.DataFrame({"target": pd.Index(targets).take(target), "reason": reason})
    return pd.concat([timeline.take(series).keys, rest], axis=1)


def without_history(timeline: Timeline, future: Future | None) -> pd.DataFrame | None:
    """The series that only the future table has."""
    if future is None or not future.names_series:
        return None
    theirs, targets = (
        replace(future.rows.timeline, keys=future.rows.timeline.keys[future.ids]),
        future.layout.roles.target,
    )
    new = ~theirs.labels().isin(timeline.labels()) & ~theirs.labels().duplicated()  # each issue repeats the ids
    return listed(theirs, targets, np.tile(new, (len(targets), 1)), NO_HISTORY)


def besides(left_out: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    """Those that are not in this timeline."""
    return left_out[~labels(left_out.iloc[:, :-2]).isin(timeline.labels())].reset_index(drop=True)


def together(parts: Sequence[pd.DataFrame | None]) -> pd.DataFrame:
    """Each series and target once, with the first reason given. At least one part must be a table."""
    tables = [part for part in parts if part is not None]
    whole = pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
    return whole.drop_duplicates(whole.columns[:-1], ignore_index=True)


def if_any(parts: Sequence[pd.DataFrame | None]) -> pd.DataFrame | None:
    """`together`; or None if no part is a table, as for a whole forecast."""
    return together(parts) if any(part is not None for part in parts) else None


def in_both(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Those that both leave out."""
    return one[labels(one.iloc[:, :-1]).isin(labels(other.iloc[:, :-1]))].reset_index(drop=True)


def announce(left_out: pd.DataFrame, *, alone: bool) -> None:
    """One warning for them all; or an error, if they are `alone` and so nothing was forecast."""
    if left_out.empty:
        return
    keys, (target, reason) = left_out.iloc[:, :-2], left_out.iloc[0, -2:]
    first = f"{target!r} of {series_name(keys, 0)}, because {reason}"
    if reason in (NO_WINDOW, ENDED):
        remedy = "See left_out. If the series have dates of their own, give as_of='own'."
    else:
        remedy = "See left_out, or add history."
    if alone:
        raise LongcastError(f"There is nothing to forecast: not {first}. Add history, or check target= and the table.")
    more = f", nor for {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
    warnings.warn(f"There is no forecast for {first}{more}. {remedy}", LongcastWarning, stacklevel=4)
