import itertools
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import BUILT_IN, daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.engine import Engine
from longcast.tuning.spaces import space
from longcast.tuning.study import Study
from longcast.tuning.tune import Folds
from longcast.tuning.verdict import Verdict

TINY = lc.TimerXL(width=16, heads=2)


@pytest.fixture
def fits(monkeypatch):
    """The steps of each series that every fit was given, but for those that confirm the best trial."""
    stopped, fit = [], Engine.fit

    def watched(engine, model, request, stops=None):
        stopped.append(None if stops is None else stops.tolist())
        return fit(engine, model, request, stops)

    monkeypatch.setattr(Engine, "fit", watched)
    monkeypatch.setattr("longcast.tuning.study.rematches", lambda folds: [])
    return stopped


def test_it_finds_the_lookback_that_reaches_the_answer():
    table = daily(np.tile(np.random.default_rng(0).normal(size=130), 14))
    plain, tuned = (forecaster("linear", season=1) for _ in range(2))
    tuned.tune(table[:-70], trials=12)
    assert plain.fit(table[:-70]).lookback < 130 <= tuned.lookback
    assert tuned.backtest(table).metrics["mae"] < 0.1 * plain.backtest(table).metrics["mae"]
    assert tuned.trials.loss[0] < 0.2 and tuned.trials.query("trial == 0").loss.item() == 1
    assert tuned.choice.startswith("Tuning chose lookback=")


@pytest.mark.parametrize("seed", range(3))
def test_a_search_through_ten_settings_runs_every_trial_and_beats_the_defaults(seed):
    ladders = {name: (0, [-2, -1, 0, 1, 2]) for name in "abcdefghij"}

    def score(changes, fold):  # 1 at the defaults, and 0.7 at best
        return 0.7 + 0.1 * sum(abs(changes.get(name, 0) - (name in "abc")) for name in ladders)

    with Study.opened(None, [""], seed) as study:
        study.run(ladders, score, folds=1, trials=60, deadline=np.inf, seconds=0)
        assert len(study.table()) == 60 and study.best[1] < 0.95


@pytest.mark.parametrize(("gain", "fewest", "most"), [(0, 0, 2), (0.12, 28, 30)])
def test_a_gain_counts_only_beyond_the_noise_between_seeds(gain, fewest, most):
    random, ladders, verdicts = np.random.default_rng(0), {"a": (0, list(range(6)))}, []
    for seed in range(30):
        usual = random.normal(1, 0.02, (3, 3))  # [fold, repeat]

        def score(changes, fold, repeat=0, usual=usual):
            return random.normal(1 - gain, 0.02) / usual[fold, repeat * (repeat > 1)]

        with Study.opened(None, [""], seed) as study:
            study.run(ladders, score, folds=3, trials=6, deadline=np.inf, seconds=0)
            verdicts += [study.verdict(score, 3, np.inf).is_gain] if study.best[0] else []
    assert len(verdicts) > 15  # searches whose best trial seemed to win
    assert fewest <= sum(verdicts) <= most


@pytest.mark.parametrize("ratios", [[0.995] * 6, [0.7, 1.05, 1.05] * 2, [0.5, 0.5], [0.5, 0.5, np.inf]])
def test_a_gain_that_is_tiny_or_on_one_fold_or_unconfirmed_does_not_count(ratios):
    assert not Verdict(ratios, folds=3).is_gain


@pytest.mark.parametrize(
    ("name", "loss", "counts"), [("centre", 0.95, True), ("log1p", 0.95, False), ("log1p", 0.8, True)]
)
def test_a_logarithm_must_gain_much(name, loss, counts):
    with Study.opened(None, [""], 0) as study:
        study.run({name: (False, [False, True])}, lambda *_: loss, folds=3, trials=2, deadline=np.inf, seconds=0)
        assert study.verdict(lambda *_: loss, 3, np.inf).is_gain == counts


