"""A backtest of ETTh1's 2,785 test windows, with all its metrics, beside the bare forward passes on ready batches."""

import torch
from common import LongHorizon, arguments, median_seconds, show

from longcast.data.scaling import normalise

given = arguments(__doc__, horizon=96)
data = LongHorizon.load(given.data, "ETTh1")
forecaster = data.fit(given.horizon, steps=50)
windows = len(data.table) - data.test - given.horizon + 1
backtest, model = forecaster.backtest(data.table, windows, stride=1), forecaster.fitted.predictor
batches = [
    normalise(window, model.problem, model.spec)[0]
    for window in model.windows(backtest.panel, backtest.origins, given.horizon)
]
with torch.inference_mode():
    bare = median_seconds(lambda: [model.network(batch) for batch in batches], 3)
whole = median_seconds(lambda: repr(forecaster.backtest(data.table, windows, stride=1)), 3)
show([{"windows": windows, "forward passes s": bare, "backtest s": whole, "ratio": whole / bare}])
