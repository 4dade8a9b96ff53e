"""Tables with their times across the columns, as planners keep them: to long tables, and back."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from longcast.errors import LongcastError, listing
from longcast.tables.axis import dated, join_parts
from longcast.tables.cells import as_cells, matches
from longcast.tables.conventions import (
    DOTTED_MONTH,
    HEADINGS,
    MONTHS,
    PART_NAMES,
    TIME_NAME,
    TOTAL,
    is_named,
    names_a_time,
)
from longcast.tables.dates import looks_like_time, read_times
from longcast.tables.limits import check_shape
from longcast.tables.numbers import parse_numbers
from longcast.tables.reading import Reading
from longcast.tables.times import dates_in_digits, time_columns

TARGET = "longcast target"  # in a frame's attrs: the column that its layout shows to hold the series
FEWEST_TIMES, FEWEST_STEPS, MANY_ROWS = 3, 10, 2**22


@lru_cache(maxsize=16)
def time_headings(names: tuple[str, ...]) -> tuple[str, dict[str, str]]:
    """What most headings are, if they are times or one of `HEADINGS`, and the part of each that says when."""
    found = {
        kind: {name: match[1] for name in names if (match := re.fullmatch(pattern, name.strip().casefold()))}
        for kind, pattern in HEADINGS.items()
    }
    texts = as_cells(found["time"].values())
    timely = looks_like_time(texts) | matches(texts, DOTTED_MONTH)
    coarse = timely & matches(texts, r".*(?:q|季度|h[12]).*")
    timely &= ~coarse | (coarse.sum() == timely.sum())  # quarters among months are their totals
    found["time"] = {name: text for (name, text), keep in zip(found["time"].items(), timely, strict=True) if keep}
    kind = max(found, key=lambda kind: len(found[kind]))
    if kind == "number":
        numbers = pd.Series(map(float, found[kind].values()))
        if numbers.tolist() == list(range(1, 13)):
            return "month", found[kind]
        if not _are_times(numbers):
            return "", {}
    fewest = FEWEST_STEPS if kind in ("week", "step") else FEWEST_TIMES  # d1, d2 and d3 may be any three inputs
    return (kind, found[kind]) if len(found[kind]) >= fewest else ("", {})


def as_long(frame: pd.DataFrame, reading: Reading, notes: list[str], left_out: list[str]) -> pd.DataFrame:
    """With the columns `time` and `value` if times run across the frame. Any other frame comes back as it is."""
    axes = [name for at, name in enumerate(frame.columns[:20]) if not at or is_named(name, TIME_NAME)]
    if any(frame[name].dtype.kind == "M" for name in axes):
        return frame
    kind, headings = time_headings(tuple(frame.columns))
    if not headings or not len(frame):
        return frame
    later = frame.columns[frame.columns.get_loc(next(iter(headings))) :]
    totals = [name for name in later if name not in headings and frame[name].dtype.kind in "iuf"]
    labels = frame.drop(columns=[*headings, *totals])
    axes = [name for name in axes if name in labels and (names_a_time(name) or labels[name].dtype.kind == "O")]
    year = _year_column(labels) if kind in ("month", "quarter", "week") else None
    # Beside headings that are plainly times, a column of dates is a label, such as the day of a product's launch.
    plain = kind == "time" or (kind == "number" and len(headings) >= FEWEST_STEPS)
    down = time_columns(labels[axes if plain else [*{*axes, *dated(labels)}]])
    if set(down) - {year} or (kind in ("month", "quarter") and year is None):
        return frame
    times = _times(kind, headings, reading, by_year=year is not None)
    check_shape(len(frame) * len(times), labels.shape[1] + 2)
    values = frame[list(headings)]
    if any(dtype.kind not in "iuf" or not isinstance(dtype, np.dtype) for dtype in values.dtypes):
        values = pd.DataFrame({name: parse_numbers(column, reading) for name, column in values.items()})
    if (summing := _summing_rows(labels, values)).any():
        labels, values = labels[~summing], values[~summing]
        left_out.append(f"totals under the series (rows: {summing.sum():,})")
    left_out += [f"the columns {listing(totals, 4)}, which are not times like the others"] * bool(totals)
    notes.append(f"{len(times):,} times across the columns")
    long = _stacked(labels.drop(columns=year or []), times, values)
    if year is not None:
        parts = pd.DataFrame({"year": labels[year].to_numpy().repeat(len(times)), kind: long["time"]})
        if "time" not in (joined := join_parts(parts, [])):
            return frame
        long["time"] = joined["time"]
    percent = frame.attrs.get("percent", ())
    long.attrs = {TARGET: "value", "percent": ["value"] * (len({*percent} & {*headings}) > len(headings) / 2)}
    return long


def as_across(frame: pd.DataFrame, labels: list[str], time: str) -> pd.DataFrame:
    """A column for each time, and a row for each set of labels and each of the frame's other columns."""
    rows = frame.set_index([*labels, time]).rename_axis(columns="statistic").stack()
    order = rows.index.droplevel(time).unique()
    wide = rows.unstack(time).reindex(order)
    return wide.set_axis(wide.columns.astype(str), axis=1).rename_axis(columns=None).reset_index()


