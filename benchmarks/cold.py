"""The whole job from a cold start: a fresh process reads a CSV file, forecasts three quantiles and writes a CSV file.

Chronos-2 runs through its own pipeline, from weights that are already on disk, in bf16 where the processor has it and
with its checks of the input off. AutoETS is told the season, and runs in one process or on every core, whichever is
quicker. Of 10,000 series a peer forecasts only --sample. It then does so again, warm, and that time is scaled up to the
other series, as if AutoETS shared them out among the cores at no cost.
The loss is the quantile loss on the steps that followed, on the series that all forecast, over that of Chronos-2.
With --clock processor the times are processor seconds, which other work on the machine disturbs less.
"""

import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, figure, judged, show_table
from shapes import run

from longcast.layers.recurrent import cpu_has_bf16

OURS, PEERS = ["auto", "timer-xl-zero"], ["Chronos-2", "AutoETS"]
TABLES = {  # series, steps, frequency, season, horizon
    "1 series of 400 days": (1, 400, "D", 7, 14),
    "1 series of 25,000 hours": (1, 25_000, "h", 24, 24),
    "25 series of 1,000 days": (25, 1000, "D", 7, 28),
    "100 series of 120 months": (100, 120, "MS", 12, 12),
    "10,000 series of 250 days": (10_000, 250, "D", 7, 14),
}
given = arguments(__doc__, models=OURS + PEERS, tables=list(range(len(TABLES))), sample=128, repeats=1, clock="wall")
LEVELS = np.array([0.1, 0.5, 0.9])
LONGCAST = """
import longcast as lc
lc.Forecaster({model!r}, horizon={horizon}, id="unique_id").forecast("table.csv").write("next.csv")
"""
PEER = """
import time
import pandas as pd
{start}
table = pd.read_csv("table.csv", engine="pyarrow", parse_dates=["ds"])[:{rows}]
{call}.to_csv("next.csv", index=False)
if {sampled}:
    before = time.perf_counter(), time.process_time()
    {call}.to_csv("next.csv", index=False)
    with open("again", "w") as file:
        print(time.perf_counter() - before[0], time.process_time() - before[1], file=file)
"""
CHRONOS = """from chronos import Chronos2Pipeline
pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", dtype={dtype!r})"""
CHRONOS_CALL = """pipeline.predict_df(
    table, prediction_length={horizon}, quantile_levels=[0.1, 0.5, 0.9], validate_inputs=False,
    id_column="unique_id", timestamp_column="ds", target="y")"""
ETS = """from statsforecast import StatsForecast
from statsforecast.models import AutoETS
peer = StatsForecast([AutoETS(season_length={season})], freq={freq!r}, n_jobs={jobs})"""
ETS_CALL = "peer.forecast(df=table, h={horizon}, level=[80])"
SCRIPTS = dict.fromkeys(OURS, LONGCAST) | {
    "Chronos-2": PEER.replace("{start}", CHRONOS).replace("{call}", CHRONOS_CALL),
    "AutoETS": PEER.replace("{start}", ETS).replace("{call}", ETS_CALL),
}
COLUMNS = dict.fromkeys(OURS, ("q0.1", "q0.5", "q0.9")) | {
    "Chronos-2": ("0.1", "0.5", "0.9"),
    "AutoETS": ("AutoETS-lo-80", "AutoETS", "AutoETS-hi-80"),
}


def generated(series, steps, freq, season):
    """Series of many sizes, each with a season of its own shape, a wandering level and noise in proportion."""
    random = np.random.default_rng(series + steps)
    shape = random.normal(0, 0.1, (series, season)).cumsum(1)
    shape -= shape[:, -1:] * np.arange(1, season + 1) / season
    level = random.normal(0, 0.2 / steps**0.5, (series, steps)).cumsum(1) + random.normal(4, 1, (series, 1))
    values = np.exp(level + shape[:, np.arange(steps) % season] + random.normal(0, 0.08, (series, steps)))
    names, times = pd.Index([f"s{n:05}" for n in range(series)]), pd.date_range("2015", periods=steps, freq=freq)
    return pd.DataFrame({"unique_id": names.repeat(steps), "ds": np.tile(times, series), "y": values.ravel().round(2)})


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds_of(model, series, **settings):
    script, clock = SCRIPTS[model].format(model=model, **settings), ["wall", "processor"].index(given.clock)
    before = children_seconds()
    seconds = (run(sys.executable, "-c", script, folder=folder)[0], children_seconds() - before)[clock]
    if model in OURS or not settings["sampled"]:
        return seconds
    again = float((folder / "again").read_text().split()[clock])
    cores = os.cpu_count() if (model, given.clock) == ("AutoETS", "wall") else 1
    return seconds - again + again * (series / given.sample - 1) / cores


def loss_of(model, actual):
    misses = actual[:, None] - pd.read_csv(folder / "next.csv", nrows=len(actual))[list(COLUMNS[model])].to_numpy()
    return np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean()


def of_table(name, series, steps, freq, season, horizon):
    table = generated(series, steps + horizon, freq, season)
    is_history = np.arange(len(table)) % (steps + horizon) < steps
    table[is_history].to_csv(folder / "table.csv", index=False)
    sample = given.sample if series > 1000 else series
    settings = {"horizon": horizon, "freq": freq, "season": season, "rows": sample * steps}
    settings |= {"dtype": "bfloat16" if cpu_has_bf16() else "float32", "sampled": sample < series}
    seconds, losses = dict.fromkeys(given.models, np.inf), {}
    for model in given.models * given.repeats:
        for jobs in [1, -1] if model == "AutoETS" and 1 < sample == series else [1]:
            seconds[model] = min(seconds[model], seconds_of(model, series, jobs=jobs, **settings))
        losses[model] = loss_of(model, table.y[~is_history].to_numpy()[: sample * horizon])
    targets = {("auto", "Chronos-2"): 1, ("timer-xl-zero", "Chronos-2"): 2}
    if series > 1000:
        targets = {("timer-xl-zero", "Chronos-2"): 20, ("timer-xl-zero", "AutoETS"): 5}
    for model in given.models:
        row = {"Table": name if model == given.models[0] else "", "Model": f"`{model}`" if model in OURS else model}
        row["Seconds"] = figure(seconds[model])
        row["Loss"] = f"{losses[model] / losses.get('Chronos-2', 1):.2f}"
        for peer in (peer for peer in PEERS if peer in seconds and model in OURS):
            row[f"Ratio to {peer}"] = judged(seconds[peer] / seconds[model], targets.get((model, peer), 0))
        yield row


if "Chronos-2" in given.models:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for file in ("config.json", "model.safetensors"):
        try_to_load_from_cache("amazon/chronos-2", file) or hf_hub_download("amazon/chronos-2", file)
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its byte code, and a checkout should too
with tempfile.TemporaryDirectory() as root:
    folder, tables = Path(root), list(TABLES.items())
    run(sys.executable, "-c", "from longcast import Forecaster, Auto")
    show_table("cold", (row for number in given.tables for row in of_table(tables[number][0], *tables[number][1])))