def test_a_lucky_trial_leaves_the_defaults_in_place(monkeypatch):
    loss = Folds.loss

    def lucky(folds, changes, fold, repeat=0):
        usual, fitted = loss(folds, {}, fold, repeat)
        return usual * (0.9 if changes and not repeat else 1), fitted

    monkeypatch.setattr(Folds, "loss", lucky)
    table = daily(wave())
    tuned = forecaster("linear").tune(table, trials=3)
    assert tuned.trials.loss[0] == pytest.approx(0.9)
    assert tuned.choice.startswith("Tuning kept the defaults. The best of 3 trials") and "had 1.000 of" in tuned.choice
    assert_frame_equal(tuned.predict(table).to_pandas(), forecaster("linear").forecast(table).to_pandas())


def test_folds_roll_back_from_the_end_and_a_poor_trial_stops_early(fits):
    tuned = forecaster("linear", id="store").tune(stores(A=wave(300), B=wave(280)), trials=10)
    assert fits[:3] == [[286, 266], [272, 252], [258, 238]] and fits[-1] is None
    assert "pruned" in set(tuned.trials.state)
    assert len(fits) - 1 < 3 * len(tuned.trials)


def test_a_study_resumes_and_serves_only_its_own_search(fits, tmp_path):
    study, table, tuned = tmp_path / "a?b%20.study", daily(wave()), forecaster("linear")
    first = tuned.tune(table, trials=3, folds=1, study=study).trials
    fits.clear()
    second = tuned.tune(table, trials=5, folds=1, study=study).trials
    assert len(fits) == 3
    assert_frame_equal(second.query("trial < 3").reset_index(drop=True), first)
    with pytest.raises(lc.LongcastError, match="other data or settings"):
        tuned.tune(daily(wave(seed=1)), folds=1, study=study)
    study.write_text("date,y\n" * 99)
    with pytest.raises(lc.LongcastError, match=r"Cannot open.*as a study"):
        tuned.tune(table, study=study)
    assert study.read_text() == "date,y\n" * 99


def test_the_time_limit_ends_the_search_and_the_last_fit(monkeypatch):
    ticks = itertools.count(step=0.05)
    monkeypatch.setattr("time.perf_counter", lambda: next(ticks))
    tuned = forecaster(TINY, steps=None).tune(daily(wave()), trials=999, time_limit=12)
    assert 8 < next(ticks) < 12.5
    assert 1 < len(tuned.trials) < 20


def test_the_command_writes_a_config_that_gives_the_same_model(cli):
    stores(A=wave(), B=wave(seed=1)).rename(columns={"y": 'a "b"'}).assign(x=range(480)).to_csv("t.csv", index=False)
    flags = ["--horizon", 7, "--id", "store", "--observed", "x", "--lower-bound", "none", "--missing", -9, "--steps", 5]
    search = ["--model", "timer-xl", "--lookback", 28, "--trials", 4, "--folds", 1, "--save", "tuned"]
    status, settings, errors = cli("tune", "t.csv", *flags, *search)
    assert status == 0, errors
    assert (tomllib.loads(settings)["lookback"], tomllib.loads(settings)["training"]["steps"]) == (28, 5)
    Path("best.toml").write_text(settings)
    assert cli("forecast", "t.csv", "--config", "best.toml", "--out", "again.csv")[0] == 0
    cli("predict", "tuned", "t.csv", "--out", "tuned.csv")
    assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("tuned.csv"))
    assert "--save" in cli("tune", "t.csv", *flags, "--out", "model.longcast")[2]


@pytest.mark.parametrize("name", [name for name in BUILT_IN if not name.startswith("chronos")])
def test_every_rung_of_every_space_is_a_valid_setting(name):
    fitted = forecaster(name, steps=0).fit(daily(wave()))
    ladders = space(fitted.config, fitted.fitted.problem, steps=300, positive=True)
    assert len(ladders["lookback"][1]) > 2
    for setting, (usual, values) in ladders.items():
        part, _, field = setting.rpartition(".")
        own = {"model": BUILT_IN[name](), "training": lc.Training(), "": fitted._request}[part]
        assert usual in [getattr(own.replace(**{field: value}), field) for value in values]


def test_too_little_data_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(lc.LongcastError, match=r"at least 22 steps.*has 20"):
        forecaster("naive").tune(daily(wave(20)))
    monkeypatch.delitem(sys.modules, "longcast.tuning.tune")
    monkeypatch.setitem(sys.modules, "tomli_w", None)
    with pytest.raises(lc.LongcastError, match=r"pip install 'longcast\[tune\]'"):
        forecaster("naive").tune(daily(wave()))
