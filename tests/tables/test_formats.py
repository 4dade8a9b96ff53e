"""Each kind of file, in and out."""

import datetime as dt
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from longcast.errors import LongcastError
from longcast.tables import check_output, quick, read, write

FRAME = pd.DataFrame(
    {
        "id": ["=1+1", "007", 'Köln, "Süd"', "'=x", "@SUM(A1)", "{=A1}"],
        "time": pd.date_range("2024-01-01", periods=6, freq="12h"),
        "y": [1.234, np.nan, -3.125, 4.0, 5.0, 6.0],
        "n": range(6),
    }
)
EXTENSIONS = ["csv", "TSV", "csv.gz", "tsv.bz2", "csv.xz", "csv.zst", "csv.zip", "parquet", "xlsx", "json"]


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_what_is_written_reads_back(tmp_path, extension, zone):
    frame = FRAME.assign(time=FRAME["time"].dt.tz_localize(zone))
    write(frame, tmp_path / f"out.{extension}")
    assert read(tmp_path / f"out.{extension}").fillna(-1).to_dict("list") == frame.fillna(-1).to_dict("list")
    assert len(list(tmp_path.iterdir())) == 1


def test_a_formula_stays_text(tmp_path):
    for extension in ("xlsx", "csv", "json"):
        write(FRAME, tmp_path / f"out.{extension}")
    assert b"<f" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert (tmp_path / "out.csv").read_bytes().splitlines()[1].startswith(b"'=1+1,")
    first = json.loads((tmp_path / "out.json").read_bytes())[0]
    assert first == {"id": "=1+1", "time": "2024-01-01T00:00:00", "y": 1.234, "n": 0}


def test_standard_streams(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("日期;y\n2024-01-01;1,5\n".encode())))
    write(read("-"), None)
    assert capsys.readouterr().out == "日期,y\n2024-01-01,1.5\n"


@pytest.mark.parametrize(("name", "cause"), [("out.docx", "extension"), ("no/out.csv", "folder"), ("a.xlsx.gz", "ext")])
def test_a_bad_output_is_refused(tmp_path, name, cause):
    with pytest.raises(LongcastError, match=cause):
        check_output(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(("北京店", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "gbk")),
        *((name, "cp1252") for name in ("Zürich", "São Paulo", "Umsatz €", "température °C")),
    ],
)
def test_encodings(read_text, name, encoding):
    frame = read_text(f"{name},date,y\n{name},2024-01-01,1\n".encode(encoding))
    assert frame[name].tolist() == [name]


def test_the_encoding_can_be_named(read_text):
    data = "date,Москва\n2024-01-01,1\n".encode("cp1251")
    assert list(read_text(data, encoding="cp1251")) == ["date", "Москва"]
    with pytest.raises(LongcastError, match="--encoding"):
        read_text(data, encoding="utf-8")


def test_sheets(workbook):
    days = [dt.datetime(2024, 1, day) for day in (1, 2, 3)]
    path = workbook(
        Notes=[["Exported", days[0]], ["Rows", 3]],
        Sales=[["Report"], [], [None, "date", "y"], *([None, day, 1.234] for day in days), [None, "Total", 3.702]],
        Costs=[["date", "y"], [days[0], "1.234,5"], [days[1], 1.234]],
    )
    assert read(path).to_dict("list") == {"date": days, "y": [1.234] * 3}
    for sheet in ("costs", 3, "3"):
        assert read(path, sheet=sheet)["y"].tolist() == [1234.5, 1.234]
    with pytest.raises(LongcastError, match="Did you mean 'Costs'"):
        read(path, sheet="Cost")


def test_a_workbook_with_date_and_clock_cells(workbook):
    rows = [["Date", "Time", "id", "y"], *([dt.date(2024, 1, 1), dt.time(hour), "Zürich", 1] for hour in (1, 2, 3))]
    frame = read(workbook(Data=[["Exported by", "Jürg"], *rows]))
    assert frame["Date"].dt.hour.tolist() == [1, 2, 3]
    assert frame["id"].tolist() == ["Zürich"] * 3


def test_a_parquet_folder(tmp_path):
    for store, extra in (("007", {}), ("012", {"price": [2.5]})):
        (tmp_path / f"store={store}").mkdir()
        pd.DataFrame({"date": ["2024-01-31"], "y": [1]} | extra).to_parquet(tmp_path / f"store={store}" / "0.parquet")
    (tmp_path / "_SUCCESS").touch()
    expected = {"date": [pd.Timestamp("2024-01-31")] * 2, "y": [1, 1], "price": [0, 2.5], "store": ["007", "012"]}
    assert read(tmp_path).fillna(0).to_dict("list") == expected


def test_a_parquet_index_becomes_a_column(tmp_path):
    FRAME.set_index("time").to_parquet(tmp_path / "a.parquet")
    assert list(read(tmp_path / "a.parquet")) == ["time", "id", "y", "n"]


def test_sources_that_cannot_be_read(tmp_path):
    (tmp_path / "sales.csv").touch()
    causes = {tmp_path / "sale.csv": "Did you mean 'sales.csv'", tmp_path: "without Parquet", "file://a.csv": "local"}
    for source, cause in causes.items():
        with pytest.raises(LongcastError, match=cause):
            read(source)


@pytest.mark.parametrize(
    ("row", "clean"),
    [
        ("5,2024-01-01,2.5,a", True),
        ("5,2024-01-01,,a", True),
        ("007,2024-01-01,2.5,a", True),
        ("5,2024-01-01,n/a, a ", True),
        ("5,2024-01-01,oops,a", False),
        (",2024-01-01,2.5,a", False),
        ("Total,,2.5,", False),
        (",,,", False),
        ('5,2024-01-01,2.5,"a\nb"', False),
    ],
)
def test_the_quick_reader_agrees_with_the_careful_one(read_text, tmp_path, row, clean):
    rows = "12,2024-01-02,1.5,b\n" * 1200
    careful = read_text(f"Title\nid,date,y,note\n{rows}{row}\n{rows}")
    read_text(f"id,date,y,note\n{rows}{row}\n{rows}")
    pd.testing.assert_frame_equal(read(tmp_path / "table.csv"), careful)
    assert (quick.read_clean(tmp_path / "table.csv", quick.Reading(), []) is not None) == clean


def test_a_parquet_file_with_a_name_twice_says_so(tmp_path):
    from pyarrow import parquet, table

    parquet.write_table(table([[1], [2]], names=["a", "a"]), tmp_path / "t.parquet")
    with pytest.raises(LongcastError, match="more than one column called 'a'"):
        read(tmp_path / "t.parquet")
