"""What happens after a predictor: the errors that are kept, the levels and the mean."""

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc


def test_kept_errors_share_their_dates_and_show_which_series_err_together(tmp_path):
    random = np.random.default_rng(0)
    shared, own = random.normal(size=1500), random.normal(size=(40, 1500))
    walks = {f"s{n:02}": (shared * (n < 2) + own[n] * (0.5 if n < 2 else 1)).cumsum()[20 * n :] for n in range(40)}
    table = pd.concat(
        daily(y, pd.Timestamp("2020") + pd.Timedelta(days=1500 - len(y)), store=s) for s, y in walks.items()
    )
    forecaster("naive", id="store", horizon=2).fit(table).save(tmp_path / "m")
    fitted = lc.load(tmp_path / "m")._fitted
    kept = fitted.output.residuals
    by_date = pd.Series(kept.errors[:, 0, 0], [kept.cutoff, kept.series]).unstack()[fitted.series]
    assert by_date.shape == (2048 // 40, 40)
    assert by_date.notna().all(axis=None)
    assert by_date.corr().iloc[0, 1:3].tolist() == pytest.approx([1 / 1.25, 0], abs=0.25)
    assert kept.errors.std() == pytest.approx(1, abs=0.05)  # in the forecasts' own deviations


def test_kept_errors_are_bounded(monkeypatch):
    monkeypatch.setattr("longcast.output.residuals.MOST_VALUES", 70)
    kept = forecaster("naive", id="store").fit(stores(A=wave(), B=wave(seed=1)))._fitted.output.residuals
    assert kept.errors.shape == (10, 7, 1)
    assert len(set(kept.cutoff)) == 5
