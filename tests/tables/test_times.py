import datetime as dt

import numpy as np
import pandas as pd
import pytest

from longcast.errors import LongcastError
from longcast.tables import Reading, parse_times, time_columns


def parse(values, name="when", **reading):
    return parse_times(pd.Series(values, name=name), Reading(**reading))


SPELLINGS = {
    "2021-06-28": [
        *("2021/6/28", "28.06.2021", "6/28/21", "28-Jun-21", "28JUN2021", "June 28th, 2021", "Mon, 28 Jun 2021"),
        *("28. Juni 2021", "28 de junio de 2021", "2021年6月28日", "20210628", 20210628, 20210628.0, "2021-W26"),
        *("KW 26/2021", "2021-06-28/2021-07-04", "2021-06-28 - 2021-07-04", "2021-06-27 24:00", 1624838400),
        *(1624838400000, dt.date(2021, 6, 28), pd.Period("2021-06-28"), "6/28/2021 12:00 AM"),
    ],
    "2021-06-28 14:30": [
        *("2021-06-28T14:30:00.000", "6/28/2021 2:30:00 PM", "28/06/2021 14.30.00", "2021/6/28 下午2:30"),
        *("28.06.2021 14:30 - 28.06.2021 14:45", "28.06.2021 - 14:30", "20210628T1430", 202106281430),
        *(44375.604166666664, "2021年6月28日 14时30分", "28JUN2021:14:30:00"),
    ],
    "2021-04-01": [
        *("2021-04", "04/2021", "2021M04", "Apr-21", "April 2021", "2021 Apr", "2021年4月", 202104),
        *("2021Q2", "2021-Q2", "Q2 2021", "Q2_21", "2Q21", "2021年第2季度"),
    ],
    "1986-01-01": ["Q1_86", "1986年", "1986-H1"],
}


@pytest.mark.parametrize(("text", "time"), [(text, time) for time, texts in SPELLINGS.items() for text in texts])
def test_spellings(text, time):
    assert parse([text]).tolist() == [pd.Timestamp(time)]


@pytest.mark.parametrize("values", [[1, 2, 3], [2001, 2002], [1.0, 2.0], ["1", "2"], [45000, 45001]])
def test_steps_and_years_stay_integers(values):
    assert parse(values).dtype == np.int64
    assert parse(values).tolist() == [int(value) for value in values]


def test_a_heading_decides_between_digits():
    assert parse([44375], "Date")[0] == pd.Timestamp("2021-06-28")
    assert parse([202101], "week")[0] == pd.Timestamp("2021-01-04")


@pytest.mark.parametrize("layout", ["%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%y", "%y/%m/%d"])
@pytest.mark.parametrize("freq", ["MS", "QS", "D", "W", "B"])
def test_the_regular_reading_wins_despite_gaps_and_order(layout, freq):
    days = pd.date_range("2015-01-01", periods=45, freq=freq).delete([3, 17]).repeat(2)
    days = days[np.random.default_rng(0).permutation(len(days))]
    assert parse(days.strftime(layout)).tolist() == list(days)


def test_where_both_orders_fit_the_setting_decides(read_text):
    text = "date,y\n" + "".join(f"{month:02}/01/2024,1\n" for month in range(1, 13))
    with pytest.raises(LongcastError, match=r"'02/01/2024' is 2024-01-02 or 2024-02-01.*--dayfirst"):
        read_text(text)
    assert read_text(text, dayfirst=True)["date"].max() == pd.Timestamp("2024-01-12")
    assert read_text(text, dayfirst=False)["date"].max() == pd.Timestamp("2024-12-01")


MONTHS = list(pd.date_range("2020", periods=36, freq="MS").strftime("%m/%d/%Y"))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["2024-01-01", "2024-02-30"], "'when' has '2024-02-30' in data row 2"),
        (["2024-01-01", None], "empty cell in data row 2"),
        (["2024-01-01", "n/a"], "data row 2"),
        (pd.to_datetime(["2024-01-01", None]), "empty cell in data row 2"),
        (["1", "2", "x"], "'x' in data row 3"),
        ([0.5, 1.0], "whole step"),
        ([True, False], "bool"),
        ([*MONTHS, "13/01/2022"], "'13/01/2022' in data row 37"),
        ([*range(20240101, 20240120), 20240199], "20240199"),
        (["Jan-01", "Jan-02", "Jan-03"], "not a time"),
        (["2024-01-01 00:00+01:00", "2024-01-01 01:00"], "no UTC offset"),
        ([dt.date(2024, 11, 1), dt.date(2024, 12, 1), "13/01/2024", "14/01/2024"], "swapped"),
    ],
)
def test_refusals_name_the_cell(values, cause):
    with pytest.raises(LongcastError, match=cause):
        parse(values)


