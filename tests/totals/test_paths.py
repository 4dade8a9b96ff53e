"""Means and sample paths, against distributions that are known exactly."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.output.dependence import _factors
from longcast.predictors.naive import NaivePredictor

HORIZON, SERIES, REGIONS = 10, 12, 3
NORMAL = np.array([NormalDist().inv_cdf(level) for level in (0.1, 0.5, 0.9)])


def long(values, **columns):
    """From `[series, step]`."""
    table = pd.DataFrame(values).rename_axis(index="id", columns="step").stack().rename("y").reset_index()
    return table.assign(**columns)


def between_series(overall, regional):
    region = np.arange(SERIES) % REGIONS
    return overall + regional * (region[:, None] == region) + (1 - overall - regional) * np.eye(SERIES)


@pytest.mark.parametrize(
    ("kept", "overall", "regional"), [(0, 0, 0), (0, 0.5, 0), (0.7, 0.3, 0), (0.7, 0, 0.6), (1, 0, 0), (1, 0.4, 0.3)]
)
def test_totals_and_peaks_match_the_exact_ones(kept, overall, regional, monkeypatch):
    """Each series keeps a share of its last value, and its surprises are normal and go together with the others'."""
    random, root = np.random.default_rng(0), np.linalg.cholesky(between_series(overall, regional))
    past = root @ random.normal(size=(SERIES, 3000))
    for step in range(1, past.shape[1]):
        past[:, step] += kept * past[:, step - 1]
    lags = np.arange(HORIZON)[:, None] - np.arange(HORIZON)
    weights, centre = np.tril(kept ** lags.clip(0)), past[:, -1:] * kept ** np.arange(1, HORIZON + 1)
    ahead = 1000 + centre + root @ random.normal(size=(10_000, SERIES, HORIZON)) @ weights.T

    table = long(1000 + past, region=lambda rows: rows.id % REGIONS)

    def exact_margins(self, panel, origins, horizon):
        medians = 1000 + (panel.before(origins, 1) - 1000) * kept ** np.arange(1, horizon + 1)[:, None]
        scores = [NormalDist().inv_cdf(level) for level in self.problem.levels]
        return medians[..., None] + np.linalg.norm(weights[:horizon], axis=1)[:, None, None] * scores

    monkeypatch.setattr(NaivePredictor, "predict", exact_margins)  # so that only the dependence is left to learn
    forecast = forecaster("naive", horizon=HORIZON, id=["region", "id"], time="step").forecast(table)
    region = np.arange(SERIES) % REGIONS
    in_order = np.eye(SERIES)[np.argsort(region, kind="stable")]
    for by, summing in [
        (None, in_order),
        ("region", 1.0 * (np.arange(REGIONS)[:, None] == region)),
        ([], np.ones((1, SERIES))),
    ]:
        deviation = np.linalg.norm(summing @ root, axis=1) * np.linalg.norm(weights.sum(0))
        totals = (summing @ (1000 + centre)).sum(1)[:, None] + deviation[:, None] * NORMAL
        peaks = np.quantile((summing @ ahead).max(-1), [0.1, 0.5, 0.9], axis=0).T
        for found, exact in ((forecast.total(by=by), totals), (forecast.peak("horizon", by), peaks)):
            miss = np.abs(found[LEVELS].to_numpy() - exact) / np.ptp(exact, axis=1)[:, None]
            assert miss.max() < 0.15


def test_the_margins_of_paths_are_the_forecast_s_quantiles():
    forecast = forecaster("linear", id="store").forecast(stores(A=wave(noise=1), B=wave(seed=1, level=50, noise=3)))
    paths, table = forecast.paths(4000), forecast.to_pandas()
    assert list(paths) == ["store", "date", "target", "path", "value"]
    paths = paths.merge(table)
    assert [(paths.value <= paths[level]).mean() for level in LEVELS] == pytest.approx([0.1, 0.5, 0.9], abs=0.01)
    assert paths.groupby(["store", "date"]).value.mean().to_numpy() == pytest.approx(table["mean"], rel=0.01)


