"""Planners' layouts: times across the columns, times in several columns, and headers that do not fit."""

import datetime as dt
import logging

import numpy as np
import pandas as pd
import pytest
from helpers import CALENDARS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import longcast as lc
from longcast.tables import Reading, as_frame, parse_times

MONTHS = list(pd.date_range("2024", periods=3, freq="MS"))
LONG = {"item": ["a"] * 3 + ["b"] * 3, "time": MONTHS * 2, "value": [1, 2, 3, 4, 5, 6]}
ACROSS = {
    "iso": "item,2024-01-01,2024-02-01,2024-03-01\na,1,2,3\nb,4,5,6\n",
    "digits": "item,202401,202402,202403\na,1,2,3\nb,4,5,6\n",
    "title and footer": "Plan\nExported,2024-05-01\n\nitem,Jan-24,Feb-24,Mar-24\na,1,2,3\nb,4,5,6\n\nSource: us\n",
    "totals": "item,Jan 2024,Feb 2024,Mar 2024,Q1 2024,Total\na,1,2,3,6,6\nb,4,5,6,15,15\nTotal,5,7,9,21,21\n",
    "years over months": ",2024,,\nitem,Jan,Feb,Mar\na,1,2,3\nb,4,5,6\n",
    "flags": "item\t2024M01 \t2024M02 \t2024M03 \na\t1 b\t2 \t3 p\nb\t4 b\t5 ep\t6 \n",
    "a row for each year": "item,Year,Jan,Feb,Mar,Annual\na,2024,1,2,3,6\nb,2024,4,5,6,15\n",
    "dotted": "item;01.2024;02.2024;03.2024\na;1;2;3\nb;4;5;6\n",
    "years under a title": "Sales\nitem,Year,Jan,Feb,Mar\na,2024,1,2,3\nb,2024,4,5,6\n",
    "saved index": ",item,2024-01,2024-02,2024-03\n0,a,1,2,3\n1,b,4,5,6\n",
    "chinese": "item;2024年1月;2024年2月;2024年3月;合计\na;1;2;3;6\nb;4;5;6;15\n",
}


@pytest.mark.parametrize("text", ACROSS.values(), ids=ACROSS)
def test_times_across_read_as_a_long_table(read_text, text):
    assert read_text(text).to_dict("list") == LONG


def test_times_across_a_workbook_and_a_frame(workbook):
    path = workbook(Notes=[["Rows", 2]], Plan=[["Plan"], ["item", *MONTHS], ["a", 1, 2, 3], ["b", 4, 5, 6]])
    assert lc.read(path).to_dict("list") == LONG
    pivot = pd.DataFrame(LONG).pivot(index="item", columns="time", values="value")
    assert as_frame(pivot, Reading()).to_dict("list") == LONG


@pytest.mark.parametrize("headings", ["2001,2002,2003", "2001 [YR2001],2002 [YR2002],2003 [YR2003]"])
def test_years_across(read_text, headings):
    frame = read_text(f"Title\nid,{headings}\nnew,,,7\nold,1,2,3\n").fillna(0)
    assert (frame.time.tolist(), frame.value.tolist()) == ([2001, 2002, 2003] * 2, [0, 0, 7, 1, 2, 3])


def test_no_series_is_lost_for_its_labels_or_a_late_start(read_text):
    rows = "".join(f'{name},,"Population, total",{first},2,3\n' for name, first in zip("abcd", "1 11", strict=True))
    frame = read_text("Source,us\ncountry,part,measure,2001,2002,2003\n" + rows + "e,x,Births,1,2,3\n")
    assert lc.inspect(frame, id=["country", "part"]).series == 5


def test_a_spreadsheets_day_counts_across(read_text):
    frame = read_text("id" + "".join(f",{45292 + 7 * week}" for week in range(10)) + "\na" + ",5" * 10)
    assert frame.time.tolist() == list(pd.date_range("2024", periods=10, freq="7D"))


