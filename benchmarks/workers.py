"""What the estimates for a cluster rest on: default Timer-XL on 10,000 generated series of 730 steps, a core a worker.

Bytes are counted on the loopback interface, so nothing else should use it. Ray's times include starting it.
"""

import os
import sys
import tempfile
import time

import numpy as np
import psutil
from common import arguments, show, timed
from shapes import generated, run

import longcast as lc

given = arguments(__doc__, series=10_000, length=730)
os.environ["OMP_NUM_THREADS"], BATCH = "1", 32


def pace(steps, workers):
    """The seconds of a step, and the bytes that the whole fit sent."""
    launch = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={workers}"] * (workers > 1)
    flags = f"--horizon 28 --id unique_id --model timer-xl --steps {steps} --batch-size {BATCH * workers} --out model"
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    run(sys.executable, *launch, "-m", "longcast", "fit", "table.parquet", "--device", "cpu", *flags.split())
    sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
    return np.median(np.diff(lc.load("model").history.seconds)), sent


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    generated(given.series, given.length, 1)[0].to_parquet("table.parquet")
    (alone, _), (_, few), (shared, more) = pace(200, 1), pace(100, 2), pace(300, 2)
    forecaster = lc.load("model", device="cpu")
    weights = sum(weight.nbytes for weight in forecaster.fitted.predictor.network.parameters())
    preparing = lc.Forecaster("naive", horizon=28, id="unique_id", training=lc.Training(calibrate=False))
    started, _ = time.process_time(), preparing.fit("table.parquet")
    prepared, _ = time.process_time(), forecaster.predict("table.parquet").write("next.parquet")
    figures = {
        "windows a second, one worker": BATCH / alone,
        "windows a second, two workers": 2 * BATCH / shared,
        "kB of gradients": weights / 1e3,
        "kB sent by each worker a step": (more - few) / 200 / 2 / 1e3,
        "rows read and placed a core-second": given.series * given.length / (prepared - started),
        "series read, forecast and written a core-second": given.series / (time.process_time() - prepared),
    }
    command = [sys.executable, "-m", "longcast", "predict", "model", "table.parquet", "--out", "next.parquet"]
    figures["seconds to predict, one core"] = timed(lambda: run(*command))[1]
    figures["seconds to predict, --ray local"] = timed(lambda: run(*command, "--ray", "local"))[1]
    show([{"": name, "value": value} for name, value in figures.items()])
