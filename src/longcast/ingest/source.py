"""A user's table with its rows placed on the grid, whose columns are read and checked on demand."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field

from longcast.data.grid import WEEK, Grid
from longcast.disk import scratch
from longcast.errors import LongcastError, LongcastWarning
from longcast.ingest.aggregate import Aggregate, aggregated, aggregated_grid
from longcast.ingest.frequency import infer_grid, irregular_grid, stated_grid
from longcast.ingest.holidays import check_country
from longcast.ingest.irregular import place_irregular
from longcast.ingest.lone import refuse_lone_time
from longcast.ingest.roles import Roles
from longcast.ingest.rows import RepeatedRowsError, number_series, place
from longcast.ingest.weeks import labelled_by_ends
from longcast.settings import Settings
from longcast.tables import Reading, Table, as_frame, find_column, folded, parse_numbers, parse_times
from longcast.tables.numbers import hundred_percent

if TYPE_CHECKING:
    from longcast.ingest.supply import Future

log = logging.getLogger("longcast")
IRREGULAR = "irregular"
LARGEST = 1e150  # the square of anything larger is infinite


class Layout(Settings):
    """How to read a table. `grid` and the open `roles` are filled in by the first table, and then hold for all."""

    roles: Roles
    reading: Reading = Reading()
    freq: str | int | None = None
    aggregate: Aggregate | None = None
    country: Annotated[str, AfterValidator(check_country)] | None = None
    issued: str | None = None  # the column of a future table that says when each of its rows became known
    grid: Grid | None = None
    percent: dict[str, float] = Field(default={})  # the value of 100%, for each target written as a percentage

    def frame(self, table: Table, beside: Sequence[str] = ()) -> tuple[Self, pd.DataFrame]:
        frame = as_frame(table, self.reading)
        layout = self
        if not self.grid:
            roles = self.roles.matched(frame, beside)
            percent = {name: whole for name in roles.target if (whole := hundred_percent(frame, name))}
            layout = self.replace(roles=roles, percent={} if self.aggregate == "sum" else percent)
        if self.aggregate:
            frame = aggregated(frame, layout.roles, layout.times(frame), self.freq, self.aggregate, self.reading)
        return layout, frame

    def times(self, frame: pd.DataFrame) -> pd.Index:
        name = find_column(frame, str(self.roles.time))
        times = pd.Index(parse_times(frame[name], self.reading), name=self.roles.time)
        refuse_lone_time(times)
        return times

    def grid_for(self, times: pd.Index, series: np.ndarray) -> Grid:
        if self.grid:
            return self.grid.on_clock_of(times)
        if self.freq is None:
            return infer_grid(times, series)
        if self.freq == IRREGULAR:
            return irregular_grid(times, series)
        return (aggregated_grid if self.aggregate else stated_grid)(str(self.freq), times)


class Source:
    """A table that has been read, with each row placed in its series and step."""

    _within: tuple["Source", slice] | None = None  # of a part: the whole, and its rows there
    future: "Future | None" = None  # which supplies known inputs to every panel that is built from this table
    _follows_a_history = False  # whose step then holds, however far apart the rows here lie

    def __init__(self, table: Table, layout: Layout, beside: Sequence[str] = ()) -> None:
        """`beside` are the columns of its future table."""
        layout, self.frame = layout.frame(table, beside)
        self._numbers: dict[str, np.ndarray] = {}
        try:
            self._place(layout)
        except RepeatedRowsError:
            copies = self.frame.astype(
                dict.fromkeys(self.frame.columns[self.frame.dtypes == "object"], str)
            ).duplicated()
            if not 0 < copies.mean() <= 0.5:  # so many are transactions, and not exports that overlap
                raise
            self.frame = self.frame[~copies].reset_index(drop=True)
            self._place(layout)
            warnings.warn(
                f"Rows that are exact copies of others count once ({copies.sum():,} left out, from row "
                f"{copies.argmax() + 1:,}). If each is a transaction, give aggregate='sum' and freq=.",
                LongcastWarning,
                stacklevel=2,
            )
        log.info("%s", self)

    def __str__(self) -> str:
        return str(self.rows)

    def _place(self, layout: Layout) -> None:
        series, keys = number_series(self.frame, layout.roles.id)
        times = layout.times(self.frame)
        grid, stated = layout.grid_for(times, series), layout.freq is not None or self._follows_a_history
        if layout.freq == IRREGULAR:
            self.rows = place_irregular(times, series, keys, grid)
        else:
            self.rows = place(times, series, keys, grid := grid.admitting(times), stated=stated)
        self.layout = layout if layout.grid is grid else layout.replace(grid=grid)
        if not (layout.grid or layout.aggregate) and grid.clock == "days" and grid.stride % WEEK == 0:
            self._label_weeks()

    def _label_weeks(self) -> None:
        layout, timeline = self.layout, self.rows.timeline
        ending = labelled_by_ends(self.rows, layout.country, lambda: self.numbers(layout.roles.target[0]))
        self.layout = layout.replace(grid=timeline.grid.replace(ending=ending))
        self.rows = replace(self.rows, timeline=replace(timeline, grid=timeline.grid.replace(ending=ending)))

    def parts(self) -> Iterator[Self]:
        """Its rows a block at a time, so that nothing as long as the table is made in memory."""
        if len(self.frame) <= scratch.BLOCK:
            yield self
            return
        for block in scratch.blocks(len(self.frame)):
            part = copy(self)
            part.rows, part._numbers, part._within = self.rows.take(block), {}, (self, block)
            yield part

    @property
    def may_close(self) -> bool:
        """Whether absent rows may be a series' closed times. A stated step says that they are only gaps."""
        return self.layout.freq is None and self.rows.gaps > 0

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.frame.columns)

    def column(self, name: str) -> pd.Series:
        column = self.frame[find_column(self.frame, name)]
        return column.iloc[self._within[1]] if self._within else column

    def numbers(self, name: str) -> np.ndarray:
        if name not in self._numbers:
            column = self.column(name)
            if self._within and column.dtype.kind not in "biuf":  # only all of a text shows how it writes numbers
                return self._within[0].numbers(name)[self._within[1]]
            values = parse_numbers(column, self.layout.reading)
            if (infinite := np.abs(values) > LARGEST).any():
                row = int(infinite.argmax())
                raise LongcastError(
                    f"Column {name!r} holds {values[row]} for {self.rows.where(row)}. "
                    "Replace it with a real value, or leave it empty to mark it as missing."
                )
            self._numbers[name] = values
        return self._numbers[name]

    def readings(self, target: str) -> np.ndarray:
        """Its numbers, less those of weight 0: sales during a stock-out say nothing of demand."""
        weight = self.layout.roles.weight
        if weight is None or not self.has(weight):
            return self.numbers(target)
        return np.where(self.numbers(weight) == 0, np.nan, self.numbers(target))

    def cutoffs(self, *, to_last_row: bool = False, stops: np.ndarray | None = None) -> np.ndarray:
        """`[series]`: the step after the last target of any weight, or the last row; 0 if it has no readings.

        With `stops`, no target from that step on counts.
        """
        ends = (self.spans if stops is None else self.target_spans(stops))[1].max(axis=0)
        if to_last_row and not self.layout.aggregate:  # where the last row may be an unfinished step
            return np.where(ends > 0, self.rows.lengths, 0)
        if self.layout.roles.weight is None:
            return ends
        return np.where(ends > 0, self.target_spans(stops, read=Source.numbers)[1].max(axis=0), 0)

    def by_series(self, names: Sequence[str]) -> pd.DataFrame:
        """Each series' first value in these columns, indexed by the series' labels."""
        columns, labels = pd.DataFrame({name: self.column(name).array for name in names}), self.rows.timeline.labels()
        return columns.groupby(self.rows.series).first().reindex(range(len(labels))).set_axis(labels)

    def leaves_to_future(self, name: str) -> bool:
        """Whether only its future table has this input."""
        return self.future is not None and not self.has(name) and self.future.has(name)

    @cached_property
    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """The `target_spans` of the whole table."""
        return self.target_spans()

    def target_spans(
        self, stops: np.ndarray | None = None, read: Callable[["Source", str], np.ndarray] = readings
    ) -> tuple[np.ndarray, np.ndarray]:
        """`[target, series]` twice: the first step with a value, and the step after the last (0 if there is none).

        With `stops`, each series is read only up to that step.
        """
        lengths, targets = self.rows.lengths, self.layout.roles.target
        starts, ends = np.zeros((len(targets), len(lengths)), np.int64), np.tile(lengths, (len(targets), 1))
        for index, name in enumerate(targets):
            if stops is None and not any(np.isnan(read(part, name)).any() for part in self.parts()):
                continue
            starts[index], ends[index] = lengths, 0
            for part in self.parts():
                present = ~np.isnan(read(part, name))
                if stops is not None:
                    present &= part.rows.step < stops[part.rows.series]
                series, step = part.rows.series[present], part.rows.step[present]
                np.minimum.at(starts[index], series, step)
                np.maximum.at(ends[index], series, step + 1)
        return starts, ends

    def extent(self) -> tuple[np.ndarray, np.ndarray]:
        """`[series]` twice: the step by which every target that has values has begun, and the step after the last."""
        starts, ends = self.spans
        return (starts * (ends > 0)).max(axis=0), ends.max(axis=0)

    def between(self, starts: np.ndarray, stops: np.ndarray) -> Iterator[tuple[Self, np.ndarray]]:
        """Each part, and which of its rows lie from step `starts` of their series up to `stops`."""
        for part in self.parts():
            series, step = part.rows.series, part.rows.step
            yield part, np.flatnonzero((step >= starts.take(series)) & (step < stops.take(series)))
