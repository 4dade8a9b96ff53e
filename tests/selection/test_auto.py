import itertools
import re

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.data.panel import Origins
from longcast.extend import check_model
from longcast.output.holdout import Holdout
from longcast.selection.blend import Blend
from longcast.training.checkpoint import Checkpoint
from longcast.training.sampling import Sampler


def members(fitted):
    return [member.config.name for member in fitted.fitted.predictor.members]


@pytest.fixture
def training_pays(monkeypatch):
    """A small table is treated as a large one."""
    monkeypatch.setattr("longcast.selection.candidates.VALUES_TO_TRAIN", 20)


@pytest.fixture(scope="module")
def long():
    """Enough weeks for every kind of member of a large table, and none left out."""
    price = np.random.default_rng(1).normal(size=707)
    table = daily(wave(707) + 0.5 * price, price=price).assign(y=lambda t: t.y.where(t.index < 700))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("longcast.selection.blend.LEAST_SHARE", 0)
        patch.setattr("longcast.selection.candidates.VALUES_TO_TRAIN", 20)
        training = {"validation": 120, "batch_size": 4}
        return table, forecaster("auto", known="price", steps=30, training=training).fit(table)


def test_it_is_the_default_and_says_what_it_chose(long, capsys):
    assert lc.Forecaster(horizon=1).config == lc.Auto()
    assert sorted(members(long[1])) == ["recent-ridge", "timer-xl", "timer-xl-zero", "timer-xl-zero"]
    assert "% recent ridge" in long[1].choice
    assert "held-out forecasts" in long[1].choice
    fitted = forecaster("auto", training={"progress": True}).fit(daily(wave(30)))
    assert capsys.readouterr().err == fitted.choice + "\n"


def test_it_saves_and_explains_with_every_kind_of_member(long, tmp_path):
    table, fitted = long
    fitted.save(tmp_path / "m")
    loaded = lc.load(tmp_path / "m")
    assert (loaded.choice, loaded.config, loaded.lookback) == (fitted.choice, fitted.config, fitted.lookback)
    assert_frame_equal(loaded.predict(table).to_pandas(), fitted.predict(table).to_pandas(), check_exact=True)
    why = loaded.explain(table)
    assert why.effects.effect.to_numpy() == pytest.approx(0.5 * table.price[700:].to_numpy(), abs=0.15)
    assert why.attention.groupby(["layer", "head"]).weight.sum().to_numpy() == pytest.approx(1, abs=1e-5)


def test_only_its_last_network_trains_on_the_held_out_data(monkeypatch, training_pays):
    ends, start = [], Sampler.__init__
    monkeypatch.setattr(Sampler, "__init__", lambda *given: (ends.append(int(given[2][0])), start(*given))[1])
    forecaster("auto", steps=3, training={"validation": 40}).fit(daily(wave()))
    assert ends == [200, 200, 240]


def test_with_every_member_it_keeps_the_contract(training_pays):
    check_model("auto")


def test_a_small_table_is_left_to_the_prior_and_a_large_one_is_trained_on():
    small, large = (stores(**{f"s{n}": wave(200, seed=n) for n in range(count)}) for count in (40, 70))
    fitted = forecaster("auto", id="store", training={"validation": 7}).fit(small)
    assert (members(fitted), len(fitted.history)) == (["timer-xl-zero"], 0)
    for known in ([], ["price"]):  # Timer-XL needs either inputs to learn, or far more history
        model = forecaster("auto", id="store", known=known, steps=1, training={"validation": 7})
        choice = model.fit(large.assign(price=np.arange(len(large)) % 3)).choice
        assert "timer-xl-zero, fine-tuned" in choice
        assert bool(re.search(r"timer-xl \d", choice)) == bool(known)


def test_a_network_that_counts_and_is_still_learning_goes_on_and_gains(training_pays):
    a, b = np.random.default_rng(0).normal(size=(2, 100, 28))  # no series alone shows what they do together
    table = stores(**{f"s{n:02}": 20 + 3 * np.sign(a[n]) * b[n] for n in range(100)}).assign(a=a.ravel(), b=b.ravel())
    training = {"validation": 2, "learning_rate": 0.01}
    fitted = forecaster("auto", id="store", known=["a", "b"], horizon=2, lookback=16, steps=60, training=training)
    fitted.fit(table[table.date < "2024-01-27"])
    assert "went on learning" in fitted.choice
    after = fitted.backtest(table, windows=1).metrics["mae"]
    fitted._result = fitted.fitted.before_refit
    assert after < fitted.backtest(table, windows=1).metrics["mae"]


def test_validation_spans_three_horizons(caplog):
    with caplog.at_level("INFO", "longcast"):
        forecaster("auto", horizon=14).fit(daily(wave(200)))
    assert "the last 42 steps validate" in caplog.text


def test_a_report_does_not_score_that_network_on_what_it_trained_on(long, tmp_path, monkeypatch):
    table, fitted = long
    scored, of = [], lc.Backtest.of
    monkeypatch.setattr(lc.Backtest, "of", lambda model, *rest: (scored.append(model), of(model, *rest))[1])
    fitted.predict(table).report(tmp_path / "page.html")
    assert fitted.fitted.predictor.refit
    assert [model.predictor.refit for model in scored] == [None]
    fitted.backtest(table, windows=2, in_sample=True).report(tmp_path / "page.html")
    assert "these figures flatter it" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("seed", range(3))
def test_on_a_random_walk_it_is_within_2_percent_of_naive(seed):
    table = daily(500 + np.random.default_rng(seed).normal(size=1500).cumsum())
    auto, naive = (forecaster(model, steps=40).backtest(table, windows=100).metrics for model in ("auto", "naive"))
    assert auto["mae"] < 1.02 * naive["mae"]
    assert auto["quantile_loss"] < 1.02 * naive["quantile_loss"]


