import numpy as np
import pytest
import torch
from helpers import daily, forecast, forecaster, wave

import longcast as lc
from longcast.predictors.ridge import Design, ridge


def test_naive_errs_by_exactly_h_on_a_line():
    result = forecaster("naive").backtest(daily(np.arange(100.0)), windows=3).to_pandas()
    assert list(result.actual - result.forecast) == [1, 2, 3, 4, 5, 6, 7] * 3


def test_naive_intervals_are_the_textbook_ones():
    result = forecast("naive", daily(100 + 2 * (np.arange(50) % 2)), horizon=4, training={"calibrate": False})
    assert (result["q0.9"] - result.forecast).to_numpy() == pytest.approx(1.28155 * 2 * np.sqrt([1, 2, 3, 4]), rel=1e-5)


def test_seasonal_naive_repeats_the_latest_reading_of_each_weekday():
    values = np.arange(30.0)
    values[25] = np.nan
    assert list(forecast("seasonal-naive", daily(values), horizon=9).forecast) == [23, 24, 18, 26, 27, 28, 29, 23, 24]


def test_seasonal_naive_falls_back_on_the_last_value():
    assert list(forecast(lc.SeasonalNaive(season=4), daily([1.0, 2.0]), horizon=4).forecast) == [2, 2, 1, 2]


def test_linear_continues_a_trend_with_a_season():
    signal = np.arange(330) / 10 + np.sin(2 * np.pi * np.arange(330) / 7)
    fitted = forecaster("linear").fit(daily(signal[:300]))
    assert fitted.predict(daily(signal[:300]), horizon=30).to_pandas().forecast.to_numpy() == pytest.approx(
        signal[300:], abs=0.01
    )


def test_linear_intervals_cover_what_they_claim():
    scores = forecaster("linear", lookback=28).backtest(daily(wave(6000)), windows=300).metrics
    assert scores["coverage"] == pytest.approx(0.8, abs=0.04)
    assert scores["mse"] == pytest.approx(0.01, rel=0.25)


def test_linear_says_when_it_cuts_a_stated_lookback():
    with pytest.warns(lc.LongcastWarning, match="reads 97 steps of this table, and not the 150"):
        forecaster("linear", lookback=150, training={"validation": 40}).fit(daily(wave()))


def test_ridge_matches_least_squares_with_weights_that_differ_by_output():
    rng = np.random.default_rng(0)
    x, y, weight = rng.normal(size=(50, 4)), rng.normal(size=(50, 3)), rng.integers(0, 3, (50, 3)) * 1.0
    (solution,) = ridge(Design(torch.zeros(50), *map(torch.tensor, (x, y, weight))), [0.1])
    for output, w in enumerate(weight.T):
        rows = np.r_[x * np.sqrt(w)[:, None], np.sqrt(0.1 * w.sum()) * np.eye(4)]
        expected = np.linalg.lstsq(rows, np.r_[y[:, output] * np.sqrt(w), np.zeros(4)])[0]
        np.testing.assert_allclose(solution[:, output], expected, atol=1e-6)


def test_an_unknown_model_gets_a_suggestion():
    with pytest.raises(lc.LongcastError, match="Did you mean 'timer-xl'"):
        lc.Forecaster("timerxl", horizon=1)
