"""A first look at a table: what its columns seem to be, how its series lie in time, and what to run next."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from longcast.data.panel import INPUT_ROLES
from longcast.data.seasons import find_seasons
from longcast.data.timeline import show_time
from longcast.errors import LongcastError, listing
from longcast.ingest.aggregate import Aggregate
from longcast.ingest.encoding import learn_encoder
from longcast.ingest.guesses import (
    KNOWN_WORDS,
    guess_ids,
    guess_remedies,
    guess_target,
    is_index,
    named_like,
    suspicious_code,
)
from longcast.ingest.roles import Roles, is_number
from longcast.ingest.rows import number_series
from longcast.ingest.schema import Schema
from longcast.ingest.source import Layout, Source
from longcast.tables import TARGET, Reading, Table, as_frame, find_column, time_columns

MOST_INPUTS, MOST_LABELS = 30, 1000  # that a command names; that a text input may have


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    rows: int
    columns: pd.DataFrame  # `column`, `type`, `role`, `missing`, `distinct`
    codes: dict[str, float]  # by column: a value that looks like a code for "missing"
    command: str  # empty if none would work
    remark: str = ""  # on any inputs that the command leaves out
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
        steps = ["Next:", f"  {self.command}"] if self.command else ["No command can be given until that is solved."]
        return "\n".join([*lines, "", self.columns.to_string(index=False), "", *filter(None, [self.remark]), *steps])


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
    frame = _comparable(as_frame(table, layout.reading))
    roles, problem, source, facts = _guess_roles(frame, layout), None, None, {}
    layout = layout.replace(roles=roles)
    try:
        facts = _describe(source := Source(frame, layout))
    except LongcastError as error:
        problem, source = str(error), _remedied(frame, layout)

    parts = _parts(frame, roles)
    columns = pd.DataFrame(
        [(name, _type(c), parts[name], int(c.isna().sum()), c.nunique()) for name, c in frame.items()],
        columns=["column", "type", "role", "missing", "distinct"],
    )
    numeric = {n: c for n, c in frame.items() if c.dtype.kind in "fi" and parts[n] not in ("time", "id")}
    codes = {n: code for n, c in numeric.items() if (code := suspicious_code(c.to_numpy(float, na_value=np.nan)))}
    command, remark = _advice(table, source, parts, codes, facts or _describe(source)) if source else ("", "")
    return Inspection(len(frame), columns, codes, command, remark, problem, **facts)


def _comparable(frame: pd.DataFrame) -> pd.DataFrame:
    """Lists and records cannot be counted or compared, so they become text."""
    nested = [name for name, c in frame.items() if c.dtype.kind == "O" and not c.dropna().head().map(is_hashable).all()]
    return frame.assign(**{name: frame[name].astype(object).map(str) for name in nested}) if nested else frame


def _guess_roles(frame: pd.DataFrame, layout: Layout) -> Roles:
    given = layout.roles
    time = find_column(frame, given.time) if given.time else next(iter(time_columns(frame)), None)
    targets, ids = ([find_column(frame, name) for name in names] for names in (given.target, given.id))
    if not targets and (stacked := frame.attrs.get(TARGET)) in frame.columns:
        time, targets = given.time or "time", [stacked]
    if time and not ids and len(frame):
        with suppress(LongcastError):  # a flaw in the times, which is then reported as the problem
            ids = guess_ids(frame.drop(columns=[time, *targets]), layout.replace(roles=Roles(time=time)).times(frame))
    free = frame[[name for name in frame.columns if name != time and name not in ids]]
    return Roles(time=time, target=targets or guess_target(free), id=ids)


def _remedied(frame: pd.DataFrame, layout: Layout) -> Source | None:
    """The table under the first setting that makes it fit a grid, unless the user has chosen one."""
    if layout.freq or layout.aggregate or not layout.roles.time:
        return None
    with suppress(LongcastError):
        for remedy in guess_remedies(layout.times(frame), number_series(frame, layout.roles.id)[0]):
            with suppress(LongcastError):
                _describe(source := Source(frame, layout.replace(**remedy)))
                return source
    return None


def _advice(
    table: Table, source: Source, parts: dict[str, str], codes: dict[str, float], facts: dict[str, Any]
) -> tuple[str, str]:
    """The command, with every input that can be used as the table stands, and a remark on the others."""
    layout, ends = source.layout, source.target_spans()[1].max(axis=0)
    horizon = min(next(iter(facts["seasons"]), 12), max(int(ends.max()) // 4, 1))
    ahead = int((source.rows.lengths - ends)[ends > 0].min())
    found = [name for name, part in parts.items() if part in INPUT_ROLES]
    usable = [name for name in found if not layout.aggregate and _is_usable(source, name, parts[name], ends)]
    waiting = [name for name in usable if parts[name] == "known" and not ahead]
    named = sorted((name for name in usable if name not in waiting), key=lambda name: parts[name] != "known")
    inputs = {role: [name for name in named[:MOST_INPUTS] if parts[name] == role] for role in INPUT_ROLES}
    flags = {"horizon": min(horizon, ahead) if inputs["known"] else horizon}
    flags |= {role: getattr(layout.roles, role) for role in ("time", "target", "id")} | inputs
    flags |= {"freq": layout.freq, "aggregate": layout.aggregate} | dict(layout.reading)
    flags |= {"missing": [*layout.reading.missing, *{codes[name] for name in layout.roles.target if name in codes}]}
    remark = f"To use {listing(waiting)}, add --known, and --future with their values for the steps ahead."
    return _command(table, flags), remark if waiting else ""


def _is_usable(source: Source, name: str, part: str, ends: np.ndarray) -> bool:
    column = source.column(name)
    if not is_number(column) and column.nunique() > min(MOST_LABELS, len(column) / 2):  # remarks, or a key of rows
        return False
    try:
        learn_encoder(source, name, ends)
    except LongcastError:
        return False
    return part != "static" or bool(column.notna().all())


def _describe(source: Source) -> dict[str, Any]:
    rows, ends = source.rows, source.target_spans()[1].max(axis=0)
    if ends.max() < 2:
        raise LongcastError("No series has two values of the target, so there is nothing to learn from. Add rows.")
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
    return " ".join(map(_quoted, [*words, "--out", "forecast.csv"]))


def _quoted(word: str) -> str:
    """For this system's shell. Double quotes are the only kind that cmd and PowerShell share."""
    if sys.platform != "win32":
        return shlex.quote(word)
    if re.fullmatch(r"[\w./:\\+-]+", word):
        return word
    if re.search(r"[$`]", word):  # which PowerShell would run between double quotes
        return "'" + word.replace("'", "''") + "'"
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') + '"'
