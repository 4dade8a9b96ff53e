"""Refusing a request that is small itself, but asks for more work or a larger answer than the server gives."""

import math
from dataclasses import dataclass

import pandas as pd

from longcast.data.grid import Grid
from longcast.data.timeline import joined
from longcast.ingest.periods import most_steps
from longcast.model.fitted import Fitted
from longcast.model.periods import Over, Period
from longcast.online.stream import Stream
from longcast.serve.bodies import Ahead, Records
from longcast.serve.limits import Refused
from longcast.tables import find_column

MOST_HORIZONS = 10  # times the model's own
MOST_ROWS, MOST_VALUES = 2_000_000, 20_000_000  # of one table in an answer
MOST_PERIOD_STEPS = 1_000_000


@dataclass(frozen=True)
class Sizes:
    fitted: Fitted
    most_series: int

    def check_series(self, rows: Records, stream: Stream | None = None) -> int:
        """How many series these rows make, together with those of the stream."""
        names = [find_column(pd.DataFrame(rows[:1]), name) for name in self.fitted.schema.layout.roles.id]
        labels = {joined(row.get(name) for name in names) for row in rows}
        series = len(labels) if stream is None else len(stream) + sum(name not in stream.labels for name in labels)
        if series > self.most_series:
            raise Refused(413, f"That makes {series:,} series, and this server takes {self.most_series:,}. Send fewer.")
        return series

    def check_answer(self, series: int, asked: Ahead) -> None:
        problem, grid = self.fitted.problem, self.fitted.schema.layout.grid
        assert grid
        _check_period("horizon", asked.horizon, grid)
        steps = problem.horizon if asked.horizon is None else problem.gap + most_steps(asked.horizon, grid)
        if steps > MOST_HORIZONS * problem.horizon:
            raise Refused(413, f"horizon may be {MOST_HORIZONS} times the model's. Shorten it, or fit a longer one.")

        rows, levels = series * steps * problem.targets, len(asked.quantiles or self.fitted.request.quantiles)
        _check_table("forecast", rows, levels)
        for name, question in asked.questions.items():
            copies = getattr(question, "count", 1)
            _check_table(name, rows * copies, len(getattr(question, "quantiles", None) or ()))
            _check_period(f"{name}.over", getattr(question, "over", None), grid)


def _check_period(name: str, over: Over | None, grid: Grid) -> None:
    period = Period() if over is None else Period.of(over)
    steps = period.steps or period.length / (grid.duration or math.inf)
    if steps > MOST_PERIOD_STEPS:
        raise Refused(413, f"{name} is longer than {MOST_PERIOD_STEPS:,} steps. Shorten it.")


def _check_table(name: str, rows: int, levels: int) -> None:
    if rows > MOST_ROWS or rows * levels > MOST_VALUES:
        raise Refused(
            413,
            f"{name} may take {MOST_ROWS:,} rows and {MOST_VALUES:,} quantiles in all, and this one would take "
            f"{rows:,} rows. Ask for fewer series, steps, paths or levels.",
        )
