"""Where training data ends and validation begins."""

from datetime import date, datetime

import numpy as np

from longcast.data.timeline import Timeline
from longcast.errors import LongcastError
from longcast.ingest.periods import INSTANT, last_ticks, times_of

Validation = int | str | datetime | date | None
SHARE, MOST_HORIZONS = 0.1, 60


def split_targets(
    timeline: Timeline, starts: np.ndarray, ends: np.ndarray, validation: Validation, horizon: int, horizons: int = 1
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`[series]` thrice, from `[target, series]` spans: where its targets start, where training ends, and they end.

    By default, at least so many `horizons` are held out if the series can spare them.
    """
    ends = ends.max(axis=0)
    starts = np.minimum(starts.min(axis=0), ends)
    return starts, _train_ends(timeline, starts, ends, validation, horizon, horizons), ends


def _train_ends(
    timeline: Timeline, starts: np.ndarray, ends: np.ndarray, validation: Validation, horizon: int, horizons: int
) -> np.ndarray:
    """`[series]`: the steps of each series that training may use. Targets from there to `ends` are validation."""
    lengths = np.maximum(ends - starts, 0)
    if validation is None:
        share = SHARE * np.median(lengths[lengths > 0])
        held = int(np.clip(share, horizons * horizon, MOST_HORIZONS * max(horizon, 24)))
        held = min(held, lengths.max() // 4 or 1, max(lengths.max() - horizon - 1, 0))
        return ends - np.minimum(held, lengths // 2)
    if isinstance(validation, int):
        kept = np.maximum(ends - validation, 0)
    else:
        kept = np.clip(timeline.steps_before(_tick(timeline, validation)), 0, ends)
        if (kept == ends).all():
            raise LongcastError(f"validation={str(validation)!r} is after the last target. Give an earlier date.")
    if (kept <= starts).all():
        raise LongcastError(
            f"validation={validation} leaves nothing to train on: the longest series has {lengths.max():,} steps. "
            "Hold out less."
        )
    return kept


def _tick(timeline: Timeline, validation: str | date) -> int:
    """A tick after every step before this date, and at or before every other."""
    if timeline.grid.clock == "steps":
        raise LongcastError("This table counts time in integers, so validation must be a number of steps, not a date.")
    return int(last_ticks(timeline.grid, times_of([str(validation)], timeline, "validation") - INSTANT)[0]) + 1
