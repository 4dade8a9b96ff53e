"""Default settings on ETTh1, ETTm1 and Weather, by the standard protocol. Each fit has one core."""

from itertools import product

import pandas as pd
from common import LongHorizon, arguments, on_each_core, show, timed

given = arguments(__doc__, sets=["ETTh1", "ETTm1", "weather"], horizons=[96], seeds=1, models=["timer-xl"])


def run(job):
    model, name, horizon, seed = job
    data = LongHorizon.load(given.data, name)
    forecaster, seconds = timed(lambda: data.fit(horizon, model, seed=seed, calibrate=False))
    row = {"model": model, "data": name, "horizon": horizon, **data.score(forecaster), "fit seconds": seconds}
    print(*row.values(), flush=True)
    return row


rows = pd.DataFrame(on_each_core(run, product(given.models, given.sets, given.horizons, range(given.seeds))))
show(rows.groupby(["model", "data", "horizon"], sort=False).mean().reset_index())
