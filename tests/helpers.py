"""Small tables and quick fits that many tests share."""

import re

import numpy as np
import pandas as pd

import longcast as lc
import longcast.selection.ensemble
from longcast.data.config import CONFIGS, is_built_in

BUILT_IN = {name: config for name, config in CONFIGS.items() if is_built_in(config)}
BLOCK = re.compile(r'^```(python|sh|toml)(?: title="(\S+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)  # of the docs
LEVELS = ["q0.1", "q0.5", "q0.9"]


def wave(length=240, seed=0, level=10.0, noise=0.1):
    steps = np.arange(length)
    return level + np.sin(2 * np.pi * steps / 7) + np.random.default_rng(seed).normal(0, noise, length)


def daily(values, start="2024-01-01", **columns):
    return pd.DataFrame({"date": pd.date_range(start, periods=len(values)), "y": values, **columns})


def stores(start="2024-01-01", **series):
    return pd.concat([daily(values, start, store=name) for name, values in series.items()], ignore_index=True)


def forecaster(model="timer-xl", *, steps=10, horizon=7, training=None, **settings):
    settings, training = {"target": "y"} | settings, {"steps": steps, "batch_size": 24} | (training or {})
    return lc.Forecaster(model, horizon=horizon, training=lc.Training(**training), **settings)


def forecast(model, table, **settings):
    return forecaster(model, **settings).fit(table).predict(table).to_pandas()


def next_times(times, steps=3, **settings):
    """The times that a forecast continues these with."""
    table = pd.DataFrame({"time": times, "y": np.arange(len(times), dtype=float)})
    return list(forecast("naive", table, horizon=steps, **settings)["time"])


def _calendars():
    """Ten years of each calendar with unequal steps, and its shortest season."""
    days = pd.date_range("2012-01-01", "2021-12-31")
    middle_and_end = days[(days.day == 15) | days.is_month_end]
    # A retail year ends on the Saturday nearest to 31 January, and its last period takes any 53rd week.
    year_ends = days[(days.day_of_week == 5) & days.day_of_year.isin(range(28, 35))]
    retail = [end + pd.Timedelta(weeks=week) for end in year_ends[:-1] for week in np.cumsum([0, *[4, 5, 4] * 4][:12])]
    minutes = pd.date_range("2012-01-02", periods=48 * 28, freq="30min")
    return {
        "1st and 15th": (days[days.day.isin([1, 15])], 24),
        "15th and last": (middle_and_end, 24),
        "pay days": (middle_and_end.map(pd.offsets.BusinessDay().rollback), 24),
        "ten days": (days[days.day.isin([1, 11, 21])], 36),
        "ten days, by their ends": (days[days.day.isin([10, 20]) | days.is_month_end], 36),
        "4-4-5": (days[0] + pd.to_timedelta(7 * np.cumsum([4, 4, 5] * 24), "D"), 12),
        "4-5-4 with 53-week years": (pd.DatetimeIndex(retail), 12),
        "16 days, anew each year": (days[days.day_of_year % 16 == 1], 23),
        "weeks from 1 January": (days[days.day_of_year % 7 == 1], 53),
        "third Fridays": (pd.date_range("2012", periods=70, freq="WOM-3FRI"), 12),
        "last Thursdays": (pd.date_range("2012", periods=70, freq=pd.offsets.LastWeekOfMonth(weekday=3)), 12),
        "three days a week": (days[days.day_of_week.isin([1, 3, 5])][:120], 3),
        "three times a day": (minutes[minutes.strftime("%H:%M").isin(["08:00", "12:30", "18:00"])], 3),
    }


CALENDARS = _calendars()
