"""Each verb from Python: on each shape of table beside neuralforecast, for each model, and at ten times the size.

Beside the peer, both run a PatchTST of one size for 50 steps in fp32, with no validation; ours also reads the calendar.
The peer reads with pandas and Arrow, takes a wide table as a long one, has no stream and so predicts from the latest
window, and has no explanation of this kind. Memory is the growth at the peak.
"""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from common import arguments, show_as_made
from shapes import HORIZON, SHAPES, generated, measured, shown

import longcast as lc
import longcast.selection.ensemble
from longcast.data.config import CONFIGS

given = arguments(__doc__, parts=["shapes", "models", "growth", "chronos"], steps=50)
SIZED, LOOKBACK = lc.PatchTST(width=16, heads=4, layers=2, feedforward=32, patch=8, stride=4), 96
folder = tempfile.TemporaryDirectory()
FILE, MODEL = Path(folder.name, "table.csv"), Path(folder.name, "model")


def ours(model, table, roles, windows=3, lookback=None, **training):
    training = lc.Training(steps=given.steps, precision="fp32", **training)
    forecaster = lc.Forecaster(model, horizon=HORIZON, training=training, **roles, lookback=lookback)
    newest = table[table.ds == table.ds.max()]
    yield "read", lambda: lc.read(FILE)
    yield "fit", lambda: forecaster.fit(table)
    yield "predict", lambda: forecaster.predict(table).to_pandas()
    yield "backtest", lambda: forecaster.backtest(table, windows, in_sample=True).to_pandas()
    yield "explain", lambda: forecaster.explain(table).importance
    stream = forecaster.stream(table[table.ds < table.ds.max()])
    yield "stream", lambda: stream.update(newest).predict().to_pandas()
    yield "save and load", lambda: (forecaster.save(MODEL), lc.load(MODEL))


def theirs(table, roles):
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MQLoss
    from neuralforecast.models import PatchTST
    from peers import QUIET

    if len(roles["target"]) > 1:
        table = table.drop(columns="unique_id").melt("ds", var_name="unique_id", value_name="y")
    table = table.astype({"unique_id": "category"})
    sizes = {
        "hidden_size": 16,
        "n_heads": 4,
        "encoder_layers": 2,
        "linear_hidden_size": 32,
        "patch_len": 8,
        "stride": 4,
    }
    batches = {"windows_batch_size": 64, "valid_batch_size": 1024, "inference_windows_batch_size": 1024}
    how = {"loss": MQLoss(quantiles=[0.1, 0.5, 0.9]), "res_attention": False, "max_steps": given.steps}
    peer = NeuralForecast([PatchTST(HORIZON, LOOKBACK, **sizes, **batches, **how, **QUIET)], freq="30min")
    recent, saved = table.groupby("unique_id").tail(LOOKBACK), f"{MODEL}.peer"
    yield "read", lambda: pd.read_csv(FILE, engine="pyarrow")
    yield "fit", lambda: peer.fit(table)
    yield "predict", lambda: peer.predict(table)
    yield "backtest", lambda: peer.cross_validation(table, n_windows=3, step_size=HORIZON, use_fitted=True)
    yield "stream", lambda: peer.predict(recent)
    yield "save and load", lambda: (peer.save(saved, save_dataset=False, overwrite=True), NeuralForecast.load(saved))


def table_of(*shape):
    table, roles = generated(*shape)
    table.to_csv(FILE, index=False)
    return table.astype({"unique_id": "category"}), roles  # the peer's documented way to be quick


def each(verbs):
    return {verb: measured(work) for verb, work in verbs}


def shapes():
    alike = {"lookback": LOOKBACK, "batch_size": 64, "validation": 0, "calibrate": False}
    for name, shape in SHAPES.items():
        table, roles = table_of(*shape)
        own, peer = each(ours(SIZED, table, roles, **alike)), each(theirs(table, roles))
        for verb, result in own.items():
            beside = {"peer": shown(*peer[verb]), "times": peer[verb][0] / result[0]} if verb in peer else {}
            yield {"table": name, "verb": verb, "longcast": shown(*result), **beside}


def models():
    """On 100 series of 1,000 steps, at their default sizes."""
    table, roles = table_of(100, 1000, 1)
    for name in [name for name in CONFIGS if not name.startswith("chronos")]:
        results = each(pair for pair in ours(name, table, roles) if pair[0] != "read")
        yield {"model": name, **{verb: shown(*result) for verb, result in results.items()}}


def growth():
    """Timer-XL's time at ten times the size, over its time before."""
    for axis, sizes in {
        "rows": [(1, 10**5, 3), (1, 10**6, 3)],
        "series": [(1000, 250, 3), (10**4, 250, 3)],
        "windows": [(30, 5000, 30), (30, 5000, 300)],
    }.items():
        small, large = (
            each(ours("timer-xl", *table_of(series, length, 1), windows)) for series, length, windows in sizes
        )
        yield {"ten times the": axis, **{verb: large[verb][0] / small[verb][0] for verb in small}}


def chronos():
    """The same weights through its own pipeline, at the same precision, on 512 steps of history."""
    from chronos import Chronos2Pipeline

    for precision, dtype in {"fp32": "float32", "bf16": "bfloat16"}.items():
        pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", dtype=dtype)
        for series in (4, 100):
            table, roles = generated(series, 512, 1)
            training = lc.Training(precision=precision, calibrate=False)
            fitted = lc.Forecaster("chronos-2", horizon=HORIZON, lookback=512, training=training, **roles).fit(table)
            names = {"id_column": "unique_id", "timestamp_column": "ds", "target": "y"}
            peer = partial(
                pipeline.predict_df, table, prediction_length=HORIZON, quantile_levels=[0.1, 0.5, 0.9], **names
            )
            own, peer = (
                min(measured(work) for _ in range(2)) for work in (lambda: fitted.predict(table).to_pandas(), peer)
            )
            yield {"precision": precision, "series": series, "longcast": shown(*own), "times": peer[0] / own[0]}


for part in given.parts:
    show_as_made({"shapes": shapes, "models": models, "growth": growth, "chronos": chronos}[part]())
