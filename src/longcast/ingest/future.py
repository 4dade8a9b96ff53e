"""The panel that a forecast starts from: recent history, followed by the known inputs of the steps ahead."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.panel import Panel, spread_out
from longcast.data.timeline import Timeline
from longcast.errors import LongcastError
from longcast.ingest.irregular import IrregularTimeline
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source
from longcast.tables import Table


def forecast_panel(
    schema: Schema, source: Source, future: Table | None, lookback: int, horizon: int, steps_ahead: int
) -> Panel:
    """Known inputs are needed for `horizon` steps, and used for up to `steps_ahead` where they are given."""
    _, target_ends = source.target_spans()
    if not target_ends.all():
        target, series = np.argwhere(target_ends == 0)[0]
        raise LongcastError(
            f"Column {schema.layout.roles.target[target]!r} has no value for {source.rows.timeline.name(series)}, "
            "so there is nothing to forecast from. Add at least one value, or leave that series out."
        )
    ends = target_ends.max(axis=0) if future is None else source.rows.lengths
    starts = np.clip(ends - lookback, 0, target_ends.min(axis=0) - 1)  # never cut off a target's last reading
    ahead_of = read_future(schema, future)
    if ahead_of and isinstance(timeline := source.rows.timeline, IrregularTimeline):
        source = copy(source)
        source.rows = replace(source.rows, timeline=timeline.continued(ahead_of.rows))
    return completed(schema, schema.panel(source, starts, ends, ahead=steps_ahead), ahead_of, horizon, steps_ahead)


def read_future(schema: Schema, future: Table | None) -> Source | None:
    with _naming_the_future_table():
        return None if future is None else Source(future, schema.layout)


def completed(schema: Schema, panel: Panel, ahead_of: Source | None, horizon: int, steps_ahead: int) -> Panel:
    """The panel, with the future table's inputs in the `steps_ahead` rows that follow each series' history."""
    wanted = steps_wanted(panel, horizon)
    if ahead_of and panel.timeline.grid.irregular and not (named := _named(panel, 1)).all():
        raise LongcastError(
            f"The future table has no time after the last row of {panel.timeline.name(int(named.argmin()))}. "
            "Add the times to forecast, or leave that series out."
        )
    if schema.known:
        series, lead = spread_out(np.full(len(panel.ends), steps_ahead))
        step = panel.ends[series] + lead
        ahead = panel.offsets[series] + step
        if ahead_of:
            with _naming_the_future_table():
                panel.known[ahead, : len(schema.known)] = _future_inputs(schema, ahead_of, panel.timeline, series, step)
        if (missing := np.isnan(panel.known[ahead]) & (lead < wanted[series])[:, None]).any():
            row, column = np.argwhere(missing)[0]
            remedy = (
                "Add it to the future table."
                if ahead_of
                else ("Pass them as future= (--future), or as closing rows with an empty target.")
            )
            raise LongcastError(
                f"Known input {schema.known[column].name!r} has no value for {panel.timeline.name(series[row])} at "
                f"{panel.timeline.when(series[row], step[row])}. Known inputs are needed for all {horizon} steps "
                f"ahead. {remedy} Forecaster.future(table) lists the rows to fill."
            )
    elif ahead_of and not panel.timeline.grid.irregular:
        raise LongcastError("future= (--future) was given, but the model has no known inputs. Name them with known=.")
    return panel


def steps_wanted(panel: Panel, horizon: int) -> np.ndarray:
    """`[series]`: the horizon; or, where the user has named fewer irregular times than that, their count."""
    named = _named(panel, horizon)
    return np.where(named > 0, named, horizon)


def _named(panel: Panel, most: int) -> np.ndarray:
    if not isinstance(timeline := panel.timeline, IrregularTimeline):
        return np.zeros_like(panel.ends)
    return np.clip(timeline.bounds[:, 1] + 1 - timeline.first - panel.ends, 0, most)


@contextmanager
def _naming_the_future_table() -> Iterator[None]:
    try:
        yield
    except LongcastError as error:
        raise LongcastError(f"In the future table: {error}") from None


def _future_inputs(
    schema: Schema, future: Source, timeline: Timeline, series: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """`[len(series), input]`: the future table's values at these steps, joined by id and time. Other rows are idle."""
    rows = future.rows
    theirs = timeline.labels().get_indexer(rows.timeline.labels())[rows.series]
    offered = pd.MultiIndex.from_arrays([theirs, rows.timeline.instants(rows.series, rows.step)])
    match = pd.MultiIndex.from_arrays([series, timeline.instants(series, step)]).get_indexer(offered)
    used = np.flatnonzero(match >= 0)
    values = np.full((len(series), len(schema.known)), np.nan, np.float32)
    values[match[used]] = np.stack([encoder.encode(future, used) for encoder in schema.known], axis=1)
    return values
