"""What the requests hold, and a made-up example of each that works for the loaded model."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, WrapValidator
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from longcast.ingest.encoding import Category, Encoder
from longcast.model.fitted import Fitted
from longcast.model.request import HorizonOrPeriod
from longcast.online.surprises import FALSE_ALARMS
from longcast.serve.limits import Refused
from longcast.serve.questions import AllLevels, Chance, Levels, Paths, Peak, Question, Total
from longcast.tables import records
from longcast.tables.limits import COLUMNS

MOST_ROWS, MOST_CELLS, MOST_SERIES, EXAMPLE_ROWS = 1_000_000, 20_000_000, 100_000, 8
ROWS_AT_ONCE = 5000  # in one call of compiled code, during which no other thread runs
Text = Annotated[str, Field(max_length=1000)]
Cell = Annotated[int, Field(strict=True, gt=-(2**63), lt=2**63)] | float | bool | Text | None
Records = list[dict[Text, Cell]]


def refusal(error: Mapping[str, Any], *within: object) -> Refused:
    """One sentence that names the field, as for every other mistake."""
    return Refused(422, f"{'.'.join(map(str, (*within, *error['loc'])[:4]))}: {error['msg']}")


def table(rows: Records | None) -> pd.DataFrame | None:
    if rows is None:
        return None
    names = dict.fromkeys(name for row in rows for name in row)
    return pd.DataFrame({name: [row.get(name) for row in rows] for name in names}, range(len(rows)))


def _a_table(rows: Any, check: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    if not (rows and isinstance(rows, list)):
        return check(rows)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        try:
            rows[start : start + ROWS_AT_ONCE] = check(rows[start : start + ROWS_AT_ONCE])
        except ValidationError as error:
            row, *rest = (first := error.errors()[0])["loc"]
            raise refusal({**first, "loc": rest}, "body", info.field_name, start + int(row)) from None
    columns = len({name for row in rows for name in row})
    if columns > COLUMNS or len(rows) * columns > MOST_CELLS:
        raise ValueError(f"The rows would make {len(rows) * columns:,} cells. Give them all the same few columns.")
    return rows


Rows = Annotated[Records, Field(min_length=1, description="A table: one object a row."), WrapValidator(_a_table)]
Cutoff = Annotated[int | Text | None, Field(description='The cutoff: a time, "auto", or "own" for each series\' end.')]
Ids = Annotated[
    list[Cell | list[Cell]],
    Field(max_length=MOST_SERIES, description="The id of each series, or a list of its ids if it has several."),
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def parse(cls, content: bytes) -> Self:
        if content.count(b"{") + content.count(b"[") > MOST_ROWS:  # each takes a hundred times its bytes in memory
            raise Refused(413, f"The body has more than {MOST_ROWS:,} rows. Send fewer at a time.")
        try:
            fields = json.loads(content or "{}", object_hook=lambda row: row)  # a hook lets other threads run
        except (ValueError, RecursionError) as error:
            raise Refused(422, f"body: It is not JSON ({error}).") from None
        try:
            return cls.model_validate({} if fields is None else fields)
        except ValidationError as error:
            raise refusal(error.errors()[0], "body") from None

    @classmethod
    def described(cls, example: dict[str, Any]) -> dict[str, Any]:
        """As OpenAPI has a request's body."""
        schema = cls.model_json_schema(ref_template="#/components/schemas/{model}")
        content = {"schema": schema, "examples": {"this model": {"value": example}}}
        return {"required": "required" in schema, "content": {"application/json": content}}


class Ahead(Body):
    future: Rows | None = None
    horizon: Annotated[HorizonOrPeriod | None, Field(description='Steps, or a period such as "1D".')] = None
    as_of: Cutoff = None
    quantiles: Levels = None
    forecast: Annotated[bool, Field(description="False leaves out the table of steps, beside another.")] = True
    total: Total | None = None
    peak: Peak | None = None
    chance: Chance | None = None
    paths: Paths | None = None
    all_levels: AllLevels | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `predict`."""
        return {"future": table(self.future), **self.model_dump(include={"horizon", "as_of", "quantiles"})}

    @property
    def questions(self) -> dict[str, Question]:
        """By the names of the forecast's methods."""
        return {name: value for name, value in self if isinstance(value, Question)}


class ForecastBody(Ahead):
    history: Rows


class ExplainBody(Body):
    history: Rows
    future: Rows | None = None
    as_of: Cutoff = None
    show: Literal["importance", "effects", "attention", "selection", "gates", "head_gates"] = "importance"


class StartBody(Body):
    history: Rows
    adapt: bool = False
    threshold: float = 1.5
    false_alarms: Annotated[float, Field(description="The share of healthy steps that may surprise.")] = FALSE_ALARMS


class UpdateBody(Body):
    rows: Rows
    confirm: Annotated[bool, Field(description="Take rows that lie far ahead of the rest.")] = False
    key: Annotated[Text | None, Field(description="An update with the key of a recent one is ignored.")] = None


class DropBody(Body):
    series: Ids


class StreamForecastBody(Ahead):
    series: Ids | None = None


def examples(fitted: Fitted) -> dict[type[Body], dict[str, Any]]:
    schema, roles, grid = fitted.schema, fitted.schema.layout.roles, fitted.schema.layout.grid
    assert grid
    start = pd.Index([0]) if grid.clock == "steps" else pd.DatetimeIndex(["2024-01-01"], tz=grid.zone).as_unit("ns")
    steps = np.arange(EXAMPLE_ROWS + fitted.problem.horizon * bool(schema.known))

    def usual(encoder: Encoder) -> object:
        return (
            next(iter(encoder.values), "") if isinstance(encoder, Category) else encoder.off or round(encoder.mean, 3)
        )

    rows = pd.DataFrame(
        {
            str(roles.time): grid.times(grid.ticks(start)[0] + steps * grid.stride, start),
            **dict.fromkeys(roles.id, "example"),
            **dict.fromkeys(roles.target, 10.0 + steps % 3),
            **{encoder.name: usual(encoder) for encoder in (*schema.known, *schema.observed, *schema.static)},
        }
    )
    history = records(rows[:EXAMPLE_ROWS])
    ahead = rows[EXAMPLE_ROWS:][[roles.time, *roles.id, *roles.known]]
    if schema.layout.issued:
        ahead = ahead.assign(**{schema.layout.issued: rows[roles.time][0]})
    future = {"future": records(ahead)} if schema.known else {}
    return {
        ForecastBody: {"history": history, **future},
        ExplainBody: {"history": history, **future},
        StartBody: {"history": history[:-1]},
        UpdateBody: {"rows": history[-1:]},
        StreamForecastBody: future,
        DropBody: {"series": [["example"] * len(roles.id)]},
    }
