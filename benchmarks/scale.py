"""Fit from a generated Parquet folder of daily series, and write the next 28 days to Parquet, in a fresh process.

Private memory is the peak of what the process could not hand back; resident adds the pages of mapped files, which the
system drops when it needs room. Linux only. With --peer 1, both sides run a PatchTST of one size for 300 steps.
With --peer 2, neuralforecast also runs from its own layout for large data, a folder for each series.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, show
from shapes import run

given = arguments(__doc__, series=100_000, length=2000, model="auto", peer=0)
OURS = """
import longcast as lc
forecaster = lc.Forecaster({}, horizon=28, id="unique_id", {})
forecaster.fit("sales").predict("sales").write("next.parquet")
"""
SIZED = (
    "lc.PatchTST(width=16, heads=4, layers=2, feedforward=32, patch=8, stride=4)",
    "lookback=112, training=lc.Training(steps=300, batch_size=64, precision='fp32')",
)
PEER = """
import glob, pandas as pd
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import PatchTST
sizes = dict(hidden_size=16, n_heads=4, encoder_layers=2, linear_hidden_size=32, patch_len=8, stride=4)
batches = dict(windows_batch_size=64, valid_batch_size=1024, inference_windows_batch_size=1024, max_steps=300)
quiet = dict(logger=False, enable_progress_bar=False, enable_checkpointing=False)
model = PatchTST(28, 112, loss=MQLoss(quantiles=[0.1, 0.5, 0.9]), res_attention=False, **sizes, **batches, **quiet)
peer = NeuralForecast([model], freq="D")
{}.to_parquet("next.parquet")
"""
FROM_A_FRAME = 'peer.fit(pd.read_parquet("sales", read_dictionary=["unique_id"])); peer.predict()'
FROM_FOLDERS = """peer.fit(sorted(glob.glob("each/*")))
recent = [("ds", ">=", pd.Timestamp("2020") + pd.Timedelta(days={}))]
peer.predict(pd.read_parquet("sales", read_dictionary=["unique_id"], filters=recent))"""


def generate(folder):
    days, random = pd.date_range("2020", periods=given.length), np.random.default_rng(0)
    (folder / "sales").mkdir()
    for first in range(0, given.series, size := max(500_000 // given.length, 1)):
        names = pd.Index([f"item{number:07}" for number in range(first, min(first + size, given.series))])
        week = 1 + 0.3 * np.sin(2 * np.pi * (np.arange(given.length) / 7 + random.random((len(names), 1))))
        sales = random.poisson(random.lognormal(2, 1, (len(names), 1)) * week).ravel().astype(np.float32)
        part = pd.DataFrame({"unique_id": names.repeat(given.length), "ds": np.tile(days, len(names)), "y": sales})
        part.to_parquet(folder / "sales" / f"{first:07}.parquet")
        if given.peer > 1:
            part.to_parquet(folder / "each", partition_cols=["unique_id"], index=False)


def measured(name, script, folder):
    seconds, resident, private = run(sys.executable, "-c", script, folder=folder)
    assert len(pd.read_parquet(folder / "next.parquet").dropna()) == 28 * given.series
    return {"": name, "seconds": seconds, "private MB": private, "resident MB": resident}


scripts = {f"longcast {given.model}": OURS.format(repr(given.model), "")}
if given.peer:
    scripts = {"longcast": OURS.format(*SIZED), "neuralforecast": PEER.format(FROM_A_FRAME)}
if given.peer > 1:
    scripts["neuralforecast, a folder a series"] = PEER.format(FROM_FOLDERS.format(given.length - 112))
with tempfile.TemporaryDirectory() as root:
    generate(Path(root))
    print(f"{given.series * given.length:,} rows in {given.series:,} series")
    show([measured(name, script, Path(root)) for name, script in scripts.items()])
