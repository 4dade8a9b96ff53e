"""Histories that fool a model which learns from one table alone. The default gets each right, at several sizes."""

import warnings

import holidays
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import daily

import longcast as lc

CASES = pytest.mark.parametrize(("seed", "days"), [(0, 150), (1, 400), (2, 900)])
BRIEF = lc.Training(validation=20)  # for a quicker fit
SEEDS = pytest.mark.parametrize("seed", range(3))


def weekly_wave(days):
    return 100 + 10 * np.sin(2 * np.pi * np.arange(days) / 7)


def noisy(signal, seed, noise=2):
    return signal + np.random.default_rng(seed).normal(0, noise, len(signal))


def forecast(table, horizon=14, model="auto", **settings):
    """And its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = lc.Forecaster(model, horizon=horizon, **settings).forecast(table).to_pandas()
    return result, " ".join(str(warning.message) for warning in caught)


def assert_the_wave(result, days, widest=12):
    """Noise alone gives an interval of 5."""
    assert np.abs(result.forecast - weekly_wave(days + 14)[-14:]).mean() < 2.5
    assert (result["q0.9"] - result["q0.1"]).mean() < widest


@CASES
@pytest.mark.parametrize(("step", "times"), [(40, 10), (40, 3), (-20, 10)])
def test_an_old_spike_is_ignored(seed, days, step, times):
    values = noisy(weekly_wave(days), seed)
    values[step] *= times
    result, said = forecast(daily(values))
    assert_the_wave(result, days)
    assert "holds" not in said


@CASES
@pytest.mark.parametrize(("last", "cause"), [(0, "last reading"), (1000, "last reading"), (-9999, "missing=-9999")])
def test_a_wild_last_reading_is_named_and_not_followed(seed, days, last, cause):
    table = daily(np.r_[noisy(weekly_wave(days - 1), seed), last])
    result, said = forecast(table)
    assert result.forecast.between(80, 120).all()
    assert f"holds {last} for the series at {table.date.iloc[-1]:%F}" in said
    assert cause in said


@CASES
def test_scattered_codes_are_named_and_ignored(seed, days):
    values = noisy(weekly_wave(days), seed)
    values[np.random.default_rng(seed).choice(days - 1, days // 50, replace=False)] = -9999
    result, said = forecast(daily(values))
    assert_the_wave(result, days)
    assert "missing=-9999" in said


@pytest.mark.parametrize("step", [-1, -20])
def test_the_members_that_a_wild_reading_would_fool_step_aside(step):
    values = noisy(weekly_wave(400), 0)
    fitted = lc.Forecaster(lc.Auto(candidates=["linear", "seasonal-naive"]), horizon=14).fit(daily(values))
    assert len(fitted.fitted.predictor.members) > 1
    values[step] = 1e4
    assert fitted.predict(daily(values)).to_pandas().forecast.between(80, 120).all()


def test_a_spike_that_the_season_explains_is_no_suspect():
    months = pd.date_range("2015", periods=96, freq="MS")
    table = pd.DataFrame({"month": months, "y": noisy(100 + 400.0 * (months.month == 12), 0)})
    assert "holds" not in forecast(table, 3)[1]


@CASES
def test_a_new_level_is_followed(seed, days):
    result, _ = forecast(daily(noisy(weekly_wave(days) + 100 * (np.arange(days) >= days - 10), seed)))
    assert result.forecast.mean() == pytest.approx(200, abs=10)


@SEEDS
@pytest.mark.parametrize("days", [180, 400])
def test_a_straight_line_goes_on_with_no_cliff(seed, days):
    table = daily(noisy(100.0 + 2 * np.arange(days), seed, 5))
    shorter, longer = (forecast(table, horizon)[0].forecast for horizon in (160, 161))
    assert longer.iloc[-1] == pytest.approx(100 + 2 * (days + 160), rel=0.06)
    assert shorter.to_numpy() == pytest.approx(longer[:160].to_numpy())


@CASES
@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_rare_sales_have_a_median_of_zero(seed, days, rate):
    table = daily(np.r_[np.random.default_rng(seed).poisson(rate, days), 1])
    result, _ = forecast(table, quantiles=[0.5, 0.97], training=lc.Training(loss="mse"))  # which asks for the mean
    assert (result.forecast == 0).all()
    assert result["mean"].mean() == pytest.approx(rate, abs=0.05 + rate / 3)
    assert result["q0.97"].between(0.5, 3.5).all()


@SEEDS
@pytest.mark.parametrize("start", ["2016-01-04", "2018-01-01"])
def test_a_yearly_peak_keeps_its_week_after_a_year_of_53(seed, start):
    weeks = pd.date_range(start, "2021-06-28", freq="W-MON")
    result, _ = forecast(
        pd.DataFrame({"week": weeks, "y": noisy(100.0 + 200 * (weeks.isocalendar().week.to_numpy() == 51), seed)}), 30
    )
    peak = result.week.dt.isocalendar().week.to_numpy() == 51
    assert result.forecast[peak].item() > 250
    assert result.forecast[~peak].between(90, 110).all()


@SEEDS
def test_two_earlier_years_show_the_peaks_of_the_third(seed):
    weeks = pd.date_range("2010-02-05", periods=156, freq="W-FRI")
    signal = weeks.isocalendar().week.map({47: 66, 49: 55, 50: 61, 51: 79}).astype(float).fillna(46).to_numpy()
    result, _ = forecast(pd.DataFrame({"week": weeks, "y": noisy(signal, seed, 1.2)})[:143], 13)
    assert result.forecast.to_numpy() == pytest.approx(signal[143:], rel=0.08)


@SEEDS
@pytest.mark.parametrize("years", [9, 14])
def test_the_season_outlives_a_collapse(seed, years):
    month = np.arange(-12 * years, 12)
    left = np.interp(month, [-42, -41, -24, -8], [1, 0.03, 0.03, 1])
    signal = (1500 + 2 * month) * (1 + 0.2 * np.cos(2 * np.pi * month / 12)) * left
    table = pd.DataFrame({"month": pd.date_range("2000", periods=len(month), freq="MS"), "y": signal})
    result, _ = forecast(table.assign(y=table.y * noisy(np.ones(len(month)), seed, 0.02))[:-12], 12)
    assert result.forecast.to_numpy() == pytest.approx(signal[-12:], rel=0.15)


def first_days(country, name):
    calendar = holidays.country_holidays(country, years=range(2012, 2025), language="en_US")
    days = pd.to_datetime(sorted(calendar.get_named(name)))
    return days.to_series().groupby(days.year).min()


@SEEDS
@pytest.mark.parametrize(("freq", "horizon"), [("D", 10), ("W-MON", 6), ("MS", 4)])
def test_a_moving_holiday_has_an_effect_and_a_run_up_of_its_own(seed, freq, horizon):
    days, friday = (
        pd.date_range("2018-01-01", "2024-06-30"),
        first_days("DE", "Good Friday"),
    )
    lift = sum(size * days.isin(friday + pd.Timedelta(days=day)) for day, size in {-2: 100, -1: 200, 0: 400}.items())
    signal = pd.Series(100.0 + lift, days).resample(freq, label="left", closed="left").sum()
    end = signal.index.searchsorted("2024-03-29") + horizon // 2
    table = signal[: end - horizon].rename_axis("date").reset_index(name="y")
    result, _ = forecast(
        table.assign(y=table.y * noisy(np.ones(len(table)), seed, 0.015)), horizon, country="DE", training=BRIEF
    )
    assert result.forecast.to_numpy() == pytest.approx(signal[end - horizon : end].to_numpy(), rel=0.1)


@SEEDS
def test_one_earlier_christmas_is_enough_for_its_run_up(seed):
    days = pd.date_range("2022-06-01", "2023-12-24")
    left = (pd.to_datetime(days.year.astype(str) + "-12-24") - days).days.to_numpy()
    signal = (100 + 10 * (days.day_of_week == 5)) * (1 + 0.8 * (left >= 0) * (1 - left / 21).clip(0))
    sales = signal * noisy(np.ones(len(days)), seed, 0.04)
    result, _ = forecast(daily(sales[:-28], "2022-06-01"), 28, country="DE", quantiles=[0.95])
    assert np.mean(sales[-28:] > result["q0.95"]) < 0.12
    assert np.abs(result.forecast / signal[-28:] - 1).mean() < 0.07


def test_hundreds_of_known_inputs_take_little_memory():
    inputs = np.random.default_rng(0).normal(size=(3024, 200))
    table = pd.DataFrame(inputs).add_prefix("x").assign(time=pd.date_range("2024", periods=3024, freq="h"))
    table["y"] = (50 + 5 * table.x7).where(table.index < 3000)
    with torch.profiler.profile(profile_memory=True) as profile:
        result, _ = forecast(table, 24, target="y", known=list(table)[:200], training=lc.Training(validation=24))
    assert max(event.nbytes() for event in profile.profiler.kineto_results.events()) < 200e6
    assert result.forecast.to_numpy() == pytest.approx(50 + 5 * inputs[3000:, 7], abs=0.5)