@pytest.mark.parametrize("row", ["1800,1900,2000", "400000000,500000000,600000000"])
def test_a_first_row_that_looks_like_times_is_data_under_a_header(read_text, row):
    assert read_text(f"Title\ndate,a,b,c\n2024-01-01,{row}\n2024-01-02,1,2,3\n").shape == (2, 4)


def test_numbered_steps_across(read_text):
    text = "id" + "".join(f",d_{step}" for step in range(1, 13)) + "\na" + ",5" * 12
    assert read_text(text).time.tolist() == list(range(1, 13))
    assert list(read_text("id,n,d1,d2,d3\na,1,5,5,5\n")) == ["id", "n", "d1", "d2", "d3"]


@pytest.mark.parametrize("header", ["date,Jan-25,Feb-25,Mar-25", "day,2001,2002,2003", "when,Jan,Feb,Mar"])
def test_a_table_with_times_down_its_side_stays_wide(read_text, header):
    assert list(read_text(f"{header}\n2024-01-01,1,2,3\n2024-01-02,4,5,6\n")) == header.split(",")


def test_a_few_years_beside_dates_are_inputs(read_text):
    assert read_text("shop,sold on,y,2022,2023,2024\na,2024-01-01,5,0,0,1\na,2024-01-02,6,0,0,1\n").shape == (2, 6)


def test_what_is_left_out_of_a_sheet_is_reported(read_text, caplog):
    with caplog.at_level(logging.INFO, "longcast"):
        read_text(ACROSS["totals"])
    assert "totals under the series (rows: 1); the columns 'Q1 2024', 'Total'" in caplog.messages[1]


def test_a_forecast_written_across_reads_back(tmp_path):
    table = pd.DataFrame(LONG).assign(item=["007"] * 3 + ["b"] * 3)
    result = lc.Forecaster("naive", horizon=3, id="item").forecast(table)
    for name in ("plan.csv", "plan.xlsx"):
        result.write(tmp_path / name, across=True)
        back = lc.read(tmp_path / name).query("statistic == 'q0.9'")
        assert back[["item", "time"]].to_dict("list") == result.to_pandas()[["item", "time"]].to_dict("list")
        assert back.value.tolist() == pytest.approx(result.to_pandas()["q0.9"].tolist())
    lines = (tmp_path / "plan.csv").read_text().splitlines()
    assert lines[0] == "item,target,cutoff,statistic,2024-04-01,2024-05-01,2024-06-01"
    assert lines[1] == "007,value,2024-03-01,forecast,3.0,3.0,3.0"


def split(table, **parts):
    return table.assign(**{name: table.time.dt.strftime(code) for name, code in parts.items()}).drop(columns="time")


def year_by_month(table):
    wide = split(table, Year="%Y", month="%m").pivot(index=["item", "Year"], columns="month", values="value")
    return wide.rename(columns=lambda month: f"{dt.date(2000, int(month), 1):%b}").to_csv()


LAYOUTS = {
    "long": lambda table: table.to_csv(index=False),
    "across": lambda table: table.pivot(index="item", columns="time", values="value").to_csv(),
    "year, month and day": lambda table: split(table, year="%Y", month="%m", day="%d").to_csv(index=False),
    "year and day": lambda table: split(table, year="%Y", doy="%j").to_csv(index=False),
    "short header": lambda table: table.to_csv(index_label=False),
    "aligned": lambda table: table.set_index("time").to_string(),
    "copies": lambda table: pd.concat([table, table[10:20]]).to_csv(index=False),
}
DATES = {name: dates for name, dates in CALENDARS.items() if name != "three times a day"} | {
    "weeks": (pd.date_range("2018", periods=200, freq="W-MON"), 52),
    "months": (pd.date_range("2012", periods=100, freq="MS"), 12),
}
OWN_LAYOUTS = {
    "weeks": {"year and week": lambda table: split(table, year="%G", week="%V").to_csv(index=False)},
    "months": {"year by month": year_by_month},
}


