import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, wave
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from safetensors import safe_open

import longcast as lc
from longcast.disk.archive import read_archive, write_archive
from longcast.serve.journal import Journal

STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.longcast"
    forecaster(lc.TimerXL(width=16, heads=2), steps=30).fit(daily(wave())).save(path)
    return path


@pytest.mark.parametrize("path", sorted(STORED.glob("*.longcast")), ids=lambda path: path.stem)
def test_models_stored_in_each_format_version_forecast_as_they_did(path, tmp_path):
    expected = pd.read_csv(path.with_suffix(".csv"), parse_dates=["date", "cutoff"])
    lc.load(path).save(tmp_path / "again")
    for file in (path, tmp_path / "again"):
        result = lc.load(file).predict(STORED / "table.csv").to_pandas()
        assert_frame_equal(result.drop(columns="mean"), expected, check_dtype=False, rtol=1e-4)


def test_a_stored_stream_carries_on():
    table = lc.read(STORED / "table.csv")
    result = lc.Stream.load(STORED / "v1.stream").update(table.groupby("store").tail(20)).predict().to_pandas()
    expected = pd.read_csv(STORED / "v1-timer-xl.csv", parse_dates=["date", "cutoff"])
    assert_frame_equal(result.drop(columns="mean"), expected, check_dtype=False, rtol=1e-4)


def test_a_stored_checkpoint_resumes(tmp_path):
    (path := tmp_path / "checkpoint").write_bytes((STORED / "v1.checkpoint").read_bytes())
    training = {"batch_size": 8, "checkpoint": path, "device": "cpu"}
    settings = {"id": "store", "known": "promo", "lookback": 28, "steps": 20, "training": training}
    history = forecaster(lc.TimerXL(width=8, heads=2, layers=1), **settings).fit(STORED / "table.csv").history
    assert list(history.seconds[:10]) == list(read_archive(STORED / "v1.checkpoint", "checkpoint")[1]["history"][:, -1])
    assert history.loss.iloc[-1] == pytest.approx(0.47908, rel=1e-3)


def test_a_stored_checkpoint_with_many_levels_and_squared_error_resumes_twice(tmp_path):
    path = shutil.copy(STORED / "v1-mse-many-levels.checkpoint", tmp_path)
    seconds = read_archive(path, "checkpoint")[1]["history"][:, -1]
    training = {"batch_size": 8, "checkpoint": path, "device": "cpu", "loss": "mse"}
    settings = {"id": "store", "known": "promo", "lookback": 28, "quantiles": np.arange(1, 25) / 25, "steps": 20}
    for _ in range(2):  # the second time from the file that the first wrote
        fitted = forecaster(lc.TimerXL(width=8, heads=2, layers=1), training=training, **settings)
        history = fitted.fit(STORED / "table.csv").history
        assert (len(history), list(history.seconds[:10])) == (20, list(seconds))


def test_a_stored_checkpoint_of_auto_resumes(tmp_path):
    path = shutil.copy(STORED / "v1-auto.checkpoint", tmp_path)
    seconds = read_archive(path, "checkpoint")[1]["history"][:, -1]
    training = {"batch_size": 8, "checkpoint": path, "device": "cpu"}
    forecaster("auto", id="store", horizon=14, lookback=28, steps=20, training=training).fit(STORED / "table.csv")
    resumed = read_archive(path, "checkpoint")[1]["history"][:, -1]
    assert (len(resumed), list(resumed[:10])) == (20, list(seconds))


def test_a_new_setting_refuses_no_checkpoint_until_it_is_used(tmp_path):
    def fit(model):
        return forecaster(model, training={"checkpoint": tmp_path / "fit"}).fit(daily(wave())).history

    class Growing(lc.LSTM):
        pass

    before = fit(Growing())

    class Growing(lc.LSTM):
        added: int = 0

    assert_frame_equal(fit(Growing()), before)  # the seconds too, so it was resumed
    with pytest.raises(lc.LongcastError, match="other data or settings"):
        fit(Growing(added=1))


def test_a_stored_server_folder_opens_with_its_journal_and_adapted_weights(tmp_path):
    folder = shutil.copytree(STORED / "v1-server", tmp_path / "state")
    expected = pd.read_csv(STORED / "v1-server.csv", parse_dates=["date", "cutoff"])
    for _ in range(2):  # closing writes it in the current version
        journal = Journal(folder, "cpu")
        result = journal.open["shop"].predict().to_pandas()
        assert_frame_equal(result.drop(columns="mean"), expected, check_dtype=False, rtol=1e-4)
        journal.close()


def test_a_stored_study_resumes(tmp_path):
    study = shutil.copy(STORED / "v1.study", tmp_path)
    model = forecaster("linear", id="store", known="promo", steps=20, training={"batch_size": 8})
    assert len(model.tune(STORED / "table.csv", trials=1, folds=1, study=study).trials) == 2  # both are the file's


def test_settings_and_history_come_back(tmp_path):
    fitted = forecaster(steps=30, training={"learning_rate": 1e-9, "validation": pd.Timestamp("2024-08-01")})
    fitted.fit(daily(wave())).save(tmp_path / "m")
    loaded = lc.load(tmp_path / "m")
    assert (loaded.config, loaded.lookback, loaded.findings) == (fitted.config, fitted.lookback, fitted.findings)
    assert_frame_equal(loaded.history, fitted.history)
    assert loaded.backtest(daily(wave()), windows=1).refitted
    assert loaded.fit(daily(wave())).history.loss.equals(fitted.history.loss)


def test_the_file_is_plain_tensors_and_json(saved):
    with safe_open(saved, "numpy") as file:
        assert json.loads(file.metadata()["manifest"])["model"]["name"] == "timer-xl"


@given(where=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_any_damage_is_refused_or_harmless(saved, where, cut):
    content = bytearray(saved.read_bytes())
    at = int(where**3 * len(content))  # mostly in the header
    content[at] ^= 1
    (damaged := saved.with_name("copy")).write_bytes(content[:at] if cut else content)
    try:
        loaded = lc.load(damaged)
    except lc.LongcastError as error:
        assert "is truncated, damaged or not" in str(error) or "Upgrade longcast" in str(error)
    else:
        assert_frame_equal(*(model.predict(daily(wave())).to_pandas() for model in (loaded, lc.load(saved))))


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("longcast.disk.archive.VERSION", 99)
        forecaster("naive").fit(daily(wave())).save(tmp_path / "m")
    with pytest.raises(lc.LongcastError, match=r"format version 99.*Upgrade"):
        lc.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("part", "sizes"),
    [
        ("resolved", {"width": 4096, "layers": 48, "feedforward": 16_384}),
        ("resolved", {"width": 2**30}),
        ("problem", {"lookback": 10**12}),
        ("problem", {"known": [2**24] * 900}),
    ],
)
def test_absurd_sizes_are_refused_before_they_are_allocated(saved, tmp_path, part, sizes):
    manifest, arrays = read_archive(saved, "model")
    manifest[part] |= sizes
    write_archive(tmp_path / "m", "model", manifest, arrays)
    with pytest.raises(lc.LongcastError, match="cannot build"):
        lc.load(tmp_path / "m")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch, failure):
    def half_written(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise failure

    (path := tmp_path / "m").write_bytes(b"old")
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises((lc.LongcastError, KeyboardInterrupt)):
        forecaster("naive").fit(daily(np.ones(9))).save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("m", b"old")]


def test_an_unfitted_forecaster_says_so(tmp_path):
    with pytest.raises(lc.LongcastError, match=r"Call fit\(table\) first"):
        forecaster().save(tmp_path / "m")
