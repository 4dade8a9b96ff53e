"""Travel times read at uneven moments: the same model on the real time stamps, and on row numbers. MAE, 12 ahead."""

from itertools import product

import pandas as pd
from common import arguments, on_each_core

import longcast as lc

given = arguments(__doc__, seeds=3)
table = pd.read_parquet(given.data / "travel_time_irregular.parquet")
MODELS = {"transformer, time2vec": lc.Transformer(patch=1, positions="time2vec"), "timer-xl": lc.TimerXL()}


def run(job):
    model, times, seed = job
    rows, freq = (table, "irregular") if times == "real" else (table.assign(timestamp=range(len(table))), None)
    training = lc.Training(seed=seed, steps=300)
    forecaster = lc.Forecaster(MODELS[model], horizon=12, lookback=48, time="timestamp", freq=freq, training=training)
    metrics = forecaster.backtest(rows, windows=480, stride=1).metrics
    return {"model": model, "times": times, "mae": metrics["mae"], "wql": metrics["wql"]}


scores = pd.DataFrame(on_each_core(run, product(MODELS, ("real", "row numbers"), range(given.seeds))))
print(scores.groupby(["model", "times"]).agg(["mean", "std"]).round(4))
