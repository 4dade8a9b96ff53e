"""Written offsets, mistyped dates, and the days that holidays fall on."""

import holidays
import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecast, forecaster, wave

import longcast as lc
from longcast.data.calendar import step_days
from longcast.ingest import holidays as calendars


def written(times, values):
    return pd.DataFrame({"time": [time.isoformat() for time in times], "y": values})


@pytest.mark.parametrize("zone", ["Europe/Rome", "America/Toronto", "Australia/Adelaide"])
def test_summer_and_winter_offsets_keep_the_written_clock(zone):
    times = pd.date_range("2023-09-01 00:30", "2024-03-09 00:30", freq="D", tz=zone)
    rows = forecast("naive", written(times, wave(len(times))), horizon=40)
    ahead = pd.date_range(times[-1], periods=41, freq="D")[1:]
    assert [time.isoformat() for time in rows.time] == [time.isoformat() for time in ahead]


@pytest.mark.parametrize("freq", ["D", "h"])
def test_a_fit_at_one_offset_follows_the_clock_at_the_next(freq):
    def table(start):
        times = pd.date_range(start, periods=1000 if freq == "h" else 120, freq=freq, tz="Europe/Berlin")
        return written(times, 10 + 5.0 * (times.day_of_week == 0) + 3 * (times.hour == 9))

    fitted, summer = forecaster("linear", horizon=24).fit(table("2023-11-01")), table("2024-04-03")
    result = fitted.predict(summer)
    rows = result.to_pandas()
    assert rows.time[0].isoformat().endswith(":00:00+02:00")
    assert (
        result.panel.timeline.grid.local(pd.DatetimeIndex(rows.time))
        == rows.time.dt.tz_localize(None).astype("M8[us]").astype(int)
    ).all()
    assert rows.forecast.tolist() == pytest.approx(
        10 + 5 * (rows.time.dt.day_of_week == 0) + 3 * (rows.time.dt.hour == 9), abs=0.3
    )
    assert fitted.stream(summer).predict().to_pandas().time.equals(rows.time)


@pytest.mark.parametrize("settings", [{}, {"freq": "W", "aggregate": "sum"}])
@pytest.mark.parametrize("year", [2031, 2012, 2022])
def test_a_lone_date_is_refused_by_its_row(year, settings):
    table = daily(wave(200), "2021-01-01")
    table.loc[150, "date"] = table.date[150].replace(year=year)
    with pytest.raises(lc.LongcastError, match=f"{year}-05-31 in row 151, far from all the rest"):
        forecast("naive", table, **settings)


def test_readings_that_resume_after_a_long_gap_are_no_typo():
    table = pd.concat([daily(wave(200), "2021-01-01"), daily(wave(5), "2024-01-01")])
    assert forecast("naive", table).date[0] == pd.Timestamp("2024-01-06")


@pytest.mark.parametrize(
    ("weekday", "heading", "ends", "effect"),
    [
        ("SUN", "date", True, 40),
        ("SUN", "date", False, 40),
        ("MON", "date", True, 40),
        ("MON", "date", False, 0),
        ("FRI", "date", True, 0),
        ("WED", "WeekEnding", True, 0),
        ("SUN", "week_start", False, 0),
    ],
)
def test_a_week_knows_which_end_its_label_is_on(weekday, heading, ends, effect):
    labels = pd.date_range("2019-01-01", periods=210, freq=f"W-{weekday}")
    firsts, free = labels - pd.Timedelta(days=6 * ends), holidays.DE(years=range(2018, 2025))
    counts = np.array([sum(day in free for day in pd.date_range(first, periods=7)) for first in firsts])
    table = pd.DataFrame({heading: labels, "y": 200 - effect * counts + np.random.default_rng(0).normal(0, 2, 210)})
    result = forecaster("linear", horizon=26, country="DE").forecast(table[:-26])
    timeline = result.panel.timeline
    assert step_days(timeline.grid, timeline.grid.ticks(labels)[0])[0].astype("M8[D]").tolist() == list(firsts.date)
    assert np.abs(result.median.ravel() - table.y[-26:]).mean() < 5


def test_a_model_holds_its_holidays(tmp_path, monkeypatch):
    table = daily(wave(720), "2023-01-01")
    fitted = forecaster("linear", country="SE").fit(table)
    before = fitted.predict(table).values
    fitted.save(tmp_path / "model")
    monkeypatch.setattr(calendars, "_looked_up", lambda *_, **__: ({}, ()))
    assert np.array_equal(lc.load(tmp_path / "model").predict(table).values, before)


@pytest.mark.parametrize(
    ("country", "kept", "local"),
    [("GB", "2024-04-01", "2024-01-02"), ("CA", "2024-10-14", "2024-06-24"), ("AU", "2024-06-10", "2024-11-05")],
)
def test_a_country_has_the_holidays_that_most_of_its_regions_keep(country, kept, local):
    days = np.array([kept, local], "M8[D]").view(np.int64)
    free = calendars.Holidays(country=country, regional=True).days(2024, 2024)[0]
    assert np.isin(days, free).tolist() == [True, False]


def test_years_without_holidays_are_named():
    table = daily(wave(400), "2099-11-25")
    with pytest.warns(lc.LongcastWarning, match="holidays of DE in 2101 are wholly or largely unknown"):
        forecast("linear", table, country="DE")
