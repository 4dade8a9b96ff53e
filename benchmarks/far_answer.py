"""Generated series that nearly repeat what they did 4,000 steps earlier, and are smooth noise otherwise.

`season=1` keeps the head from looking up that lag, so only attention can find it. The folder is not read.
"""

import numpy as np
import pandas as pd
from common import arguments, on_each_core, show

import longcast as lc

given = arguments(__doc__, steps=800)
LAG, LAPS, SERIES, SMOOTH, MEMORY, HORIZON = 4000, 5, 100, 200, 0.95, 500
random = np.random.default_rng(0)
noise = random.normal(size=(SERIES, LAG * LAPS + SMOOTH)).cumsum(1)
laps = ((noise[:, SMOOTH:] - noise[:, :-SMOOTH]) / SMOOTH**0.5).reshape(SERIES, LAPS, LAG)
for lap in range(1, LAPS):
    laps[:, lap] = MEMORY * laps[:, lap - 1] + (1 - MEMORY**2) ** 0.5 * laps[:, lap]
series, step = np.indices((SERIES, LAG * LAPS)).reshape(2, -1)
table = pd.DataFrame({"series": series, "step": step, "y": laps.ravel()})


def run(job):
    name, lookback, model = job
    training = lc.Training(steps=given.steps, calibrate=False)
    roles = {"id": "series", "time": "step", "target": "y"}
    forecaster = lc.Forecaster(model, horizon=HORIZON, lookback=lookback, season=1, training=training, **roles)
    return {"model": name, "lookback": lookback, "mse": forecaster.backtest(table, windows=4).metrics["mse"]}


jobs = [
    ("default", 512, lc.TimerXL()),
    ("default", 8000, lc.TimerXL()),
    ("patch=50", 8000, lc.TimerXL(patch=50)),
    ("patch=50, pooled", 8000, lc.TimerXL(patch=50, attention="pooled")),
]
show(list(on_each_core(run, jobs)))
print(f"The best possible is about {1 - MEMORY**2:.2f}, and forecasting zero gives 1.")