def test_datetimes_keep_zone_and_unit():
    column = pd.Series(pd.date_range("2024", periods=3, tz="Asia/Tokyo", unit="s"))
    assert parse_times(column, Reading()) is column
    assert parse(column.astype("category")).dtype == column.dtype
    assert parse(column, timezone="UTC")[0].hour == 15


def test_offsets():
    hours = pd.date_range("2024-03-31", periods=5, freq="h", tz="Europe/Zurich")
    assert parse(hours.astype(str)).tolist() == list(hours)
    assert str(parse(hours.astype(str)).dt.tz) == "Europe/Berlin"
    assert parse(hours[:2].astype(str)).dt.hour.tolist() == [0, 1]
    days = pd.date_range("2024-03-30", periods=4, tz="Europe/Zurich")
    assert parse(days.astype(str)).tolist() == list(days.tz_localize(None))
    assert parse(days.astype(str), timezone="Europe/Zurich").tolist() == list(days)
    assert parse([f"2024-01-01 0{hour}:00-0{hour + 1}:00" for hour in range(3)]).dt.hour.tolist() == [0, 1, 2]


@pytest.mark.parametrize("freq", ["h", "15min"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("arrange", [np.tile, np.repeat])
@pytest.mark.parametrize("series", [1, 3])
def test_the_repeated_hour(freq, step, arrange, series):
    times = pd.date_range("2023-10-29", "2023-10-29 06:00", freq=freq, tz="Europe/Zurich")
    times = times[arrange(np.arange(len(times)), series)[::step]]
    assert parse(times.tz_localize(None), timezone="Europe/Zurich").tolist() == list(times)


def test_the_skipped_hour(read_text):
    text = "Time (CET/CEST),y\n31.03.2019 01:00,1\n31.03.2019 02:00,{}\n31.03.2019 03:00,2\n"
    times = read_text(text.format("")).iloc[:, 0]
    assert times.tolist() == list(pd.date_range("2019-03-31", periods=2, freq="h", tz="UTC"))
    assert read_text(text.format(5)).iloc[:, 0].dt.hour.tolist() == [1, 2, 3]
    with pytest.raises(LongcastError, match="data row 2, an hour that the clocks of Europe/Zurich skipped"):
        read_text(text.format(5), timezone="Europe/Zurich")


@pytest.mark.parametrize(
    "text",
    [
        "Date;Time;y\n28/06/2021;18.00.00;1\n28/06/2021;19.00.00;2\n",
        "Date;Time;y\n28/06/2021;6:00 PM;1\n28/06/2021;7:00 PM;2\n",
        "Datum;von;y\n28.06.2021;18:00-19:00;1\n28.06.2021;19:00-20:00;2\n",
        "day,y,hr\n20210628,1,18\n20210628,2,19\n",
        "year,month,day,hour,y\n2021,6,28,18,1\n2021,6,28,19,2\n",
        "timestamp,y\n1624903200000000000,1\n1624906800000000000,2\n",
    ],
)
def test_a_time_spread_over_columns_or_in_digits(read_text, text):
    assert read_text(text).to_numpy().tolist() == [[pd.Timestamp(2021, 6, 28, 18 + n), 1 + n] for n in range(2)]


def test_a_clock_that_is_a_value_is_not_joined(read_text):
    assert list(read_text("date,sunrise\n2024-01-01,08:10\n2024-01-02,08:09\n")) == ["date", "sunrise"]


def test_october_is_not_the_number_one_tenth(read_text):
    assert read_text("month,y\n2021.09,1\n2021.10,2\n")["month"].dt.month.tolist() == [9, 10]


def test_time_columns():
    numbers = pd.DataFrame(
        {
            "Step": [1, 2, 3],
            "units": [1, 2, 3],
            "key": [20240101, 20240102, 20240103],
            "revenue": [1_500_000_000, 1_600_000_017, 1_930_000_003],
            "lead time": [1.5, 2, 3],
            "name": ["May", "June", "x"],
        }
    )
    assert time_columns(numbers) == ["Step", "key"]
    dated = numbers.assign(a="1/2/2024", b=pd.Timestamp("2024"), c=dt.date(2024, 1, 1), d=pd.Period("2024"))
    assert time_columns(dated) == ["a", "b", "c", "d"]


def test_dates_with_holes_give_way_to_a_complete_axis(read_text):
    frame = read_text("day,y,promotion ends\n20240101,5,\n20240102,6,2024-01-05\n20240103,7,2024-01-05\n")
    assert time_columns(frame) == ["day"]


def test_year_and_quarter_are_joined(read_text):
    assert read_text("Year,Quarter,y\n2020,Q1,1\n2020,Q2,2\n")["time"].dt.month.tolist() == [1, 4]
