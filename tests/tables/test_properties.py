import contextlib
import csv
import io

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from longcast.errors import LongcastError
from longcast.tables import Reading, parse_numbers, parse_times, read, write
from longcast.tables.lines import lines

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

NUMBER_STYLES = [
    lambda value: f"{value:.2f}",
    lambda value: f"{value:,.2f}",
    lambda value: f"{value:.2f}".replace(".", ","),
    lambda value: f"{value:,.2f} €".translate(str.maketrans(".,", ",.")),
    lambda value: f"{value:,.2f}".replace(",", " ").replace(".", ","),
    lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
    lambda value: f"{value:.10e}",
]
DATE_STYLES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y%m%d", "%d %b %Y", "%b %d, %Y", "%Y/%m/%d %H:%M"]


@settings(seeded, max_examples=80)
@given(
    cents=st.lists(st.none() | st.integers(-(10**9), 10**9), min_size=30, max_size=30).filter(any),
    start=st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2025").date()),
    freq=st.sampled_from(["D", "B", "W", "MS", "ME", "QS"]),
    number=st.sampled_from(NUMBER_STYLES),
    date=st.sampled_from(DATE_STYLES),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    missing=st.sampled_from(["", "NA", "n/a", "-", "#N/A"]),
    above=st.sampled_from([[], [["Report"], []], [["Exported", "2024-01-31"], ["Rows", "30"]]]),
    below=st.sampled_from([[], [["Total", "", "12"]], [[], ["Source: our tills"]]]),
    step=st.sampled_from([1, -1]),
)
def test_any_convention_reads_back_equal(
    read_text, cents, start, freq, number, date, separator, quoting, ending, encoding, missing, above, below, step
):
    days = pd.date_range(start, periods=len(cents), freq=freq)[::step]
    values = [None if cent is None else cent / 100 for cent in cents]
    rows = [
        ["007", day.strftime(date), missing if value is None else number(value)]
        for day, value in zip(days, values, strict=True)
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows([*above, ["store", "date", "sales"], *rows, *below])
    frame = read_text(text.getvalue().encode(encoding))
    assert list(frame) == ["store", "date", "sales"]
    assert frame["store"].tolist() == ["007"] * len(days)
    assert frame["date"].tolist() == list(days)
    assert [None if pd.isna(value) else value for value in frame["sales"]] == values


@pytest.mark.parametrize("extension", ["csv", "tsv", "csv.gz", "csv.zip", "xlsx", "parquet", "json"])
@settings(seeded, max_examples=30)
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1),
            st.integers(0, 3) | st.just(10**6),
            st.binary(max_size=3) | st.text('",;\n\r-:. 019', max_size=3).map(str.encode),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_mangled_bytes_give_a_table_or_our_error(tmp_path, extension, edits):
    path = tmp_path / f"table.{extension}"
    write(pd.DataFrame({"id": "Köln", "time": pd.date_range("2024", periods=6, freq="7h"), "y": 1.5}), path)
    data = bytearray(path.read_bytes())
    for where, cut, inserted in edits:
        at = int(where * len(data))
        data[at : at + cut] = inserted
    path.write_bytes(data)
    with contextlib.suppress(LongcastError):
        assert isinstance(read(path), pd.DataFrame)


@pytest.mark.parametrize("parse", [parse_numbers, parse_times])
@settings(seeded, max_examples=100)
@given(st.lists(st.text("0129-/.,: eTWQ%()", max_size=12) | st.floats() | st.integers() | st.none(), max_size=4))
def test_any_cells_give_values_or_our_error(parse, cells):
    with contextlib.suppress(LongcastError):
        assert len(parse(pd.Series(cells), Reading())) == len(cells)


ROW = st.tuples(st.floats(), st.floats(-1e5, 1e5, width=32), st.text('ab ,"\né'))


@given(st.lists(ROW, min_size=1, max_size=9), st.data())
def test_csv_is_written_as_pandas_writes_it(rows, data):
    frame = pd.DataFrame(rows, columns=["y", "small", 'a "b",']).astype({"small": "float32"})
    freq, zone = data.draw(st.sampled_from(["D", "7h"])), data.draw(st.sampled_from([None, "Europe/Berlin"]))
    frame["time"] = pd.date_range("2024-03-30", periods=len(frame), freq=freq, tz=zone).where(frame.y != 0)
    frame = frame.assign(whole=frame.y.round(), count=range(len(frame)), flag=frame.y > 0)
    frame = frame.assign(kind=frame['a "b",'].astype("category"), some=frame["count"].astype("Int64").where(frame.flag))
    assert b"".join(lines(frame, ",")).decode() == frame.to_csv(index=False, lineterminator="\n")


def test_between_tabs_no_number_could_be_a_thousand_and_a_lone_empty_cell_keeps_its_row():
    frame = pd.DataFrame({"y": [1.234, -12.345, 1234.567, 0.123, 5, 1e12, None]})
    assert b"".join(lines(frame, "\t")) == b'y\n1.2340\n-12.3450\n1234.567\n0.123\n5\n1000000000000\n""\n'
