"""Calendars with unequal steps. Each is built here from its own definition, with pandas."""

import numpy as np
import pandas as pd
import pytest
from helpers import CALENDARS, forecast, forecaster, next_times

import longcast as lc
from longcast.data.calendar import step_days
from longcast.ingest.frequency import infer_grid


def grid_of(times):
    return infer_grid(times, np.zeros(len(times), int))


@pytest.mark.parametrize("name", CALENDARS)
@pytest.mark.parametrize(("start", "holes"), [(0, []), (5, [3, 20, 21])])
def test_a_calendar_has_its_next_dates_and_its_season(name, start, holes):
    times, season = CALENDARS[name]
    known = times[start:-30].delete(holes)
    assert next_times(known, 30) == list(times[-30:])
    assert grid_of(known).seasons[0] == season


def test_restarting_steps_show_in_their_second_year():
    times = CALENDARS["16 days, anew each year"][0]
    assert next_times(times[:30], 30) == list(times[30:60])


def test_a_stray_date_is_named_with_the_calendar():
    times = CALENDARS["1st and 15th"][0].insert(9, pd.Timestamp("2012-05-07"))
    with pytest.raises(lc.LongcastError, match=r"2012-05-07 .* off the grid \(2 steps every month"):
        next_times(times)


@pytest.mark.parametrize("seed", range(10))
def test_random_dates_follow_no_cycle(seed):
    gaps = np.random.default_rng(seed).integers(2, 30, 12 + 10 * seed)
    assert grid_of(pd.Timestamp("2020") + pd.to_timedelta(gaps.cumsum(), "D")).cycle is None


@pytest.mark.parametrize(
    ("name", "date", "first", "last"),
    [
        ("ten days", "2016-02-21", "2016-02-21", "2016-02-29"),
        ("15th and last", "2016-02-29", "2016-02-16", "2016-02-29"),
        ("4-5-4 with 53-week years", "2018-02-03", "2017-12-31", "2018-02-03"),
        ("three days a week", "2012-01-03", "2012-01-03", "2012-01-03"),
    ],
)
def test_the_days_that_a_step_covers(name, date, first, last):
    grid = grid_of(CALENDARS[name][0])
    start, end = (days.view("M8[D]")[0] for days in step_days(grid, grid.ticks(pd.to_datetime([date]))[0]))
    assert (str(start), str(end - np.timedelta64(1, "D"))) == (first, last)


class TestMovedDates:
    fridays = pd.date_range("2023-01-06", periods=70, freq="7D")
    moves = {"2023-04-07": "2023-04-06", "2023-12-22": "2023-12-21", "2023-12-29": "2024-01-01"}  # noqa: RUF012
    moves |= {"2024-03-29": "2024-03-28"}
    table = pd.DataFrame({"date": pd.to_datetime(fridays.astype(str).to_series().replace(moves)), "y": range(70)})
    table = table.reset_index(drop=True)

    def test_a_moved_date_is_its_step_and_keeps_its_own_date(self, tmp_path):
        forecaster("naive", horizon=2).fit(self.table[:55]).save(tmp_path / "model")
        result = lc.load(tmp_path / "model").predict(self.table[:65]).to_pandas()
        assert list(result.date) == list(self.fridays[65:67])
        assert (result.cutoff[0], result.forecast[0]) == (pd.Timestamp("2024-03-28"), 64)
        assert lc.inspect(self.table).gaps == 0

    def test_a_stream_takes_one_among_other_rows(self):
        stream = forecaster("naive", horizon=1).fit(self.table[:55]).stream(self.table[:60])
        stream.update(self.table[60:66])
        assert stream.predict().to_pandas().date[0] == self.fridays[66]

    def test_the_first_trading_day_of_a_month(self):
        days = pd.bdate_range("2019", "2023-03-31")
        days = days[~((days.month == 10) & (days.day < 8)) & (days.day_of_year > 1)]
        firsts = days[~days.to_period("M").duplicated()]
        assert next_times(firsts[:-2], 2) == list(firsts[-2:])

    def test_a_new_weekday_is_no_holiday(self):
        table = self.table.assign(date=self.fridays - pd.to_timedelta(1 * (self.table.y > 65), "D"))
        with pytest.raises(lc.LongcastError, match=r"2024-04-11 .* off the grid"):
            forecast("naive", table)
