"""Finding the table among whatever else a file holds."""

import logging

import pandas as pd
import pytest

from longcast.errors import LongcastError

HEADER = "date,sales,visits\n"
ROWS = ["2024-01-01,1.5,10\n", "2024-01-02,2.5,20\n", "2024-01-03,4,30\n"]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY

SAME_TABLE = {
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-02-01\nRows,3\n" + CLEAN,
    "details that look like data": "Report\n2024-02-01,3\n\n" + CLEAN,
    "comments": "# made by a logger\n# version 2\n# " + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": HEADER + "(day),EUR,count\n" + BODY,
    "groups": ",Shop,\n" + CLEAN,
    "tickers": "Price,sales,visits\nTicker,X,X\ndate,,\n" + BODY,
    "footer": CLEAN + "\nSource: our tills, 2024\n1) provisional\n",
    "total": CLEAN + "Total,8,60\n",
    "bare total": CLEAN + ",8,60\n",
    "workings below": CLEAN + "\nMax,4,30\nMin,1.5,10\n",
    "second table": CLEAN + "\nmonth,mean,most\n2024-01,2.7,30\n",
    "workings beside": "date,sales,visits,,Most\n2024-01-01,1.5,10,,30\n2024-01-02,2.5,20,,\n2024-01-03,4,30,,\n",
    "subtotal": HEADER + ROWS[0] + "Subtotal,1.5,10\n" + ROWS[1] + ROWS[2],
    "joined files": HEADER + ROWS[0] + HEADER + ROWS[1] + ROWS[2],
    "empty rows": HEADER + "\n" + ROWS[0] + ",,\n  \n" + ROWS[1] + ROWS[2] + ",,\n,,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "notes beside": "date,sales,visits,,\n2024-01-01,1.5,10,,check this\n2024-01-02,2.5,20,,\n2024-01-03,4,30,,\n",
    "longer header": "date,sales,visits,,\n" + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "aligned": CLEAN.replace(",", "   "),
    "quoted": "".join(", ".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "old mac": CLEAN.replace("\n", "\r"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_the_table_is_found(read_text, text):
    assert read_text(text).to_dict("list") == {
        "date": list(pd.date_range("2024-01-01", periods=3)),
        "sales": [1.5, 2.5, 4],
        "visits": [10, 20, 30],
    }


def test_rows_left_out_are_reported(read_text, caplog):
    with caplog.at_level(logging.INFO, "longcast"):
        read_text("Sales report\n" + CLEAN + "Total,8,60\n")
    assert "3 rows, 3 columns, from 2024-01-01 to 2024-01-03" in caplog.messages[0]
    assert "row 1: 'Sales report'" in caplog.messages[1]
    assert "row 6: 'Total 8 60'" in caplog.messages[1]


@pytest.mark.parametrize("row", ["2024-01-O4,5,40\n", "2024-13-45,5,40\n", "2024-01-04,,\n", "2024-01-04\n"])
@pytest.mark.parametrize("place", range(4))
def test_a_flawed_data_row_is_kept(read_text, row, place):
    frame = read_text(HEADER + "".join([*ROWS[:place], row, *ROWS[place:]]))
    assert frame.shape == (4, 3)
    assert list(frame) == ["date", "sales", "visits"]


def test_a_series_called_total_is_data(read_text):
    assert read_text("id,date,y\nA,2024-01-01,1\nTotal,2024-01-01,1\n")["id"].tolist() == ["A", "Total"]
    assert read_text("id,step,y\nA,1,1\nA,2,1\nTotal,1,1\nTotal,2,1\n").shape == (4, 3)


def test_tables_without_dates(read_text):
    frame = read_text("My title\ny,step\n,1\n5,2\n6,3\n7,4\n8,5\n,6\nSource: us\n")
    assert frame["step"].tolist() == [1, 2, 3, 4, 5, 6]
    assert read_text("year,y\n2001,1\n2002,2\nTotal,3\n").to_dict("list") == {"year": [2001, 2002], "y": [1, 2]}


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("", ["time", "column 2", "column 3"]),
        (",0,1\n", ["time", "0", "1"]),
        ("date,y,y\n", ["date", "y (1)", "y (2)"]),
        ("Price,Close,Close\nTicker,A,B\nDate,,\n", ["Date", "A", "B"]),
        (",North,South\ndate,sales,sales\n", ["date", "North sales", "South sales"]),
        ('date,"net\nsales", Visits \n', ["date", "net sales", "Visits"]),
        ("date,a,b,remark\n", ["date", "a", "b", "remark"]),
    ],
)
def test_column_names(read_text, header, names):
    frame = read_text(header + BODY)
    assert (list(frame), len(frame)) == (names, 3)


def test_a_saved_row_index_is_not_a_column(read_text):
    assert list(read_text(",date,y\n0,2024-01-01,5\n1,2024-01-02,6\n")) == ["date", "y"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN + "2024-01-04,1,234.5,40\n", "Row 5 has 4 fields and the header has 3"),
        ('date,y,note\n2024-01-01,1,"oops\n2024-01-02,2,a\n2024-01-03,3,b\n', "Row 2 has a quote"),
        ("<html><table></table></html>", "web page"),
    ],
)
def test_refusals_name_the_cause(read_text, text, cause):
    with pytest.raises(LongcastError, match=cause):
        read_text(text)


@pytest.mark.parametrize(
    "text",
    [
        "step,y,promotion ends\n1,5,2024-01-01\n2,6,2024-01-01\n3,7,2024-01-01\n4,8,\n",
        "id,date,y\nA,2024-01-01,1\nA,2024-01-02,2\nA,2024-01-03,2\nA,,3\n",
        "id,date,y\nTotal Wine,2024-01-01,1\nTotal Wine,,2\nA,2024-01-01,2\nA,2024-01-02,3\n",
    ],
)
def test_a_row_that_only_lacks_its_date_is_no_footer(read_text, text):
    assert len(read_text(text)) == 4
