"""The recent ridge and the model of trend and season, against known answers."""

import numpy as np
import pytest
from helpers import daily, forecaster, wave

import longcast as lc
from longcast.predictors import structural
from longcast.predictors.recent import RecentRidge

RAW = {"calibrate": False, "validation": 0}


def test_the_recent_ridge_follows_a_change_that_came_after_the_fit():
    price = np.random.default_rng(1).normal(size=2000)
    table = daily(wave(2000) + price * np.where(np.arange(2000) < 1000, 1, -1), price=price)
    recent, fixed = (forecaster(model, known="price").fit(table[:1000]) for model in (RecentRidge(), "linear"))
    assert recent.backtest(table).metrics["mae"] < 0.4
    assert fixed.backtest(table).metrics["mae"] > 1


@pytest.mark.parametrize("model", [RecentRidge(), structural.TrendAndSeason()], ids=lambda model: model.name)
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_gaps_short_series_and_units(model, unit):
    table = daily(np.where(np.arange(700) % 11 == 3, np.nan, wave(700)) * unit)
    fitted = forecaster(model).fit(table)
    assert fitted.predict(table).median.ravel() / unit == pytest.approx(wave(707, noise=0)[700:], abs=0.2)
    assert fitted.predict(table[:2]).median / unit == pytest.approx(10.5, abs=1)


def test_the_recent_ridge_warns_of_a_lookback_with_few_examples():
    with pytest.warns(lc.LongcastWarning, match="finds 5 examples in its lookback, and wants 60"):
        forecaster("recent-ridge", lookback=56, season=7).fit(daily(wave()))


def test_a_local_level_is_exponential_smoothing(monkeypatch):
    monkeypatch.setattr(structural, "WANDERING", (0.2,))
    monkeypatch.setattr(structural, "TRENDS", ((0, 1),))
    monkeypatch.setattr(structural, "SEASONS", ((0, 1),))
    values = np.random.default_rng(0).normal(size=100).cumsum() - 50
    level, ratio = values[0], 0.2 / 0.8
    for value in values:  # with the Kalman filter's steady gain
        level += (np.sqrt(ratio**2 + 4 * ratio) - ratio) / 2 * (value - level)
    assert forecaster(structural.TrendAndSeason(), training=RAW).forecast(daily(values)).median == pytest.approx(level)


def test_growth_and_a_season_that_multiply():
    signal = 50 * 1.02 ** np.arange(77) * (1 + 0.3 * np.sin(2 * np.pi * np.arange(77) / 7))
    table = daily(signal[:70] * np.random.default_rng(0).lognormal(0, 0.01, 70))
    median = forecaster(structural.TrendAndSeason(), training=RAW).forecast(table).median.ravel()
    assert median == pytest.approx(signal[70:], rel=0.02)
