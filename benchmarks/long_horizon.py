"""Default settings on ETTh1, ETTm1 and Weather, by the standard protocol."""

import pandas as pd
from common import LongHorizon, arguments, show, timed

given = arguments(__doc__, sets=["ETTh1", "ETTm1", "weather"], horizon=96, seeds=3, model="timer-xl")
rows = []
for name in given.sets:
    data = LongHorizon.load(given.data, name)
    for seed in range(given.seeds):
        forecaster, seconds = timed(lambda: data.fit(given.horizon, given.model, seed=seed))
        rows.append({"data": name, "seed": seed, **data.score(forecaster), "fit seconds": seconds})
show(rows)
show(pd.DataFrame(rows).drop(columns="seed").groupby("data", sort=False).mean().reset_index())
