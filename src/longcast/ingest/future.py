"""What a forecast starts from: recent history, the steps ahead that each series wants, and their known inputs."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from longcast.data.closures import FOR_ROWS, closed_times, reach
from longcast.data.panel import Origins, Panel
from longcast.data.problem import MAX_HORIZON
from longcast.errors import LongcastError, LongcastWarning, listing
from longcast.ingest.irregular import IrregularTimeline
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source
from longcast.tables import Table


class Need(NamedTuple):
    """What a model asks of a panel."""

    horizon: int
    history: int = 1  # steps
    steps_ahead: Callable[[int], int] = int  # of known inputs that it reads, in order to forecast so far


class Outlook(NamedTuple):
    """A series' closed times are no steps of its own, so its horizon may reach further along the grid."""

    panel: Panel
    wanted: np.ndarray  # [series, step ahead] which get a row in the forecast; none, for a series without values
    closed: np.ndarray  # [series, step ahead] wanted only because a table names them
    given: np.ndarray  # [series, step ahead] which have a row in the future table, or a closing row

    @property
    def origins(self) -> Origins:
        return self.panel.last_origins.take(self.panel.ends > 0)

    def checked(self, schema: Schema, *, has_future: bool) -> "Outlook":
        """Refused, if a row for the known inputs is absent. An empty cell is only masked."""
        if schema.known and (absent := self.wanted & ~self.given).any():
            timeline, (series, lead) = self.panel.timeline, np.argwhere(absent)[0]
            remedy = "Pass them as future= (--future), or as closing rows with an empty target."
            raise LongcastError(
                f"Known input {schema.known[0].name!r} has no value for {timeline.name(series)} at "
                f"{timeline.when(series, self.panel.ends[series] + lead)}. Known inputs need a row for all "
                f"{self.wanted[series].sum()} steps ahead. {'Add it to the future table.' if has_future else remedy} "
                "Forecaster.future(table) lists the rows to fill."
            )
        return self

    def warn(self, schema: Schema) -> None:
        panel, steps = self.panel, self.wanted.shape[1]
        schema.warn_of_unseen(panel)
        inputs = (panel.ahead(panel.last_origins, steps, column) for column in range(len(schema.known)))
        if empty := [own.name for own, x in zip(schema.known, inputs, strict=True) if np.isnan(x[self.wanted]).any()]:
            message = "Known inputs are empty at some steps ahead, and are masked there as in the history"
            warnings.warn(f"{message}: {listing(empty)}. Fill them in if you know them.", LongcastWarning, stacklevel=4)
        if self.closed.any():
            series, lead = np.argwhere(self.closed)[0]
            warnings.warn(
                f"The forecast is 0 at times at which a series has been closed, such as {panel.timeline.name(series)} "
                f"at {panel.timeline.when(series, panel.ends[series] + lead)}. If the history only lacks those rows, "
                "state freq= (--freq).",
                LongcastWarning,
                stacklevel=4,
            )


def outlook_of(schema: Schema, source: Source, future: Source | None, need: Need, *, to_last_row: bool) -> Outlook:
    """Each series starts from its last target, or from its last row."""
    target_ends, ends = source.spans[1], source.cutoffs(to_last_row=to_last_row)
    history = max(need.history, reach(source.rows.timeline.grid, FOR_ROWS) * source.may_close)
    last_readings = np.where(target_ends > 0, target_ends, ends).min(axis=0) - 1  # which are never cut off
    starts = np.minimum(ends - history, last_readings).clip(0)
    if future and isinstance(timeline := source.rows.timeline, IrregularTimeline):
        source = copy(source)
        source.rows = replace(source.rows, timeline=timeline.continued(future.rows))
    closing = source.rows.lengths - ends
    return looking_ahead(schema, lambda ahead: schema.panel(source, starts, ends, ahead), future, closing, need)


def looking_ahead(
    schema: Schema, panel_with: Callable[[int], Panel], future: Source | None, closing: np.ndarray, need: Need
) -> Outlook:
    """`panel_with` makes the panel with so many steps ahead. Each series has so many `closing` rows of its own."""
    steps = need.horizon
    while True:
        panel = panel_with(ahead := need.steps_ahead(steps))
        given = np.arange(steps) < closing[:, None]
        closed = closed_times(panel, panel.last_origins, steps)
        if panel.absent is not None:
            given &= ~(closed & panel.absent[(panel.offsets[:-1] + panel.ends)[:, None] + np.arange(steps), 0])
        if future:
            given |= _joined(schema, panel, future, ahead)[:, :steps]
        counts = _counts(panel, need.horizon, future)
        own = given | ~closed
        if (own.sum(axis=1) >= counts).all() or steps >= MAX_HORIZON:
            break
        steps = min(2 * steps, MAX_HORIZON)
    wanted = own & (own.cumsum(axis=1) <= counts[:, None])
    used = np.flatnonzero(wanted.any(axis=0)).max(initial=need.horizon - 1) + 1
    return Outlook(panel, wanted[:, :used], (closed & wanted)[:, :used], given[:, :used])


def read_future(schema: Schema, future: Table | None) -> Source | None:
    with naming_the_future_table():
        return None if future is None else Source(future, schema.layout)


@contextmanager
def naming_the_future_table() -> Iterator[None]:
    try:
        yield
    except LongcastError as error:
        raise LongcastError(f"In the future table: {error}") from None


def _counts(panel: Panel, horizon: int, future: Source | None) -> np.ndarray:
    """`[series]`: the horizon; or, where the user has named fewer irregular times than that, their count."""
    counts = horizon * (panel.ends > 0)
    if not isinstance(timeline := panel.timeline, IrregularTimeline):
        return counts
    named = np.clip(timeline.bounds[:, 1] + 1 - timeline.first - panel.ends, 0, counts)
    if future and (unnamed := (named == 0) & (counts > 0)).any():
        raise LongcastError(
            f"The future table has no time after the last row of {timeline.name(int(unnamed.argmax()))}. "
            "Add the times to forecast, or leave that series out."
        )
    return np.where(named > 0, named, counts)


def _joined(schema: Schema, panel: Panel, future: Source, ahead: int) -> np.ndarray:
    """Copy the future table's inputs into the panel by id and time. `[series, ahead]`: which steps had a row."""
    timeline, rows, found = panel.timeline, future.rows, np.zeros((len(panel.ends), ahead), bool)
    series, lead = np.indices(found.shape).reshape(2, -1)
    step = panel.ends[series] + lead
    theirs = timeline.labels().get_indexer(rows.timeline.labels())[rows.series]
    offered = pd.MultiIndex.from_arrays([theirs, rows.timeline.instants(rows.series, rows.step)])
    match = pd.MultiIndex.from_arrays([series, timeline.instants(series, step)]).get_indexer(offered)
    used = np.flatnonzero(match >= 0)
    with naming_the_future_table():
        for column, encoder in enumerate(schema.known):
            panel.known[(panel.offsets[series] + step)[match[used]], column] = encoder.encode(future, used)
    found.flat[match[used]] = True
    return found
