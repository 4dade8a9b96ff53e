import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc


def test_metrics_match_the_table_and_skip_missing_truth():
    table = stores(A=wave(), B=wave(seed=1, level=3)).assign(y=lambda t: t.y.mask(t.index % 9 == 4))
    backtest = forecaster("linear", id="store").backtest(table, windows=17, stride=3)
    everything = backtest.to_pandas()
    rows = everything.dropna()
    error = rows.actual - rows.forecast
    misses = [(level, rows.actual - rows[f"q{level}"]) for level in (0.1, 0.5, 0.9)]
    pinball = np.mean([np.where(miss > 0, level * miss, (level - 1) * miss) for level, miss in misses])
    assert len(everything) == 2 * 17 * 7 > len(rows)
    assert backtest.metrics == pytest.approx(
        {
            "mse": (error**2).mean(),
            "mae": error.abs().mean(),
            "bias": -error.mean(),
            "quantile_loss": pinball,
            "wql": 2 * pinball / rows.actual.abs().mean(),
            "coverage": rows.actual.between(rows["q0.1"], rows["q0.9"]).mean(),
            "points": len(rows),
            "missing": len(everything) - len(rows),
        }
    )


def test_the_baseline_and_each_target_have_known_scores():
    table = daily(np.arange(100.0), double=2 * np.arange(100.0))
    backtest = forecaster("naive", target=["y", "double"]).backtest(table)
    assert backtest.by_target().mae.to_dict() == {"y": 4, "double": 8}
    assert backtest.baseline["mae"] == (7 + 14) / 2
    assert "seasonal naive" in repr(backtest)


def test_cutoffs_count_back_from_each_series_end():
    backtest = forecaster("naive", id="store", horizon=2).backtest(stores(A=wave(20), B=wave(6)), windows=3, stride=3)
    days = backtest.to_pandas().groupby("store").cutoff.agg(lambda cutoffs: sorted(set(cutoffs.dt.day)))
    assert days.to_dict() == {"A": [12, 15, 18], "B": [1, 4]}


def test_a_model_is_never_scored_on_what_it_trained_on_unless_asked():
    table = daily(wave())
    fitted = forecaster().fit(table)
    before = fitted.predict(table).to_pandas()
    honest, reference = fitted.backtest(table, windows=2), forecaster().fit(table[:-14]).backtest(table, windows=2)
    assert (honest.refitted, reference.refitted) == (True, False)
    assert honest.metrics == reference.metrics
    pd.testing.assert_frame_equal(fitted.predict(table).to_pandas(), before)
    in_sample = fitted.backtest(table, windows=1, in_sample=True).to_pandas()
    assert in_sample.forecast.equals(fitted.predict(table[:-7]).to_pandas().forecast)


def test_too_many_windows_state_both_lengths():
    with pytest.raises(lc.LongcastError, match=r"need 71 steps, and the longest series has 50"):
        forecaster("naive").backtest(daily(wave(50)))


def test_a_series_too_short_to_score_is_named():
    with pytest.warns(lc.LongcastWarning, match="store='B'"):
        forecaster("naive", id="store").backtest(stores(A=wave(), B=wave(3)))
