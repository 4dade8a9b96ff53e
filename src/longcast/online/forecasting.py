"""A stream's forecast. Its dates, late series and inputs ahead follow the rules of `predict`, by the same code."""

from dataclasses import replace

import numpy as np

from longcast.data.panel import Panel
from longcast.data.timeline import labels
from longcast.errors import LongcastError
from longcast.ingest.as_of import stated_tick
from longcast.ingest.future import Need, outlook_from
from longcast.ingest.left_out import NO_VALUES, if_any, listed, without_history
from longcast.ingest.starts import Ends
from longcast.ingest.supply import Future, naming_the_future_table
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast
from longcast.online.history import History
from longcast.tables import Table, find_column


def future_of(history: History, table: Table | None) -> Future | None:
    """It must have the known inputs that the stream's rows lack."""
    if table is None:
        return None
    future = Future(table, history.schema.layout, history)
    with naming_the_future_table():
        for name in history.left_to_future:
            find_column(future.frame, name)
    return future


def forecast_from(fitted: Fitted, history: History, future: Future | None, need: Need) -> Forecast:
    schema, targets = history.schema, history.schema.layout.roles.target
    tick = stated_tick(need.as_of, history.timeline)
    ends = _ends(history, future) if tick is None else _ends_by(history, tick, need)

    def panel_of(cutoffs: np.ndarray, ahead: int) -> Panel:
        panel = history.panel(ahead, cutoffs)
        return future.supplied(panel, schema.known) if future and schema.known else panel

    outlook = outlook_from(schema, ends, panel_of, future, need)
    forecast, panel = fitted.predict(outlook.checked(schema, has_future=future is not None)), outlook.panel

    left_out = [outlook.left_out, without_history(panel.timeline, future)]
    if tick is not None:  # by when a series may not have begun
        empty = panel.moments(panel.ends)[0] == 0
        forecast.hide(empty[forecast.origins.series, None])
        left_out.insert(0, listed(panel.timeline, targets, empty.T, NO_VALUES))
    return replace(forecast, omitted=if_any(left_out), history=history.panel)


def only(forecast: Forecast, chosen: list[str]) -> Forecast:
    """With rows for the series of these labels alone, and no word of any others."""
    others = ~forecast.panel.timeline.labels().isin(chosen)
    forecast.hide(others[forecast.origins.series, None, None])
    if forecast.is_whole:
        return forecast
    left_out = forecast.left_out
    return replace(forecast, omitted=left_out[labels(left_out.iloc[:, :-2]).isin(chosen)].reset_index(drop=True))


def _ends(history: History, future: Future | None) -> Ends:
    """With a future table that has all the known inputs, a series ends with its last row, and else its last target."""
    layout = history.schema.layout
    counts = [(track.unread(history.targets), track.end, len(track.values)) for track in history.tracks.values()]
    unread, read, rows = np.array(counts).T
    has_inputs = future is not None and future.has_every_input
    to_last_row = has_inputs and not layout.aggregate  # whose last step may be unfinished
    return Ends(history.timeline, unread, read, rows if to_last_row else read, rows)


def _ends_by(history: History, tick: int, need: Need) -> Ends:
    """With no reading after this tick."""
    ends, timeline = _ends(history, None), history.timeline
    stops, read = timeline.steps_before(tick + 1), ends.read.copy()
    tracks = list(history.tracks.values())
    for series in np.flatnonzero(stops < read).tolist():
        track, stop = tracks[series], int(stops[series])
        if track.is_cut and stop <= need.history:
            raise LongcastError(
                f"The stream no longer holds the rows of {timeline.name(series)} that a forecast at "
                f"as_of={need.as_of!r} reads. Give a later time, or use Forecaster.predict with the whole table."
            )
        read[series] = track.before(stop, history.targets).end if stop > ends.unread[series] else 0
    return ends._replace(read=read, own=read)
