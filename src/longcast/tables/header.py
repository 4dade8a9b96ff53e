"""Column names from the rows above the data."""

import re
from collections import Counter

from longcast.tables.cells import Mask, as_cells, tidy
from longcast.tables.conventions import names_a_time

Rows = list[list[str | None]]
_UNIT = re.compile(r"[(\[].*[)\]]|%|[$€£¥]|°.|[kmg]?wh?|kg|m|mm|eur|usd|pcs|units?|count|(?:yyyy|dd|mm)\W.*", re.I)


def names_row(above: Rows, places: list[int], key: int, used: Mask, number: Mask) -> int | None:
    """The row that names the most columns of data, among titles, group names and units."""

    def merit(row: int) -> tuple[int, ...]:
        names = [name for place, use in zip(places, used, strict=True) if use and (name := _text(above[row][place]))]
        # A saved index has no name, so the key column counts as named either way.
        count = len(names) + (not _text(above[row][key]))
        units = sum(bool(_UNIT.fullmatch(name)) for name in names)
        return count, -int(number[row].sum()), names_a_time(above[row][key]), len(set(names)), -units, row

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
    if len(above) > header + 1 and rows[-1][0] and not any(rows[-1][1:]) and names_a_time(rows[-1][0]):
        names[0] = rows[-1][0]  # pandas writes the name of the index on a row of its own
    names = [name or next((row[at] for row in levels if row[at] and counts[at]), "") for at, name in enumerate(names)]
    if len(levels) > 1 and _repeated(names):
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
