"""Where the table lies in a grid of cells: titles and header above it, totals and notes below, workings beside it."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longcast.errors import LongcastError, listing
from longcast.tables.cells import Cells, Mask, cast, flags, is_blank, matches, plain
from longcast.tables.dates import looks_like_time
from longcast.tables.header import column_names, names_row
from longcast.tables.numbers import NUMBER

HEAD_ROWS = 1000
_TAIL_ROWS = 100
_SUMMARY_ROWS = 10
_TOTAL = (
    r"(?:.* )?(?:(?:sub|grand )?totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|insgesamt|zwischensumme|"
    r"average|mean)(?:[ :].*)?|.*(?:合计|总计|小计|汇总|合計|平均).*"
)


@dataclass(frozen=True)
class Survey:
    """What some rows of a grid hold. Each mask is [row, column], over the first and last columns of a wide grid."""

    cells: Cells  # column after column
    places: list[int]
    filled: Mask
    number: Mask
    time: Mask

    @classmethod
    def of(cls, grid: pa.Table, rows: np.ndarray | None = None) -> Self:
        places = [place for place in range(grid.num_columns) if place < 50 or place >= grid.num_columns - 10]
        part = grid.select(places)[:HEAD_ROWS] if rows is None else _take(grid.select(places), rows)
        cells = pa.chunked_array([chunk for column in part.columns for chunk in column.chunks], pa.string())
        cells = cells.combine_chunks()
        masks = (~is_blank(cells), matches(plain(cells), NUMBER), looks_like_time(cells))
        return cls(cells, places, *(mask.reshape(len(places), len(part)).T for mask in masks))

    def where(self, pattern: str) -> Mask:
        return matches(plain(self.cells), pattern).reshape(self.filled.T.shape).T

    @property
    def dated(self) -> bool:
        """Whether times run down a column, rather than turning up in a title."""
        return bool(self.time.any() and 2 * self.time.sum(0).max() >= self.number.sum(0).max())

    @property
    def is_series(self) -> bool:
        return self.dated and self.time.sum(0).max() >= 3 and self.number.sum() >= 3

    @property
    def key(self) -> int:
        """The column that tells data from prose: the first that is full of times, else of numbers."""
        counts = (self.time if self.dated else self.number).sum(0)
        return int((counts >= 0.65 * counts.max()).argmax())


@dataclass(frozen=True)
class Layout:
    columns: dict[str, Cells]
    header_row: int
    left_out: list[str]


def find_table(grid: pa.Table) -> Layout:
    head = Survey.of(grid)
    if not head.filled.any():
        raise LongcastError("It is empty. Export the table again.")
    start = _first_data_row(head)
    above = [list(row) for row in zip(*(column[:start].to_pylist() for column in grid.columns), strict=True)]
    header = names_row(above, head.places, head.places[head.key], head.filled[start:].any(0), head.number[:start])
    # Rows of units follow the names. A row with numbers is data, even if its time is unreadable.
    while header is not None and start - 1 > header and (head.number[start - 1] & head.number[start:].any(0)).any():
        start -= 1
    body = grid[start:]
    blank, prose = _rows_outside(body, head, start, above[header] if header is not None else [])
    extra = [row for row in range(start) if row != header and head.filled[row].any()]
    left_out = [_describe(grid, extra, "above the data"), _describe(grid, list(prose + start), "of totals or notes")]
    if len(blank) or len(prose):
        keep = np.ones(len(body), bool)
        keep[blank] = keep[prose] = False
        body = body.filter(keep)
    if not len(body):
        raise LongcastError("It has a header but no rows of data. Export the table again.")
    names = column_names(above[:start], header, [len(body) - column.null_count for column in body.columns])
    columns, beside = {}, []
    for place, (name, cells) in enumerate(zip(names, body.columns, strict=True), 1):
        if not name and place == 1 and head.dated and _counts_rows(cells):
            continue
        count = len(cells) if name else int((~is_blank(cells)).sum())
        if name or count > len(cells) / 2 or (header is None and count):
            dated = head.dated and place - 1 == head.places[head.key] and "time" not in map(str.lower, names)
            name = name or ("time" if dated else f"column {place}")
            columns[name + " (unnamed)" * (name in columns)] = cells
        elif count:
            beside.append(place)
    left_out += [f"notes in unnamed column {listing(beside)}"] * bool(beside)
    left_out += [_count(len(blank), "empty row")] * bool(len(blank))
    return Layout(columns, header or 0, [words for words in left_out if words])


def _first_data_row(head: Survey) -> int:
    keyed = (head.time if head.dated else head.number)[:, head.key]
    if not keyed.any():  # only words, so the first full row is the header
        return int(head.filled.sum(1).argmax()) + 1
    values = np.delete(head.number, head.key, axis=1).any(1)
    sure = keyed & values if (keyed & values).sum() > keyed.sum() / 10 else keyed
    # A line of export details may hold a date and a number too, but a row of words soon follows it.
    words = (head.filled & ~head.number & ~head.time).sum(1) >= np.median(head.filled[sure].sum(1))
    headers = np.flatnonzero(words & ~keyed & (np.cumsum(sure) <= min(2, sure.sum() // 3)))
    after = headers[0] if len(headers) and head.filled[headers[0]].sum() > 1 else 0
    start = int(after + sure[after:].argmax())
    begun = keyed | (head.where(r"\d.*")[:, head.key] & values)
    if not head.dated:  # the first number column may open with missing values
        begun |= values & ~head.where(r".*\pL.*")[:, head.key] & (np.arange(len(keyed)) > after)
    first = start
    for row in range(start - 1, -1, -1):
        if begun[row]:
            first = row
        elif head.filled[row].any():
            break
    return first


def _rows_outside(body: pa.Table, head: Survey, start: int, header: list[str | None]) -> tuple[np.ndarray, np.ndarray]:
    """The empty rows, and those of prose: footers, totals, notes between the rows and a repeated header."""
    key = body.column(head.places[head.key])
    # Nearly every row opens its key with a digit, and only the others need a closer look.
    doubtful = ~flags(pc.and_(pc.greater_equal(key, "0"), pc.less(key, ":")))
    doubtful[-_TAIL_ROWS:] = True
    rows = np.flatnonzero(doubtful)
    doubted = _take(key, rows)
    values = pc.unique(doubted)
    fits = looks_like_time(values) if head.dated else matches(plain(values), NUMBER)
    rows = rows[~fits[np.asarray(pc.index_in(doubted, values))]]
    empty = np.ones(len(rows), bool)
    for column in _take(body, rows).columns:
        empty &= is_blank(column)
    blank, rows = rows[empty], rows[~empty]
    if not (head.time.any() or head.number.any()):
        return blank, rows[:0]
    odd = Survey.of(body, rows)
    numeric = head.number[start:].sum(0) > head.filled[start:].sum(0) / 2
    valued = (odd.number & numeric).any(1) | odd.time.any(1)
    heading = (header[head.places[head.key]] or "").strip() if header else ""
    repeated = flags(pc.equal(pc.utf8_trim(_take(key, rows), " \ufeff"), heading)) & bool(heading)
    mistyped = odd.where(r"\d[^\pL]*")[:, head.key]
    prose = repeated | odd.where(_TOTAL).any(1) | (~valued & ~mistyped & (odd.filled.sum(1) == 1))
    inside = np.ones(len(body), bool)
    inside[blank] = inside[rows] = False
    last = len(body) - 1 - int(inside[::-1].argmax()) if inside.any() else -1
    below = rows > last
    apart = rows > blank[blank > last].min(initial=len(body))
    # A few closing rows without a time sum up the table, unless rows inside it lack their time as well.
    summary = head.dated and prose[~below].all() and (below & valued & ~apart).sum() <= _SUMMARY_ROWS
    unlike_time = ~odd.where(r"\d.*")[:, head.key]
    prose |= below & ((apart & unlike_time) | (~valued & ~mistyped) | (unlike_time & summary))
    return blank, rows[prose]


def _take(cells: Cells, rows: np.ndarray) -> Cells:
    """Some rows, in order. Arrow's own `take` would first copy every chunk into one."""
    chosen = np.zeros(len(cells), bool)
    chosen[rows] = True
    return cells.filter(chosen)


def _counts_rows(cells: Cells) -> bool:
    """Whether this is the index that pandas and R save with a table."""
    numbers = cast(cells, pa.int64())
    return numbers is not None and numbers[0].as_py() in (0, 1) and bool((np.diff(np.asarray(numbers)) == 1).all())


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _describe(grid: pa.Table, rows: list[int], kind: str) -> str:
    if not rows:
        return ""
    first = " ".join(filter(None, (column[int(rows[0])].as_py() for column in grid.columns[:20])))
    shown = re.sub(r"\s+", " ", first).strip()[:40]
    return f"{_count(len(rows), 'row')} {kind} (row {rows[0] + 1:,}: {shown!r}{', ...' * (len(rows) > 1)})"
