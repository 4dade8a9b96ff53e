"""A user's table with its rows placed on the grid, whose columns are read and checked on demand."""

import logging
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator

from longcast.data.aggregate import Aggregate, aggregated
from longcast.data.frequency import infer_grid, irregular_grid, stated_grid
from longcast.data.grid import Grid
from longcast.data.holidays import check_country
from longcast.data.irregular import place_irregular
from longcast.data.roles import Roles
from longcast.data.rows import number_series, place
from longcast.errors import LongcastError
from longcast.settings import Settings
from longcast.tables import Reading, Table, as_frame, find_column, parse_numbers, parse_times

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
    grid: Grid | None = None

    def frame(self, table: Table) -> tuple[Self, pd.DataFrame]:
        frame = as_frame(table, self.reading)
        layout = self if self.grid else self.replace(roles=self.roles.matched(frame))
        if self.aggregate:
            frame = aggregated(frame, layout.roles, layout.times(frame), self.freq, self.aggregate, self.reading)
        return layout, frame

    def times(self, frame: pd.DataFrame) -> pd.Index:
        name = find_column(frame, str(self.roles.time))
        return pd.Index(parse_times(frame[name], self.reading), name=self.roles.time)


class Source:
    def __init__(self, table: Table, layout: Layout) -> None:
        layout, self.frame = layout.frame(table)
        series, keys = number_series(self.frame, layout.roles.id)
        times = layout.times(self.frame)
        stated = layout.freq is not None
        if layout.freq == IRREGULAR:
            grid = layout.grid or irregular_grid(times, series)
            self.rows = place_irregular(times, series, keys, grid)
        else:
            grid = layout.grid or (stated_grid(str(layout.freq), times) if stated else infer_grid(times, series))
            self.rows = place(times, series, keys, grid := grid.admitting(times), stated=stated)
        self.layout = layout if layout.grid is grid else layout.replace(grid=grid)
        self._numbers: dict[str, np.ndarray] = {}
        log.info("%s", self.rows)

    def column(self, name: str) -> pd.Series:
        return self.frame[find_column(self.frame, name)]

    def numbers(self, name: str) -> np.ndarray:
        if name not in self._numbers:
            values = parse_numbers(self.column(name), self.layout.reading)
            if (infinite := np.abs(values) > LARGEST).any():
                row = int(infinite.argmax())
                raise LongcastError(
                    f"Column {name!r} holds {values[row]} for {self.rows.where(row)}. "
                    "Replace it with a real value, or leave it empty to mark it as missing."
                )
            self._numbers[name] = values
        return self._numbers[name]

    def target_spans(self, stops: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """`[target, series]` twice: the first step with a value, and the step after the last (0 if there is none).

        With `stops`, each series is read only up to that step.
        """
        rows, targets = self.rows, self.layout.roles.target
        starts, ends = np.zeros((len(targets), len(rows.lengths)), np.int64), np.tile(rows.lengths, (len(targets), 1))
        for index, name in enumerate(targets):
            present = ~np.isnan(self.numbers(name))
            if stops is not None:
                present &= rows.step < stops[rows.series]
            if not present.all():
                starts[index], ends[index] = rows.lengths, 0
                np.minimum.at(starts[index], rows.series[present], rows.step[present])
                np.maximum.at(ends[index], rows.series[present], rows.step[present] + 1)
        return starts, ends