@pytest.mark.parametrize("seed", range(3))
def test_40_months_give_trend_and_season_with_no_network(seed):
    month = np.arange(52)
    signal = 100 + 2 * month + 20 * np.sin(2 * np.pi * month / 12)
    noisy = signal[:40] + np.random.default_rng(seed).normal(0, 2, 40)
    table = pd.DataFrame({"month": pd.date_range("2020", periods=40, freq="MS"), "y": noisy})
    fitted = lc.Forecaster(horizon=12).fit(table)
    assert fitted.history.empty
    assert np.abs(fitted.predict(table).to_pandas().forecast - signal[40:]).mean() < 4  # seasonal naive errs by 24


@pytest.mark.parametrize("values", [[3.0], [3.0, 3.0], [0.0] * 9, [1.0, np.nan, np.nan, 2.0]])
def test_any_history_will_do_without_inputs(values):
    result = lc.Forecaster(horizon=30, target="y", freq="D").forecast(daily(values)).to_pandas()
    assert result.forecast.between(0, 9).all()


def test_a_rare_event_keeps_its_whole_effect_though_validation_has_none():
    promo = np.isin(np.arange(187), [20, 41, 65, 80, 102, 125, 139, 183]) * 1.0
    table = daily(wave(187) + 2 * promo, promo=promo).assign(y=lambda t: t.y.where(t.index < 180))
    fitted = forecaster(lc.Auto(candidates=["trend-and-season"]), known="promo").fit(table)
    assert "trend-and-season" in members(fitted)
    assert fitted.explain(table).effects.effect.to_numpy() == pytest.approx(2 * promo[180:], abs=0.3)


def test_any_history_will_do_with_inputs_too():
    table = daily([*wave(3), *[np.nan] * 7], price=wave(10, seed=1))
    assert forecaster("auto", known="price").forecast(table).to_pandas().forecast.between(8, 13).all()


def test_a_lookback_binds_every_member(long, training_pays):
    table = long[0]
    fitted = forecaster("auto", known="price", lookback=21, steps=2).fit(table)
    assert_frame_equal(fitted.predict(table).to_pandas(), fitted.predict(table[-28:]).to_pandas())


def test_weights_rule_out_the_member_that_could_not_honour_them(long, training_pays):
    assert "recent ridge" not in forecaster("auto", weight="w", steps=1).fit(long[0].assign(w=np.arange(707.0))).choice


@pytest.mark.parametrize("limit", [2, 30])
def test_a_time_limit_is_shared(monkeypatch, limit, training_pays):
    ticks = itertools.count(step=limit / 200)
    monkeypatch.setattr("time.perf_counter", lambda: next(ticks))
    forecaster("auto", steps=10**6, training={"time_limit": limit, "batch_size": 2}).fit(daily(wave()))
    assert 0.6 * limit < next(ticks) <= limit


def test_an_interrupted_fit_resumes_to_the_same_forecast(tmp_path, monkeypatch, training_pays):
    table, save = stores(A=wave(), B=wave(seed=1)), Checkpoint.save

    def fit(**training):
        training |= {"batch_size": 2, "validation": 10}
        return forecaster("auto", id="store", steps=21, training=training).fit(table).predict(table).to_pandas()

    def interrupted(checkpoint, state):
        save(checkpoint, state)
        if checkpoint.path.suffix == ".2" and len(state.history) == 20:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", interrupted)
        fit(checkpoint=tmp_path / "fit")
    assert_frame_equal(fit(checkpoint=tmp_path / "fit"), fit(), check_exact=True)


def test_a_blend_finds_the_known_best_weights_and_drops_the_useless():
    # Independent errors are best weighed by their precision: here 0.8 and 0.2 at step 1, and the reverse at step 2.
    size = np.array([[1, 2], [2, 1], [30, 30]])[:, None, :, None]
    forecasts = (np.random.default_rng(0).normal(size=(3, 4000, 2, 1)) * size)[..., None]
    origins = Origins(np.zeros(4000, int), np.arange(4000))
    holdout = Holdout(
        origins, (0.5,), np.zeros((4000, 2, 1)), np.ones((4000, 2, 1)), np.full((4000, 1, 1), -np.inf), 4000
    )
    problem = forecaster("naive", horizon=2).fit(daily(wave())).fitted.problem.replace(levels=(0.5,))
    kept, blend = Blend.pruned(holdout, forecasts, [0, 0, 0], problem)
    assert sorted(kept) == [0, 1]
    assert blend.weights(3)[kept.index(0)].tolist() == pytest.approx([0.8, 0.2, 0.2], abs=0.04)


def test_a_blend_follows_whichever_member_is_surer():
    # Each member is three times as good as the other on half of the forecasts, and its interval says when.
    random, levels = np.random.default_rng(0), (0.1, 0.5, 0.9)
    size = np.array([[1, 3] * 1000, [3, 1] * 1000])[..., None, None, None]
    forecasts = size * (random.normal(size=size.shape) + np.array([-1.28, 0, 1.28]))
    zeros = np.zeros((2000, 1, 1))
    holdout = Holdout(Origins(np.zeros(2000, int), np.arange(2000)), levels, zeros, zeros + 1, zeros - np.inf, 2000)
    problem = forecaster("naive", horizon=1).fit(daily(wave())).fitted.problem.replace(levels=levels)
    medians = Blend.of(holdout, forecasts, [0, 0], problem)(forecasts)[..., 1]
    assert medians.std() == pytest.approx(0.95, abs=0.07)  # the least possible; fixed weights leave 1.58
