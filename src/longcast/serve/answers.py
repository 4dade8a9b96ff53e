"""What the answers hold, and how they are written."""

import json
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any, Literal

import pandas as pd
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from longcast.online.drift import Drift
from longcast.tables import records

ROWS_AT_ONCE, BYTES_IN_MEMORY = 5000, 2**20
Row = dict[str, float | int | bool | str | None]


class OfSeries(BaseModel):
    """A row that also has the model's id columns, under their own names."""

    model_config = ConfigDict(extra="allow")
    target: str


class ForecastRow(OfSeries):
    """It also has the id and time columns, and a column for each quantile, such as `q0.9`."""

    cutoff: Annotated[str | int, Field(description="The last time that the forecast read.")]
    forecast: Annotated[float, Field(description="The median.")]
    mean: float


class TotalRow(OfSeries):
    """It also has the columns that were kept, the period's first time, and a column for each quantile."""

    forecast: Annotated[float, Field(description="The median.")]
    mean: float
    complete: Annotated[bool, Field(description="Whether the forecast reaches the period's end.")]


class PeakRow(TotalRow):
    """It also has the columns that were kept, the period's first time, and a column for each quantile."""

    at: Annotated[str | int, Field(description="The peak's likeliest time.")]


class LevelRow(TotalRow):
    """A total at one level of the hierarchy. The columns that it sums over are null."""

    level: Annotated[str, Field(description='The columns that it keeps, or "total".')]


class ChanceRow(OfSeries):
    """It also has the columns that were kept, and the time of the step or of the period's start."""

    chance: Annotated[float, Field(ge=0, le=1)]


class PathRow(OfSeries):
    """It also has the id and time columns. Rows with the same `path` belong together."""

    path: int
    value: float


class LeftOut(OfSeries):
    """A series that got no forecast. It also has the id columns."""

    reason: str


class Surprise(OfSeries):
    """A reading that should not be. It also has the id and time columns."""

    surprise: Literal["outlier", "shift", "stuck"]
    actual: float
    forecast: float | None


class SeriesDrift(OfSeries):
    """It also has the id columns."""

    ratio: Annotated[float, Field(description="The recent error over the usual one.")]
    detected: bool


class Answer(BaseModel):
    warnings: list[str]


class ForecastAnswer(Answer):
    """Each table is there if it was asked for."""

    forecast: list[ForecastRow] = Field(default_factory=list)
    total: list[TotalRow] = Field(default_factory=list)
    peak: list[PeakRow] = Field(default_factory=list)
    chance: list[ChanceRow] = Field(default_factory=list)
    paths: list[PathRow] = Field(default_factory=list)
    all_levels: list[LevelRow] = Field(default_factory=list)
    left_out: list[LeftOut] = Field(default_factory=list)


class ExplainAnswer(Answer):
    """The table that `show` asked for, under that name."""

    model_config = ConfigDict(extra="allow")
    importance: list[Row] = Field(default_factory=list)


class Status(Answer):
    series: Annotated[int, Field(description="How many the stream holds.")]
    drift: Drift
    surprise_counts: Annotated[dict[str, int], Field(description="Of each kind, since the stream began.")]


class UpdateAnswer(Status):
    surprises: Annotated[list[Surprise], Field(description="Those that these rows brought.")]


class SurprisesAnswer(Answer):
    surprises: list[Surprise]


class DriftAnswer(Answer):
    drift: list[SeriesDrift]


class StreamsAnswer(Answer):
    streams: Annotated[list[str], Field(description="Those that serve.")]
    set_aside: Annotated[dict[str, str], Field(description="Those that could not be opened, and why.")]
    losses: Annotated[dict[str, str], Field(description="Those that lack rows, and why.")]


class Health(BaseModel):
    status: Annotated[Literal["ok", "degraded"], Field(description="Degraded while some stored state is missing.")]
    damaged: Annotated[list[str], Field(description="The names of what is missing, if you may see them.")] = []


class Problem(BaseModel):
    detail: Annotated[str, Field(description="The cause, and the remedy.")]


def response(answer: dict[str, Any]) -> Response:
    """A large one waits for its reader on the disk, so that slow readers cannot fill the memory."""
    file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115 - it outlives this call
    for piece in _pieces(answer):
        file.write(piece.encode())
    size = file.tell()
    file.seek(0)
    if size <= BYTES_IN_MEMORY:
        return Response(b"".join(_blocks(file)), media_type="application/json")
    return StreamingResponse(_blocks(file), headers={"Content-Length": str(size)}, media_type="application/json")


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while block := file.read(BYTES_IN_MEMORY):
            yield block


def _pieces(answer: dict[str, Any]) -> Iterator[str]:
    """Frames go some rows at a time. One call for them all would keep every other thread waiting."""
    for place, (name, value) in enumerate(answer.items()):
        yield f"{',' if place else '{'}{_json(name)}:"
        if not isinstance(value, pd.DataFrame):
            yield _json(value)
            continue
        yield "["
        for start in range(0, len(value), ROWS_AT_ONCE):
            yield "," * bool(start) + _json(records(value[start : start + ROWS_AT_ONCE]))[1:-1]
        yield "]"
    yield "}"


def _json(value: object) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))
