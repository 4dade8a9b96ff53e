"""A frame whose columns lie in mapped files, so that it may be larger than memory."""

import mmap
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longcast.disk import scratch
from longcast.tables.conventions import names_a_time


def mapped_frame(pieces: Iterable[pd.DataFrame], rows: int) -> pd.DataFrame:
    """From pieces with the same columns. Numbers and times become arrays, and the rest stays in Arrow's form."""
    first = next(pieces := iter(pieces))
    plain = [name for name, dtype in first.dtypes.items() if dtype.kind in "biufM"]
    others = pa.Schema.from_pandas(first.drop(columns=plain), preserve_index=False)
    others = pa.schema([field.with_type(_roomy(field.type)) for field in others])
    # One file for all the arrays, since a wide table has more columns than a process may have open files.
    arrays, done = dict(zip(plain, scratch.empty((len(plain), rows)), strict=True)), 0
    columns: dict[str, Any] = {}
    with scratch.nameless_file() as file:
        with pa.ipc.new_stream(file, others) as writer:
            for piece in chain([first], pieces):
                writer.write_table(pa.Table.from_pandas(piece[others.names], others, preserve_index=False))
                for name, array in arrays.items():
                    values = _values(piece[name])
                    if name not in columns:
                        columns[name] = array.view(values.dtype)[:rows]
                    elif values.dtype != columns[name].dtype != array.dtype:  # whole numbers or flags, now with a gap
                        array[:done], columns[name] = columns[name][:done].copy(), array
                    columns[name][done : done + len(piece)] = values
                done += len(piece)
        file.flush()
        table = pa.ipc.open_stream(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()
    text = pd.StringDtype("pyarrow") if pd.__version__.startswith("2.") else None  # or each cell would be an object
    columns |= table.to_pandas(types_mapper={pa.large_string(): text}.get).items()
    for name in plain:
        if isinstance(dtype := first[name].dtype, pd.DatetimeTZDtype):
            columns[name] = pd.DatetimeIndex(columns[name].view(np.int64), dtype=dtype, copy=False).array
    return pd.DataFrame({name: columns[name] for name in first.columns}, copy=False)


def _values(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "M":
        return (column.dt.tz_convert(None) if column.dt.tz else column).to_numpy()
    if column.hasnans and column.dtype != np.float32:
        return column.to_numpy(np.float64, na_value=np.nan)
    values = column.to_numpy()
    return values.astype(np.int64) if values.dtype.kind in "iu" and names_a_time(column.name) else values


def _roomy(kind: pa.DataType) -> pa.DataType:
    """A type that holds what later pieces may bring."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), kind.value_type)
    return pa.large_string() if kind in (pa.null(), pa.string()) else kind
