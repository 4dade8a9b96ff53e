"""The family's settings, through the front door. test_contract.py holds each model to the common promises."""

from typing import get_args

import numpy as np
import pytest
from helpers import daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.layers.kinds import KINDS
from longcast.layers.positions import PositionsName

FAMILY = [lc.Transformer, lc.Informer, lc.Autoformer, lc.FEDformer, lc.PatchTST, lc.ITransformer, lc.LSTM]
TABLE = stores(A=wave(), B=wave(30, seed=1)).assign(other=lambda t: t.y**2, sky=lambda t: np.where(t.y > 10, "a", "b"))
ROLES = {"id": "store", "target": ["y", "other"], "observed": "sky"}


@pytest.mark.parametrize(
    "model",
    [
        *(lc.Transformer(attention=kind, patch=1, width=16) for kind in KINDS),
        *(lc.Informer(positions=name, attention="full", decoder_layers=2) for name in get_args(PositionsName)),
        *(config(attention=kind) for config in (lc.PatchTST, lc.ITransformer) for kind in ("bigbird", "nystrom")),
        *(lc.TimerXL(attention=kind, patch=1, width=16, gate=True) for kind in ("window", "bigbird", "performer")),
        *(config.published(width=16) for config in FAMILY),
        *(lc.TimerXLDecay(attention=kind, patch=1, width=16) for kind in ("full", "pooled")),
        lc.TimerXL(variables="grouped", spectral_filter=True, layer_scale=True),
        lc.FEDformer(trend=(3, 7), modes=4),
    ],
    ids=lambda model: f"{model.name} {model.model_dump(exclude_defaults=True)}",
)
def test_each_setting_learns_and_survives_saving(model, tmp_path):
    training = {"batch_size": 8, "precision": "bf16"}  # as on a GPU; the contract suite has fp32
    fitted = forecaster(model, **ROLES, lookback=70, steps=30, training=training).fit(TABLE)
    assert fitted.history.loss[-5:].mean() < 0.9 * fitted.history.loss[:5].mean()
    fitted.save(tmp_path / "model")
    assert_frame_equal(lc.load(tmp_path / "model").predict(TABLE).to_pandas(), fitted.predict(TABLE).to_pandas())


@pytest.mark.parametrize(
    "model", ["transformer", "informer", "autoformer", "patchtst", lc.TimerXL(attention="performer")], ids=str
)
def test_attention_falls_on_real_times_and_none_on_the_padding(model, tmp_path):
    why = forecaster(model, **ROLES, lookback=70, steps=2).fit(TABLE).explain(TABLE)
    assert why.attention.groupby(["store", "layer", "head"]).weight.sum().to_numpy() == pytest.approx(1, abs=1e-4)
    assert why.attention.query("store == 'B'").date.isin(TABLE.date[:30]).all()
    assert why.regimes.distance.between(0, 1).all()


def test_itransformer_names_the_variables_that_it_attends_to(tmp_path):
    why = forecaster("itransformer", **ROLES).fit(TABLE).explain(TABLE)
    table = why.variable_attention
    assert {"y", "other", "sky", "time of week"} <= set(table.variable)
    assert table.groupby(["layer", "head", "target"]).weight.sum().to_numpy() == pytest.approx(1)
    why.report(tmp_path / "page.html")


@pytest.mark.parametrize("model", [config(patch=8) for config in (lc.Transformer, lc.PatchTST, lc.LSTM)], ids=str)
def test_a_lookback_that_the_patch_does_not_divide_keeps_the_newest_steps(model):
    table = daily(wave())
    fitted = forecaster(model, lookback=30).fit(table)
    swapped = table.assign(y=[*table.y[:-2], *table.y[:-3:-1]])  # the same mean and deviation
    assert not np.allclose(*(fitted.predict(t).to_pandas().forecast for t in (table, swapped)), atol=1e-4)


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        *((config, {"width": 30, "heads": 4}, "does not divide") for config in FAMILY[:-1]),
        *((config, {"widht": 8}, "Did you mean 'width'") for config in FAMILY),
        *((lc.TimerXL, {"attention": k}, "cannot be causal") for k in ("probsparse", "linformer", "nystrom")),
        (lc.TimerXL, {"attention": "window", "decay": True}, "no decay"),
        (lc.PatchTST, {"patch": 4, "stride": 8}, "skips steps"),
        (lc.PatchTST, {"positions": "relative", "attention": "window"}, "needs attention='full'"),
        (lc.PatchTST, {"positions": "rotary", "width": 24}, "multiple of 16"),
    ],
)
def test_impossible_settings_are_refused_when_the_config_is_made(config, settings, message):
    with pytest.raises(lc.LongcastError, match=message):
        config(**settings)
