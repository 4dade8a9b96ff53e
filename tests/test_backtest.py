import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc
from longcast.model.fitting import fit_model


def test_the_baseline_and_each_target_have_known_scores():
    table = daily(np.arange(100.0), double=2 * np.arange(100.0))
    backtest = forecaster("naive", target=["y", "double"]).backtest(table)
    assert backtest.by_target().mae.to_dict() == {"y": 4, "double": 8}
    assert backtest.baseline["mae"] == (7 + 14) / 2
    assert "seasonal naive" in repr(backtest)


def test_own_cutoffs_count_back_from_each_series_end():
    own = forecaster("naive", id="store", horizon=2, as_of="own")
    with pytest.warns(lc.LongcastWarning, match="its own cutoffs"):
        backtest = own.backtest(stores(A=wave(20), B=wave(6)), windows=3, stride=3)
    days = backtest.to_pandas().groupby("store").cutoff.agg(lambda cutoffs: sorted(set(cutoffs.dt.day)))
    assert days.to_dict() == {"A": [12, 15, 18], "B": [1, 4]}


def test_a_model_is_never_scored_on_what_it_trained_on_unless_asked():
    table = daily(wave())
    fitted = forecaster().fit(table)
    before = fitted.predict(table).to_pandas()
    honest, reference = fitted.backtest(table, windows=2), forecaster().fit(table[:-14]).backtest(table, windows=2)
    assert (honest.refitted, reference.refitted) == (True, False)
    assert np.array_equal(honest.values, reference.values)
    pd.testing.assert_frame_equal(fitted.predict(table).to_pandas(), before)
    in_sample = fitted.backtest(table, windows=1, in_sample=True).to_pandas()
    assert in_sample.forecast.equals(fitted.predict(table[:-7]).to_pandas().forecast)


def test_too_many_windows_state_both_lengths():
    with pytest.raises(lc.LongcastError, match=r"need 71 steps, and the longest series has 50"):
        forecaster("naive").backtest(daily(wave(50)), 10)


def test_a_series_too_short_to_score_is_named():
    with pytest.warns(lc.LongcastWarning, match="store='B'"):
        forecaster("naive", id="store").backtest(stores(A=wave(), B=wave(3)))


@pytest.mark.parametrize(("refit", "expected"), [(False, 1), (True, 3)])
def test_a_fold_is_one_fit_for_all_series(monkeypatch, refit, expected):
    fits = []
    monkeypatch.setattr("longcast.engine.fit_model", lambda *given: (fits.append(1), fit_model(*given))[1])
    table = stores(**{f"s{number}": wave(60, seed=number) for number in range(100)})
    assert len(forecaster("linear", id="store").backtest(table, windows=3, refit=refit).to_pandas()) == 100 * 3 * 7
    assert len(fits) == expected


def test_each_refitted_fold_is_a_forecast_from_the_cut_table():
    table = stores(A=wave(), B=wave(seed=1))
    folds = forecaster("linear", id="store").backtest(table, windows=3, stride=5, refit=True).to_pandas()
    assert folds.cutoff.nunique() == 3
    for cutoff, fold in folds.groupby("cutoff"):
        expected = forecaster("linear", id="store").forecast(table[table.date <= cutoff]).to_pandas()
        pd.testing.assert_frame_equal(fold.drop(columns="actual").reset_index(drop=True), expected)


def test_170_windows_score_the_same_however_they_are_batched(monkeypatch):
    table = daily(wave(400))
    fitted = forecaster(lookback=28).fit(table[:200])
    scores = []
    for windows_at_once in (1, 16):
        monkeypatch.setattr("longcast.data.windows.VALUES_AT_ONCE", windows_at_once * (28 + 8 * 7))
        scores.append(fitted.backtest(table, windows=170, stride=1).metrics)
    assert scores[0]["points"] == 170 * 7
    assert scores[0] == pytest.approx(scores[1], rel=1e-5, nan_ok=True)


class TestCompare:
    def backtests(self, *models, windows=40):
        return [forecaster(model).backtest(daily(wave(900)), windows=windows) for model in models]

    def test_a_clear_winner_comes_first_with_an_interval_around_its_ratio(self):
        naive, linear = self.backtests("naive", "linear")
        table = lc.compare([naive, linear]).set_index("model")
        assert list(table.index) == ["linear", "seasonal naive", "naive"]
        best = table.loc["linear"]
        assert best.relative_loss == pytest.approx(linear.metrics["quantile_loss"] / linear.baseline["quantile_loss"])
        assert 0.6 < best.low < best.relative_loss < best.high < 0.9
        assert list(table.chance_best) == [1, 0, 0]

    def test_the_interval_is_that_of_a_plain_bootstrap(self):
        (linear,) = self.backtests("linear")
        drawn = np.random.default_rng(1).integers(40, size=(20_000, 40))
        ratios = linear.losses()[drawn].sum(1) / linear.losses(baseline=True)[drawn].sum(1)
        ends = lc.compare({"mine": linear}).set_index("model").loc["mine", ["low", "high"]]
        assert list(ends) == pytest.approx(np.quantile(ratios, [0.025, 0.975]), abs=0.015)

    def test_one_window_of_one_series_gives_no_interval(self):
        assert lc.compare(self.backtests("linear", windows=1))[["low", "high", "chance_best"]].isna().all(axis=None)

    def test_unlike_backtests_are_refused(self):
        with pytest.raises(lc.LongcastError, match="same table"):
            lc.compare(self.backtests("naive") + self.backtests("linear", windows=39))
