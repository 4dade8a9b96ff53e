"""Speed and memory of streams at lookback 4,096 and horizon 96, on Belgian load. `--peer 1` needs neuralforecast."""

import numpy as np
import pandas as pd
import psutil
from common import arguments, median_seconds, show, timed

import longcast as lc
from longcast.predictors.cache import Cache

given = arguments(__doc__, peer=0, ticks=100_000, origins=3)
load = pd.read_parquet(given.data / "elia_load_15min.parquet")
START, rows = 20_000, []


def fitted(model, table=load[:START], **roles):
    training = lc.Training(steps=2, validation=0, calibrate=False)
    return lc.Forecaster(model, horizon=96, lookback=4096, training=training, **roles).fit(table)


def tick_ms(stream, tables):
    return 1000 * np.median([timed(lambda: stream.update(new).predict().to_pandas())[1] for new in tables])


default = fitted("timer-xl")
singly = [load[row : row + 1] for row in range(START, START + 200)]
rows.append({"work": "an update and a forecast", "ms": tick_ms(default.stream(load[:START]), singly)})
if given.peer:
    from neuralforecast import NeuralForecast
    from neuralforecast.models import PatchTST
    from peers import QUIET

    history = load[:START].set_axis(["ds", "y"], axis=1).assign(unique_id="load")
    peer = NeuralForecast([PatchTST(96, 512, max_steps=1, windows_batch_size=8, **QUIET)], freq="15min")
    peer.fit(history)
    rows.append({"work": "PatchTST's predict", "ms": 1000 * median_seconds(lambda: peer.predict(history[-512:]), 30)})

many = pd.concat([load[:4200].assign(id=number, load=load.load[50 * number :][:4200].values) for number in range(1000)])
times = many.timestamp.unique()
stream = fitted("timer-xl", many, id="id").stream(many[many.timestamp < times[-5]])
rows.append(
    {"work": "the same for 1,000 series", "ms": tick_ms(stream, [many[many.timestamp == t] for t in times[-5:]])}
)
del many, stream

for config in (lc.TimerXL, lc.TimerXLDecay) if given.origins else ():
    stepwise, cached = fitted(config(patch=1, output=1)), Cache.of
    histories = [load[: START + 128 * n // given.origins] for n in range(given.origins)]  # spread between two jumps
    results, seconds = zip(*(timed(lambda: stepwise.predict(table).values) for table in histories), strict=True)
    Cache.of = lambda *given: cached(*given[:3], None)
    plain, slow = timed(lambda: stepwise.predict(histories[0]).values)
    Cache.of, gap = cached, np.abs(results[0] / plain - 1).max()
    rows.append(
        {
            "work": f"{config.name}, 96 steps rolled",
            "ms": 1000 * np.mean(seconds),
            "times": slow / np.mean(seconds),
            "gap": gap,
        }
    )
show(rows)

stream, sizes = default.stream(load[:START]), []
for tick in range(given.ticks):
    stream.update(load[START + tick : START + tick + 1])
    if tick % 10 == 0:
        stream.predict()
    if tick % (given.ticks // 10) == given.ticks // 10 - 1:
        sizes.append(psutil.Process().memory_info().rss >> 20)
if sizes:
    print("MB after each tenth of the ticks, with a forecast at every tenth tick:", *sizes)
