"""A first look at a table: what its columns seem to be, how its series lie in time, and what to run next."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from longcast.data.seasons import find_seasons
from longcast.data.timeline import show_time
from longcast.errors import LongcastError, listing
from longcast.ingest.aggregate import Aggregate
from longcast.ingest.guesses import (
    KNOWN_WORDS,
    guess_aggregation,
    guess_ids,
    guess_target,
    is_index,
    named_like,
    suspicious_code,
)
from longcast.ingest.roles import Roles, is_number
from longcast.ingest.rows import number_series
from longcast.ingest.schema import Schema
from longcast.ingest.source import Layout, Source
from longcast.tables import Reading, Table, as_frame, find_column, time_columns


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    rows: int
    columns: pd.DataFrame  # `column`, `type`, `role`, `missing`, `distinct`
    codes: dict[str, float]  # by column: a value that looks like a code for "missing"
    command: str
    problem: str | None = None  # why the rows fit no time grid; the fields below are then empty
    series: int = 0
    first: Any = None
    last: Any = None
    frequency: str | None = None
    gaps: int = 0
    seasons: tuple[int, ...] = ()

    def __repr__(self) -> str:
        facts = {"Rows": f"{self.rows:,}", "Problem": self.problem}
        if not self.problem:
            facts = {
                "Rows": f"{self.rows:,}",
                "Series": f"{self.series:,}",
                "Span": f"{show_time(self.first)} to {show_time(self.last)}",
                "Frequency": self.frequency,
                "Gaps": f"{self.gaps:,} absent steps" if self.gaps else "none",
                "Seasons": " and ".join(map(str, self.seasons)) + " steps" if self.seasons else "none found",
            }
        if self.codes:
            facts["Suspicious"] = (
                "; ".join(
                    f"{code:g} in {listing([name for name, own in self.codes.items() if own == code], 4)}"
                    for code in dict.fromkeys(self.codes.values())
                )
                + " may mean missing"
            )
        lines = [f"{name:<11}{text}" for name, text in facts.items()]
        return "\n".join([*lines, "", self.columns.to_string(index=False), "", "Next:", f"  {self.command}"])


def inspect(
    table: Table,
    *,
    time: str | None = None,
    target: str | Sequence[str] | None = None,
    id: str | Sequence[str] | None = None,
    freq: str | int | None = None,
    aggregate: Aggregate | None = None,
    **reading: Any,
) -> Inspection:
    """Describe a table. Roles that are not given are guessed; the other settings are those of `read`."""
    given = Roles(time=time, target=target, id=id)
    layout = Layout(roles=given, reading=Reading(**reading), freq=freq, aggregate=aggregate)
    frame = as_frame(table, layout.reading)
    roles, problem, source = _guess_roles(frame, layout), None, None
    try:
        source = Source(frame, layout.replace(roles=roles))
        facts = _describe(source)
    except LongcastError as error:
        problem, source, facts = str(error), None, {}

    parts = _parts(frame, roles)
    columns = pd.DataFrame(
        [(name, _type(c), parts[name], int(c.isna().sum()), c.nunique()) for name, c in frame.items()],
        columns=["column", "type", "role", "missing", "distinct"],
    )
    numeric = {n: c for n, c in frame.items() if c.dtype.kind in "fi" and parts[n] not in ("time", "id")}
    codes = {n: code for n, c in numeric.items() if (code := suspicious_code(c.to_numpy(float, na_value=np.nan)))}

    flags: dict[str, Any] = {
        "time": roles.time,
        "target": roles.target,
        "id": roles.id,
        "freq": freq,
        "aggregate": aggregate,
    }
    flags |= dict(layout.reading) | {
        "missing": [*layout.reading.missing, *{codes[n] for n in roles.target if n in codes}]
    }
    if problem and "aggregate='" in problem:
        guess = guess_aggregation(layout.replace(roles=roles).times(frame), number_series(frame, roles.id)[0])
        flags |= {name: flags[name] or value for name, value in guess.items()}
    horizon = next(iter(facts.get("seasons", ())), 12)
    if source:
        horizon = min(horizon, max(int(source.rows.lengths.max()) // 4, 1))
    return Inspection(len(frame), columns, codes, _command(table, {"horizon": horizon, **flags}), problem, **facts)


def _guess_roles(frame: pd.DataFrame, layout: Layout) -> Roles:
    given = layout.roles
    time = find_column(frame, given.time) if given.time else next(iter(time_columns(frame)), None)
    targets, ids = ([find_column(frame, name) for name in names] for names in (given.target, given.id))
    if time and not ids and len(frame):
        ids = guess_ids(frame.drop(columns=[time, *targets]), layout.replace(roles=Roles(time=time)).times(frame))
    free = frame[[name for name in frame.columns if name != time and name not in ids]]
    return Roles(time=time, target=targets or guess_target(free), id=ids)


def _describe(source: Source) -> dict[str, Any]:
    rows, ends = source.rows, source.target_spans()[1].max(axis=0)
    panel = Schema(layout=source.layout, known=(), observed=(), static=(), cycles=()).panel(source, 0 * ends, ends)
    return {
        "series": len(ends),
        **dict(zip(("first", "last"), rows.span, strict=True)),
        "frequency": str(rows.timeline.grid),
        "gaps": rows.gaps,
        "seasons": tuple(season for season in find_seasons(panel, ends) if season < ends.max()),
    }


def _parts(frame: pd.DataFrame, roles: Roles) -> dict[str, str]:
    parts = {str(roles.time): "time"} | dict.fromkeys(roles.target, "target") | dict.fromkeys(roles.id, "id")
    most = frame.groupby(list(roles.id), observed=True).nunique().max() if roles.id else {}
    labelled = frame[list(roles.target)].notna().any(axis=1)
    ahead = slice(0)
    if roles.time and frame[roles.time].dtype.kind in "Mi":
        ahead = frame[roles.time] > frame[roles.time][labelled].max()
    for name, column in frame.items():
        if name in parts:
            continue
        if column.nunique() < 2 or column.dtype.kind == "M" or is_index(name):
            parts[name] = "unused"
        elif most.get(name) == 1:
            parts[name] = "static"
        else:
            parts[name] = "known" if named_like(name, KNOWN_WORDS) or column[ahead].notna().any() else "observed"
    return parts


def _type(column: pd.Series) -> str:
    return "time" if column.dtype.kind == "M" else "number" if is_number(column) else "text"


def _command(table: Table, flags: dict[str, Any]) -> str:
    words = ["longcast", "forecast", os.fspath(table) if isinstance(table, str | os.PathLike) else "TABLE"]
    for name, setting in flags.items():
        if isinstance(setting, bool):
            words.append("--dayfirst" if setting else "--monthfirst")
        elif setting is not None:
            for value in setting if isinstance(setting, list | tuple) else [setting]:
                words += [f"--{name}", f"{value:.15g}" if isinstance(value, float) else str(value)]
    return shlex.join([*words, "--out", "forecast.csv"])
