"""What a forecast starts from: recent history, the steps ahead that each series wants, and their known inputs."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from longcast.data.closures import FOR_ROWS, closed_times, reach
from longcast.data.panel import Origins, Panel
from longcast.data.problem import MAX_HORIZON
from longcast.data.timeline import Timeline
from longcast.errors import LongcastError, LongcastWarning, listing
from longcast.ingest.as_of import AUTO, Shared, longest_delay, stated_tick
from longcast.ingest.irregular import IrregularTimeline
from longcast.ingest.left_out import ENDED, NO_INPUTS, listed, together
from longcast.ingest.periods import most_steps, steps_in, times_of
from longcast.ingest.schema import Schema
from longcast.ingest.source import Layout, Source
from longcast.ingest.starts import Ends, starts_of
from longcast.ingest.supply import Future


class Need(NamedTuple):
    """What a model asks of a panel."""

    horizon: int | str  # steps, or a period
    history: int = 1  # steps
    steps_ahead: Callable[[int], int] = int  # of known inputs that it reads, in order to forecast so far
    gap: int = 0
    as_of: str | Shared = AUTO
    reach: int = 0  # the steps from a cutoff to the end of the model's own horizon


class Outlook(NamedTuple):
    """A series' closed times are no steps of its own, so its horizon may reach further along the grid."""

    panel: Panel  # whose `ends` are the cutoffs
    wanted: np.ndarray  # [series, step ahead] which get a row in the forecast; none, for a series that is left out
    closed: np.ndarray  # [series, step ahead] wanted only because a table names them
    given: np.ndarray  # [series, step ahead] which have a row in the future table, or a closing row
    left_out: pd.DataFrame | None = None  # the series that have readings, and yet get no forecast
    fresh: bool = True  # whether observed inputs after the cutoff have happened, and so may be read

    @property
    def origins(self) -> Origins:
        return self.panel.last_origins.take(np.flatnonzero(self.wanted.any(axis=1)))

    def without(self, series: np.ndarray, targets: Sequence[str], reason: str) -> "Outlook":
        """With the series for which this is true left out."""
        if not (series := series & self.wanted.any(axis=1)).any():
            return self
        more = listed(self.panel.timeline, targets, np.tile(series, (len(targets), 1)), reason)
        kept = ~series[:, None]
        return self._replace(
            wanted=self.wanted & kept, closed=self.closed & kept, left_out=together([self.left_out, more])
        )

    def checked(self, schema: Schema, *, has_future: bool) -> "Outlook":
        """Refused, if a row for the known inputs is absent. An empty cell is only masked."""
        check_issued(schema.layout, has_future=has_future)
        if schema.known and (absent := self.wanted & ~self.given).any():
            timeline, (series, lead) = self.panel.timeline, np.argwhere(absent)[0]
            if schema.layout.issued:
                _refuse_unissued(timeline, series, self.panel.ends[series] - 1, lead + 1)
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


def outlook_of(schema: Schema, source: Source, need: Need, *, to_last_row: bool) -> Outlook:
    """A series' own end is its last target, or its last row."""
    future, timeline = source.future, source.rows.timeline
    table = Ends.of(source, stated_tick(need.as_of, timeline), to_last_row=to_last_row)
    history = max(need.history, reach(timeline.grid, FOR_ROWS) * source.may_close)
    if future and future.names_series and isinstance(timeline, IrregularTimeline):
        source = copy(source)
        source.rows = replace(source.rows, timeline=timeline.continued(future.rows))

    def panel_of(ends: np.ndarray, ahead: int) -> Panel:
        target_ends = (source.spans if (source.spans[1] <= ends).all() else source.target_spans(ends))[1]
        last_readings = np.where(target_ends > 0, target_ends, ends).min(axis=0) - 1  # which are never cut off
        return schema.panel(source, np.minimum(target_ends.max(axis=0) - history, last_readings).clip(0), ends, ahead)

    return outlook_from(schema, table, panel_of, future, need)


def outlook_from(
    schema: Schema, table: Ends, panel_of: Callable[[np.ndarray, int], Panel], future: Future | None, need: Need
) -> Outlook:
    """For a table or a stream. `panel_of` makes its panel up to each series' cutoff, with so many steps ahead."""
    grid, targets = table.timeline.grid, schema.layout.roles.target
    wanted = range(need.gap, need.gap + most_steps(need.horizon, grid))
    ends, late, ended = starts_of(table, future, need.as_of, wanted, longest_delay(grid, need.reach))
    is_stated = stated_tick(need.as_of, table.timeline) is not None

    def panel_with(ahead: int) -> Panel:
        panel = panel_of(ends, ahead)
        if future and is_stated:
            time = times_of([str(need.as_of)], panel.timeline, "as_of")
            future.made_at(panel, panel.last_origins.take(ends > 0), time)
        return panel

    outlook = looking_ahead(schema, panel_with, future, table.rows - ends, need)
    outlook = outlook._replace(fresh=not is_stated).without(ended, targets, ENDED)
    supplied = (outlook.wanted & outlook.given).any(axis=1)
    if schema.known and supplied.any():  # or else the inputs are missing for all, which is the user's to hear of
        outlook = outlook.without(late & ~supplied, targets, NO_INPUTS)
    return outlook


