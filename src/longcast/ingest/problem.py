"""Describing a table's training data to a model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from longcast.data.grid import DAY
from longcast.data.panel import Panel
from longcast.data.problem import Centre, Problem
from longcast.data.seasons import find_seasons
from longcast.ingest.holidays import named_holidays
from longcast.ingest.schema import Schema

MOST_COMPARED = 2**22  # steps
STEADY = 1.4  # the most that one stretch may vary over another; tuned


def problem_of(
    schema: Schema,
    panel: Panel,
    train_ends: np.ndarray,
    *,
    horizon: int,
    gap: int = 0,
    levels: Sequence[float],
    lookback: int | None,
    seasons: Sequence[int],
    centre: Centre,
) -> Problem:
    """Its lookback is the stated one. `ModelConfig.with_lookback` chooses any other."""
    seasons = seasons or find_seasons(panel, train_ends)
    grid = panel.timeline.grid
    count, mean, deviation = panel.moments(train_ends)
    return Problem(
        horizon=horizon,
        gap=gap,
        lookback=lookback or 1,
        lookback_is_set=lookback is not None,
        levels=levels,
        seasons=seasons,
        cycles=schema.cycles,
        markers=len(schema.markers),
        flags=[column for column, encoder in enumerate(schema.known) if encoder.is_flag],
        irregular=grid.irregular,
        step_days=0 if grid.clock == "steps" else grid.duration / DAY,
        holidays=named_holidays(schema.calendar) if schema.calendar else {},
        centre=centre,
        known=[encoder.slots for encoder in schema.known] + [0] * (len(schema.known_names) - len(schema.known)),
        observed=[encoder.slots for encoder in schema.observed],
        static=[encoder.slots for encoder in schema.static],
        deviation=_typical(deviation),
        variation=_typical(deviation / np.maximum(np.abs(mean), deviation + 1e-300)),
        # An input adds so many units, which is easier to learn if the unit does not change with each window.
        one_scale=bool(schema.known_names) and _steady(panel, train_ends),
        values=int(count.sum()),
        longest=int(train_ends.max()),
    )


def _steady(panel: Panel, ends: np.ndarray) -> bool:
    """Whether every eighth of every long series varies about as much. Growth or unlike series rule that out."""
    series = np.flatnonzero(ends >= 64)
    some = series[:: len(series) // 32 + 1].tolist()
    parts = [part for s in some for part in np.array_split(panel.history(s, ends[s]), 8)]
    eighths = [pd.DataFrame(part[-MOST_COMPARED:]).std() for part in parts]
    small, large = pd.DataFrame(eighths).quantile([0.1, 0.9]).to_numpy() if eighths else (0, np.inf)
    return bool(np.all(large <= STEADY * small))


def _typical(values: np.ndarray) -> list[float]:
    return [float(np.median(column[column > 0])) if column.any() else 0.0 for column in values.T]
