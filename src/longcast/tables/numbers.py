"""Numbers as people write them: decimal commas, thousands marks, signs, currencies and percentages."""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longcast.errors import LongcastError
from longcast.tables.cells import AmbiguousError, Cells, Mask, as_cells, cast, cell_error, distinct, matches, plain
from longcast.tables.reading import Reading

Floats: TypeAlias = npt.NDArray[np.float64]

POWERS = {"%": -2, "‰": -3, "k": 3, "m": 6, "b": 9, "bn": 9, "万": 4, "亿": 8}
WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "-inf": -np.inf, "infinity": np.inf, "-infinity": -np.inf}
CURRENCY_CODES = r"元|円|zł|kč|kr\.?|usd|eur|gbp|chf|cny|rmb|jpy"
_CURRENCY = rf"(?:(?:us|hk|nz|[acrs])?\p{{Sc}}|{CURRENCY_CODES})"
_DIGITS = {  # by decimal mark; the groups of two are Indian lakhs and crores
    ".": r"(?:\d+|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?|\.\d+",
    ",": r"(?:\d+|[1-9]\d{0,2}(?:[.'’ ]\d{3})+)(?:,\d+)?|,\d+",
}
EITHER = r"[1-9]\d{0,2}[.,]\d{3}"  # about one, or about a thousand
NUMBER = (
    rf"(?P<before>'?(?:{_CURRENCY} *)?[-+(\x{{2013}}]? *(?:{_CURRENCY} *)?)(?P<digits>{'|'.join(_DIGITS.values())})"
    rf"(?:e\+?(?P<exponent>-?\d{{1,3}}))? ?(?P<scale>{'|'.join(POWERS)})?(?P<after> *{_CURRENCY}?[-)]?\*?)"
)


def parse_numbers(column: pd.Series, reading: Reading) -> Floats:
    """A column as float64, with NaN where it is missing. The result may share the column's memory."""
    if column.dtype == np.float64:
        return without_codes(column.to_numpy(), reading)
    if column.dtype.kind in "biuf":
        return without_codes(column.to_numpy(dtype=np.float64, na_value=np.nan), reading)
    if column.dtype.kind in "mMc":
        raise LongcastError(f"Column {column.name!r} holds {column.dtype} values, not numbers. Choose another column.")
    cells = as_cells(column)
    numbers, bad = read_numbers(column.name, cells, reading)
    if bad.any():
        word = cells[int(bad.argmax())].as_py().strip()[:60]
        remedy = f"Correct it or, if it stands for a missing value, pass missing={word!r} (--missing)."
        raise cell_error(column.name, cells, bad, f"which is not a number. {remedy}")
    return without_codes(numbers, reading)


def are_percentages(cells: Cells) -> bool:
    sample = plain(cells[:200]).drop_null()
    return bool(matches(sample, ".*%").sum() > len(sample) / 2)


def hundred_percent(frame: pd.DataFrame, name: str) -> float | None:
    """The value that stands for 100%, where a column's cells or its heading are written with that sign."""
    column = frame[name]
    if name in frame.attrs.get("percent", ()) or (column.dtype.kind == "O" and are_percentages(as_cells(column[:200]))):
        return 1.0
    return 100.0 if "%" in name else None


def without_codes(numbers: Floats, reading: Reading) -> Floats:
    codes = [code for code in reading.missing if not isinstance(code, str)]
    if not codes:
        return numbers
    with np.errstate(over="ignore"):  # a float32 column holds -999.9 a little off
        return np.where(np.isin(numbers, [*codes, *np.array(codes, np.float32)]), np.nan, numbers)


def decimal_marks(cells: Cells) -> set[str]:
    """The decimal marks that these cells prove: 1,5 and 1.234.567 prove a comma, and 1,234 proves nothing."""
    return _marks(pc.extract_regex(plain(cells), f"^{NUMBER}$"))


def read_numbers(name: object, cells: Cells, reading: Reading, usual_mark: str | None = None) -> tuple[Floats, Mask]:
    """The numbers, and which cells are neither a number nor missing.

    A cell like 1.234 follows the setting, else the rest of its column, else `usual_mark`.
    """
    decimal = reading.decimal or (usual_mark if usual_mark == "." else None)
    if (numbers := cast(cells, pa.float64())) is not None and (decimal == "." or _proves_point(cells, reading)):
        return np.asarray(numbers), np.zeros(len(cells), bool)
    written, places = distinct(cells)
    values = plain(written)
    parts = pc.extract_regex(values, f"^{NUMBER}$")
    digits, marks = pc.struct_field(parts, "digits"), _marks(parts)
    mark = reading.decimal or (marks.pop() if len(marks) == 1 else None if marks else usual_mark)
    either = matches(digits, EITHER)
    comma = np.where(either, mark == ",", ~matches(digits, _DIGITS["."]))
    numbers = _assemble(parts, comma)
    word = pc.index_in(values, pa.array(WORDS, values.type))
    numbers = np.array(pc.coalesce(numbers, pa.array(WORDS.values()).take(word)))
    codes = pa.array([code.lower() for code in reading.missing if isinstance(code, str)], values.type)
    coded = np.asarray(pc.is_in(values, codes))
    numbers[coded] = np.nan
    bad = np.isnan(numbers) & np.asarray(values.is_valid()) & ~coded
    if mark is None and either.any() and not bad.any():
        remedy = "Pass decimal='.' or decimal=',' (--decimal)."
        problem = f"where the mark could set off decimals or thousands. {remedy}"
        raise AmbiguousError(str(cell_error(name, cells, either[places], problem)))
    return numbers[places], bad[places]


def _proves_point(cells: Cells, reading: Reading) -> bool:
    return reading.decimal is None and decimal_marks(cells[:200]) == {"."}


def _marks(parts: Cells) -> set[str]:
    point, comma = (matches(pc.struct_field(parts, "digits"), _DIGITS[mark]) for mark in ".,")
    return {mark for mark, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def _assemble(parts: Cells, comma: Mask) -> Cells:
    """Respell each number for Arrow. Scaling by the exponent keeps 0.23% exactly 0.0023."""
    before, digits, exponent, scale, after = (part.cast(pa.string()) for part in parts.flatten())
    with_point = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")
    digits = pc.replace_substring_regex(pc.if_else(comma, with_point, digits), r"[^\d.]", "")
    power = pa.array(POWERS.values()).take(pc.index_in(scale, pa.array(POWERS))).fill_null(0)
    power = pc.add(power, pc.utf8_lpad(exponent, 1, "0").cast(pa.int64()))
    size = pc.binary_join_element_wise(digits, power.cast(pa.string()), "e").cast(pa.float64())
    around = pc.binary_join_element_wise(before, after, "")
    size = pc.if_else(matches(around, r"[^()]*\([^()]*|[^()]*\)"), None, size)  # "1)" marks a footnote
    return pc.if_else(matches(around, r".*[-(\x{2013}].*"), pc.negate(size), size)
