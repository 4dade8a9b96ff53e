"""The series that get no forecast, and why."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from longcast.data.timeline import Timeline, labels, series_name
from longcast.errors import LongcastError, LongcastWarning
from longcast.ingest.source import Source

NO_VALUES = "it has no values"
NO_HISTORY = "it has no history, and no static inputs like those of series that do"
TOO_SHORT = "it has no more steps than the horizon"


def listed(timeline: Timeline, targets: Sequence[str], which: np.ndarray, reason: str) -> pd.DataFrame:
    """The ids, `target` and `reason` wherever `[target, series]` is true."""
    series, target = np.nonzero(which.T)
    rest = pd.DataFrame({"target": pd.Index(targets).take(target), "reason": reason})
    return pd.concat([timeline.take(series).keys, rest], axis=1)


def without_history(timeline: Timeline, future: Source | None) -> pd.DataFrame | None:
    """The series that only the future table has."""
    if future is None:
        return None
    theirs, targets = future.rows.timeline, future.layout.roles.target
    return listed(theirs, targets, np.tile(~theirs.labels().isin(timeline.labels()), (len(targets), 1)), NO_HISTORY)


def besides(left_out: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    """Those that are not in this timeline."""
    return left_out[~labels(left_out.iloc[:, :-2]).isin(timeline.labels())].reset_index(drop=True)


def together(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def announce(left_out: pd.DataFrame, *, alone: bool) -> None:
    """One warning for them all; or an error, if they are `alone` and so nothing was forecast."""
    if left_out.empty:
        return
    keys, (target, reason) = left_out.iloc[:, :-2], left_out.iloc[0, -2:]
    first = f"{target!r} of {series_name(keys, 0)}, because {reason}"
    if alone:
        raise LongcastError(f"There is nothing to forecast: not {first}. Add history, or check target= and the table.")
    more = f", nor for {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
    warnings.warn(
        f"There is no forecast for {first}{more}. See left_out, or add history.", LongcastWarning, stacklevel=4
    )
