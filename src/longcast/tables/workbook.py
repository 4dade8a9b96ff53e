"""The sheets of an xlsx or xls workbook as grids of cells."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from longcast.disk.packing import ZIP
from longcast.errors import LongcastError, listing, suggestion
from longcast.tables import limits
from longcast.tables.cells import as_grid
from longcast.tables.layout import survey

WORKBOOKS = (ZIP, b"\xd0\xcf\x11\xe0")
_FILLED_CELL = re.compile(rb'[<:]c [^>]*?r="([A-Z]+)(\d+)"[^>/]*>')


def read_sheet(data: bytes, sheet: str | int | None) -> tuple[pa.Table, str]:
    """The named sheet, else the first visible one with a time series on it, and a few words on which it was."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    if data.startswith(ZIP):
        _check_extent(zipfile.ZipFile(io.BytesIO(data)))
    with _damage():
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    names = [entry.name for entry in sheets]
    visible = [entry.name for entry in sheets if entry.visible == SheetVisibleEnum.Visible]
    best, most = (pa.table({}), ""), -1
    for name in visible if sheet is None else [_find_sheet(names, sheet)]:
        with _damage():
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        grid = as_grid(rows)
        head = survey(grid)
        if (size := int(head.number.sum() + head.time.sum())) > most or head.is_series:
            best, most = (grid, name), size
        if head.is_series:
            break
    grid, name = best
    others = [other for other in visible if other != name and sheet is None]
    return grid, f"sheet {name!r}" + (f"; sheet= (--sheet) picks {listing(others, 4)}" if others else "")


def _find_sheet(names: list[str], sheet: str | int) -> str:
    by_position = {str(place): name for place, name in enumerate(names, 1)}
    known = by_position | {name.strip().casefold(): name for name in names}
    if (name := known.get(str(sheet).strip().casefold())) is None:
        raise LongcastError(f"It has no sheet {sheet!r}. {suggestion(sheet, names)}")
    return name


def _check_extent(archive: zipfile.ZipFile) -> None:
    """One cell in a far corner would make the reader allocate the whole rectangle, and end the process."""
    for member in archive.namelist():
        rows = columns = 0
        with archive.open(member) as xml:
            tail = b""
            while "sheet" in member.lower() and (block := xml.read(2**22)):
                if cells := _FILLED_CELL.findall(tail + block):
                    letters, numbers = map(set, zip(*cells, strict=True))
                    rows, columns = max(rows, *map(int, numbers)), max(columns, *map(_column_number, letters))
                    limits.check_shape(rows, columns, limits.SHEET_CELLS)
                tail = block[-200:]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters[:8])))


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # a panic in the reader's Rust code is no Exception
        raise LongcastError(f"The workbook is damaged or has a password ({error}). Save it again.") from None