def looking_ahead(
    schema: Schema, panel_with: Callable[[int], Panel], future: Future | None, closing: np.ndarray, need: Need
) -> Outlook:
    """`panel_with` makes the panel with so many steps ahead. Each series has so many `closing` rows of its own."""
    assert schema.layout.grid
    steps = least = need.gap + most_steps(need.horizon, schema.layout.grid)
    while True:
        panel = panel_with(ahead := need.steps_ahead(steps))
        rows = (panel.offsets[:-1] + panel.ends)[:, None] + np.arange(ahead)
        given = np.arange(steps) < closing[:, None]
        closed = closed_times(panel, panel.last_origins, steps)
        if panel.absent is not None:
            given &= ~(closed & panel.absent[rows[:, :steps], 0])
        if future:
            panel, found = _settled(panel if panel.issues else future.supplied(panel, schema.known), rows)
            given = found[:, :steps] | (given & (not future.issued))
        counts = _counts(panel, need, future)
        own = (given | ~closed) & (np.arange(steps) >= need.gap)
        # A period is a stretch of time, however many of its steps are closed.
        place = np.arange(1, steps + 1) - need.gap if isinstance(need.horizon, str) else own.cumsum(axis=1)
        if (place[..., -1] >= counts).all() or steps >= MAX_HORIZON:
            break
        steps = min(2 * steps, MAX_HORIZON)
    wanted = own & (place <= counts[:, None])
    least = need.gap + 1 if isinstance(need.horizon, str) else least
    used = np.flatnonzero(wanted.any(axis=0)).max(initial=least - 1) + 1
    return Outlook(panel, wanted[:, :used], (closed & wanted)[:, :used], given[:, :used])


def check_issued(layout: Layout, *, has_future: bool) -> None:
    if layout.issued and not has_future:
        raise LongcastError(
            f"issued={layout.issued!r} names a column of the future table. Pass that table as future= (--future), "
            "with every issue, past ones too."
        )


def check_all_issued(panel: Panel, origins: Origins, wanted: np.ndarray) -> None:
    """Each `[origin, step ahead]` that is wanted, and has a reading to be scored by, needs an issue."""
    if not (panel.issues and panel.issues.dated):
        return
    rows = (panel.offsets[origins.series] + origins.step)[:, None]
    scored = wanted & ~np.isnan(panel.after(origins, wanted.shape[1])).all(axis=-1)
    if (absent := scored & (panel.issues.latest(rows + np.arange(1, wanted.shape[1] + 1), rows) < 0)).any():
        origin, lead = np.argwhere(absent)[0]
        _refuse_unissued(panel.timeline, origins.series[origin], origins.step[origin], lead + 1)


def _refuse_unissued(timeline: Timeline, series: int, origin: int, lead: int) -> NoReturn:
    raise LongcastError(
        f"The future table has no issue for {timeline.name(series)} at {timeline.when(series, origin + lead)} that had "
        f"come out by the cutoff, {timeline.when(series, origin)}. Add the issues of that time, choose a later cutoff, "
        "or shorten the gap or the horizon."
    )


def _settled(panel: Panel, rows: np.ndarray) -> tuple[Panel, np.ndarray]:
    """With these `[series, step]` rows ahead as its last origins know them; and which the future table has."""
    assert panel.issues
    origins = Origins(panel.last_origins.series, np.maximum(panel.ends - 1, 0))
    found = panel.issues.latest(rows, (panel.offsets[:-1] + origins.step)[:, None]) >= 0
    panel.known[rows] = panel.known_at(rows, origins)
    return replace(panel, issues=None), found


def _counts(panel: Panel, need: Need, future: Future | None) -> np.ndarray:
    """`[series]`: the horizon's steps; or, where the user has named fewer irregular times than that, their count."""
    first = panel.timeline.ticks(np.arange(len(panel.ends)), panel.ends + need.gap)
    counts = steps_in(need.horizon, panel.timeline.grid, first) * (panel.ends > 0)
    if not isinstance(timeline := panel.timeline, IrregularTimeline):
        return counts
    named = np.clip(timeline.bounds[:, 1] + 1 - timeline.first - panel.ends - need.gap, 0, counts)
    if future and (unnamed := (named == 0) & (counts > 0)).any():
        raise LongcastError(
            f"The future table has no time after the last row of {timeline.name(int(unnamed.argmax()))}. "
            "Add the times to forecast, or leave that series out."
        )
    return np.where(named > 0, named, counts)
