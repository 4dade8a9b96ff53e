"""Finding the time step, and continuing it. pandas' own date_range is the oracle."""

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecast, forecaster, next_times, stores, wave
from hypothesis import given
from hypothesis import strategies as st

import longcast as lc
from longcast.data.calendar import learnable_cycles, phases
from longcast.ingest.frequency import infer_grid

FREQUENCIES = ["250ms", "s", "10min", "15min", "h", "6h", "D", "2D", "B", "W-FRI", "2W", "4W"]
FREQUENCIES += ["MS", "ME", "BMS", "BME", "QS", "QE", "QS-FEB", "6MS", "YS", "YE", "YS-JUL"]


@given(
    freq=st.sampled_from(FREQUENCIES),
    start=st.dates(pd.Timestamp("1960").date(), pd.Timestamp("2060").date()),
    zone=st.sampled_from([None, "UTC", "Europe/Berlin", "Australia/Lord_Howe"]),
    holes=st.sets(st.integers(1, 58), max_size=6),
    seed=st.integers(0, 9),
)
@pytest.mark.parametrize("run", range(3))
def test_any_grid_continues_through_gaps_and_shuffling(run, freq, start, zone, holes, seed):
    times = pd.date_range(start, periods=64 + run, freq=freq, tz=zone)
    given_times = pd.Series(times[:60].delete(sorted(holes))).sample(frac=1, random_state=seed)
    assert next_times(given_times, 4 + run) == list(times[60:])


@pytest.mark.parametrize("freq", FREQUENCIES)
def test_stated_and_inferred_frequencies_agree(freq):
    times = pd.date_range("2001-03-05", periods=33, freq=freq)
    assert next_times(times[:30], freq=freq) == next_times(times[:30]) == list(times[30:])


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, 5, 10, 20], [25, 30, 35]),
        ([1990, 1991, 1993], [1994, 1995, 1996]),
        (["2023-11-30", "2023-12-30", "2024-01-30"], ["2024-02-29", "2024-03-30", "2024-04-30"]),
        (["2023-01-30", "2023-02-28", "2023-03-30"], ["2023-04-30", "2023-05-30", "2023-06-30"]),
        (["2024-01-15 09:00", "2024-02-15 09:00"], ["2024-03-15 09:00", "2024-04-15 09:00", "2024-05-15 09:00"]),
        (["1500-01-01", "1501-01-01"], ["1502-01-01", "1503-01-01", "1504-01-01"]),
    ],
)
def test_known_continuations(times, expected):
    def parsed(values):
        return pd.Index(values if isinstance(values[0], int) else np.array(values, "M8[s]"))

    assert next_times(parsed(times)) == list(parsed(expected))


def test_a_day_whose_midnight_is_skipped_is_still_one_step():
    times = pd.date_range("2018-10-25", periods=23).tz_localize("America/Sao_Paulo", nonexistent="shift_forward")
    assert next_times(times[:20]) == list(times[20:])
    assert next_times(times[:9]) == list(times[9:12])


def test_series_keep_their_own_weekday():
    table = pd.concat(
        pd.DataFrame({"id": day, "date": pd.date_range("2024-01-01", periods=9, freq=f"W-{day}"), "y": 1.0})
        for day in ("MON", "THU")
    )
    result = forecast("naive", table, id="id")
    assert (result.date.dt.day_name().str[:3].str.upper() == result.id).all()


def test_another_zone_at_prediction_gives_the_same_instants_in_that_zone():
    table = pd.DataFrame({"date": pd.date_range("2024-03-01", periods=200, freq="h", tz="Asia/Tokyo"), "y": wave(200)})
    fitted = forecaster().fit(table)
    local, utc = (
        fitted.predict(table.assign(date=table.date.dt.tz_convert(z))).to_pandas() for z in ("Asia/Tokyo", "UTC")
    )
    assert str(utc.date.dt.tz) == "UTC"
    assert list(utc.date) == list(local.date)
    assert utc.forecast.equals(local.forecast)
    with pytest.raises(lc.LongcastError, match="without a time zone, but the model was fitted on times with"):
        fitted.predict(table.assign(date=table.date.dt.tz_localize(None)))


