"""Placing a table's rows: which series each belongs to, and which step of it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from longcast.data.grid import Grid
from longcast.data.timeline import Timeline, show_time
from longcast.disk import scratch
from longcast.errors import LongcastError, LongcastWarning
from longcast.tables import find_column, folded

# Gaps are stored as masked steps, so one mistyped year could ask for billions of them.
MAX_EMPTY_STEPS, MAX_STEPS_PER_ROW = 5_000_000, 50
Ids = dict[str, Any]  # pandas arrays, by column


@dataclass(frozen=True)
class Rows:
    timeline: Timeline
    series: np.ndarray  # [row]
    step: np.ndarray  # [row] counted from the series' first time
    lengths: np.ndarray  # [series] steps from the first row to the last, gaps included

    def take(self, block: slice) -> Self:
        return replace(self, series=self.series[block], step=self.step[block])

    @property
    def gaps(self) -> int:
        return int(self.lengths.sum()) - len(self.step)

    @property
    def span(self) -> pd.Index:
        """The earliest and the latest time."""
        timeline = self.timeline
        first, last = (timeline.ticks(np.arange(len(self.lengths)), n * (self.lengths - 1)) for n in (0, 1))
        return timeline.grid.times(np.array([first.min(), last.max()]), timeline.like)

    def __str__(self) -> str:
        first, last = map(show_time, self.span)
        gaps = f"; {self.gaps:,} absent steps are masked" if self.gaps else ""
        return f"{len(self.lengths):,} series in {self.timeline.grid}, from {first} to {last}{gaps}."

    def where(self, row: int) -> str:
        """A row, as a message names it."""
        series = self.series[row]
        return f"{self.timeline.name(series)} at {self.timeline.when(series, self.step[row])}"


def number_series(frame: pd.DataFrame, ids: tuple[str, ...]) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's series number, and the id values of each series in sorted order."""
    if not len(frame):
        raise LongcastError("The table has no rows. Check the file, or the filter that made it.")
    columns = {name: frame[find_column(frame, name)] for name in ids}
    if not ids:
        return np.broadcast_to(np.int32(0), len(frame)), pd.DataFrame(index=range(1))
    series, keys = _numbered(columns, sort=True) if len(frame) <= scratch.BLOCK else _numbered_in_blocks(columns)
    for name, column in keys.items():
        if column.isna().any():
            row = columns[name].isna().to_numpy().argmax() + 1
            raise LongcastError(f"Id column {name!r} is empty in row {row:,}. Fill it or drop the row.")
        _warn_of_lookalikes(name, column)
    return series, pd.DataFrame(keys, copy=False)


def _numbered(columns: dict[str, pd.Series], *, sort: bool) -> tuple[np.ndarray, Ids]:
    series, count = np.zeros(1, np.int64), 1
    for column in columns.values():
        codes, values = pd.factorize(column, sort=sort)
        if count > 1 or codes.min() < 0:  # an empty id makes a series too, for the caller to refuse
            codes, values = pd.factorize(series * (len(values) + 1) + codes, sort=sort)
        series, count = codes, len(values)
    example = np.empty(count, np.int64)
    example[series] = np.arange(len(series))
    return series, {name: column.array.take(example) for name, column in columns.items()}


def _numbered_in_blocks(columns: dict[str, pd.Series]) -> tuple[np.ndarray, Ids]:
    """The series found so far go before each block, and so keep their numbers until all are sorted at the end."""
    series = scratch.empty((len(next(iter(columns.values()))),), np.int32)
    keys, found, start = {name: column.array[:0] for name, column in columns.items()}, 0, 0
    while start < len(series):
        block = slice(start, start := start + max(scratch.BLOCK, 8 * found))
        # A series' rows mostly lie together, and comparing neighbours is quicker than looking each one up.
        own = {name: column.iloc[block].array for name, column in columns.items()}
        changes = [pd.Series(ids[1:] != ids[:-1]).to_numpy(bool, na_value=True) for ids in own.values()]
        heads = np.flatnonzero(np.append(True, np.any(changes, axis=0)))
        both = {name: pd.concat([pd.Series(keys[name]), pd.Series(ids.take(heads))]) for name, ids in own.items()}
        numbers, keys = _numbered(both, sort=False)
        series[block] = numbers[found:].repeat(np.diff(heads, append=len(changes[0]) + 1))
        found = int(numbers.max()) + 1
    ranks, keys = _numbered({name: pd.Series(ids) for name, ids in keys.items()}, sort=True)
    for block in scratch.blocks(len(series)):
        series[block] = ranks.take(series[block])
    return series, keys


def _warn_of_lookalikes(column: str, ids: Any) -> None:
    """They may be one series typed in two ways, or two: some systems' keys differ by case alone."""
    spellings: dict[str, str] = {}
    for text in (each for each in dict.fromkeys(ids.tolist()) if isinstance(each, str)):
        plain = folded(text).rstrip(".")
        if (other := spellings.setdefault(plain, text)) != text:
            warnings.warn(
                f"Id column {column!r} holds both {other!r} and {text!r}, which count as different series. "
                "If they are one, spell them alike.",
                LongcastWarning,
                stacklevel=2,
            )
            return


