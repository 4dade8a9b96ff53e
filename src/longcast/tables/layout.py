"""Where the table lies in a grid of cells: titles and header above it, totals and notes below, workings beside it."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longcast.errors import LongcastError, listing
from longcast.tables.cells import Cells, cast, flags, is_blank, matches, plain, take_rows
from longcast.tables.dates import looks_like_time
from longcast.tables.header import column_names, names_row
from longcast.tables.numbers import NUMBER
from longcast.tables.survey import Survey

_TAIL_ROWS = 100
_SUMMARY_ROWS = 10
_WORKINGS_ROWS = 30
_TOTAL = (
    r"(?:.* )?(?:(?:sub|grand )?totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|insgesamt|zwischensumme|"
    r"average|mean)(?:[ :].*)?|.*(?:合计|总计|小计|汇总|合計|平均).*"
)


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
    used = np.asarray(head.filled[start:].any(0))
    header = names_row(above, head.places, head.places[head.key], used, head.number[:start])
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
    columns, beside = _columns(body, names, head)
    left_out += [f"notes beside the table (column {listing(beside)})"] * bool(beside)
    left_out += [_count(len(blank), "empty row")] * bool(len(blank))
    return Layout(columns, header or 0, [words for words in left_out if words])


def _columns(body: pa.Table, names: list[str], head: Survey) -> tuple[dict[str, Cells], list[int]]:
    """The table's columns by name, and the positions of those that hold only notes or workings."""
    columns: dict[str, Cells] = {}
    beside, past_gap = [], False
    for place, (name, cells) in enumerate(zip(names, body.columns, strict=True)):
        count = len(cells) if name and not past_gap else int((~is_blank(cells)).sum())
        workings = past_gap and is_blank(cells[_WORKINGS_ROWS:]).all()
        if not name and (not count or (place == 0 and head.dated and _counts_rows(cells))):
            past_gap = len(columns) > 1
        elif count <= len(cells) / 2 and (workings or not name) and any(names):
            beside.append(place + 1)
        else:
            dated = head.dated and place == head.places[head.key] and "time" not in map(str.lower, names)
            name = name or ("time" if dated else f"column {place + 1}")
            columns[name + " (unnamed)" * (name in columns)] = cells
    return columns, beside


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
    doubted = take_rows(key, rows)
    values = pc.unique(doubted)
    fits = looks_like_time(values) if head.dated else matches(plain(values), NUMBER)
    rows = rows[~fits[np.asarray(pc.index_in(doubted, values))]]
    empty = np.ones(len(rows), bool)
    for column in take_rows(body, rows).columns:
        empty &= is_blank(column)
    blank, rows = rows[empty], rows[~empty]
    if not (head.time.any() or head.number.any()):
        return blank, rows[:0]
    odd = Survey.of(body, rows)
    numeric = head.number[start:].sum(0) > head.filled[start:].sum(0) / 2
    valued = (odd.number & numeric).any(1) | odd.time.any(1)
    heading = (header[head.places[head.key]] or "").strip() if header else ""
    repeated = flags(pc.equal(pc.utf8_trim(take_rows(key, rows), " \ufeff"), heading)) & bool(heading)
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
    if head.key > 0:  # a row that opens like the others is data, though it lacks its time
        first = body.column(head.places[0])
        known = flags(pc.is_in(take_rows(first, rows), pc.unique(first.filter(inside)).drop_null()))
        prose &= ~(valued & ~apart & (known | (odd.number[:, 0] & ~odd.where(_TOTAL).any(1))))
    # After a gap, new column names open another table, such as a summary by month.
    opens = (
        ~valued & ~repeated & (odd.filled.sum(1) > 1) & odd.filled[:, head.key] & unlike_time & (rows > len(body) / 2)
    )
    opens &= np.isin(rows - 1, blank) | (np.isin(rows - 2, blank) & np.isin(rows - 1, rows))
    rest = np.setdiff1d(np.arange(rows[opens].min(initial=len(body)), len(body)), blank)
    return blank, np.union1d(rows[prose], rest)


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
