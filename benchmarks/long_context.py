"""Time and memory of training with one token a step and all three switches on. The folder is not read."""

import numpy as np
import pandas as pd
from common import arguments, isolated, show

import longcast as lc

given = arguments(__doc__, batch=1, tokens=[2048, 4096, 16384])


def seconds_a_step(attention, lookback):
    from longcast.networks.timer_xl import kernels

    if attention == "materialised":
        kernels.TILE_SCORES, attention = 2**62, "full"
    table = pd.DataFrame({"step": range(20_000), "y": np.random.default_rng(0).normal(size=20_000).cumsum()})
    training = lc.Training(steps=4, batch_size=given.batch, validation=0, calibrate=False, memory=64)
    model = lc.TimerXLDecay(patch=1, attention=attention)
    return (
        lc.Forecaster(model, horizon=96, lookback=lookback, training=training).fit(table).history.seconds.diff().min()
    )


rows = []
for attention in ("materialised", "full", "pooled"):
    for tokens in given.tokens[: 2 if attention == "materialised" else None]:
        seconds, megabytes = isolated(seconds_a_step, attention, tokens)
        rows.append({"attention": attention, "tokens": tokens, "seconds a step": seconds, "peak MB": megabytes})
show(rows)
