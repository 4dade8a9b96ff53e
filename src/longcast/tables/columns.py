"""Columns of cells as numbers, times or text, whichever each holds."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longcast.errors import LongcastError
from longcast.tables.axis import is_clock
from longcast.tables.cells import MISSING, AmbiguousError, Cells, blank_out, cast, matches, plain, tidy
from longcast.tables.conventions import (
    CLOCK_NAME,
    DOTTED_MONTH,
    MONTHS,
    is_named,
    names_a_date,
    names_a_time,
    names_an_id,
)
from longcast.tables.dates import looks_like_time, read_times
from longcast.tables.numbers import CURRENCY_CODES, NUMBER, WORDS, are_percentages, decimal_marks, read_numbers
from longcast.tables.reading import Reading

SAMPLE = 200
_THREADED_ROWS = 50_000
_FLAG = r"([\d:]) [bcdefnprsuz]{1,3} *$"  # with which Eurostat marks a year's value, as in "80848 b"
_LABEL = re.compile(rf"(?ai)(?!{'|'.join([*MONTHS, *WORDS, CURRENCY_CODES])})[a-z][a-z_ -]*\d*(?<! )")  # "store_12"
_LONGEST_NUMBER = 15  # digits; a longer one is an id, and float64 would round it
USUAL_MISSING = [spelling for word in MISSING for spelling in (word, word.upper())] + ["NaN", "None"]


def decimal_mark(columns: dict[str, Cells], reading: Reading, separator: str | None) -> str | None:
    """The mark of the file as a whole, for a column such as 1.234 that cannot show its own."""
    samples = [cells[:SAMPLE].combine_chunks() for cells in list(columns.values())[:50]]
    marks = decimal_marks(pa.chunked_array(samples, pa.string()))
    return reading.decimal or (marks.pop() if len(marks) == 1 else "." if separator == "," and not marks else None)


def typed_frame(
    columns: dict[str, Cells], reading: Reading, usual_mark: str | None, is_csv: bool = False
) -> pd.DataFrame:
    """A column with an unreadable cell stays text: it may not be needed, and whoever does need it names the cell."""
    doubts: list[LongcastError] = []
    percent: list[str] = []

    def typed(name: str) -> Cells:
        cells = columns[name]
        if _are_labels(cells):
            return cells
        if names_an_id(name) and _is_dotted_or_dashed(cells):
            return tidy(cells, defused=is_csv)
        if is_named(name, CLOCK_NAME) and any(map(names_a_date, columns.keys() - {name})) and is_clock(name, cells):
            return tidy(cells, defused=is_csv)
        if (numbers := _machine_numbers(cells, reading, usual_mark)) is not None and not _is_month(name, cells):
            return numbers
        if re.match(r"\d{4}", name):
            cells = pc.replace_substring_regex(cells, _FLAG, r"\1")
        sample = plain(cells.drop_null()[:SAMPLE] if cells.null_count else cells[:SAMPLE]).drop_null()
        if looks_like_time(sample).sum() > len(sample) / 2 or _is_month(name, cells):
            try:
                return read_times(name, cells, reading)
            except LongcastError as doubt:
                doubts.append(doubt)
        elif (numbers := _written_numbers(name, cells, sample, reading, usual_mark)) is not None:
            percent.extend([name] * are_percentages(sample))
            return numbers
        return tidy(cells, defused=is_csv)

    texts = [name for name, cells in columns.items() if cells.type == pa.string()]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow lets go of the interpreter while it works
        each = pool.map if texts and len(columns[texts[0]]) > _THREADED_ROWS else map
        table = pa.table(columns | dict(zip(texts, each(typed, texts), strict=True)))
    frame = table.to_pandas(use_threads=len(table) > _THREADED_ROWS)
    if percent:
        frame.attrs["percent"] = percent
    ambiguous = sorted((doubt for doubt in doubts if isinstance(doubt, AmbiguousError)), key=str)
    if ambiguous and not any(dtype.kind == "M" for dtype in frame.dtypes):
        raise ambiguous[0]
    return frame


def _are_labels(cells: Cells) -> bool:
    """Whether all are plainly neither numbers nor times, and need no tidying: the quick answer for most ids."""
    if not len(cells) or not _LABEL.fullmatch(cells[0].as_py() or ""):
        return False
    return len(values := pc.unique(cells)) <= SAMPLE and all(map(_LABEL.fullmatch, values.drop_null().to_pylist()))


def _is_dotted_or_dashed(cells: Cells) -> bool:
    """Whether ids are like 1.10 or 10-20-30, and not whole numbers, which may be saved as 12.0."""
    sample = cells[:SAMPLE]
    return bool((matches(sample, r"\d+[-./].*") & ~matches(sample, r"\d+\.0+")).any())


def _is_month(name: str, cells: Cells) -> bool:
    """2021.10 is October under a heading such as "month", and as a number would be mistaken for January."""
    if not names_a_time(name) or not pc.any(pc.match_substring(sample := cells[:SAMPLE], ".")).as_py():
        return False
    cut_short = r"|[12]\d{3}\.\d" * bool(matches(sample, r".*\.(?:0\d|1[12])").any())
    return bool(matches(sample, DOTTED_MONTH + cut_short).all())


def _machine_numbers(cells: Cells, reading: Reading, usual_mark: str | None) -> Cells | None:
    """The quick way, for a column that a program wrote."""
    if (numbers := cast(cells, pa.int64())) is not None:
        return None if _is_code(cells) else numbers
    if (reading.decimal or usual_mark) != "." or cast(blank_out(cells[:SAMPLE], USUAL_MISSING), pa.float64()) is None:
        return None
    if not pc.any(pc.match_substring(cells[:SAMPLE], ".")).as_py():  # perhaps ids: 007, 1E5, or NA among others
        return None
    if (numbers := cast(cells, pa.float64())) is None:
        numbers = cast(blank_out(cells, USUAL_MISSING), pa.float64())
    return None if numbers is None or numbers.null_count == len(numbers) else numbers


def _is_code(digits: Cells) -> bool:
    padded = pc.any(pc.and_(pc.starts_with(digits, "0"), pc.not_equal(digits, pa.scalar("0", digits.type)))).as_py()
    return bool(padded or (pc.max(pc.binary_length(digits)).as_py() or 0) > _LONGEST_NUMBER)


def _written_numbers(name: str, cells: Cells, sample: Cells, reading: Reading, mark: str | None) -> np.ndarray | None:
    words = [code.lower() for code in reading.missing if isinstance(code, str)]
    if not matches(blank_out(sample, [*words, *WORDS]).drop_null(), NUMBER).all():
        return None
    values = plain(pc.unique(cells)).drop_null()
    if not len(values):
        return None
    whole = matches(values, r"\d+")
    if whole.all() and _is_code(values):
        return None
    # Flat 2B and part 12E3 are names. A real 2B or 12E3 comes with others that have decimals or a sign.
    if matches(values, r"\d+(?:[kmb]|e\d+)?").all() and not whole.all():
        return None
    numbers, bad = read_numbers(name, cells, reading, mark)
    if bad.any():
        return None
    if matches(values, "true|false").all() and not np.isnan(numbers).any():
        return numbers.astype(bool)
    exact = (np.abs(numbers) < 2**53).all() and (numbers == np.floor(numbers)).all()
    return numbers.astype(np.int64) if exact else numbers
