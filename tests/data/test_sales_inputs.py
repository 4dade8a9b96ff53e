"""Holidays, month edges, the ages of flags, log1p and centring, as features and as forecasts."""

import holidays
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import daily, forecast, forecaster, wave

import longcast as lc
from longcast.data.calendar import month_edges
from longcast.data.flags import flag_ages
from longcast.ingest.frequency import infer_grid
from longcast.ingest.holidays import Holidays, holiday_features

LEARNERS = ["linear", "timer-xl", "tft"]


def on_grid(times):
    grid = infer_grid(times, np.zeros(len(times), int))
    return grid, grid.ticks(times)[0]


def marked(times, column):
    return list(times[column > 0].strftime("%m-%d"))


def test_china_s_spring_festival_and_its_make_up_days():
    days = pd.date_range("2024-02-01", "2024-02-20")
    flags, nearness = holiday_features(Holidays(country="CN"), *on_grid(days))
    assert marked(days, flags[:, 0]) == [f"02-{day}" for day in range(10, 17)]
    assert marked(days, flags[:, 1]) == ["02-04", "02-18"]
    assert 1 / nearness[[6, 9, 18]] - 1 == pytest.approx(np.array([[3, 37], [0, 0], [45, 3]]), abs=1e-3)


def test_holidays_follow_the_local_date_and_count_in_longer_steps():
    hours = pd.date_range("2024-07-03", periods=72, freq="h", tz="America/Los_Angeles")
    assert marked(hours, holiday_features(Holidays(country="US"), *on_grid(hours))[0][:, 0]) == ["07-04"] * 24
    for freq in ("MS", "ME"):
        months = pd.date_range("2023-01-01", periods=12, freq=freq)
        assert holiday_features(Holidays(country="DE"), *on_grid(months))[0][:, 0].tolist() == [
            1,
            0,
            0,
            2,
            3,
            0,
            0,
            0,
            0,
            1,
            0,
            2,
        ]


def test_month_edges_on_business_days():
    days = pd.bdate_range("2024-02-20", "2024-04-10")
    start, end, quarter = month_edges(*on_grid(days)).T
    assert [marked(days, edge) for edge in (start, end, quarter)] == [["03-01", "04-01"], ["02-29", "03-29"], ["03-29"]]


def test_flag_ages():
    flag = torch.tensor([1, 0, 1, 1, 1, 0, 0, 1, torch.nan])[None, :, None]
    since, until = (1 / flag_ages(flag == 1, flag == 0)[0] - 1).T
    assert since.tolist() == [np.inf, np.inf, 0, 1, 2, 3, 4, 0, 1]
    assert until.tolist() == [0, np.inf, 2, 1, 0, np.inf, np.inf, np.inf, np.inf]


@pytest.mark.parametrize("model", LEARNERS)
def test_holidays_and_month_ends_are_forecast_without_a_future_table(model):
    days = pd.date_range("2017-01-01", "2024-01-01")
    signal = 20 - 6.0 * days.isin(pd.to_datetime(list(holidays.US(years=range(2017, 2025))))) + 4 * days.is_month_end
    table = pd.DataFrame({"date": days, "y": signal + np.random.default_rng(0).normal(0, 0.3, len(days))})
    result = forecast(model, table[:-8], horizon=8, lookback=56, country="us", steps=250)
    assert result.forecast.to_numpy() == pytest.approx([14, 20, 20, 20, 20, 20, 24, 14], abs=1.5)


@pytest.mark.parametrize("model", LEARNERS)
def test_the_first_and_last_days_of_a_promotion_can_differ(model):
    rng = np.random.default_rng(0)
    promo = np.concatenate([np.repeat([0, 1], rng.integers(3, 8, 2)) for _ in range(150)] + [[0, 0, 0]])
    first, last = (np.diff(promo, prepend=0) == 1), (np.diff(promo, append=0) == -1)
    table = daily(20 + 4.0 * first - 4.0 * last + rng.normal(0, 0.2, len(promo)), promo=promo)
    fitted = forecaster(model, known="promo", lookback=28, steps=200).fit(table)
    result = fitted.predict(table, fitted.future(table).assign(promo=[0, 1, 1, 1, 1, 1, 0])).to_pandas().forecast
    assert result[1] - result[3] > 2.5
    assert result[3] - result[5] > 2.5


def test_log1p_continues_growth_by_a_constant_share():
    values = np.expm1(np.arange(107) / 20)
    result = forecast("linear", daily(values[:100]), log1p=True)
    assert result.forecast.to_numpy() == pytest.approx(values[100:], rel=1e-3)
    with pytest.raises(lc.LongcastError, match="has -2 at 2024-01-03"):
        forecast("naive", daily([1, 2, -2, 4]), log1p=True)


@pytest.mark.parametrize("model", ["timer-xl", "tft"])
def test_centring_on_the_last_reading_starts_from_it(model):
    table = daily(wave(noise=0.01) + 30 * (np.arange(240) >= 235))
    trailing, cured = (
        forecast(model, table, centre=centre, steps=0, lookback=56).forecast for centre in ("mean", "last")
    )
    assert (trailing < 25).all()
    assert cured.to_numpy() == pytest.approx(table.y.iloc[-1], abs=10)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("linear", {"country": "Atlantis"}, "no holidays for country='Atlantis'.* CN .* US "),
        ("linear", {"country": "DE-XX"}, "no subdivision 'XX'.*'BY'"),
        ("naive", {"country": "DE"}, "cannot use holidays"),
    ],
)
def test_what_is_available_is_named(model, settings, message):
    with pytest.raises(lc.LongcastError, match=message):
        forecaster(model, **settings)


def test_holidays_need_dates():
    with pytest.raises(lc.LongcastError, match="needs dates"):
        forecast("linear", pd.DataFrame({"step": range(50), "y": wave(50)}), country="US")
