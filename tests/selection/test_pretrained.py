"""Chronos-2 with tiny random weights, which need no download, against its makers' own pipeline."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import LEVELS, daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.predictors import chronos

EXACT = {"precision": "fp32", "calibrate": False}


def write_weights(folder, seed=0):
    from chronos.chronos2 import Chronos2Model
    from chronos.chronos2.config import Chronos2CoreConfig

    settings = {"context_length": 8192, "quantiles": [n / 10 for n in range(1, 10)], "max_output_patches": 64}
    settings |= dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 16)
    settings |= {"use_reg_token": True, "use_arcsinh": True}
    config = Chronos2CoreConfig(d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, chronos_config=settings)
    torch.manual_seed(seed)
    model = Chronos2Model(config)
    for weight in model.parameters():
        weight.data.normal_(0, 0.25)
    model.save_pretrained(folder)
    chronos._load.cache_clear()
    return str(folder)


@pytest.fixture
def weights(tmp_path):
    return write_weights(tmp_path / "weights")


def test_forecasts_with_inputs_are_the_pipeline_s(weights):
    from chronos import Chronos2Pipeline
    from chronos.chronos2 import Chronos2Model

    price, visits = np.random.default_rng(0).normal(5, 2, (2, 107))
    y = np.where((np.arange(107) == 40) | (np.arange(107) >= 100), np.nan, wave(107))
    table = pd.concat([daily(y, price=price, visits=visits, store="A"), daily(y**2, price=1.0, visits=y, store="B")])
    model = forecaster(lc.Chronos2(weights=weights), id="store", known="price", observed="visits", training=EXACT)
    ours = model.forecast(table).to_pandas().query("store == 'A'")[LEVELS]

    past = {"price": price[:100], "visits": visits[:100]}
    task = {"target": y[:100], "past_covariates": past, "future_covariates": {"price": price[100:]}}
    (theirs,) = Chronos2Pipeline(Chronos2Model.from_pretrained(weights)).predict([task], prediction_length=7)
    assert ours.to_numpy() == pytest.approx(theirs[0].T.sort().values[:, [0, 4, 8]].numpy(), abs=1e-3)


def test_a_forecast_ignores_its_company_and_its_level_and_never_crosses(weights):
    table = stores(A=wave(50), B=wave(300))
    fitted = forecaster(lc.Chronos2(weights=weights), id="store", quantiles=[0.01, 0.2, 0.99], training=EXACT).fit(
        table
    )
    alone, among, raised = (
        fitted.predict(t, horizon=20).values[0] for t in (table[:50], table, table.assign(y=table.y + 1e9))
    )
    assert among == pytest.approx(alone, abs=1e-4)
    assert raised - 1e9 == pytest.approx(alone, abs=1e-4)
    assert (np.diff(alone) >= 0).all()


def test_a_saved_model_refers_to_its_weights_and_notices_others(weights, tmp_path):
    fitted = forecaster(lc.Chronos2(weights=weights)).fit(table := daily(wave()))
    fitted.save(tmp_path / "m")
    assert_frame_equal(lc.load(tmp_path / "m").predict(table).to_pandas(), fitted.predict(table).to_pandas())
    write_weights(weights, seed=1)
    with pytest.raises(lc.LongcastError, match="other weights"):
        lc.load(tmp_path / "m")


def test_auto_blends_it_in_where_it_helps_and_comes_back_whole(weights, tmp_path, monkeypatch):
    table = daily(wave(400, noise=0.5))
    assert "Chose 100% our own models." in forecaster(lc.Auto(pretrained=weights)).fit(daily(wave())).choice
    season = lambda self, window: window.past[..., -7:].mT[..., None] + torch.tensor([-1, 0, 1])  # noqa: E731
    monkeypatch.setattr(chronos.ChronosPredictor, "one_pass", season)
    fitted = forecaster(lc.Auto(pretrained=weights), steps=40).fit(table)
    assert "% chronos-2" in fitted.choice
    assert "% our own models" in fitted.choice
    fitted.save(tmp_path / "m")
    assert_frame_equal(lc.load(tmp_path / "m").predict(table).to_pandas(), fitted.predict(table).to_pandas())


def test_the_command_line_takes_a_folder(weights, cli):
    daily(wave(60)).to_csv("t.csv", index=False)
    code, _, err = cli("backtest", "t.csv", "--horizon=2", "--model=auto", "--model=chronos-2", "--weights", weights)
    assert code == 0
    assert "our own models" in err
    assert (
        "--pretrained is for --model auto" in cli("forecast", "t.csv", "--horizon=2", "--model=tft", "--pretrained")[2]
    )


def test_nothing_is_fetched_unless_asked(monkeypatch, weights, tmp_path):
    calls, load = [], chronos._load
    monkeypatch.setattr(chronos, "_load", lambda *given: (calls.append(given[-1]), load(*given))[1])
    forecaster("auto").fit(daily(wave(60)))
    assert calls == []
    forecaster(lc.Chronos2(weights=weights)).fit(daily(wave(60))).save(tmp_path / "m")
    lc.load(tmp_path / "m")
    assert calls == [True, False]  # a file from someone else must not start a download


def test_a_missing_extra_or_an_empty_folder_is_named(monkeypatch, tmp_path):
    model = forecaster(lc.Chronos2(weights=str(tmp_path)))
    with pytest.raises(lc.LongcastError, match=r"must hold config\.json"):
        model.fit(daily(wave()))
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(lc.LongcastError, match=r"pip install 'longcast\[pretrained\]'"):
        model.fit(daily(wave()))
