"""Column names from the rows above the data."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from longcast.errors import LongcastError, LongcastWarning
from longcast.tables.cells import Mask, as_cells, counts_rows, flags, matches, plain, tidy
from longcast.tables.conventions import MONTHS, names_a_time
from longcast.tables.numbers import NUMBER
from longcast.tables.survey import Survey

Rows = list[list[str | None]]
_UNIT = re.compile(r"[(\[].*[)\]]|%|[$€£¥]|°.|[kmg]?wh?|kg|m|mm|eur|usd|pcs|units?|count|(?:yyyy|dd|mm)\W.*", re.I)


@dataclass(frozen=True)
class Fields:
    """How many fields each row of a text has. Only a header with one for each column is sure to name them."""

    counts: np.ndarray
    separator: str
    ends: np.ndarray | None = None  # of text aligned with spaces: the length of each line

    def without_prose(self, above: Rows) -> Rows:
        """Between spaces every word is a field, so a line with too many is a sentence, as is all above it."""
        wordy = np.flatnonzero(self.counts[: len(above)] > self._usual(len(above)))
        if self.separator != " " or not len(wordy):
            return above
        if not self.counts[wordy[-1] + 1 : len(above)].any():
            raise self._mismatch(int(wordy[-1]), len(above))
        return [row if at > wordy[-1] else [None] * len(row) for at, row in enumerate(above)]

    def matched(self, above: Rows, header: int, body: pa.Table, head: Survey) -> list[str | None]:
        """The header's names over their columns."""
        names, start = above[header], len(above)
        if self.counts[header] == self._usual(start) - 1 and self._lacks_first_name(above[header:], body, head):
            names = [None, *names[:-1]]
            self.counts[header] += 1
        if self.separator == " " and self.counts[header] != self._usual(start):
            raise self._mismatch(header, start)
        return names

    def check_rows(self, grid: pa.Table, header: int, data: Mask) -> None:
        """Refuse a row whose values have shifted: by an unquoted 1,234, or by a blank among spaces."""
        named = int(self.counts[header])
        if self.ends is not None:
            shortest = self.ends[data & (self.counts >= named)].min(initial=2**30)
            holed = data & (self.counts < named) & (self.ends >= shortest)
            if holed.any():
                raise LongcastError(f"Row {holed.argmax() + 1:,} has a blank, and spaces hide where. Write NA in it.")
        if named < grid.num_columns:
            spilled = data & matches(plain(grid.column(named)), NUMBER) & flags(grid.column(0).is_valid())
            if spilled.any():
                raise self._mismatch(header, int(spilled.argmax()))

    def _lacks_first_name(self, above: Rows, body: pa.Table, head: Survey) -> bool:
        """R and pandas give the row labels no name, or one on a line of its own."""
        names = [_text(above[0][place]) for place in head.places]
        if names_a_time(names[head.key]) or (head.key and not head.dated):
            return False
        own_line = len(above) > 1 and above[-1][0] and not any(above[-1][1:])
        if own_line or counts_rows(body.column(0)) or (head.key and names_a_time(names[head.key - 1])):
            return True
        whole, digits = (head.where(shape).mean(0) > 0.5 for shape in (r"-?\d+", r"\d+(?:\.\d+)?"))
        split = self.separator == "," and (whole[:-1] & digits[1:]).any()  # 1,234 or 1,5 in every row
        if head.key or not head.dated or split or not (head.number | head.time)[:, -1].any():
            return False
        warnings.warn(
            f"The header is one name short, so the dates are taken to have none, and {names[0]!r} to name the column "
            "after them. If it is the last column that has no name, give it one.",
            LongcastWarning,
            stacklevel=2,
        )
        return True

    def _usual(self, start: int) -> int:
        return int(np.bincount(self.counts[start:], self.counts[start:] > 1, 1).argmax())

    def _mismatch(self, header: int, row: int) -> LongcastError:
        return LongcastError(
            f"Row {row + 1:,} has {self.counts[row]} fields and the header has {self.counts[header]}, so either a name "
            f"is absent or a name or value holds {self.separator!r}. Name every column, and quote such text."
        )


def names_row(above: Rows, head: Survey, start: int) -> int | None:
    """The row that names the most columns of data, among titles, group names and units."""
    places, key, used = head.places, head.places[head.key], np.asarray(head.filled[start:].any(0))

    def merit(row: int) -> tuple[int, ...]:
        names = [name for place, use in zip(places, used, strict=True) if use and (name := _text(above[row][place]))]
        # A saved index has no name, so the key column counts as named either way.
        count = len(names) + (not _text(above[row][key]))
        units = sum(bool(_UNIT.fullmatch(name)) for name in names)
        return count, -int(head.number[row].sum()), names_a_time(above[row][key]), len(set(names)), -units, row

    rows = [row for row, cells in enumerate(above) if any(map(_text, cells))]
    return max(rows, key=merit, default=None)


def column_names(above: Rows, header: int | None, counts: list[int]) -> list[str]:
    """A distinct name for each column, or "" where there is none. `counts` says how many values each holds."""
    if header is None:
        return [""] * len(counts)
    rows = [[name or "" for name in tidy(as_cells(map(_text, row))).to_pylist()] for row in above[max(0, header - 1) :]]
    names = list(rows[min(header, 1)])
    names[0] = names[0].removeprefix("# ")
    # Titles fill only the first cell. The other rows beside the names hold groups, tickers or units.
    levels = [row for row in rows if row is rows[min(header, 1)] or any(row[1:])]
    own_line = len(above) > header + 1 and rows[-1][0] and not any(rows[-1][1:])
    if own_line and (names_a_time(rows[-1][0]) or not names[0]):
        names[0] = rows[-1][0]  # pandas writes the name of the index on a row of its own
    names = [name or next((row[at] for row in levels if row[at] and counts[at]), "") for at, name in enumerate(names)]
    under_years = any(re.fullmatch(r"\d{4}", cell) for cell in levels[0]) and MONTHS.keys() & map(str.lower, names)
    if len(levels) > 1 and (_repeated(names) or under_years):
        spread = [_spread(row) for row in levels]
        joined = [" ".join(dict.fromkeys(filter(None, parts))) for parts in zip(*spread, strict=True)]
        names = [joined[at] if at and name and not names_a_time(name) else name for at, name in enumerate(names)]
    seen: Counter[str] = Counter()
    repeated = _repeated(names)
    for at, name in enumerate(names):
        if name in repeated:  # none keeps the bare name, so that nobody gets the wrong one unawares
            seen[name] += 1
            names[at] = f"{name} ({seen[name]})"
    return names


def _text(cell: str | None) -> str:
    return re.sub(r"\s*[\r\n]\s*", " ", cell or "").strip()


def _repeated(names: list[str]) -> set[str]:
    return {name for name, count in Counter(names).items() if name and count > 1}


def _spread(row: list[str]) -> list[str]:
    """A merged cell is saved in its first column only."""
    spread = list(row)
    for at in range(2, len(row)):
        spread[at] = spread[at] or spread[at - 1]
    return spread