class TestCalendarsWithHoles:
    hours = pd.date_range("2024-01-01", "2024-03-05", freq="h")
    shop = hours[(hours.hour >= 9) & (hours.hour < np.where(hours.day_of_week == 5, 13, 18)) & (hours.day_of_week < 6)]

    def test_closed_hours_are_skipped(self):
        assert next_times(self.shop[:-11], 11) == list(self.shop[-11:])

    def test_one_week_is_enough_to_learn_the_nights(self):
        open_daily = self.hours[self.hours.hour.isin(range(8, 20))]
        assert next_times(open_daily[:96], 14) == list(open_daily[96:110])

    def test_opening_hours_follow_the_local_clock(self):
        hours = pd.date_range("2024-02-01", "2024-04-03", freq="h", tz="Europe/Berlin")
        shop = hours[hours.hour.isin(range(9, 18))]
        assert next_times(shop[:-45], 45) == list(shop[-45:])

    def test_freq_overrules(self):
        assert next_times(pd.bdate_range(end="2024-03-01", periods=40), 1, freq="D") == [pd.Timestamp("2024-03-02")]

    def test_a_holiday_is_a_masked_step_and_one_open_saturday_is_kept(self):
        days = pd.bdate_range(end="2024-12-06", periods=200)
        times = days.drop(pd.Timestamp("2024-12-03")).insert(0, pd.Timestamp("2024-11-30")).sort_values()
        table = pd.DataFrame({"date": times, "y": times.day * 1.0})
        result = forecast(lc.SeasonalNaive(season=6), table, horizon=2)
        assert list(result.date) == list(pd.to_datetime(["2024-12-09", "2024-12-10"]))
        assert list(result.forecast) == [30, 2]
        assert lc.inspect(table).gaps == 1
        trained_before = forecaster("naive", horizon=1).fit(table[:150])
        assert trained_before.predict(table[table.date <= "2024-11-30"]).to_pandas().date[0] == days[-5]

    def test_sparse_data_is_not_mistaken_for_a_calendar(self):
        hours = pd.date_range("2024-01-01", periods=900, freq="h")
        kept = hours[np.random.default_rng(0).random(900) < 0.3]
        assert next_times(kept, 48) == list(pd.date_range(kept[-1], periods=49, freq="h")[1:])


class TestRefusals:
    def test_a_stray_time_is_named(self):
        table = daily(wave(30))
        table.loc[0, "date"] += pd.Timedelta(hours=3)
        with pytest.raises(lc.LongcastError, match=r"2024-01-01 03:00:00 .* off the grid \(steps of 1 day\)"):
            forecast("naive", table)

    def test_a_slower_series_is_named_unless_freq_is_stated(self):
        weekly = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=12, freq="7D"), "y": 1.0, "store": "W"})
        table = pd.concat([stores(A=wave(), B=wave()), weekly])
        with pytest.raises(lc.LongcastError, match="store='W' keeps a slower pace"):
            forecast("naive", table, id="store")
        assert len(forecast("naive", table, id="store", freq="D", as_of="own")) == 21

    def test_a_monthly_table_for_a_daily_model(self):
        monthly = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=40, freq="MS"), "y": 1.0})
        with pytest.raises(lc.LongcastError, match="slower pace"):
            forecaster("naive").fit(daily(wave())).predict(monthly)

    @pytest.mark.parametrize("year", [2204, 9024])
    def test_a_mistyped_year_does_not_build_the_grid(self, year):
        times = pd.date_range("2024-01-01", periods=99, freq="s", unit="s").insert(99, pd.Timestamp(year, 1, 1))
        with pytest.raises(lc.LongcastError, match=f"{year}-01-01"):
            next_times(times)

    @pytest.mark.parametrize("freq", ["fortnightly", "0h", "-1D", "SMS", "5m"])
    def test_an_unknown_freq(self, freq):
        with pytest.raises(lc.LongcastError, match="not a step that longcast knows"):
            forecast("naive", daily(wave()), freq=freq)

    def test_an_old_spelling_of_freq(self):
        assert next_times(pd.to_datetime(["2024-01-01"]), 1, freq="15Min") == [pd.Timestamp("2024-01-01 00:15")]

    def test_one_row_needs_freq(self):
        with pytest.raises(lc.LongcastError, match="time step is unknown"):
            forecast("naive", daily([1.0]))
        assert next_times(pd.to_datetime(["2024-01-31"]), 1, freq="M") == [pd.Timestamp("2024-02-29")]


def test_calendar_features_follow_the_local_clock():
    times = pd.date_range("2022-01-01", "2024-12-31", freq="h", tz="America/New_York")
    grid = infer_grid(times, np.zeros(len(times), int))
    ticks = grid.ticks(times)[0]
    assert learnable_cycles(grid, ticks[0], ticks[-1]) == ("day", "week", "year")
    assert learnable_cycles(grid, ticks[0], ticks[100]) == ("day",)
    day, week, year = phases(grid, ticks, ("day", "week", "year")).T
    assert day * 24 == pytest.approx(times.hour.to_numpy(), abs=1e-4)
    assert week * 7 == pytest.approx((times.day_of_week + times.hour / 24).to_numpy(), abs=1e-4)
    assert year == pytest.approx(
        ((times.day_of_year - 1 + times.hour / 24) / (365 + times.is_leap_year)).to_numpy(), abs=1e-6
    )
