"""One of a forecast's answers, asked for by settings and not by a call, as the command line does."""

import warnings
from typing import TYPE_CHECKING, Annotated, Self

import pandas as pd
from pydantic import Field, PositiveInt, model_validator

from longcast.ingest.roles import Names
from longcast.ingest.rows import number_series
from longcast.ingest.source import Layout
from longcast.model.grouping import columns_named
from longcast.model.periods import Over, Period
from longcast.settings import Settings
from longcast.tables import Table

if TYPE_CHECKING:
    from longcast.model.forecast import Forecast

CLASHES = (
    *(("total", "peak"), ("total", "over"), ("peak", "over"), ("above", "below"), ("peak", "below")),
    *(("paths", other) for other in ("total", "peak", "over", "by", "above", "below", "all_levels")),
    *(("all_levels", other) for other in ("peak", "by", "above", "below")),
)


class Question(Settings):
    """With a limit it asks for a chance: that of the `total`, or else of some step in each period."""

    total: Over | None = None
    peak: Over | None = None
    over: Over | None = None
    by: Names | None = None
    above: float | None = None
    below: float | None = None
    paths: PositiveInt | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    all_levels: bool | None = None

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        for pair in CLASHES:
            if self._asked.issuperset(pair):
                one, other = (f"--{name.replace('_', '-')}" for name in pair)
                raise ValueError(f"{one} and {other} ask for different tables. Leave one of them out.")
        if self.over is not None and not self.is_chance:
            raise ValueError("--over is the period of a chance. Add --above or --below, or use --total or --peak.")
        Period.of(self._period)
        return self

    def __bool__(self) -> bool:
        return bool(self._asked)

    @property
    def is_chance(self) -> bool:
        return self.above is not None or self.below is not None

    def check(self, layout: Layout, table: Table | None = None) -> None:
        """Refuse now what `answer` would refuse after the training. The `table` shows how long a step is."""
        columns_named(self.by or (), layout.roles.id + layout.roles.static, "by")
        if Period.of(self._period, layout.grid).offset and not layout.grid and table is not None:
            with warnings.catch_warnings(action="ignore"):  # the fit gives them
                layout, frame = layout.frame(table, beside=layout.roles.known)
                Period.of(self._period, layout.grid_for(layout.times(frame), number_series(frame, layout.roles.id)[0]))

    def answer(self, forecast: "Forecast") -> pd.DataFrame:
        if self.paths:
            return forecast.paths(self.paths, self.seed)
        if self.is_chance:
            over = self._period if self._asked & {"total", "peak", "over"} else None
            return forecast.chance(self.above, self.below, over, self.by, total=self.total is not None)
        if self.all_levels:
            return forecast.all_levels(self._period)
        return (forecast.total if self.peak is None else forecast.peak)(self._period, self.by)

    @property
    def _period(self) -> Over:
        return next((over for over in (self.total, self.peak, self.over) if over is not None), 1)

    @property
    def _asked(self) -> set[str]:
        return {name for name, value in self if value is not None and value is not False and name != "seed"}
