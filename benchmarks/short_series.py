"""40 monthly points in and 12 out, one series at a time: `auto` beside statsforecast's classical methods.

Each score is the geometric mean, over the series, of the quantile loss over that of AutoETS.
"""

import numpy as np
import pandas as pd
from common import arguments, show, timed
from statsforecast.models import AutoARIMA, AutoETS, AutoTheta

import longcast as lc

given = arguments(__doc__, each=100)
LENGTH, HORIZON, LEVELS = 40, 12, np.array([0.1, 0.5, 0.9])
beer, load = (pd.read_parquet(given.data / f"{name}.parquet") for name in ("stallion", "elia_load_15min"))
SOURCES = {
    "beer": [rows.sort_values("date").volume for _, rows in beer.groupby(["agency", "sku"], observed=True)],
    "unemployment": [rows.unemployed for _, rows in lc.example("unemployment").groupby("industry", observed=True)],
    "load": [load.resample("MS", on="timestamp").load.mean()],
}


def ours(values):
    table = pd.DataFrame({"month": pd.date_range("2020", periods=LENGTH, freq="MS"), "y": values})
    return lc.Forecaster(horizon=HORIZON).forecast(table).values[0, :, 0]


def classical(kind):
    def forecast(values):
        result = kind(season_length=12).forecast(values, HORIZON, level=[80])
        return np.stack([result[name] for name in ("lo-80", "mean", "hi-80")], -1).clip(0)

    return forecast


METHODS = {kind.__name__: classical(kind) for kind in (AutoETS, AutoTheta, AutoARIMA)} | {"auto": ours}
random, rows = np.random.default_rng(0), []
for source, series in SOURCES.items():
    spans = [np.lib.stride_tricks.sliding_window_view(each.to_numpy(float), LENGTH + HORIZON) for each in series]
    spans = np.concatenate(spans)
    for span in random.permutation(spans[(spans > 0).all(1)])[: given.each]:
        for name, method in METHODS.items():
            quantiles, seconds = timed(lambda: method(span[:LENGTH]))
            misses = span[LENGTH:, None] - quantiles
            loss = np.log((misses * (LEVELS - (misses < 0))).mean())
            rows.append({"source": source, "method": name, "loss": loss, "seconds": seconds})
table = pd.DataFrame(rows)
losses = table.pivot_table("loss", "method", "source")
show(np.exp(losses - losses.loc["AutoETS"]).join(table.groupby("method").seconds.median()).reset_index())
