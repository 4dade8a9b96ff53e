"""How large a table may be. Each limit is far above real use and is checked before the memory is spent."""

from longcast.errors import LongcastError

COLUMNS = 50_000
CELLS = 1_000_000_000
MAPPED_CELLS = 1_000_000_000_000  # of Parquet files, which are kept on disk
SHEET_CELLS = 50_000_000  # the rectangle from A1 to the farthest cell, which the workbook reader holds whole


def check_shape(rows: int, columns: int, most_cells: int | None = None) -> None:
    if columns > COLUMNS:
        raise LongcastError(
            f"It has {columns:,} columns and the limit is {COLUMNS:,}. Put the series in rows, with an id column."
        )
    if rows * columns > (most_cells := most_cells or CELLS):
        raise LongcastError(
            f"It spans {rows:,} rows by {columns:,} columns and the limit is {most_cells:,} cells. "
            "Delete any stray cells far from the table, or split it."
        )
