"""Default settings on the ten tasks, beside Chronos-2 and seasonal naive.

With --peer 1, Chronos-2's own pipeline is run and timed too, in fp32 and with cross-learning. Its score is the better
of that and the one in tasks.toml. For times, give --processes 1.
"""

import numpy as np
import pandas as pd
from common import arguments, show, timed
from contestants import FULL_STRENGTH, HELP, OPTIONS, device_of, model_of, pipeline, rows_of
from tasks import COLUMNS, LEVELS, SPECS, Task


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
    peer = pipeline(given.weights, given.device)
    quantiles, _ = peer.predict_quantiles(inputs, task.horizon, quantile_levels=LEVELS, **FULL_STRENGTH)
    rows = pd.concat(ahead.values())[["id", "time"]].reset_index(drop=True)
    return rows.join(pd.DataFrame(np.concatenate([each[0] for each in quantiles]), columns=COLUMNS))


def forecasts(task, predict):
    """Cutting the table is nobody's time."""
    runs = [
        timed(lambda: predict(history, future))
        for history, future in ((task.history(cutoff), task.future(cutoff)) for cutoff in task.cutoffs)
    ]
    return task.score(pd.concat(table for table, _ in runs)), sum(seconds for _, seconds in runs)


def run(task):
    peers, row = {peer: task.spec[peer] for peer in ("chronos_2", "seasonal_naive")}, {}
    if given.peer:
        pipeline(given.weights, given.device)  # loading it is not timed
        scores, forecasting = forecasts(task, lambda *tables: chronos(task, *tables))
        peers["chronos_2"] = min(peers["chronos_2"], scores["wql"])
        row = {"Chronos-2 wql": scores["wql"], "Chronos-2 s": forecasting}
    forecaster, fitting = timed(lambda: task.fit(model_of(given), seed=given.seed, device=device_of(given)))
    scores, forecasting = forecasts(task, lambda *tables: task.predict(forecaster, *tables))
    ratios = {f"over {peer}": scores["wql"] / loss for peer, loss in peers.items()}
    return {**scores, **ratios, "fit s": fitting, "forecast s": forecasting, **row, "choice": forecaster.choice}


given = arguments(__doc__ + HELP, tasks=list(SPECS), peer=0, seed=0, **OPTIONS)
show(table := rows_of(run, [Task(given.data, name) for name in given.tasks], given.processes))
print(f"Geometric mean over Chronos-2: {np.exp(np.log(table['over chronos_2']).mean()):.3f}")
gaps = (table.coverage - 0.8).abs()[table.task != "parts_intermittent"]
print(f"Mean gap in coverage, intermittent demand aside: {gaps.mean():.3f}")
print(table.filter(regex=" s$").sum().round(1).to_string())
