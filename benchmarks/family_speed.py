"""Each model beside neuralforecast's, at its default sizes, in fp32, with three quantiles and horizon 96, on ETTh1.

Training is timed by the step, without set-up, and prediction from the table in to the table out. Time is in plain
steps, so neither side has a calendar. The peer's PatchTST has its residual scores off, as ours has, which is quicker.
"""

import numpy as np
import pandas as pd
from common import LongHorizon, arguments, median_seconds, show
from neuralforecast import NeuralForecast, models
from neuralforecast.losses.pytorch import MQLoss
from peers import QUIET, Watch

import longcast as lc

given = arguments(__doc__, steps=12, copies=32, models=["all"])
SIZES = {"width": 128, "heads": 4, "layers": 2, "feedforward": 32, "dropout": 0.05, "label": 48}
PATCHED = {"width": 128, "heads": 16, "layers": 3, "feedforward": 256, "patch": 16, "stride": 8}
INVERTED = {"hidden_size": 256, "d_ff": 256, "n_heads": 8, "n_series": 7}
CASES = [  # ours, the peer's class and its settings, the lookback and the batch
    (lc.PatchTST(**PATCHED), models.PatchTST, {"res_attention": False}, 512, 128),
    (lc.PatchTST(**PATCHED), models.PatchTST, {"res_attention": False}, 4096, 8),
    (lc.ITransformer.published(), models.iTransformer, INVERTED, 96, 32),
    (lc.Informer(**SIZES, patch=1), models.Informer, {"factor": 5}, 96, 32),
    (lc.Autoformer(**SIZES), models.Autoformer, {}, 96, 32),
    (lc.FEDformer(**SIZES | {"heads": 8}), models.FEDformer, {}, 96, 32),
    (lc.Transformer(**SIZES, patch=1), models.VanillaTransformer, {}, 96, 32),
    (lc.LSTM(width=128, layers=2, patch=1, dropout=0), models.LSTM, {"recurrent": True}, 96, 32),
]
data = LongHorizon.load(given.data, "ETTh1")
wide = data.table[: data.train].assign(date=range(data.train))


def long(table):
    return table.melt("date", var_name="unique_id", value_name="y").rename(columns={"date": "ds"})


rows = []
for config, peer, settings, lookback, batch in CASES:
    if not {"all", config.name} & set(given.models):
        continue
    training = lc.Training(steps=given.steps, batch_size=batch, validation=0, precision="fp32", calibrate=False)
    roles, shaped = ({"target": data.targets}, pd.DataFrame) if config.joint else ({"id": "unique_id"}, long)
    ours = lc.Forecaster(config, horizon=96, lookback=lookback, training=training, **roles).fit(shaped(wide))
    watch, loss = Watch(), MQLoss(quantiles=[0.1, 0.5, 0.9])
    settings = settings | {"max_steps": given.steps, "windows_batch_size": batch, "inference_windows_batch_size": 32}
    theirs = NeuralForecast([peer(96, lookback, loss=loss, callbacks=[watch], **settings, **QUIET)], freq=1)
    theirs.fit(long(wide))
    paces = [np.median(np.diff(ends[2:])) for ends in (ours.history.seconds, watch.times)]
    row = {
        "model": config.name,
        "lookback": lookback,
        "windows a second": batch / paces[0],
        "times": paces[1] / paces[0],
    }

    recent = wide[-lookback:]
    many = pd.concat([long(recent).assign(unique_id=lambda t: t.unique_id + str(n)) for n in range(given.copies)])
    tables = {"7": (shaped(recent), long(recent))} | ({} if config.joint or lookback > 512 else {"224": (many, many)})
    for count, (own, other) in tables.items():
        seconds = (
            median_seconds(lambda: ours.predict(own).to_pandas(), 5),
            median_seconds(lambda: theirs.predict(other), 3),
        )
        row |= {f"predict {count}, ms": 1000 * seconds[0], f"times {count}": seconds[1] / seconds[0]}
    rows.append(row)
show(rows)
