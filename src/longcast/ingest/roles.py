"""Which column plays which part."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BeforeValidator, model_validator

from longcast.data.panel import INPUT_ROLES, MAX_TARGETS
from longcast.disk.scratch import BLOCK
from longcast.errors import LongcastError, listing
from longcast.settings import Settings
from longcast.tables import TARGET, Reading, find_column, folded, parse_numbers, time_columns

RESULT_COLUMNS = ("cutoff", "target", "forecast", "actual")
MOST_CODES = 12


def _names(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    return tuple(map(str, value)) if pd.api.types.is_list_like(value) else (str(value),)


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class Roles(Settings):
    time: str | None = None
    target: Names = ()
    id: Names = ()
    known: Names = ()
    observed: Names = ()
    static: Names = ()
    weight: str | None = None
    categorical: Names = ()

    @model_validator(mode="after")
    def _one_part_each(self) -> Self:
        if len(self.target) > MAX_TARGETS:
            raise ValueError(
                f"There are {len(self.target):,} targets, and the limit is {MAX_TARGETS:,}. "
                "Put the series in rows, with an id column."
            )
        parts: dict[str, str] = {}
        for role in ("time", "target", "id", *INPUT_ROLES, "weight"):
            for name in _names(getattr(self, role)):
                if name in parts and (parts[name], role) != ("id", "static"):  # an id may also be an input
                    raise ValueError(f"Column {name!r} is named as {parts[name]} and again as {role}. Keep one.")
                parts[name] = role
                if role in ("time", "id") and name in RESULT_COLUMNS:
                    raise ValueError(f"Results have their own {name!r} column. Rename your {role} column.")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.known + self.observed + self.static

    def matched(self, frame: pd.DataFrame, beside: Sequence[str] = ()) -> Self:
        """These roles under the table's own spelling, with `time` and `target` filled in where only one fits.

        A known input may instead be among the columns `beside` it, in a future table.
        """
        elsewhere = set(map(folded, beside)) - set(map(folded, frame.columns))
        elsewhere &= set(map(folded, self.known))
        found: dict[str, Any] = {}
        for role, value in self:
            if value:
                columns = [name if folded(name) in elsewhere else find_column(frame, name) for name in _names(value)]
                found[role] = columns[0] if isinstance(value, str) else columns
        roles = self.replace(**found)
        if stray := [name for name in roles.categorical if name not in roles.inputs]:
            raise LongcastError(f"{stray[0]!r} is categorical but not an input. Add it to known, observed or static.")
        taken = {roles.time, roles.weight, *roles.target, *roles.id, *roles.inputs}
        if roles.time is None:
            dates = [name for name in time_columns(frame) if name not in taken]
            roles = roles.replace(time=_only(dates, "time", frame))
        if not roles.target:
            free = [name for name in frame.columns if name not in taken and name != roles.time]
            free = [name for name in free if name == frame.attrs.get(TARGET)] or free
            numbers = [name for name in free if pd.api.types.is_numeric_dtype(frame[name]) or is_number(frame[name])]
            roles = roles.replace(target=_only(numbers or free, "target", frame))
        return roles


def is_number(column: pd.Series) -> bool:
    """Whether a column is meant as numbers, even if it is stored as text or a stray word spoils it."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if pd.api.types.is_numeric_dtype(column):
        return True
    sample = column.iloc[column.notna().to_numpy().argmax() if len(column) else 0 :].head(BLOCK).dropna().head(1000)
    if pd.api.types.infer_dtype(sample) == "boolean":
        return True
    text = sample.astype(str).str.strip()
    numbers = pd.to_numeric(text, errors="coerce").notna()
    return bool(numbers.mean() > 0.8 and not text.str.match(r"0\d").any())  # a leading zero marks a code


def is_category(column: pd.Series, reading: Reading) -> bool:
    """Text is; and so are a few whole numbers with words among them, such as 0, "a" and "b"."""
    if not is_number(column):
        return True
    if column.dtype.kind != "O" or len(values := pd.Series(column.dropna().unique())) > MOST_CODES:
        return False
    try:
        parse_numbers(values, reading)
    except LongcastError:
        return bool((pd.to_numeric(values, errors="coerce").dropna() % 1 == 0).all())
    return False


def _only(candidates: list[str], role: str, frame: pd.DataFrame) -> str:
    if len(candidates) == 1:
        return candidates[0]
    remedy = f"Name it with {role}= (--{role})."
    if candidates:
        raise LongcastError(f"The {role} column could be any of {listing(candidates)}. {remedy}")
    raise LongcastError(f"None of {listing(frame.columns)} looks like the {role} column. {remedy}")
