"""The M3 competition's monthly, quarterly and yearly series: the weighted quantile loss, beside the best published."""

import numpy as np
import pandas as pd
from common import arguments, on_each_core, show

import longcast as lc

given = arguments(__doc__, model="auto")
LEVELS = np.arange(1, 10) / 10
PERIODS = {"monthly": ("MS", 18, 0.0887), "quarterly": ("QS", 8, 0.0699), "yearly": ("YS", 6, 0.1234)}
m3 = pd.read_parquet(given.data / "m3.parquet")


def run(period):
    freq, horizon, best = PERIODS[period]
    rows = m3[m3.period.str.lower() == period]
    back = rows.groupby("id").step.transform("max") - rows.step  # some have no dates, so all are made to end together
    rows = rows.assign(time=pd.date_range(end="2000-01-01", periods=200, freq=freq)[::-1][back])
    forecaster = lc.Forecaster(given.model, horizon=horizon, id="id", time="time", target="value", quantiles=LEVELS)
    forecast = forecaster.forecast(rows[rows.part == "train"]).to_pandas().merge(rows, on=["id", "time"])
    misses = forecast[["value"]].to_numpy() - forecast.filter(regex="^q0").to_numpy()
    loss = 2 * (misses * (LEVELS - (misses < 0))).mean(1).sum() / forecast.value.abs().sum()
    return {"period": period, "wql": loss, "best published": best, "ratio": loss / best, "choice": forecaster.choice}


show(list(on_each_core(run, PERIODS)))
