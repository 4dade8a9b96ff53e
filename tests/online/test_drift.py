"""Drift, adapting and fine-tuning."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.model.finetuning import Contest

NOISE = np.random.default_rng(0).normal(size=(2, 1500))


def sales(change=None, noise=0.3):
    """From step `change` on, the price works the other way and the noise has this size."""
    after = np.arange(1500) >= (change or 1500)
    return daily(20 + np.where(after, 2, -2) * NOISE[0] + np.where(after, noise, 0.3) * NOISE[1], price=NOISE[0])


@pytest.fixture(scope="module")
def fitted():
    return forecaster(known="price", horizon=4, lookback=16, steps=150).fit(sales()[:800])


def started(fitted, table, **watch):
    """Without the watch for surprises, whose own forecasts would take most of the time."""
    return fitted.stream(table[:800], false_alarms=0, **watch)


def follow(stream, table, start=800, stop=1300):
    """Each forecast beside the truth."""
    rows = []
    for row in range(start, stop, 2):
        rows.append(stream.predict(table[["date", "price"]][row : row + 4]).to_pandas())
        stream.update(table[row : row + 2])
    result = pd.concat(rows).merge(table)
    return result.assign(
        error=(result.y - result.forecast).abs(), inside=result.y.between(result["q0.1"], result["q0.9"])
    )


def test_a_stable_series_has_no_drift_and_adapting_leaves_its_medians_alone(fitted):
    frozen, adapting = started(fitted, sales()), started(fitted, sales(), adapt=True)
    with warnings.catch_warnings(action="error"):
        assert follow(frozen, sales()).forecast.equals(follow(adapting, sales()).forecast)
    assert frozen.drift.ratio == pytest.approx(1, abs=0.3)
    assert (frozen.drift.detected, frozen.drift.scored, adapting.drift.adaptations) == (False, 249, 0)


def test_a_change_is_reported_once_and_adapting_removes_most_of_its_error(fitted):
    table, before = sales(change=850), fitted.predict(sales()[:800], sales()).to_pandas()
    frozen, adapting = started(fitted, table), started(fitted, table, adapt=True)
    with pytest.warns(lc.LongcastWarning, match="Drift") as caught:
        stale = follow(frozen, table).error.mean()
    assert (len(caught), frozen.drift.detected) == (1, True)
    assert follow(adapting, table).error.mean() - 0.25 < 0.4 * (stale - 0.25)
    assert adapting.drift.adaptations >= 1
    assert_frame_equal(fitted.predict(sales()[:800], sales()).to_pandas(), before)  # the stream has its own copy


def test_intervals_regain_their_coverage_where_no_weights_can_help(fitted):
    table = sales().assign(y=lambda t: t.y + 0.4 * (t.index >= 800) * np.roll(NOISE[1], 700))
    frozen, adapting = (follow(started(fitted, table, adapt=adapt, threshold=9), table) for adapt in (False, True))
    assert frozen.inside[400:].mean() < 0.7
    assert adapting.inside[400:].mean() == pytest.approx(0.8, abs=0.05)


def test_attempts_cool_down_and_weights_that_lose_are_not_kept(fitted, monkeypatch):
    attempts, table = [], sales(change=800)
    stream = started(fitted, table, adapt=True)
    monkeypatch.setattr(
        Contest, "challenger", lambda self: (attempts.append(stream.drift.scored), replace(self.fitted))[1]
    )
    follow(stream, table, stop=1490)
    assert (len(attempts) >= 3, np.diff(attempts).min() >= 25, stream.drift.adaptations) == (True, True, 0)
    assert (np.diff(attempts, 2) >= 0).all()


def test_the_first_weights_come_back_when_the_change_passes_even_after_a_save(fitted, tmp_path):
    table = pd.concat([sales(change=800)[:1000], sales()[1000:]])
    stream = started(fitted, table, adapt=True)
    follow(stream, table, stop=1000)
    stream.save(tmp_path / "stream")
    stream, changed = lc.Stream.load(tmp_path / "stream"), sales(change=800)
    assert stream.predict(changed).median.ravel() == pytest.approx(changed.y[1000:1004], abs=1.2)
    follow(stream, table, 1000, 1200)
    assert stream.predict(table).median == pytest.approx(fitted.predict(table[:1200], table).median)


@pytest.mark.parametrize("model", ["timer-xl", "tft", "patchtst", "linear"])
def test_finetune_learns_a_change_and_for_no_steps_nothing(model):
    table, training = sales(change=800), {"learning_rate": 6e-3}
    fitted = forecaster(model, known="price", horizon=4, lookback=16, steps=60, training=training).fit(table[:800])
    before = fitted.backtest(table, windows=40)
    assert_frame_equal(
        fitted.finetune(table[800:1300], steps=0).backtest(table, windows=40).to_pandas(), before.to_pandas()
    )
    assert fitted.finetune(table[800:1300]).backtest(table, windows=40).metrics["mae"] < 0.5 * before.metrics["mae"]
    assert fitted.backtest(table[:1300], windows=1).refitted  # it knows what it has learnt from


def test_finetune_trains_only_the_last_layers_and_drops_weights_that_lose():
    table = sales(change=800)
    fitted = forecaster(known="price", horizon=4, lookback=16, steps=100).fit(table[:800])
    old = fitted.fitted.predictor.state_dict()
    with pytest.warns(lc.LongcastWarning, match="changed nothing: its error on the held-out end"):
        fitted.finetune(table[800:1300].assign(y=[*table.y[800:1200], *sales().y[1200:1300]]), validation=100)
    assert all((old[name] == array).all() for name, array in fitted.fitted.predictor.state_dict().items())
    new = fitted.finetune(table[800:]).fitted.predictor.state_dict()
    changed = {name.rsplit(".", 1)[0][:14] for name in old if (old[name] != new[name]).any()}
    assert {name for name in changed if not name.startswith("head")} == {"stack.blocks.1", "stack.norm"}


def test_a_model_without_weights_says_so():
    with pytest.warns(lc.LongcastWarning, match="no weights to tune"):
        forecaster("naive").fit(daily(wave())).finetune(daily(wave()))


def test_auto_fine_tunes_each_of_its_members():
    table = sales(change=800)
    fitted = forecaster(lc.Auto(candidates=["linear"]), known="price", horizon=4, lookback=16).fit(table[:800])
    before = fitted.backtest(table, windows=40).metrics["mae"]
    assert fitted.finetune(table[800:1300], steps=10).backtest(table, windows=40).metrics["mae"] < 0.5 * before