def _are_times(numbers: pd.Series) -> bool:
    """Years or dates in digits keep an order and a pace. The numbers of sensors, or a row of data, do not."""
    gaps = numbers.diff()[1:]
    if len(gaps) < 2 or not ((gaps > 0).all() or (gaps < 0).all()):
        return False
    paced = ((gaps / gaps.median() - 1).abs() < 0.15).mean() > 0.6
    return paced and (_are_years(numbers) or _as_dates(numbers) is not None)


def _as_dates(numbers: pd.Series) -> pd.Series | None:
    return dates_in_digits(numbers.rename("date" if len(numbers) >= FEWEST_STEPS else None))  # then 45292 is one too


def _are_years(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and bool(column.between(1700, 2200).all())


def _year_column(labels: pd.DataFrame) -> str | None:
    named = [name for name in labels.columns if is_named(name, PART_NAMES["year"])]
    return next((name for name in (*named, *labels.columns[-1:]) if _are_years(labels[name])), None)


def _times(kind: str, headings: dict[str, str], reading: Reading, by_year: bool) -> pd.Series:
    if kind == "time":
        return read_times("headings", as_cells(headings.values()), reading)
    numbers = pd.Series([MONTHS.get(text) or int(text) for text in headings.values()])
    if by_year and not numbers.is_monotonic_increasing:
        raise LongcastError(
            f"Each row runs from {listing(list(headings)[:1])} into another year, so its year could be the first or "
            "the second. Give each row one calendar year, or put whole dates in the headings."
        )
    return numbers if by_year or (dates := _as_dates(numbers)) is None else dates


def _summing_rows(labels: pd.DataFrame, values: pd.DataFrame) -> np.ndarray:
    """Rows that are called a total, and either lack some label or close the table with the sum of the rest."""
    words = [matches(as_cells(labels[name]), f"(?i){TOTAL}") for name in labels if labels[name].dtype.kind == "O"]
    called = np.any([np.zeros(len(labels), bool), *(each for each in words if each.mean() <= 0.5)], axis=0)
    lacking = labels.loc[:, labels[~called].notna().all()].isna().any(axis=1).to_numpy()
    summing = called & lacking
    if called[-1] and not summing[-1]:
        summing[-1] = np.allclose(values[~called].sum(), values.iloc[-1].fillna(0), rtol=0.01)
    return summing


def _stacked(labels: pd.DataFrame, times: pd.Series, values: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for name, column in labels.items():
        if column.dtype.kind == "O":  # an empty label, such as no province, still tells a series apart
            column = column.astype(object).fillna("").infer_objects() if column.hasnans else column
            column = column.astype("category") if values.size > MANY_ROWS else column  # or ids outweigh the values
        own = f"{name} (label)" if name in ("time", "value") else name
        columns[own] = column.array.repeat(len(times))
    tiled = np.tile(times, len(values)) if isinstance(times.dtype, np.dtype) else pd.concat([times] * len(values)).array
    return pd.DataFrame(columns | {"time": tiled, "value": values.to_numpy().ravel()}, copy=False)
