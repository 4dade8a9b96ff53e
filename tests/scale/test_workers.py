"""Real processes under torchrun, with gloo."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.disk.archive import read_archive

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
THREE = stores(A=wave(), B=wave(200, 1, 30), C=wave(90, 2, 3))
CASES = {  # without dropout, whose masks depend on how a batch is split
    "one series": (lc.TimerXL(dropout=0), THREE[:240], {}),
    "unused weights": (lc.TFT(dropout=0), THREE, {}),
    "accumulated": (lc.PatchTST(dropout=0), THREE, {"batch_size": 6, "accumulate": 4}),
    "stopped early": (
        lc.TimerXL(dropout=0),
        THREE,
        {"steps": 400, "patience": 1, "learning_rate": 0.0001, "clip": 1e-20},
    ),
}


def fit(case, **training):
    model, table, own = CASES[case]
    return forecaster(model, id="store", training={"device": "cpu"} | own | training).fit(table)


def led(folder):
    """What the two processes run."""
    for case in CASES:
        fit(case).save(folder / case)
    with pytest.raises(lc.LongcastError, match="diverged"):
        fit("one series", learning_rate=1e20)
    fit("one series", steps=10**6, time_limit=0.5).save(folder / "timed")
    forecaster("auto", id="store", training={"device": "cpu"}).fit(THREE).finetune(THREE, steps=3).save(folder / "auto")
    return "led"


@pytest.fixture(scope="module")
def together(tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    script = f"""
import sys, pathlib, os
sys.path[:0] = {json.dumps([str(Path(__file__).parent), str(Path(__file__).parents[1])])}
import longcast as lc, test_workers
result = lc.on_workers(lambda: test_workers.led(pathlib.Path()))
pathlib.Path("rank " + os.environ["RANK"]).write_text(str(result))
"""
    (folder / "script.py").write_text(script)
    done = subprocess.run([*TORCHRUN, "script.py"], cwd=folder, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return folder


def test_two_processes_take_the_steps_of_one_with_the_joined_batch(together):
    for case, (_, table, _) in CASES.items():
        shared, alone = lc.load(together / case, device="cpu"), fit(case)
        columns = ["loss", "gradient_norm", "validation_loss"]
        assert_frame_equal(shared.history[columns], alone.history[columns], rtol=1e-3)
        assert_frame_equal(shared.predict(table).to_pandas(), alone.predict(table).to_pandas(), rtol=1e-3)
    assert len(lc.load(together / "stopped early").history) < 400
    assert 0 < len(lc.load(together / "timed").history) < 10**4
    assert np.isfinite(lc.load(together / "auto").predict(THREE).to_pandas()[LEVELS]).all(axis=None)
    assert [(together / f"rank {rank}").read_text() for rank in (0, 1)] == ["led", "None"]


@pytest.mark.parametrize("table", [THREE[:240], THREE], ids=["1 series", "3 series"])
def test_the_command_gives_each_row_once(table, cli):
    table.to_csv("t.csv", index=False)
    Path("c.toml").write_text("[model]\nname = 'timer-xl'\ndropout = 0.0")
    words = [
        "forecast",
        "t.csv",
        "--horizon",
        "7",
        "--id",
        "store",
        "--config",
        "c.toml",
        "--steps",
        "10",
        "--batch-size",
        "8",
        "--device",
        "cpu",
    ]
    done = subprocess.run([*TORCHRUN, "-m", "longcast", *words], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Read t.csv") == 1
    Path("two.csv").write_text(done.stdout)
    cli(*words, "--out", "one.csv")
    assert_frame_equal(pd.read_csv("two.csv"), pd.read_csv("one.csv"), rtol=1e-3)


def test_a_fit_that_is_killed_resumes_to_the_same_weights(cli, monkeypatch):
    daily(wave()).to_csv("t.csv", index=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    words = [
        "fit",
        "t.csv",
        "--horizon",
        "7",
        "--model",
        "timer-xl",
        "--steps",
        "200",
        "--batch-size",
        "4",
        "--device",
        "cpu",
    ]
    resumable = [*words, "--checkpoint", "c", "--out", "resumed"]
    with subprocess.Popen([sys.executable, "-m", "longcast", *resumable], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (
            Path("c").exists() and len(read_archive("c", "checkpoint")[1]["history"]) > 20
        ):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    before = read_archive("c", "checkpoint")[1]["history"]
    assert cli(*resumable)[0] == cli(*words, "--out", "straight")[0] == 0
    resumed, straight = (read_archive(name, "model")[1] for name in ("resumed", "straight"))
    assert len(before) < 200 and np.array_equal(resumed.pop("history")[: len(before)], before, equal_nan=True)
    np.testing.assert_equal(resumed, {name: array for name, array in straight.items() if name != "history"})
