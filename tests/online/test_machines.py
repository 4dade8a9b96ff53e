"""Full disks, schedulers, Windows and Apple's GPU. Only Linux runs these, so the other systems are simulated."""

import errno
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.networks.family.decomposition import moving_mean
from longcast.training.devices import pick_device, use_bf16

FORECAST = "forecast", "table.csv", "--horizon", "3", "--model", "naive"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_standard_output_on_a_full_disk_is_one_message(tmp_path):
    daily(wave()).to_csv(tmp_path / "table.csv", index=False)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "longcast", *FORECAST, "--quiet"]
        done = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "No space left on device" in line) == (2, True)


def test_sigterm_during_a_write_leaves_the_old_file_and_no_other(cli, monkeypatch):
    daily(wave()).to_csv("table.csv", index=False)
    Path("out.csv").write_text("yesterday")
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    assert cli(*FORECAST, "--out", "out.csv")[0] == 128 + signal.SIGTERM
    assert (sorted(path.name for path in Path().iterdir()), Path("out.csv").read_text()) == (
        ["out.csv", "table.csv"],
        "yesterday",
    )


def test_too_many_targets_get_a_short_message():
    with pytest.raises(lc.LongcastError, match="10,001 targets") as caught:
        lc.Forecaster(horizon=1, target=[f"sensor {number}" for number in range(10_001)])
    assert len(str(caught.value)) < 200


def test_a_polars_categorical_id():
    polars = pytest.importorskip("polars")
    table = polars.from_pandas(stores(A=wave(), B=wave())).cast({"store": polars.Categorical})
    assert set(forecaster("naive", id="store").forecast(table).to_pandas().store) == {"A", "B"}


class TestWindows:
    def test_inspect_quotes_for_its_shells(self, cli, monkeypatch):
        daily(wave()).rename(columns={"y": "net sales"}).to_csv("my table.csv", index=False)
        monkeypatch.setattr("longcast.ingest.inspection.sys", type("sys", (), {"platform": "win32"}))
        output = cli("inspect", "my table.csv")[1]
        assert 'longcast forecast "my table.csv"' in output and '--target "net sales"' in output

    def test_redirected_output_is_utf_8_whatever_the_code_page(self, cli, monkeypatch):
        daily(wave()).rename(columns={"y": "销量"}).to_csv("table.csv", index=False)
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
        assert cli("inspect", "table.csv")[0] == 0
        assert "销量" in written.getvalue().decode("utf-8")

    def test_an_output_that_excel_holds_is_refused_before_the_fit(self, cli, monkeypatch):
        daily(wave()).to_csv("table.csv", index=False)
        Path("out.xlsx").touch()
        opened = Path.open

        def unless_held(path, *given, **named):
            if path.name == "out.xlsx":
                raise PermissionError(errno.EACCES, "Permission denied")
            return opened(path, *given, **named)

        monkeypatch.setattr(Path, "open", unless_held)
        monkeypatch.setattr(lc.Forecaster, "forecast", lambda *_: pytest.fail("it trained"))
        status, _, errors = cli(*FORECAST, "--out", "out.xlsx")
        assert (status, "Excel has it open" in errors) == (2, True)


class TestApple:
    def test_its_gpu_is_refused_only_where_there_is_none(self, monkeypatch):
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        with pytest.raises(lc.LongcastError, match="no Apple GPU"):
            pick_device("mps")
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
        device = pick_device("mps", needs_float64=False)
        assert (device.type, use_bf16("auto", device, 10**8)) == ("mps", False)

    def test_a_model_that_needs_float64_runs_on_the_processor(self, monkeypatch, tmp_path):
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
        table = daily(wave())
        forecaster(steps=2, training={"device": "mps"}).fit(table).save(tmp_path / "model")
        expected = forecaster(steps=2, training={"device": "cpu"}).forecast(table).to_pandas()
        assert_frame_equal(lc.load(tmp_path / "model", device="mps").predict(table).to_pandas(), expected)

    @pytest.mark.parametrize("steps", [1, 4, 25, 61])
    def test_the_moving_mean_needs_no_convolution(self, steps, monkeypatch):
        """Without oneDNN, as on a Mac, one with a group for each channel is very slow."""
        for name in ("conv1d", "conv2d"):
            monkeypatch.delattr(torch.nn.functional, name)
        x = np.random.default_rng(0).normal(size=(50, 3))
        padded = np.pad(x, ((steps // 2, (steps - 1) // 2), (0, 0)), "edge")
        expected = pd.DataFrame(padded).rolling(steps).mean().dropna().to_numpy()
        assert moving_mean(torch.tensor(x).float()[None], steps)[0].numpy() == pytest.approx(expected, abs=1e-5)
