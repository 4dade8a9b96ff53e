"""TFT beside both peers: width 64, 4 heads, 168 steps in and 24 out, 8 past, 4 future and 1 static input, batch 64.

The data is generated, so the folder is not read. All run in fp32. Training is timed by the step, without set-up, and
prediction from the table in to the table out.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from common import arguments, median_seconds, show
from peers import NeuralForecastTFT, PytorchForecastingTFT

import longcast as lc

given = arguments(__doc__, steps=30, series=[8, 512])
LOOKBACK, HORIZON, WIDTH, BATCH, LENGTH, LEVELS = 168, 24, 64, 64, 800, [0.1, 0.5, 0.9]
random, count = np.random.default_rng(0), max(given.series)
roles = {"known": ["k0", "k1", "k2", "k3"], "observed": ["o0", "o1", "o2"], "static": ["size"]}
table = pd.DataFrame({name: random.normal(size=count * LENGTH) for name in ("y", *roles["known"], *roles["observed"])})
table["id"], table["time"] = np.repeat([f"s{n:04}" for n in range(count)], LENGTH), np.tile(np.arange(LENGTH), count)
table["size"] = random.normal(size=count).repeat(LENGTH)
task = SimpleNamespace(table=table, horizon=HORIZON, freq=1, grid=pd.RangeIndex(LENGTH), calendar=(), **roles)
history, future = (
    table[table.time < LENGTH - HORIZON],
    table[table.time >= LENGTH - HORIZON][["id", "time", *roles["known"]]],
)


def measure(name, step_ends, predict):
    row = {"TFT": name, "training windows a second": BATCH / np.median(np.diff(step_ends[3:]))}
    for series in given.series:
        recent, ahead = (
            part[part.id < f"s{series:04}"] for part in (history[history.time >= LENGTH - HORIZON - LOOKBACK], future)
        )
        row[f"predict {series}, ms"] = 1000 * median_seconds(lambda: predict(recent, ahead), 5)
    return row


training = lc.Training(steps=given.steps, batch_size=BATCH, validation=0, precision="fp32")
ours = lc.Forecaster(
    lc.TFT(width=WIDTH), horizon=HORIZON, lookback=LOOKBACK, id="id", target="y", **roles, training=training
)
rows = [measure("longcast", ours.fit(history).history.seconds, lambda *tables: ours.predict(*tables).to_pandas())]
sizes = {"levels": LEVELS, "lookback": LOOKBACK, "width": WIDTH, "batch": BATCH, "rate": 1e-3, "steps": given.steps}
for name, peer in {
    "neuralforecast": NeuralForecastTFT(task, **sizes),
    "pytorch-forecasting": PytorchForecastingTFT(task, **sizes),
    "pytorch-forecasting, numbers at width 8": PytorchForecastingTFT(task, **sizes, inner=8),
}.items():
    rows.append(measure(name, peer.fit(history).watch.times, peer.predict))
show(rows)
