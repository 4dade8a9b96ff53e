"""Parquet files and folders."""

from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from longcast.errors import LongcastError
from longcast.tables.cells import as_cells
from longcast.tables.columns import typed_frame
from longcast.tables.dates import read_times
from longcast.tables.limits import check_shape
from longcast.tables.pandas_frames import from_arrow, with_plain_columns
from longcast.tables.reading import Reading
from longcast.tables.times import time_columns

PARQUET = b"PAR1"


def read_parquet(source: Path | bytes, reading: Reading) -> pd.DataFrame:
    frame = _read_folder(source, reading) if isinstance(source, Path) else _read_file(source)
    for name in time_columns(frame):
        if frame[name].dtype.kind == "O":
            with suppress(LongcastError):  # it stays text, and whoever needs it as times names the cell
                frame[name] = read_times(name, as_cells(frame[name]), reading)
    return frame


def _read_file(data: bytes) -> pd.DataFrame:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    check_shape(file.metadata.num_rows, file.metadata.num_columns)
    return with_plain_columns(from_arrow(file.read()))


def _read_folder(folder: Path, reading: Reading) -> pd.DataFrame:
    from pyarrow import dataset

    folder = folder.resolve()
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in (".parquet", ".pq", ".parq", "")
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise LongcastError("It is a folder without Parquet files. Name a file inside it.")
    paths = [str(path) for path in files]
    # Every file has a say in the schema, or a column that the first one lacks would vanish.
    schemas = [part.physical_schema for part in dataset.dataset(paths, format="parquet").get_fragments()]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    # Folder names such as store=007 are read as text, since Arrow's own guess drops the zeros.
    named = [part.split("=")[0] for part in files[0].relative_to(folder).parts[:-1] if "=" in part]
    keys = pa.schema([(key, pa.string()) for key in named if key not in schema.names])
    parts = dataset.dataset(
        paths,
        pa.unify_schemas([schema, keys]),
        format="parquet",
        partitioning=dataset.partitioning(keys, flavor="hive"),
        partition_base_dir=str(folder),
    )
    check_shape(parts.count_rows(), len(parts.schema))
    table = parts.to_table()
    frame = with_plain_columns(from_arrow(table.drop_columns(keys.names))).reset_index(drop=True)
    return frame.assign(**typed_frame({key: table[key] for key in keys.names}, reading, "."))
