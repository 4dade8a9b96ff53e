"""The rows under a header that are not data: empty ones, totals, notes, a repeated header, another table.

A row whose key column holds a time (or, in an undated table, a number) is data. The rest are "odd", and each rule
here is a mask over them. An odd row that no rule claims stays, so that whoever needs its time can name the flaw.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longcast.errors import LongcastError
from longcast.tables.cells import Mask, flags, is_blank, matches, plain, take_rows
from longcast.tables.conventions import TOTAL
from longcast.tables.dates import looks_like_time
from longcast.tables.numbers import NUMBER
from longcast.tables.survey import Survey

_TAIL_ROWS, _SUMMARY_ROWS = 100, 10


def find_asides(body: pa.Table, head: Survey, start: int, header: list[str | None]) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the empty rows of the body, and of its other asides."""
    rows = _without_a_key(body, head)
    empty = np.all([is_blank(column) for column in take_rows(body, rows).columns], axis=0)
    if empty.all() or not (head.time.any() or head.number.any()):
        return rows[empty], rows[:0]
    odd = _OddRows(body, head, start, rows[~empty], rows[empty])
    headed, same_header = odd.like_header(header)
    notes = headed | odd.total | (odd.words & (odd.cells.filled.sum(1) == 1))
    asides = (notes | odd.footers(notes)) & ~odd.only_lacking_a_key()
    first = odd.rows[odd.opening_a_table(headed, same_header)].min(initial=len(body))
    if first <= len(body) / 2:
        raise LongcastError(
            f"It holds several tables: a second header is in row {start + first + 1:,}. Save each in its own file."
        )
    return odd.blank, np.union1d(odd.rows[asides], np.setdiff1d(np.arange(first, len(body)), odd.blank))


def _without_a_key(body: pa.Table, head: Survey) -> np.ndarray:
    key = body.column(head.places[head.key])
    # Nearly every row opens its key with a digit, and only the others need a closer look.
    doubtful = ~flags(pc.and_(pc.greater_equal(key, "0"), pc.less(key, ":")))
    doubtful[-_TAIL_ROWS:] = True
    rows = np.flatnonzero(doubtful)
    values = pc.unique(doubted := take_rows(key, rows))
    fits = looks_like_time(values) if head.dated else matches(plain(values), NUMBER)
    return rows[~fits[np.asarray(pc.index_in(doubted, values))]]


class _OddRows:
    def __init__(self, body: pa.Table, head: Survey, start: int, rows: np.ndarray, blank: np.ndarray) -> None:
        self.body, self.head, self.rows, self.blank = body, head, rows, blank
        self.cells = cells = Survey.of(body, rows)
        numeric = head.number[start:].sum(0) > head.filled[start:].sum(0) / 2
        self.valued = (cells.number & numeric).any(1) | cells.time.any(1)
        self.words = ~self.valued & ~cells.where(r"\d[^\pL]*")[:, head.key]  # and not just a mistyped key
        self.unlike_key = ~cells.where(r"\d.*")[:, head.key]
        self.total = cells.where(TOTAL).any(1) & (not head.across)  # there `as_long` can check the sums
        self.data = np.ones(len(body), bool)  # over the whole body
        self.data[blank] = self.data[rows] = False
        last = np.flatnonzero(self.data).max(initial=-1)
        self.below = rows > last
        self.apart = rows > blank[blank > last].min(initial=len(body))  # below, and past an empty row

    def like_header(self, header: list[str | None]) -> tuple[Mask, Mask]:
        """Which rows have the key's heading for a key, and which repeat the whole header."""
        same = np.zeros_like(self.cells.filled)
        for at, place in enumerate(self.head.places if header else []):
            cells = pc.utf8_trim(take_rows(self.body.column(place), self.rows).fill_null(""), "# \ufeff")
            same[:, at] = flags(pc.equal(pc.utf8_lower(cells), (header[place] or "").strip("# ").lower()))
        return same[:, self.head.key] & self.cells.filled[:, self.head.key], np.asarray(same.all(1))

    def footers(self, notes: Mask) -> Mask:
        """A few closing rows without a time sum up the table, unless rows inside it lack their time as well."""
        few = (self.below & self.valued & ~self.apart).sum() <= _SUMMARY_ROWS
        summary = self.head.dated and notes[~self.below].all() and few
        detached = self.apart & ~(self.valued & self.head.across)  # a new product has no early values
        return self.below & (self.words | (self.unlike_key & (detached | summary)))

    def only_lacking_a_key(self) -> Mask:
        """A row that opens like the others is data, though it lacks its time."""
        first = self.body.column(self.head.places[0])
        known = flags(pc.is_in(take_rows(first, self.rows), pc.unique(first.filter(self.data)).drop_null()))
        alike = known | (self.cells.number[:, 0] & ~self.total)
        return alike & self.valued & ~self.apart & (self.head.key > 0)

    def opening_a_table(self, headed: Mask, same_header: Mask) -> Mask:
        """Other names than the header's: under the key's own heading, or after an empty row and perhaps a title."""
        names = ~self.valued & self.unlike_key & self.cells.filled[:, self.head.key] & (self.cells.filled.sum(1) > 1)
        titled = np.isin(self.rows - 2, self.blank) & np.isin(self.rows - 1, self.rows[~same_header])
        return names & ~same_header & (headed | np.isin(self.rows - 1, self.blank) | titled)
