import gzip
import subprocess
import sys
import zipfile

import pandas as pd
import pytest
import xlsxwriter

from longcast.disk import packing
from longcast.errors import LongcastError
from longcast.tables import limits, read, write

CAPPED = """
import resource, sys
from longcast.errors import LongcastError
from longcast.tables import read
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        read(path)
    except LongcastError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
def test_each_limit_refuses_under_a_cap_on_memory_and_time(tmp_path):
    (tmp_path / "wide.csv").write_text("a," * 2_000_000)
    (tmp_path / "ragged.csv").write_text("1\n" * 40_000 + "1," * 40_000)
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**22) * 129)
    with xlsxwriter.Workbook(tmp_path / "corner.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "date")
        sheet.write("XFD1048576", 1)
    causes = {"wide.csv": "50,000", "ragged.csv": "cells", "packed.csv.gz": "2 GiB", "corner.xlsx": "50,000,000 cells"}
    printed = subprocess.check_output([sys.executable, "-c", CAPPED, *(tmp_path / name for name in causes)], text=True)
    for line, cause in zip(printed.splitlines(), causes.values(), strict=True):
        assert cause in line


def test_archives_and_parquet_are_measured_before_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "UNPACKED_BYTES", 100)
    monkeypatch.setattr(limits, "MAPPED_CELLS", 100)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "1,2\n" * 100)
    pd.DataFrame({"y": range(101)}).to_parquet(tmp_path / "a.parquet")
    for path in (tmp_path / "a.zip", tmp_path / "a.parquet", tmp_path):
        with pytest.raises(LongcastError, match="limit"):
            read(path)


def test_too_many_rows_for_a_sheet_leave_the_old_file(tmp_path):
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(LongcastError, match="1,048,575 rows"):
        write(pd.DataFrame({"y": range(2**20)}), tmp_path / "out.xlsx")
    assert (tmp_path / "out.xlsx").read_text() == "old"
