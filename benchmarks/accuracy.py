"""Default settings on the ten tasks, beside Chronos-2 and seasonal naive.

With --peer 1, Chronos-2's own pipeline is run and timed too, in fp32. Otherwise its scores come from tasks.toml.
"""

import numpy as np
import pandas as pd
from common import arguments, show, timed
from tasks import COLUMNS, LEVELS, SPECS, Task

import longcast as lc

given = arguments(__doc__, tasks=list(SPECS), model="auto", pretrained=0, peer=0, seed=0)


def chronos(task, history, future):
    past = task.known + task.observed
    ahead = dict(list(future.groupby("id")))
    inputs = [
        {
            "target": rows.y.to_numpy("f4"),
            "past_covariates": {name: rows[name].to_numpy("f4") for name in past},
            "future_covariates": {name: ahead[series][name].to_numpy("f4") for name in task.known},
        }
        for series, rows in history.groupby("id")
    ]
    quantiles, _ = pipeline.predict_quantiles(inputs, prediction_length=task.horizon, quantile_levels=LEVELS)
    rows = pd.concat(ahead.values())[["id", "time"]].reset_index(drop=True)
    return rows.join(pd.DataFrame(np.concatenate([each[0] for each in quantiles]), columns=COLUMNS))


def forecasts(task, predict):
    """Cutting the table is nobody's time."""
    runs = [
        timed(lambda: predict(history, future))
        for history, future in ((task.history(cutoff), task.future(cutoff)) for cutoff in task.cutoffs)
    ]
    return task.score(pd.concat(table for table, _ in runs)), sum(seconds for _, seconds in runs)


if given.peer:
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2")

rows = []
for name in given.tasks:
    task, model = Task(given.data, name), lc.Auto(pretrained=True) if given.pretrained else given.model
    forecaster, fitting = timed(lambda: task.fit(model, seed=given.seed))
    scores, forecasting = forecasts(task, lambda *tables: task.predict(forecaster, *tables))
    ratios = {f"over {peer}": scores["wql"] / task.spec[peer] for peer in ("chronos_2", "seasonal_naive")}
    rows.append({"task": name, **scores, **ratios, "fit s": fitting, "forecast s": forecasting})
    if given.peer:
        scores, forecasting = forecasts(task, lambda *tables: chronos(task, *tables))
        rows[-1] |= {"Chronos-2 wql": scores["wql"], "Chronos-2 s": forecasting}
    print(forecaster.choice)
    show(rows[-1:])
show(table := pd.DataFrame(rows))
print(f"Geometric mean over Chronos-2: {np.exp(np.log(table['over chronos_2']).mean()):.3f}")
gaps = (table.coverage - 0.8).abs()[table.task != "parts_intermittent"]
print(f"Mean gap in coverage, intermittent demand aside: {gaps.mean():.3f}")
print(table.filter(regex=" s$").sum().round(1).to_string())
