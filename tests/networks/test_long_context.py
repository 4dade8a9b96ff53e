"""Long lookbacks and many variables, through the front door."""

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.predictors.cache import Cache


@pytest.fixture(scope="module")
def decay():
    return forecaster(lc.TimerXLDecay(patch=2, width=32), lookback=160, steps=0).fit(daily(wave()))


def test_half_lives_and_bias_are_in_steps_and_agree(decay):
    why = decay.explain(daily(wave()))
    lives = why.half_lives.half_life.to_numpy()
    assert lives[[0, 3]] == pytest.approx([2 * np.log(2) / 0.1, 160 * np.log(2)], rel=1e-3)
    assert np.exp(why.bias.query("lag == 10").bias.to_numpy()) == pytest.approx(0.5 ** (10 / lives), rel=1e-4)


def test_gates_have_real_times_and_the_pictures_show_them(decay, tmp_path):
    why = decay.explain(table := daily(wave(50)))
    assert set(why.head_gates.date) == set(table.date[1::2])
    assert why.head_gates.gate.between(0, 1, "neither").all()
    assert why.attention.groupby(["layer", "head"]).weight.sum().to_numpy() == pytest.approx(1)
    assert {"Each head's bias by distance", "Each head's gate"} < {axes.get_title("left") for axes in why.plot().axes}
    why.report(tmp_path / "page.html")
    assert "How far back each head leans" in (tmp_path / "page.html").read_text("utf-8")


def test_a_model_without_the_switch_says_which_has_it():
    why = forecaster(steps=0).fit(daily(wave())).explain(daily(wave()))
    with pytest.raises(lc.LongcastError, match="no half_lives; 'timer-xl-decay' has them"):
        why.half_lives  # noqa: B018


@pytest.mark.parametrize("attention", ["full", "pooled"])
def test_a_lookback_longer_than_the_data_is_padded_and_masked(attention):
    model, table = lc.TimerXL(patch=1, width=16, heads=2, gate=True, attention=attention), daily(wave(40))
    short, long = (forecaster(model, lookback=n, steps=0, season=1).fit(table).predict(table) for n in (64, 640))
    assert_frame_equal(short.to_pandas(), long.to_pandas(), atol=1e-3)


def test_groups_follow_the_training_data_and_are_saved(tmp_path):
    random = np.random.default_rng(0)
    families = random.normal(size=(3, 200))
    columns = {f"v{n}": (-1) ** n * families[n % 3] + random.normal(0, 0.5, 200) for n in range(9)}
    table = pd.DataFrame({"step": range(200), **columns})
    table.loc[150:, ["v0", "v1"]] = 1000 * random.normal(size=(50, 1)).repeat(2, 1)
    model = lc.TimerXL(variables="grouped", group_size=3)
    fitted = forecaster(model, target=list(columns), training={"validation": 50}).fit(table)
    fitted.save(tmp_path / "model")
    loaded = lc.load(tmp_path / "model")
    groups = {frozenset(group) for _, group in loaded.explain(table).groups.groupby("group").target}
    assert {frozenset(["v0", "v3", "v6"]), frozenset(["v1", "v4", "v7"]), frozenset(["v2", "v5", "v8"])} == groups
    assert_frame_equal(loaded.predict(table).to_pandas(), fitted.predict(table).to_pandas())


@pytest.mark.parametrize(
    "settings",
    [{}, {"variables": "independent", "decay": True, "relative_bias": True, "gate": True}, {"form": "published"}],
    ids=str,
)
def test_a_rolled_forecast_is_the_same_with_the_cache_as_without(settings, monkeypatch):
    table = stores(A=wave(300), B=wave(70, seed=1)).assign(other=lambda t: t.y**2, visits=lambda t: np.sin(t.index))
    model = lc.TimerXL(patch=2, output=2, width=16, heads=2, **settings)
    roles = {"id": "store", "target": ["y", "other"], "observed": "visits"}
    fitted = forecaster(model, **roles, lookback=192, steps=3, training={"learning_rate": 0.05}).fit(table)
    reused, of = [], Cache.of

    def watched(*given):
        reused.append(bool((cache := of(*given)).layers))
        return cache

    monkeypatch.setattr(Cache, "of", watched)
    cached = fitted.predict(table[table.store == "A"], horizon=24).to_pandas()
    together = fitted.predict(table, horizon=24).to_pandas()
    assert 7 <= sum(reused[:12]) < 11  # the window jumps every third pass
    monkeypatch.setattr(Cache, "of", lambda *given: of(*given[:3], None))
    plain = fitted.predict(table, horizon=24).to_pandas()
    assert_frame_equal(together, plain, atol=1e-4)
    assert cached[LEVELS].to_numpy() == pytest.approx(plain[plain.store == "A"][LEVELS].to_numpy(), abs=1e-3)


@pytest.mark.parametrize(("length", "horizon", "output"), [(3000, 200, 96), (3000, 150, 150), (30_000, 200, 200)])
def test_a_long_horizon_that_the_data_shows_few_times_is_rolled(length, horizon, output):
    table = pd.DataFrame({"step": range(length), "y": wave(length)})
    fitted = forecaster(horizon=horizon, steps=0, training={"calibrate": False}).fit(table)
    assert (fitted.config.output, fitted.lookback) == (output, 7 * output)
