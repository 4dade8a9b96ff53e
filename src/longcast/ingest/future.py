"""The panel that a forecast starts from: recent history, followed by the known inputs of the steps ahead."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.panel import Panel, spread_out
from longcast.data.timeline import Timeline
from longcast.errors import LongcastError, LongcastWarning, listing
from longcast.ingest.irregular import IrregularTimeline
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source
from longcast.tables import Table


def forecast_panel(
    schema: Schema, source: Source, future: Table | None, lookback: int, horizon: int, steps_ahead: int
) -> Panel:
    """Known inputs are needed for `horizon` steps, and used for up to `steps_ahead` where they are given."""
    _, target_ends = source.target_spans()
    ends = target_ends.max(axis=0)
    if future is not None:
        ends = np.where(ends > 0, source.rows.lengths, 0)
    last_readings = np.where(target_ends > 0, target_ends, ends).min(axis=0) - 1  # which are never cut off
    starts = np.minimum(ends - lookback, last_readings).clip(0)
    ahead_of = read_future(schema, future)
    if ahead_of and isinstance(timeline := source.rows.timeline, IrregularTimeline):
        source = copy(source)
        source.rows = replace(source.rows, timeline=timeline.continued(ahead_of.rows))
    panel = schema.panel(source, starts, ends, ahead=steps_ahead)
    return completed(schema, panel, ahead_of, source.rows.lengths - ends, horizon, steps_ahead)


def read_future(schema: Schema, future: Table | None) -> Source | None:
    with _naming_the_future_table():
        return None if future is None else Source(future, schema.layout)


def completed(
    schema: Schema, panel: Panel, ahead_of: Source | None, closing: np.ndarray, horizon: int, steps_ahead: int
) -> Panel:
    """The panel, with the future table's inputs in the steps ahead. Each series has so many `closing` rows itself."""
    wanted = steps_wanted(panel, horizon) * (panel.ends > 0)
    if ahead_of and panel.timeline.grid.irregular and (unnamed := (_named(panel, 1) == 0) & (wanted > 0)).any():
        raise LongcastError(
            f"The future table has no time after the last row of {panel.timeline.name(int(unnamed.argmax()))}. "
            "Add the times to forecast, or leave that series out."
        )
    if not schema.known:
        return panel
    series, lead = spread_out(np.full(len(panel.ends), steps_ahead))
    step = panel.ends[series] + lead
    ahead, given, needed = panel.offsets[series] + step, lead < closing[series], lead < wanted[series]
    if ahead_of:
        rows, places = _matches(ahead_of, panel.timeline, series, step)
        with _naming_the_future_table():
            for column, encoder in enumerate(schema.known):
                panel.known[ahead[places], column] = encoder.encode(ahead_of, rows)
        given[places] = True
    if (absent := needed & ~given).any():
        place = absent.argmax()
        remedy = (
            "Add its row to the future table."
            if ahead_of
            else "Pass them as future= (--future), or as closing rows with an empty target."
        )
        raise LongcastError(
            f"Known input {schema.known[0].name!r} has no value for {panel.timeline.name(series[place])} at "
            f"{panel.timeline.when(series[place], step[place])}. Known inputs need a row for all {horizon} steps "
            f"ahead. {remedy} Forecaster.future(table) lists the rows to fill."
        )
    return panel


def warn_of_empty_inputs(schema: Schema, panel: Panel, horizon: int) -> None:
    series, lead = spread_out(steps_wanted(panel, horizon) * (panel.ends > 0) * bool(schema.known))
    empty = np.isnan(panel.known[panel.offsets[series] + panel.ends[series] + lead]).any(axis=0)
    if names := [encoder.name for encoder, own in zip(schema.known, empty, strict=False) if own]:
        warnings.warn(
            f"Known inputs are empty at some steps ahead, and are masked there as in the history: {listing(names)}. "
            "Fill them in if you know them.",
            LongcastWarning,
            stacklevel=4,
        )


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


def _matches(future: Source, timeline: Timeline, series: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The future table's rows that lie at these steps by id and time, and the place of each among them."""
    rows = future.rows
    theirs = timeline.labels().get_indexer(rows.timeline.labels())[rows.series]
    offered = pd.MultiIndex.from_arrays([theirs, rows.timeline.instants(rows.series, rows.step)])
    match = pd.MultiIndex.from_arrays([series, timeline.instants(series, step)]).get_indexer(offered)
    used = np.flatnonzero(match >= 0)
    return used, match[used]
