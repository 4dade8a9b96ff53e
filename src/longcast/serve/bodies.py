"""What the requests hold, and a made-up example of each that works for the loaded model."""

from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from longcast.data.problem import Horizon
from longcast.ingest.encoding import Category, Encoder
from longcast.model.fitted import Fitted
from longcast.tables import records

MOST_CELLS, EXAMPLE_ROWS = 20_000_000, 8
Text = Annotated[str, Field(max_length=1000)]
Cell = Annotated[int, Field(strict=True, gt=-(2**63), lt=2**63)] | float | bool | Text | None
Records = list[dict[Text, Cell]]


def _a_table(rows: Records) -> Records:
    if len(rows) * len({name for row in rows for name in row}) > MOST_CELLS:
        raise ValueError(f"The rows would make more than {MOST_CELLS:,} cells. Give them all the same few columns.")
    return rows


Rows = Annotated[Records, Field(min_length=1, description="A table: one object a row."), AfterValidator(_a_table)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Ahead(Body):
    future: Rows | None = None
    horizon: Horizon | None = None


class ForecastBody(Ahead):
    history: Rows


class ExplainBody(Body):
    history: Rows
    future: Rows | None = None
    show: Literal["importance", "effects", "attention", "selection", "gates", "head_gates"] = "importance"


class StartBody(Body):
    history: Rows
    adapt: bool = False
    threshold: float = 1.5


class UpdateBody(Body):
    rows: Rows


class StreamForecastBody(Ahead):
    series: list[Cell | list[Cell]] | None = None


def examples(fitted: Fitted) -> dict[type[Body], dict[str, Any]]:
    schema, roles, grid = fitted.schema, fitted.schema.layout.roles, fitted.schema.layout.grid
    assert grid
    start = pd.Index([0]) if grid.clock == "steps" else pd.DatetimeIndex(["2024-01-01"], tz=grid.zone).as_unit("ns")
    steps = np.arange(EXAMPLE_ROWS + fitted.problem.horizon * bool(schema.known))

    def usual(encoder: Encoder) -> object:
        return (
            next(iter(encoder.values), "") if isinstance(encoder, Category) else encoder.off or round(encoder.mean, 3)
        )

    table = pd.DataFrame(
        {
            str(roles.time): grid.times(grid.ticks(start)[0] + steps * grid.stride, start),
            **dict.fromkeys(roles.id, "example"),
            **dict.fromkeys(roles.target, 10.0 + steps % 3),
            **{encoder.name: usual(encoder) for encoder in (*schema.known, *schema.observed, *schema.static)},
        }
    )
    history = records(table[:EXAMPLE_ROWS])
    future = {"future": records(table[EXAMPLE_ROWS:][[roles.time, *roles.id, *roles.known]])} if schema.known else {}
    return {
        ForecastBody: {"history": history, **future},
        ExplainBody: {"history": history, **future},
        StartBody: {"history": history[:-1]},
        UpdateBody: {"rows": history[-1:]},
        StreamForecastBody: future,
    }
