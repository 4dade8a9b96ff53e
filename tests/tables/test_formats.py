"""Each kind of file, in and out."""

import datetime as dt
import io
import json
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from longcast.errors import LongcastError, LongcastWarning
from longcast.tables import Reading, as_frame, check_output, find_column, quick, read, write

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


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "gbk") for name in ("销量", "温度")),
        *((name, "cp1252") for name in ("Größe", "µg/m³", "£", "Año")),
        *(("Продажи", "cp1251"), ("システム価格", "cp932"), ("판매량", "cp949")),
    ],
)
def test_a_guessed_encoding_is_right_among_digits_and_is_said(read_text, name, encoding):
    with pytest.warns(LongcastWarning, match=f"--encoding.*{name}"):
        frame = read_text((f"date,{name}\n" + "2024-01-01,1.5\n" * 99).encode(encoding))
    assert list(frame) == ["date", name]
    with pytest.raises(LongcastError, match=r"no column 'y'.*guessed.*--encoding"):
        find_column(frame, "y")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
def test_a_foreign_word_far_down(read_text, encoding):
    text = "id,date,y\n" + "a,2024-01-01,1\n" * 15_000 + "Zürich,2024-01-01,1\n"
    assert read_text(text.encode(encoding)).id.iloc[-1] == "Zürich"


def test_json_after_a_byte_order_mark(read_text):
    assert read_text('\ufeff[{"y": 1}]').y.tolist() == [1]


@pytest.mark.parametrize("extension", ["csv", "xlsx", "parquet", "json"])
@pytest.mark.parametrize("ids", [[2**62, 2**62 + 1], ["1.1", "1.10"], ["-A", "+A1"], ["\t=1", "@x"], ["北京", "Köln"]])
def test_ids_survive_every_format(tmp_path, extension, ids):
    write(pd.DataFrame({"shop": ids, "date": pd.Timestamp("2024"), "y": 1.5}), tmp_path / f"t.{extension}")
    assert [str(id).strip() for id in read(tmp_path / f"t.{extension}").shop] == [str(id).strip() for id in ids]


def test_csv_is_safe_to_open_in_a_spreadsheet(tmp_path):
    write(pd.DataFrame({"id": ["-A", "+A1", "\t=1", "-5", "é"]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text("utf-8").split("\n")[:5] == ["\ufeffid", "'-A", "'+A1", "'\t=1", "-5"]


def test_long_decimal_and_128_bit_ids_stay_apart():
    polars = pytest.importorskip("polars")
    ids = [2**62, 2**62 + 1]
    for table in (
        pa.table({"id": pa.array(map(Decimal, ids), pa.decimal128(38, 9))}),
        polars.DataFrame({"id": polars.Series(ids, dtype=polars.Int128)}),
    ):
        assert as_frame(table, Reading()).id.tolist() == list(map(str, ids))


def save_parts(folder, **parts):
    for name, value in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"y": [value]}).to_parquet(folder / name)


def test_a_parquet_folder_loses_no_file(tmp_path):
    save_parts(tmp_path, **{"t/k=1.1/a.parquet.gzip": 1, "t/k=1.10/b": 2, "other/c.parquet": 3, "t/_tmp/d.parquet": 9})
    (tmp_path / "t/k=2").symlink_to(tmp_path / "other")
    (tmp_path / "t/README").write_text("notes")
    (tmp_path / "other/loop").symlink_to(tmp_path / "t")
    assert read(tmp_path / "t").to_dict("list") == {"y": [1, 2, 3], "k": ["1.1", "1.10", "2"]}


def test_a_delta_table_gives_only_its_current_files(tmp_path):
    save_parts(tmp_path, **{"old.parquet": 1, "a b.parquet": 2, "new.parquet": 3, "uncommitted.parquet": 4})
    (log := tmp_path / "_delta_log").mkdir()
    commits = [[("add", "old"), ("add", "a%20b")], [("remove", "old"), ("add", "new")]]
    for number, actions in enumerate(commits):
        lines = (json.dumps({verb: {"path": f"{name}.parquet"}}) for verb, name in actions)
        (log / f"{number:020}.json").write_text("\n".join(lines))
    assert read(tmp_path).y.tolist() == [2, 3]
    (log / f"{0:020}.json").unlink()
    with pytest.raises(LongcastError, match="Delta table with a shortened log"):
        read(tmp_path)
