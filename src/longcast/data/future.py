"""The panel that a forecast starts from: recent history, followed by the known inputs of the steps ahead."""

import numpy as np
import pandas as pd

from longcast.data.panel import Panel, spread_out
from longcast.data.rows import Timeline
from longcast.data.schema import Schema
from longcast.data.source import Source
from longcast.errors import LongcastError
from longcast.tables import Table


def forecast_panel(
    schema: Schema, source: Source, future: Table | None, lookback: int, horizon: int, reach: int
) -> Panel:
    """Known inputs are needed for `horizon` steps, and used for up to `reach` where they are given."""
    _, target_ends = source.target_spans()
    if not target_ends.all():
        target, series = np.argwhere(target_ends == 0)[0]
        raise LongcastError(
            f"Column {schema.layout.roles.target[target]!r} has no value for {source.rows.timeline.name(series)}, "
            "so there is nothing to forecast from. Add at least one value, or leave that series out."
        )
    ends = target_ends.max(axis=0) if future is None else source.rows.lengths
    starts = np.clip(ends - lookback, 0, target_ends.min(axis=0) - 1)  # never cut off a target's last reading
    panel = schema.panel(source, starts, ends, ahead=reach)
    if schema.known:
        series, lead = spread_out(np.full(len(ends), reach))
        step = panel.ends[series] + lead
        ahead = panel.offsets[series] + step
        if future is not None:
            panel.known[ahead, : len(schema.known)] = _future_inputs(schema, future, panel.timeline, series, step)
        if (missing := np.isnan(panel.known[ahead]) & (lead < horizon)[:, None]).any():
            row, column = np.argwhere(missing)[0]
            remedy = (
                "Add it to the future table."
                if future is not None
                else ("Pass them as future= (--future), or as closing rows with an empty target.")
            )
            raise LongcastError(
                f"Known input {schema.known[column].name!r} has no value for {panel.timeline.name(series[row])} at "
                f"{panel.timeline.when(series[row], step[row])}. Known inputs are needed for all {horizon} steps "
                f"ahead. {remedy} Forecaster.future(table) lists the rows to fill."
            )
    elif future is not None:
        raise LongcastError("future= (--future) was given, but the model has no known inputs. Name them with known=.")
    return panel


def _future_inputs(
    schema: Schema, table: Table, timeline: Timeline, series: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """`[len(series), input]`: the future table's values at these steps, joined by id and time. Other rows are idle."""
    try:
        future = Source(table, schema.layout)
        rows = future.rows
        theirs = timeline.labels().get_indexer(rows.timeline.labels())[rows.series]
        offered = pd.MultiIndex.from_arrays([theirs, rows.timeline.instants(rows.series, rows.step)])
        match = pd.MultiIndex.from_arrays([series, timeline.instants(series, step)]).get_indexer(offered)
        used = np.flatnonzero(match >= 0)
        values = np.full((len(series), len(schema.known)), np.nan, np.float32)
        values[match[used]] = np.stack([encoder.encode(future, used) for encoder in schema.known], axis=1)
    except LongcastError as error:
        raise LongcastError(f"In the future table: {error}") from None
    return values
