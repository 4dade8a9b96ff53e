"""Library, command line, server and onnxruntime agree, for every network."""

import io
import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from helpers import BUILT_IN, LEVELS, daily, forecaster, stores, wave

import longcast as lc
from longcast.networks.base import NetworkConfig
from longcast.serve.app import make_app
from longcast.serve.journal import Streams
from longcast.serve.limits import Limits
from longcast.tables import records

MODELS = {name: config(layers=1) for name, config in BUILT_IN.items() if issubclass(config, NetworkConfig)}
MODELS["informer"] = lc.Informer()  # with two layers, so that it distils
MODELS["timer-xl"] = lc.TimerXL(layers=1, output=4, patch=5)  # rolled


def sales():
    table = stores(**{name: 1e4 + 100 * wave(30 if name == "E" else 90, seed) for seed, name in enumerate("ABCDE")})
    random, closing = np.random.default_rng(0), table.groupby("store").cumcount(ascending=False) < 7
    table = table.assign(promo=random.integers(2, size=len(table)), sky=random.choice(["sun", "rain"], len(table)))
    return table.assign(y=table.y.mask(closing | (table.index % 11 == 3)), region=table.store < "C")


def run(path, inputs):
    return onnxruntime.InferenceSession(path).run(["quantiles"], inputs)[0]


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_all_four_agree(model, cli):
    table, roles = sales(), {"id": "store", "known": "promo", "observed": "sky", "static": "region"}
    fitted = forecaster(model, **roles, lookback=32, steps=5, training={"learning_rate": 0.02}).fit(table)
    expected = fitted.predict(table).to_pandas()[LEVELS].to_numpy()
    fitted.save("model.longcast")
    table.to_parquet("table.parquet")
    assert cli("export", "model.longcast", "--out", "model.onnx")[:2] == (0, "")
    inputs, http = (
        fitted.onnx_inputs(table),
        TestClient(make_app(fitted, Streams(), Limits(), None), "http://localhost"),
    )
    for found in (
        pd.read_csv(io.StringIO(cli("predict", "model.longcast", "table.parquet")[1]))[LEVELS].to_numpy(),
        pd.DataFrame(http.post("/forecast", json={"history": records(table)}).json()["forecast"])[LEVELS].to_numpy(),
        run("model.onnx", inputs).reshape(-1, 3),
        run("model.onnx", {name: array[:1] for name, array in inputs.items()}).reshape(-1, 3),
    ):
        assert found == pytest.approx(expected[: len(found)], rel=1e-5)


def test_the_pretrained_network_exports_with_its_regression(tmp_path):
    random = np.random.default_rng(0)
    promo, visits = random.integers(2, size=170), random.normal(size=172)
    table = pd.DataFrame({"date": pd.date_range("2020-01-06", periods=170, freq="W-MON"), "promo": promo})
    table = table.assign(visits=visits[2:], y=(100 + 10 * promo + 5 * visits[:-2] + random.normal(size=170)))
    table.loc[166:, "y"] = np.nan
    roles = {"known": "promo", "observed": "visits", "country": "DE"}
    fitted = forecaster("timer-xl-zero", horizon=4, lookback=96, **roles).fit(table)
    fitted.export(path := tmp_path / "model.onnx")
    assert run(path, fitted.onnx_inputs(table)) == pytest.approx(fitted.predict(table).values, rel=1e-4)


def test_inputs_built_by_hand_as_the_manual_says(tmp_path):
    table = daily(np.maximum(wave(level=0.5), 0), price=np.cos(np.arange(240)))
    settings = {"known": "price", "lookback": 28, "log1p": True, "centre": "last", "upper_bound": 0.6}
    fitted = forecaster(lc.TimerXL(layers=1, patch=4), **settings).fit(table[:100])
    fitted.export(path := tmp_path / "model.onnx")
    assert sys.prefix.encode() not in path.read_bytes()
    about = json.loads(onnx.load(path).metadata_props[0].value)
    (price,), rows = about["known"], table[-35:]
    assert about["calendar_columns"] == ["week", "month", "month start", "month end", "quarter end"]
    day = rows.date.dt
    calendar = [
        day.day_of_week / 7,
        (day.day - 1) / day.days_in_month,
        day.is_month_start,
        day.is_month_end,
        day.is_quarter_end,
    ]
    inputs = {
        "past": rows.y[:28].to_numpy()[None, None],
        "known": np.float32((rows.price - price["mean"]) / price["deviation"])[None, :, None],
        "calendar": np.float32(calendar).T[None],
    }
    expected = fitted.predict(table[:-7], table).to_pandas()[LEVELS].to_numpy()
    busy = expected.any(axis=1)  # two days of the week have always been zero, which only the optional bounds say
    assert (expected[busy].min(), expected.max(), busy.sum()) == (0, 0.6, 5)
    assert run(path, inputs)[0, busy, 0] == pytest.approx(expected[busy], abs=1e-4)
    assert run(path, fitted.onnx_inputs(table[:-7], table))[0, :, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("model", "message"), [("linear", "single network"), (lc.TimerXL(output=1), "output=9")])
def test_what_cannot_be_exported_says_why(model, message, tmp_path):
    with pytest.raises(lc.LongcastError, match=message):
        forecaster(model, steps=0, horizon=9).fit(daily(wave())).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_names_its_install_command(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "longcast.export.onnx_file", raising=False)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(lc.LongcastError, match=r"pip install 'longcast\[onnx\]'"):
        forecaster(steps=0).fit(daily(wave())).export(tmp_path / "model.onnx")