def place(times: pd.Index, series: np.ndarray, keys: pd.DataFrame, grid: Grid, *, stated: bool) -> Rows:
    """Put every row on the grid, or refuse. Rows need no order. A `stated` grid may be finer than a series."""
    first, last = np.full(len(keys), np.iinfo(np.int64).max), np.full(len(keys), np.iinfo(np.int64).min)
    timeline, step = Timeline(keys, grid, first, times[:0]), scratch.empty((len(times),), np.int64)
    for block in scratch.blocks(len(step)):
        own = times if len(times) <= scratch.BLOCK else times[block]
        step[block], off_calendar = grid.ticks(own)  # until each series' first is known
        heads = np.flatnonzero(np.append(True, series[block][1:] != series[block][:-1]))
        np.minimum.at(first, series[block][heads], np.minimum.reduceat(step[block], heads))
        np.maximum.at(last, series[block][heads], np.maximum.reduceat(step[block], heads))
        if off_calendar is not None and off_calendar.any():
            _refuse_stray(timeline, own, series[block], off_calendar)
    rows = Rows(timeline, series, step, (last - first) // grid.stride + 1)
    for block in scratch.blocks(len(step)):
        elapsed = step[block] - first.take(series[block])
        step[block] = elapsed // grid.stride
        if (remainder := elapsed - step[block] * grid.stride).any():
            _refuse_stray(timeline, times[block], series[block], remainder)
    if (rows.lengths < 1).any() or rows.lengths.sum(dtype=float) > MAX_EMPTY_STEPS + MAX_STEPS_PER_ROW * len(step):
        _refuse_sparse(rows, times)
    filled = _filled(rows)
    if not stated and len(step) < len(filled):
        _check_pace(rows, filled)
    return rows


def _filled(rows: Rows) -> np.ndarray:
    """Which steps of all the series have a row. None may have two."""
    filled, offsets = scratch.full((rows.lengths.sum(),), False, bool), np.cumsum(rows.lengths) - rows.lengths
    for block in scratch.blocks(len(rows.step)):
        filled[offsets.take(rows.series[block]) + rows.step[block]] = True
    if np.count_nonzero(filled) < len(rows.step):
        filled.fill(False)
        for block in scratch.blocks(len(rows.step)):
            position = offsets[rows.series[block]] + rows.step[block]
            if (again := filled[position] | pd.Index(position).duplicated()).any():
                refuse_repeated(rows, block.start + int(again.argmax()))
            filled[position] = True
    return filled


class RepeatedRowsError(LongcastError):
    """Some step of a series has more than one row."""

    where: str


def refuse_repeated(rows: Rows, row: int) -> None:
    error = RepeatedRowsError(
        f"There are several rows for {rows.where(row)}. If they are different series, name the columns that tell them "
        "apart with id= (--id). If they are transactions, combine them with aggregate='sum' and freq= (--aggregate, "
        "--freq). If clocks went back, give timezone=."
    )
    error.where = rows.where(row)
    raise error


def _refuse_stray(timeline: Timeline, times: pd.Index, series: np.ndarray, offset: np.ndarray) -> None:
    """Name the first time that disagrees with most of its series on how far off the grid it is."""
    culprit = series[(offset != 0).argmax()]
    own, offset = times[series == culprit], offset[series == culprit]
    usual = 0 if offset.dtype == bool else pd.Series(offset).mode()[0]
    time = own[offset != usual].min()
    raise LongcastError(
        f"The time {show_time(time)} in column {times.name!r} of {timeline.name(culprit)} is off the grid "
        f"({timeline.grid}). Correct it, give the right step with freq= (--freq), or put uneven times on a grid "
        "with aggregate='mean' and freq=. To keep them as they are, give freq='irregular'."
    )


def _refuse_sparse(rows: Rows, times: pd.Index) -> None:
    culprit = int(np.where(rows.lengths < 1, np.inf, rows.lengths).argmax())
    own = times[rows.series == culprit]
    raise LongcastError(
        f"Column {times.name!r} of {rows.timeline.name(culprit)} runs from {show_time(own.min())} to "
        f"{show_time(own.max())} in only {len(own):,} rows, so nearly all of the grid ({rows.timeline.grid}) would "
        "be empty. Correct the mistyped time, or give a longer step with freq= and aggregate=."
    )


def _check_pace(rows: Rows, filled: np.ndarray) -> None:
    """Refuse a series that keeps a slower pace than the grid: its rows would pass for a run of gaps."""
    counts, pace = np.zeros((2, len(rows.lengths)), np.int64)
    for block in scratch.blocks(len(rows.step)):
        np.add.at(counts, rows.series[block], 1)
        open_to_doubt = pace[rows.series[block]] != 1
        np.gcd.at(pace, rows.series[block][open_to_doubt], rows.step[block][open_to_doubt])
    slower = (counts > 8) & (pace > 1) & ((counts - 1) * pace + 1 == rows.lengths)
    if not slower.any() and np.count_nonzero(filled[1:] & filled[:-1]) < len(counts):  # no two rows are neighbours
        slower = (counts > 8) & (rows.lengths > 20 * counts) & (counts.sum() > 30)
    if slower.any():
        culprit = int(slower.argmax())
        second = rows.step[(rows.series == culprit) & (rows.step > 0)].min()
        raise LongcastError(
            f"The grid has {rows.timeline.grid}, but {rows.timeline.name(culprit)} keeps a slower pace: "
            f"{rows.timeline.when(culprit, 0)} is followed by {rows.timeline.when(culprit, second)}. "
            "Forecast series of each frequency separately, or state freq= (--freq) to treat the rest as gaps."
        )