@pytest.mark.parametrize("calendar", DATES)
@settings(max_examples=1, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(start=st.integers(1, 5), seed=st.integers(0, 99))
def test_every_layout_and_calendar_gives_the_same_forecast(read_text, calendar, start, seed):
    times, season = DATES[calendar][0][start:], DATES[calendar][1]
    values = np.random.default_rng(seed).integers(100, 99999, (2, len(times) - 3)) / 100
    table = pd.concat(
        [
            pd.DataFrame({"item": item, "time": times[:-3], "value": own})
            for item, own in zip("ab", values, strict=True)
        ],
        ignore_index=True,
    )
    forecaster = lc.Forecaster("seasonal-naive", horizon=3, id="item", training=lc.Training(calibrate=False))
    forecaster.fit(table)
    for name, layout in (LAYOUTS | OWN_LAYOUTS.get(calendar, {})).items():
        result = forecaster.predict(read_text(layout(table))).to_pandas()
        assert list(result.time) == list(times[-3:]) * 2, name
        assert result.forecast.tolist() == pytest.approx(values[:, -season:][:, :3].ravel()), name


def test_only_exact_copies_count_once():
    table = pd.DataFrame(LONG)
    with pytest.warns(lc.LongcastWarning, match="exact copies .*1 left out, from row 7"):
        assert lc.inspect(pd.concat([table, table[:1]])).problem is None
    assert "several rows" in lc.inspect(pd.concat([table, table[:1], table[1:2].assign(value=9)])).problem
    assert "several rows" in lc.inspect(pd.concat([table] * 3)).problem


@pytest.mark.parametrize(
    ("weeks", "dates"),
    [
        ("2020 52,2020 53,2021 1", "2020-12-21,2020-12-28,2021-01-04"),
        ("2014 52,2014 53,2015 1", "2014-12-22,2014-12-29,2015-01-05"),  # as the CDC numbers them
        ("2021 53,2022 1,2022 53", "2021-12-31,2022-01-01,2022-12-31"),  # from each 1 January
    ],
)
@pytest.mark.parametrize(("header", "spelling"), [("Year,Week", "{},{}"), ("when", "{}-W{}"), ("period", "{}{:0>2}")])
def test_numbered_weeks(read_text, weeks, dates, header, spelling):
    rows = "".join(spelling.format(*week.split()) + ",1\n" for week in weeks.split(","))
    assert read_text(f"{header},y\n{rows}").iloc[:, 0].astype(str).tolist() == dates.split(",")


def test_weeks_without_a_letter(read_text):
    assert read_text("when,y\n2021-50,1\n2021-51,1\n2021-52,1\n2022-01,1\n").when.dt.day.tolist() == [13, 20, 27, 3]


@pytest.mark.parametrize("start", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize(("name", "freq"), [("Settlement Period", "30min"), ("interval", "15min"), ("hour", "h")])
def test_periods_count_real_time_on_long_and_short_days(read_text, start, name, freq):
    end = pd.Timestamp(start) + pd.Timedelta(days=3)
    times = pd.date_range(start, end, freq=freq, tz="Europe/London", inclusive="left")
    table = pd.DataFrame({"date": times.date, "y": 1.5})
    table[name] = table.groupby("date").cumcount() + 1
    assert read_text(table.to_csv(index=False), timezone="Europe/London").date.tolist() == list(times)


@pytest.mark.parametrize("start", ["2025-03-08", "2025-11-01"])
@pytest.mark.parametrize("zone", ["America/Chicago", "Europe/Berlin"])
def test_hour_ending_stamps_across_a_clock_change(read_text, start, zone):
    starts = pd.date_range(pd.Timestamp(start) - pd.Timedelta(days=8), periods=24 * 32, freq="h", tz=zone)
    stamps = "".join(f"{time:%m/%d/%Y} {time.hour + 1:02}:00,1\n" for time in starts)
    assert read_text("Hour Ending,y\n" + stamps, timezone=zone).iloc[:, 0].tolist() == list(starts + pd.Timedelta("1h"))
    numbered = read_text("date,HE,y\n" + stamps.replace(" ", ",").replace(":00", ""), timezone=zone)
    assert numbered.date.tolist() == list(starts)


def test_hours_from_1_end_their_hour_even_without_hour_24(read_text):
    rows = "2024-01-01,1,5\n2024-01-01,2,6\n"
    with pytest.warns(lc.LongcastWarning, match="'hour ending' or 'hour beginning'"):
        assert read_text("date,hour,y\n" + rows).date.dt.hour.tolist() == [0, 1]
    assert read_text("date,hour beginning,y\n" + rows).date.dt.hour.tolist() == [1, 2]


def test_month_13_is_a_total(read_text):
    rows = "202311,1\n202312,2\n202313,30\n202401,3\n"
    assert read_text("YYYYMM,y\n" + rows).y.tolist() == [1, 2, 3]
    with pytest.raises(lc.LongcastError, match="a year's total or a 13th period"):
        parse_times(read_text("period,y\n" + rows).period, Reading())


def test_october_cut_short(read_text):
    assert read_text("month,y\n2021.09,1\n2021.1,2\n2021.11,3\n").month.dt.month.tolist() == [9, 10, 11]


def test_a_spreadsheets_drift_is_rounded_away(workbook):
    serials = 45292 + np.arange(30) * (1 / 24 - 1e-9)
    rows = [[dt.datetime(1899, 12, 30) + dt.timedelta(days=day), 1] for day in serials]
    assert lc.read(workbook(Data=[["t", "y"], *rows])).t.tolist() == list(pd.date_range("2024", periods=30, freq="h"))


@pytest.mark.parametrize(
    "text",
    [
        '"date" "open" "close"\n"1" 2024-01-01 1.5 2.5\n"2" 2024-01-02 3.5 4.5\n',
        "date,open,close\n17,2024-01-01,1.5,2.5\n40,2024-01-02,3.5,4.5\n",
        "open\tclose\n2024-01-01\t1.5\t2.5\n2024-01-02\t3.5\t4.5\n",
        "      open close\nwhen\n2024-01-01 09:00:00 1.5 2.5\n2024-01-02 09:00:00 3.5 4.5\n",
        "Prices at the close, as we saw them\n# date open close\n  EUR EUR\n2024-01-01 1.5 2.5*\n2024-01-02 3.5 4.5\n",
    ],
)
def test_names_land_on_their_own_columns(read_text, text):
    assert read_text(text)[["open", "close"]].to_numpy().tolist() == [[1.5, 2.5], [3.5, 4.5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date net sales\n2024-01-01 1\n2024-01-02 2\n", "2 fields and the header has 3"),
        ("date        a  b\n2024-01-01  1  2\n2024-01-02     3\n2024-01-03  4  5\n", "Row 3 has a blank"),
        ("päivä,y\n2024-01-01,1,234\n2024-01-02,2,345\n", "3 fields and the header has 2"),
        ("date\ty\n2024-01-01\t1\t2\n2024-01-02\t2\t3\n", "3 fields and the header has 2"),
        ("day,a\n1,5\n2,6\n3,7\n\nday,b,c\n1,5,1\n2,6,1\n3,7,1\n", "several tables: a second header is in row 6"),
        ("Year,Nov,Dec,Jan\n2020,1,2,3\n2021,1,2,3\n", "could be the first or the second"),
        ("year,week,y\n2022,52,1\n2022,53,1\n", "week 53 of 2022, which is not an ISO week"),
        ("t,y\n2020,1\n2021,1\n2021 JAN,1\n2021 FEB,1\n2021 MAR,1\n", "mixes years, quarters or months"),
    ],
)
def test_what_cannot_be_matched_is_refused(read_text, text, cause):
    with pytest.raises(lc.LongcastError, match=cause):
        parse_times(read_text(text).iloc[:, 0], Reading())
