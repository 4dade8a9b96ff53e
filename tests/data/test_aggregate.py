"""Transactions and uneven readings. pandas' resample is the oracle."""

import numpy as np
import pandas as pd
import pytest
from helpers import forecast, forecaster

import longcast as lc


def transactions(zone=None):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2023-01-01", tz=zone) + pd.to_timedelta(rng.integers(0, 700 * 24 * 60, 900), "min")
    return pd.DataFrame({"date": times, "y": rng.integers(1, 9, 900) * 1.0})


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("freq", ["h", "D", "W", "W-FRI", "MS", "ME", "QS"])
@pytest.mark.parametrize("how", ["sum", "mean", "last"])
def test_steps_match_resample(how, freq, zone):
    table = transactions(zone)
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
