"""Parquet files and folders, whole or in pieces."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from longcast.disk import scratch
from longcast.disk.datasets import current_files
from longcast.errors import LongcastError
from longcast.tables import limits
from longcast.tables.cells import as_cells
from longcast.tables.columns import typed_frame
from longcast.tables.dates import read_times
from longcast.tables.mapped import mapped_frame
from longcast.tables.pandas_frames import check_names, from_arrow, with_plain_columns, without_missing_codes
from longcast.tables.reading import Reading
from longcast.tables.times import time_columns

PIECE_CELLS = 2**21


@dataclass(frozen=True)
class Piece:
    """Some row groups, which any process that sees the files can read."""

    groups: list[Any]
    schema: pa.Schema
    rows: list[int]  # of each group
    keys: pd.DataFrame  # of each group: the values in the names of its folders

    def frame(self) -> pd.DataFrame:
        from pyarrow import dataset

        first = self.groups[0]
        table = dataset.FileSystemDataset(self.groups, self.schema, first.format, first.filesystem).to_table()
        frame = with_plain_columns(from_arrow(table)).reset_index(drop=True)
        group = np.arange(len(self.rows)).repeat(self.rows if len(self.keys.columns) else 0)
        return frame.assign(**{name: column.array.take(group) for name, column in self.keys.items()})


def read_parquet(source: Path | bytes, reading: Reading) -> pd.DataFrame:
    if isinstance(source, bytes):
        return with_times(_read_bytes(source), reading)
    pieces = parquet_pieces(source, reading)
    rows = sum(sum(piece.rows) for piece in pieces)
    if len(pieces) == 1:
        return with_times(pieces[0].frame(), reading)
    frame = mapped_frame((without_missing_codes(piece.frame(), reading) for piece in pieces), rows)
    pa.default_memory_pool().release_unused()
    return with_times(frame, reading)


def with_times(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    for name in time_columns(frame):
        if frame[name].dtype.kind == "O":
            with suppress(LongcastError):  # it stays text, and whoever needs it as times names the cell
                frame[name] = read_times(name, as_cells(frame[name]), reading)
    return frame


def parquet_pieces(path: Path, reading: Reading) -> list[Piece]:
    """In order. A table that is small enough to hold in memory is one piece."""
    files, keys = _files(path.resolve(), reading)
    check_names(files[0].physical_schema.names)
    # Every file has a say in the schema, or a column that the first one lacks would vanish.
    schema = pa.unify_schemas([file.physical_schema for file in files], promote_options="permissive")
    keys = keys.drop(columns=schema.names, errors="ignore")
    rows, columns = [file.count_rows() for file in files], len(schema) + len(keys.columns)
    limits.check_shape(sum(rows), columns, limits.MAPPED_CELLS)
    # pandas may store a named index as no more than a range, which only the whole table can be given back.
    ranged = any(isinstance(i, dict) and i["name"] for i in (schema.pandas_metadata or {}).get("index_columns", ()))
    if 8 * sum(rows) * columns <= 2 * scratch.MAPPED_BYTES or ranged:
        limits.check_shape(sum(rows), columns)
        return [Piece(files, schema, rows, keys)]
    groups = [(number, group) for number, file in enumerate(files) for group in file.split_by_row_group()]
    owners, sizes = np.array([number for number, _ in groups]), np.array([g.row_groups[0].num_rows for _, g in groups])
    limits.check_shape(int(sizes.max()), columns)
    runs = np.split(np.arange(len(groups)), np.flatnonzero(np.diff(sizes.cumsum() * columns // PIECE_CELLS)) + 1)
    return [Piece([groups[i][1] for i in run], schema, sizes[run].tolist(), keys.take(owners[run])) for run in runs]


def _read_bytes(data: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
    return with_plain_columns(from_arrow(file.read()))


def _files(root: Path, reading: Reading) -> tuple[list[Any], pd.DataFrame]:
    """Each file, and the values in the names of its folders."""
    from pyarrow import dataset

    if not (paths := [root] if root.is_file() else current_files(root)):
        raise LongcastError("It is a folder without Parquet files. Name a file inside it.")
    # Folder names such as store=007 are read as text, since Arrow's own guess drops the zeros.
    folders = (part for path in paths for part in path.relative_to(root).parts[:-1])
    names = list(dict.fromkeys(part.split("=")[0] for part in folders if "=" in part))
    schema = pa.schema([(name, pa.string()) for name in names])
    how = {"partitioning": dataset.partitioning(schema, flavor="hive"), "partition_base_dir": str(root)}
    files = list(dataset.dataset(list(map(str, paths)), schema, format="parquet", **how).get_fragments())
    found = [dataset.get_partition_keys(file.partition_expression) for file in files]
    cells = {name: pa.chunked_array([[keys.get(name) for keys in found]], pa.string()) for name in names}
    keys = typed_frame(cells, reading, ".").reindex(range(len(files)))
    merged = [name for name in names if keys[name].nunique() < len(set(cells[name].drop_null().to_pylist()))]
    return files, keys.assign(**{name: cells[name].to_pandas() for name in merged})  # such as 1.1 and 1.10
