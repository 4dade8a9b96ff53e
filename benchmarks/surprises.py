"""False alarms on a healthy pump's eight sensors, and how soon a planted drop or stuck sensor is named.

The model is fitted on the first rows, and the stream then takes the rest. Each fault is planted in each sensor in turn,
at several times, and a copy of the healthy stream takes the rows from there.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from common import arguments, show

import longcast as lc

given = arguments(__doc__, models=["auto", "timer-xl-zero", "linear", "naive"], start=3000, plantings=5, horizon=30)
pump = pd.read_parquet(given.data / "skab_pump_sensors.parquet")
SENSORS, WITHIN = list(pump.columns[1:]), 30
FAULTS = {"drop": lambda values: 0.7 * values, "stuck": lambda values: values.iloc[0]}


def delay(stream, rows, sensor, fault):
    """The steps until the sensor is named, or NaN."""
    found = stream.copy().update(rows.assign(**{sensor: FAULTS[fault](rows[sensor])})).surprises
    found = found[(found.target == sensor) & (found.datetime >= rows.datetime.iloc[0])]
    steps = (found.datetime.min() - rows.datetime.iloc[0]).total_seconds() if len(found) else np.nan
    return steps if steps <= WITHIN else np.nan


for model in given.models:
    forecaster = lc.Forecaster(model, horizon=given.horizon, target=SENSORS).fit(pump[: given.start])
    stream, delays = forecaster.stream(pump[: given.start]), []
    edges = np.linspace(given.start, len(pump), given.plantings + 2).astype(int)
    for start, stop in pairwise(edges):
        stream.update(pump[start:stop])
        rows = pump[stop : stop + WITHIN]
        delays += [(s, f, delay(stream, rows, s, f)) for s in SENSORS for f in FAULTS if len(rows)]
    alarms = 1000 * len(stream.surprises) / (len(pump) - given.start)
    print(f"\n{model}: {alarms:.2f} false alarms in 1,000 steps, {stream.surprise_counts}")
    table = pd.DataFrame(delays, columns=["sensor", "fault", "delay"])
    show(table.pivot_table("delay", "sensor", "fault", ["count", "max"], dropna=False).reset_index())
