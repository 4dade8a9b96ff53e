"""A frame as lines of delimited text. Arrow spells and joins whole columns, and pandas only a cell at a time."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longcast.disk import scratch
from longcast.tables.cells import FORMULA, Cells, spell

PLAIN = 1e-4, 1e9  # between these sizes Arrow and Python spell a number alike, without an exponent


def lines(frame: pd.DataFrame, separator: str) -> Iterator[pa.Buffer]:
    """The header and then the rows, in UTF-8, a block of them at a time."""
    yield _joined([pa.array([_field(name, separator)]) for name in frame.columns], separator)
    columns = [_spelling(column, separator) for _, column in frame.items()]
    for block in scratch.blocks(len(frame), len(columns)):
        yield _joined([spelt(block) for spelt in columns], separator)


def _spelling(column: pd.Series, separator: str) -> Callable[[slice], Cells]:
    """What spells a block of the column's rows. Ids and times repeat, so each is spelt once."""
    if column.dtype in (np.float32, np.float64):
        return lambda block: _numbers(column.to_numpy()[block], separator)
    codes, values = pd.factorize(column)
    if values.dtype.kind == "O":
        texts = pa.array([_field(value, separator) for value in values.tolist()], pa.string())
    else:  # together, since times lose their clock only if all are at midnight
        texts = pa.array(values.astype(str), pa.string())
    return lambda block: texts.take(pa.array(codes[block], mask=codes[block] < 0))


def _numbers(values: np.ndarray, separator: str) -> Cells:
    """With the fewest digits that read back as the same number."""
    texts, sizes = pa.array(values, from_pandas=True).cast(pa.string()), np.abs(values)
    if separator == "\t":  # between tabs a bare 1.234 could be a thousand
        texts = pc.replace_substring_regex(texts, r"^-?[1-9]\d{0,2}\.\d{3}$", r"\00")
    elif (whole := values == np.floor(values)).any():
        texts = pc.if_else(whole, pc.binary_join_element_wise(texts, ".0", ""), texts)
    if (extreme := (sizes >= PLAIN[1]) | ((sizes < PLAIN[0]) & (sizes > 0))).any():
        spelt = map(spell if separator == "\t" else str, values[extreme])
        texts = pc.replace_with_mask(texts, extreme, pa.array(spelt, pa.string()))
    return texts


def _field(value: object, separator: str) -> str:
    """Quoted where it has to be. A text that a spreadsheet would run as a formula gets an apostrophe."""
    text = f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else str(value)
    return '"' + text.replace('"', '""') + '"' if re.search(f'["\r\n{separator}]', text) else text


def _joined(columns: list[Cells], separator: str) -> pa.Buffer:
    empty = "" if len(columns) > 1 else '""'  # a reader would skip a blank line
    rows = pc.binary_join_element_wise(*columns, separator, null_handling="replace", null_replacement=empty)
    every = pa.ListArray.from_arrays([0, len(rows) + 1], pa.concat_arrays([rows, pa.array([""])]))
    return pc.binary_join(every, "\n")[0].as_buffer()
