"""Streams that adapt and streams that do not, on Victoria's hourly load, a day ahead every six hours for half a year.

Each planted change starts after the first week. Its extra error is counted from what a model makes of the changed
series when it was fitted on a history with the same change.
"""

import numpy as np
import pandas as pd
from common import arguments, on_each_core, show

import longcast as lc

given = arguments(__doc__, weeks=26, model="timer-xl")
source = pd.read_parquet(given.data / "vic_electricity.parquet")[::2].reset_index(drop=True)
real = source[["Time", "Demand", "Temperature"]]
START, warm = 2 * 8760 + 24 * 60, real.Temperature - real.Temperature.mean()
STOP = START + given.weeks * 168
CHANGES = {
    "none": 0 * warm,
    "electric heating": 250 * (-warm).clip(lower=0),
    "rooftop solar": -200 * (real.Temperature - real.Temperature.rolling(24, 1).min()),
}


def run(job):
    change, how = job
    table = real.assign(Demand=real.Demand + CHANGES[change] * ((real.index >= START + 168) | (how == "knew")))
    forecaster = lc.Forecaster(given.model, horizon=24, target="Demand", known="Temperature").fit(table[:START])
    stream, forecasts = forecaster.stream(table[:START], adapt=how == "adapts"), []
    for row in range(START, STOP, 6):
        forecasts.append(stream.predict(table[row : row + 24]).values[0, :, 0])
        stream.update(table[row : row + 6])
    misses = (table.Demand.to_numpy()[np.arange(START, STOP, 6)[:, None] + np.arange(24), None] - forecasts)[28:]
    return {
        "change": change,
        "model": how,
        "mae": np.abs(misses[..., 1]).mean(),
        "quantile loss": np.maximum(misses * [0.1, 0.5, 0.9], misses * [-0.9, -0.5, -0.1]).mean(),
        "coverage": np.mean((misses[..., 0] >= 0) & (misses[..., 2] <= 0)),
        "adaptations": stream.drift.adaptations,
    }


jobs = [
    (change, how) for change in CHANGES for how in ("frozen", "adapts", "knew") if (change, how) != ("none", "knew")
]
show(list(on_each_core(run, jobs)))