def test_paths_are_seeded_and_survive_saving(tmp_path):
    table = stores(A=wave(), B=wave(seed=1))
    fitted = forecaster("linear", id="store").fit(table)
    fitted.save(tmp_path / "model")
    paths = fitted.predict(table).paths(5, seed=3)
    assert_frame_equal(paths, lc.load(tmp_path / "model").predict(table).paths(5, seed=3))
    assert not paths.equals(fitted.predict(table).paths(5, seed=4))


def test_paths_of_counts_are_whole_and_keep_their_bounds():
    random = np.random.default_rng(0)
    table = stores(counts=random.poisson(2, 300).clip(max=5), weights=random.uniform(0, 5, 300))
    paths = forecaster("linear", id="store", upper_bound=5).forecast(table).paths(300)
    assert paths.value.between(0, 5).all()
    assert (paths.value % 1 == 0).groupby(paths.store).all().to_dict() == {"counts": True, "weights": False}


def test_targets_that_err_together_do_so_in_the_paths():
    one, other = np.random.default_rng(0).normal(size=(2, 2000))
    table = daily(50 + one, opposite=50 - 0.9 * one + 0.44 * other)
    paths = forecaster("linear", target=["y", "opposite"], horizon=2).forecast(table).paths(2000)
    wide = paths.pivot(index=["date", "path"], columns="target", values="value")
    assert (wide - wide.groupby("date").transform("mean")).corr().iloc[0, 1] == pytest.approx(-0.9, abs=0.2)


@pytest.mark.parametrize("training", [{}, {"calibrate": False}], ids=["unseen series", "no errors kept"])
def test_without_errors_of_its_own_a_random_walk_still_gets_its_wide_total(training):
    walks = 1000 + np.random.default_rng(0).normal(size=(3, 1500)).cumsum(1)
    fitted = forecaster("naive", id="store", training=training).fit(stores(A=walks[0], B=walks[1]))
    total = fitted.predict(stores(new=walks[2])).total().iloc[0]
    assert total["q0.9"] - total["q0.1"] == pytest.approx(np.ptp(NORMAL) * np.linalg.norm(np.arange(1, 8)), rel=0.2)


def test_few_dates_of_many_series_show_no_factor_by_chance_and_a_real_one():
    random = np.random.default_rng(0)
    noise = random.normal(size=(400, 10))
    assert _factors(noise @ noise.T, 9).shape[1] == 0
    shared = noise + 2 * random.normal(size=(400, 1)) * np.resize([1, -1], 10)
    assert _factors(shared @ shared.T, 9).shape[1] == 1


def test_the_mean_of_a_skewed_target_after_log1p():
    table = long(np.expm1(np.random.default_rng(0).normal(4, 1, (20, 400))))
    result = forecaster("linear", id="id", time="step", log1p=True, lookback=200).forecast(table).to_pandas()
    assert result["mean"].mean() == pytest.approx(np.expm1(4.5), rel=0.1)
    assert result["forecast"].mean() == pytest.approx(np.expm1(4), rel=0.1)


def test_the_mean_of_slow_items_beside_some_that_have_only_begun_to_sell():
    sales = np.random.default_rng(0).poisson(0.5, (60, 100))
    sales[:15, :90] = 0
    result = forecaster("timer-xl-zero", id="id", time="step").forecast(long(sales)).to_pandas()
    assert result["mean"][result.id >= 15].mean() == pytest.approx(0.5, rel=0.15)
    assert result["forecast"].mean() < 0.3


def test_other_levels_need_no_new_fit():
    table = daily(np.random.default_rng(0).normal(100, 10, 5000))
    result = forecaster("linear", lookback=300).fit(table).predict(table, quantiles=[0.025, 0.8]).to_pandas()
    assert result[["q0.025", "q0.8"]].mean().tolist() == pytest.approx([80.4, 108.4], abs=2.5)


def test_a_forecast_draws_nothing_until_it_is_asked(monkeypatch):
    monkeypatch.setattr("longcast.output.dependence.Dependence.learn", lambda *_: pytest.fail("it was learnt"))
    assert len(forecaster("linear", id="store").forecast(stores(A=wave(), B=wave())).to_pandas()) == 14
