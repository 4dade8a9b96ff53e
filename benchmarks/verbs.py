"""Each verb from Python: on each shape of table beside neuralforecast, for each model, and at ten times the size.

`questions` times what else can be asked of Timer-XL and its forecast, such as totals, a hierarchy and the report.

Beside the peer, both run a PatchTST of one size for 50 steps in fp32, with no validation; ours also reads the calendar.
The peer reads with pandas and Arrow, takes a wide table as a long one, has no stream and so predicts from the latest
window, and has no explanation of this kind. Memory is the growth at the peak.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, judged, show_table, transposed
from shapes import HORIZON, SHAPES, generated, measured, shown

import longcast as lc
import longcast.selection.ensemble
from longcast.data.config import CONFIGS
from longcast.online.expecting import STRIDE
from longcast.tables import write

given = arguments(__doc__, parts=["shapes", "models", "questions", "growth", "chronos"], steps=50)
SIZED, LOOKBACK = lc.PatchTST(width=16, heads=4, layers=2, feedforward=32, patch=8, stride=4), 96
LEAST_MB = 16  # less growth than this is the allocator's doing, and no ground for a ratio
folder = tempfile.TemporaryDirectory()
FILE, MODEL = Path(folder.name, "table.csv"), Path(folder.name, "model")


def streamed(forecaster, table):
    """A stream past its first two updates, which are dearer; and the rows of three more rounds of updates.

    A round is as long as the wait between the forecasts that surprises need, so every round costs the same.
    """
    last = table.ds.iloc[-2 - 3 * STRIDE :]
    stream, arrivals = forecaster.stream(table[table.ds < last.min()]), [table[table.ds == time] for time in last]
    for rows in arrivals[:2]:
        stream.update(rows).predict()
    return stream, (arrivals[start : start + STRIDE] for start in range(2, len(arrivals), STRIDE))


def ours(model, table, roles, windows=3, lookback=None, **training):
    training = lc.Training(**{"steps": given.steps, "precision": "fp32"} | training)
    forecaster = lc.Forecaster(model, horizon=HORIZON, training=training, **roles, lookback=lookback)
    yield "read", lambda: lc.read(FILE)
    yield "fit", lambda: forecaster.fit(table)
    yield "predict", lambda: forecaster.predict(table).to_pandas()
    yield "backtest", lambda: forecaster.backtest(table, windows, in_sample=True).to_pandas()
    yield "explain", lambda: forecaster.explain(table).importance
    stream, rounds = streamed(forecaster, table)
    yield "stream", lambda: [len(stream.update(rows).predict().to_pandas()) for rows in next(rounds)]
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
    yield "stream", lambda: [len(peer.predict(recent)) for _ in range(STRIDE)]
    yield "save and load", lambda: (peer.save(saved, save_dataset=False, overwrite=True), NeuralForecast.load(saved))


def asked(table, roles):
    """What can be asked of a forecast; and a hierarchy of up to 50 regions, a calendar of cutoffs, and surprises."""
    table = table.assign(region=table.unique_id.cat.codes % 50)
    settings = {"horizon": HORIZON, "static": "region", "training": lc.Training(steps=5), **roles}
    forecaster = lc.Forecaster("timer-xl", **settings).fit(table)
    forecast, end = forecaster.predict(table), table.ds.max()
    yield "`total` of each series", forecast.total
    yield "`total` of all series", lambda: forecast.total(by=[])
    yield "`peak` of each day", forecast.peak
    yield "`chance` in the horizon", lambda: forecast.chance(above=105, over="horizon")
    yield "20 `paths`", lambda: forecast.paths(20)
    yield "write CSV", lambda: forecast.write(FILE.with_name("next.csv"))
    yield "report", lambda: forecast.report(FILE.with_name("next.html"))
    calendar = {"start": end - pd.Timedelta(hours=30), "stride": "12h", "in_sample": True}
    yield "backtest by the calendar", lambda: forecaster.backtest(table, **calendar).metrics
    stream, rounds = streamed(forecaster, table)
    yield "six updates of a stream, and `surprises`", lambda: [stream.update(rows).surprises for rows in next(rounds)]
    reconciling = lc.Forecaster("timer-xl", hierarchy=[["region"], []], **settings)
    yield "fit with a `hierarchy`", lambda: reconciling.fit(table)
    yield "predict with a `hierarchy`", lambda: reconciling.predict(table).to_pandas()


def table_of(series, length, variables=1, inputs=0):
    table, roles = generated(series, length, variables)
    if inputs:
        random = np.random.default_rng(0)
        drivers = pd.DataFrame(random.normal(size=(len(table), inputs)).round(3)).add_prefix("x")
        table, roles = table.join(drivers), roles | {"observed": list(drivers)}
    write(table, FILE)
    return table.astype({"unique_id": "category"}), roles  # the peer's documented way to be quick


def each(verbs):
    return {verb: measured(work) for verb, work in verbs}


def beside_peer(shape):
    alike = {"lookback": LOOKBACK, "batch_size": 64, "validation": 0, "calibrate": False}
    table, roles = table_of(*shape)
    own, peer = each(ours(SIZED, table, roles, **alike)), each(theirs(table, roles))
    ratios = {verb: f"; {judged(peer[verb][0] / own[verb][0], 2)}" for verb in peer}
    return {verb: shown(*result) + ratios.get(verb, "") for verb, result in own.items()}


def shapes():
    return transposed("Verb", {name: beside_peer(shape) for name, shape in SHAPES.items()})


def models():
    """On 100 series of 1,000 steps, at their default sizes."""
    table, roles = table_of(100, 1000)
    for name in [name for name in CONFIGS if not name.startswith("chronos")]:
        results = each(pair for pair in ours(name, table, roles) if pair[0] != "read")
        times = {verb.capitalize(): 1000 * seconds for verb, (seconds, _) in results.items()}
        yield {"Model": f"`{name}`", **times, "The fit's MB": round(results["fit"][1])}


def questions():
    results = {name: each(asked(*table_of(*shape))) for name, shape in SHAPES.items()}
    return transposed("Work", {name: {verb: shown(*own[verb]) for verb in own} for name, own in results.items()})


def at_size(series, length, inputs=0, levels=3, windows=3):
    table, roles = table_of(series, length, inputs=inputs)
    roles["quantiles"] = tuple(np.arange(1, levels + 1) / (levels + 1))
    return each(ours("timer-xl", table, roles, windows, steps=5)) | each(asked(table, roles) if windows == 3 else ())


def growth():
    """Timer-XL's time and memory at ten times the size, over those before."""
    axes = {
        "Rows": [{"series": 4, "length": length} for length in (20_000, 200_000)],
        "Series": [{"series": series, "length": 250} for series in (500, 5000)],
        "Inputs": [{"series": 20, "length": 500, "inputs": inputs} for inputs in (5, 50)],
        "Levels": [{"series": 200, "length": 250, "levels": levels} for levels in (19, 190)],
        "Windows": [{"series": 30, "length": 5000, "windows": windows} for windows in (30, 300)],
    }
    columns = {}
    for axis, sizes in axes.items():
        small, large = (at_size(**size) for size in sizes)
        ratios = {verb: np.divide(*(np.maximum(own[verb], (0, LEAST_MB)) for own in (large, small))) for verb in small}
        columns[axis] = {verb: ", ".join(judged(ratio, most=12) for ratio in pair) for verb, pair in ratios.items()}
    return transposed("Work", columns)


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
            yield {
                "Precision": precision,
                "Series": series,
                "longcast": shown(*own),
                "Ratio": judged(peer[0] / own[0], 2),
            }


PARTS = {"shapes": shapes, "models": models, "questions": questions, "growth": growth, "chronos": chronos}
for part in given.parts:
    show_table(part, PARTS[part]())
