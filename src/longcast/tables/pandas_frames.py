"""The one shape of frame that the rest of longcast sees: no index that matters, text names, no missing-value codes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from longcast.disk import scratch
from longcast.errors import LongcastError, listing
from longcast.tables.conventions import names_a_time
from longcast.tables.limits import check_shape
from longcast.tables.numbers import without_codes
from longcast.tables.reading import Reading


def from_arrow(table: pa.Table) -> pd.DataFrame:
    for place, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            text = table.column(place).cast(pa.string())  # which rounds correctly
            numbers = text.cast(pa.float64())
            if (pc.max(pc.abs(numbers)).as_py() or 0) >= 2**53:  # ids, which would merge
                numbers = pc.replace_substring_regex(text, r"\.0+$", "")
            elif field.type.scale <= 0:
                numbers = numbers.cast(pa.int64())
            table = table.set_column(place, field.name, numbers)
    return table.to_pandas(date_as_object=False)


def check_names(names: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise LongcastError(f"The table has more than one column called {listing(twice)}. Rename or drop one.")


def with_plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame itself, unless its index holds times or ids, or its names are not text."""
    check_shape(0, len(frame.columns))
    if frame.columns.inferred_type != "string":
        levels = (name if isinstance(name, tuple) else (name,) for name in frame.columns)
        frame = frame.set_axis([" ".join(map(str, name)).strip() for name in levels], axis=1)
    if not frame.columns.is_unique:
        check_names(frame.columns)
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return frame
    moved = {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and (values.dtype.kind == "M" or values.inferred_type in ("period", "date", "datetime")):
            name = "time"
        if name is not None and str(name) not in frame.columns:  # set_index(drop=False) leaves it in both places
            moved[str(name)] = values
    return pd.concat([pd.DataFrame(moved), frame.reset_index(drop=True)], axis=1) if moved else frame


def without_missing_codes(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    if not reading.missing:
        return frame
    frame = frame.copy(deep=False)
    words = [code for code in reading.missing if isinstance(code, str)]
    for name, dtype in frame.dtypes.items():
        if dtype.kind in "iuf" and not names_a_time(name):  # step 999 is a step, whatever 999 means elsewhere
            coded = np.zeros(len(frame), bool)
            for block in scratch.blocks(len(frame)):
                numbers = frame[name].iloc[block].to_numpy(np.float64, na_value=np.nan)
                coded[block] = np.isnan(without_codes(numbers, reading)) > np.isnan(numbers)
        else:
            coded = frame[name].isin(words).to_numpy() if dtype.kind == "O" else np.zeros(0, bool)
        if coded.any():
            frame[name] = frame[name].mask(coded)
    return frame
