"""Where the table lies in a grid of cells. In turn: its first row, its header, the rows to leave out, its columns."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from longcast.errors import LongcastError, listing
from longcast.tables.across import time_headings
from longcast.tables.asides import find_asides
from longcast.tables.cells import Cells, counts_rows, is_blank
from longcast.tables.header import Fields, Rows, column_names, names_row
from longcast.tables.survey import Survey

_WORKINGS_ROWS = 30


@dataclass(frozen=True)
class Layout:
    columns: dict[str, Cells]
    left_out: list[str]


def find_table(grid: pa.Table, fields: Fields | None = None) -> Layout:
    """`fields` is for text whose rows differ in length, where a name need not stand above its column."""
    head = survey(grid)
    if not head.filled.any():
        raise LongcastError("It is empty. Export the table again.")
    start = _first_data_row(head)
    above = fields.without_prose(_rows(grid[:start])) if fields else _rows(grid[:start])
    header = names_row(above, head, start)
    # Rows of units follow the names. A row with numbers is data, even if its time is unreadable.
    while header is not None and start - 1 > header and (head.number[start - 1] & head.number[start:].any(0)).any():
        start -= 1
    if fields and header is not None:
        above[header] = fields.matched(above[:start], header, grid[start:], head)
    blank, prose = find_asides(grid[start:], head, start, [] if header is None else above[header])
    keep = np.arange(len(grid)) >= start
    keep[blank + start] = keep[prose + start] = False
    if not keep.any():
        raise LongcastError("It has a header but no rows of data. Export the table again.")
    if fields and header is not None:
        fields.check_rows(grid, header, keep)
    body = grid[start:] if keep[start:].all() else grid.filter(keep)
    names = column_names(above[:start], header, [len(body) - column.null_count for column in body.columns])
    columns, beside = _columns(body, names, head)
    titles = [row for row in range(start) if row != header and head.filled[row].any()]
    left_out = [_describe(grid, titles, "above the data"), _describe(grid, list(prose + start), "of totals or notes")]
    left_out += [f"notes beside the table (column {listing(beside)})"] * bool(beside)
    left_out += [_count(len(blank), "empty row")] * bool(len(blank))
    return Layout(columns, [words for words in left_out if words])


def survey(grid: pa.Table) -> Survey:
    """The top of a grid. Times that run across a row are headings, so they and all above them count as words."""
    head = Survey.of(grid)
    for row in np.flatnonzero((head.number | head.time).sum(1) >= 3)[:1]:
        _, headings = time_headings(tuple(cell or "" for cell in _rows(grid[row : row + 1])[0]))
        named_above = head.filled[:row].sum(1).max(initial=0) >= head.filled[row].sum()
        if headings and not named_above and head.time[row + 1 : row + 2].sum() < 3:
            head.number[: row + 1] = head.time[: row + 1] = False
            head.across = True
    return head


def _rows(grid: pa.Table) -> Rows:
    return [list(row) for row in zip(*(column.to_pylist() for column in grid.columns), strict=True)]


def _first_data_row(head: Survey) -> int:
    keyed = (head.time if head.dated else head.number)[:, head.key]
    if not keyed.any():  # only words, so the first full row is the header
        return int(head.filled.sum(1).argmax()) + 1
    valued = np.delete(head.number, head.key, axis=1).any(1)
    sure = keyed & valued if (keyed & valued).sum() > keyed.sum() / 10 else keyed
    top = _end_of_details(head, keyed, sure)
    first = int(top + sure[top:].argmax())
    # The rows just above the first sure one are data too if they only lack a value, or have a mistyped key.
    begun = keyed | (head.key_like(r"\d.*") & valued)
    if not head.dated:  # the first number column may open with missing values
        begun |= valued & ~head.key_like(r".*\pL.*") & (np.arange(len(keyed)) > top)
    for row in reversed(range(first)):
        if begun[row]:
            first = row
        elif head.filled[row].any():
            break
    return first


def _end_of_details(head: Survey, keyed: np.ndarray, sure: np.ndarray) -> int:
    """A line of export details may hold a date and a number too, but a full row of words soon follows it."""
    wordy = (head.filled & ~head.number & ~head.time).sum(1) >= np.median(head.filled[sure].sum(1))
    early = np.cumsum(sure) <= min(2, sure.sum() // 3)
    rows = np.flatnonzero(wordy & early & ~keyed)
    return int(rows[0]) if len(rows) and head.filled[rows[0]].sum() > 1 else 0


def _columns(body: pa.Table, names: list[str], head: Survey) -> tuple[dict[str, Cells], list[int]]:
    """The table's columns by name, and the positions of those that hold only notes or workings."""
    columns: dict[str, Cells] = {}
    beside, past_gap = [], False
    for place, (name, cells) in enumerate(zip(names, body.columns, strict=True)):
        count = len(cells) if name and not past_gap else int((~is_blank(cells)).sum())
        workings = past_gap and not head.across and is_blank(cells[_WORKINGS_ROWS:]).all()
        if not name and (not count or (place == 0 and (head.dated or head.across) and counts_rows(cells))):
            past_gap = len(columns) > 1
        elif count <= len(cells) / 2 and (workings or not name) and any(names):
            beside.append(place + 1)
        else:
            dated = head.dated and place == head.places[head.key] and "time" not in map(str.lower, names)
            name = name or ("time" if dated else f"column {place + 1}")
            columns[name + " (unnamed)" * (name in columns)] = cells
    return columns, beside


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _describe(grid: pa.Table, rows: list[int], kind: str) -> str:
    if not rows:
        return ""
    first = " ".join(filter(None, (column[int(rows[0])].as_py() for column in grid.columns[:20])))
    shown = re.sub(r"\s+", " ", first).strip()[:40]
    return f"{_count(len(rows), 'row')} {kind} (row {rows[0] + 1:,}: {shown!r}{', ...' * (len(rows) > 1)})"
