from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

from longcast.tables import read


@pytest.fixture
def read_text(tmp_path: Path) -> Callable[..., pd.DataFrame]:
    def save_and_read(content: str | bytes, **reading) -> pd.DataFrame:
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **reading)

    return save_and_read


@pytest.fixture
def workbook(tmp_path: Path) -> Callable[..., Path]:
    def save(**sheets: list[list[object]]) -> Path:
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for place, row in enumerate(rows):
                    sheet.write_row(place, 0, row)
        return path

    return save
