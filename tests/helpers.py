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
