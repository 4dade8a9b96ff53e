"""Three TFTs with the same seconds of training, width, lookback and batch.

Ours has its default settings, and its set-up counts against its time. The peers' does not; they also get calendar
inputs, and the better of two learning rates as judged on the test data itself.
"""

import numpy as np
import pandas as pd
from common import arguments, show
from peers import NeuralForecastTFT, PytorchForecastingTFT
from tasks import LEVELS, Task

given = arguments(
    __doc__, tasks=["beer_stallion", "sales_walmart", "price_nordpool"], seconds=20.0, rates=[0.002, 0.01]
)
CALENDARS = {"MS": {"month": 12}, "W-FRI": {"month": 12}, "h": {"hour": 24, "day_of_week": 7}}

rows = []
for name in given.tasks:
    task = Task(given.data, name)
    ours = task.fit("tft", time_limit=given.seconds)
    rows.append({"task": name, "TFT": "longcast", **task.score(task.forecasts(ours)), "steps": len(ours.history)})
    sizes = {
        "levels": LEVELS,
        "lookback": ours.lookback,
        "width": ours.config.width,
        "batch": ours.config.training_defaults(ours.fitted.problem)["batch_size"],
        "validation": task.horizon * (20 if task.freq == "h" else 1),
        "seconds": given.seconds,
    }
    task.calendar = CALENDARS[task.freq]
    for kind in (PytorchForecastingTFT, NeuralForecastTFT):
        if kind is NeuralForecastTFT:  # it takes numbers only
            for part, period in task.calendar.items():
                angle = 2 * np.pi * getattr(task.table.time.dt, part) / period
                task.table = task.table.assign(**{f"sin {part}": np.sin(angle), f"cos {part}": np.cos(angle)})
                task.known = [*task.known, f"sin {part}", f"cos {part}"]
        tries = []
        for rate in given.rates:
            peer = kind(task, **sizes, rate=rate).fit(task.history(task.cutoffs[0]))
            forecasts = pd.concat(peer.predict(task.history(cutoff), task.future(cutoff)) for cutoff in task.cutoffs)
            tries.append(
                {"task": name, "TFT": kind.name, **task.score(forecasts), "steps": len(peer.watch.times), "rate": rate}
            )
        rows.append(min(tries, key=lambda row: row["wql"]))
show(rows)
