"""Transactions and uneven readings. pandas' resample is the oracle."""

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecast, forecaster, wave
from hypothesis import given, settings
from hypothesis import strategies as st

import longcast as lc


def transactions(zone=None):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2023-01-01", tz=zone) + pd.to_timedelta(rng.integers(0, 700 * 24 * 60, 900), "min")
    return pd.DataFrame({"date": times, "y": rng.integers(1, 9, 900) * 1.0})


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("freq", ["h", "D", "W", "W-FRI", "MS", "ME", "QS"])
@pytest.mark.parametrize("how", ["sum", "mean", "last"])
def test_steps_match_resample(how, freq, zone):
    table = transactions(zone).sort_values("date")
    step = table.groupby(pd.Grouper(key="date", freq=freq)).ngroup()
    table = table[(step > 0) & (step < step.max())]  # the outermost two may be unfinished
    expected = table.set_index("date").sort_index().y.resample(freq).agg(how)
    result = forecaster("naive", horizon=1, freq=freq, aggregate=how).backtest(table, windows=len(expected) - 1)
    assert list(result.to_pandas().date) == list(expected.index[1:])
    assert result.to_pandas().actual.to_numpy() == pytest.approx(expected.to_numpy()[1:], nan_ok=True)


def test_an_item_that_stopped_selling_has_zeros_to_the_end_of_the_table():
    table = pd.DataFrame(
        {
            "item": ["a", "a", "a", "b"],
            "date": pd.to_datetime(["2024-01-01 09:00", "2024-01-05 10:00", "2024-01-05 11:00", "2024-01-02 12:00"]),
            "y": [1, 2, 3, 4],
        }
    )
    result = forecast("naive", table, id="item", horizon=1, freq="D", aggregate="sum")
    assert result[["item", "forecast"]].to_numpy().tolist() == [["a", 5], ["b", 0]]
    assert (result.date == "2024-01-06").all()


def test_inputs_and_the_future_table_are_combined_too():
    table = transactions().assign(price=lambda t: 10 - t.y, shop="x")
    fitted = forecaster("linear", horizon=2, id="shop", known="price", freq="W", aggregate="mean").fit(table)
    future = fitted.future(table)
    twice = pd.concat([future.assign(price=2.0), future.assign(price=4.0)])
    once = fitted.predict(table, future.assign(price=3.0)).to_pandas().forecast
    assert fitted.predict(table, twice).to_pandas().forecast.equals(once)
    assert once.to_numpy() == pytest.approx(7, abs=0.5)


def test_both_settings_are_needed():
    with pytest.raises(lc.LongcastError, match="Add freq="):
        forecast("naive", transactions(), aggregate="sum")
    with pytest.raises(lc.LongcastError, match="aggregate='"):
        forecast("naive", transactions().assign(date=lambda t: t.date.dt.floor("D")))


def steps(table, freq, **settings):
    """The readings that the table is summed to, by time."""
    rows = forecaster("naive", horizon=1, freq=freq, aggregate="sum", lookback=999, **settings).forecast(table)
    return rows.chart(0, 0, 999).actual


@settings(max_examples=15)
@given(st.sampled_from(["W", "MS", "QE", "14D"]), st.sampled_from(["D", "B", "7h"]), *[st.integers(0, 100)] * 2)
def test_cutting_a_table_at_any_day_leaves_only_whole_steps(freq, pace, head, tail):
    times = pd.date_range("2021-01-01", "2023-12-31", freq=pace)
    table = pd.DataFrame({"date": times, "y": wave(len(times))})
    cut = table[table.date.between(times[0] + pd.Timedelta(days=head), times[-1] - pd.Timedelta(days=tail))]
    whole, part = steps(table, freq).dropna(), steps(cut, freq).dropna()
    assert part.to_numpy() == pytest.approx(whole[part.index].to_numpy(), rel=0.05)
    assert len(part) >= len(whole.loc[cut.date.min() : cut.date.max()]) - 2


@pytest.mark.parametrize("labels", ["QS", "QE"])
def test_an_unfinished_year_is_forecast(labels):
    table = pd.DataFrame({"date": pd.date_range("2015-01-01", periods=22, freq=labels), "y": 5000.0})
    rows = forecast("naive", table, horizon=1, freq="YS", aggregate="sum")
    assert (rows.date[0], rows.forecast[0]) == (pd.Timestamp("2020-01-01"), 20_000)
    assert forecast("naive", table[:20], horizon=1, freq="YS", aggregate="sum").date[0].year == 2020


def test_a_day_of_transactions_that_ends_at_noon_is_forecast_and_a_late_launch_is_no_reading():
    random = np.random.default_rng(0)
    minutes = random.integers(0, 40, 8000) * 1440 + random.integers(8 * 60, 18 * 60, 8000)
    table = pd.DataFrame({"date": pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min"), "y": 1.0, "item": "b"})
    assert steps(table, "D").index[-1] == pd.Timestamp("2024-02-09")
    assert steps(table[table.date < "2024-02-09 12:00"], "D").index[-1] == pd.Timestamp("2024-02-08")
    late = table[table.date > "2024-01-20 15:00"].assign(item="a")
    assert steps(pd.concat([table, late]), "D", id="item").first_valid_index() == pd.Timestamp("2024-01-21")


def test_an_outage_is_missing_but_a_quiet_day_or_a_yearly_break_is_zero():
    table = daily(np.full(900, 100.0), "2022-01-01")
    outage = table.date.between("2023-03-20", "2023-04-16")
    rest = (table.date == "2023-06-01") | ((table.date.dt.month == 8) & (table.date.dt.day <= 14))
    days = steps(table[~outage & ~rest], "D")
    assert days.isna().tolist() == outage.tolist()
    assert (days == 0).tolist() == rest.tolist()
    months = steps(table[~outage & ~rest], "MS")
    assert months.index[months.isna()].month.tolist() == [3, 4]
    both = pd.concat([table[~outage].assign(shop="a"), table.assign(shop="b")])
    assert steps(both, "D", id="shop").isna().tolist() == outage.tolist()


@pytest.mark.parametrize(("third", "expected"), [(30.0, 30), (12.0, 42)])
def test_total_rows_are_left_out_if_they_add_up(third, expected):
    parts = {"Shell": 10.0, "Esso": 20.0, "Total": third}
    table = pd.concat([daily(np.full(40, size), brand=name) for name, size in parts.items()], ignore_index=True)
    assert (steps(table, "D") == expected).all()


@pytest.mark.parametrize("hours", [2, 3, 4, 6, 12])
def test_steps_of_some_hours_follow_the_local_clock(hours):
    times = pd.date_range("2024-03-20", "2024-11-05", freq="h", tz="Europe/Berlin", inclusive="left")
    table = pd.DataFrame({"date": times, "y": 1.0})
    fitted = forecaster("naive", horizon=2, freq=f"{hours}h", aggregate="sum", lookback=9999).fit(table[:240])
    result = fitted.predict(table)
    assert result.to_pandas().date.dt.hour.tolist() == [0, hours]
    counts = result.chart(0, 0, 9999).actual.value_counts()
    assert (counts[hours - 1], counts[hours + 1], len(counts)) == (1, 1, 3)
