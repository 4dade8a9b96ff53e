"""Forecasting a hierarchy's sums, and reconciling its series with them."""

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, forecaster, stores, wave
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.model.hierarchy import Reconciler
from longcast.output.reconciling import Rivals

IDS, CROSSED = ["state", "item"], [["state"], ["item"], []]
WEEK = np.array([0.4, 0.6, 0.8, 1, 1.2, 2, 1])


def shops(days=120, states=3, items=4, rate=3.0):
    rows = pd.MultiIndex.from_product([range(states), [*"abcdefghij"[:items]], pd.date_range("2024", periods=days)])
    table = rows.to_frame(index=False, name=[*IDS, "date"])
    table["rate"] = rate * WEEK[table.date.dt.day_of_week]
    return table.assign(y=np.random.default_rng(0).poisson(table.rate).astype(float))


def crossed(model="linear", **settings):
    return forecaster(model, **{"id": IDS, "hierarchy": CROSSED} | settings)


def sums_of(fitted, table):
    """`[sum, step]`: the history that the sums' model reads."""
    panel = fitted.fitted.reconciler.sums(fitted.backtest(table, 1, in_sample=True)).panel
    return panel.targets.reshape(len(panel.ends), -1)


class TestLeastSquares:
    @given(st.integers(0, 1000))
    def test_without_bounds_it_is_mint(self, seed):
        random = np.random.default_rng(seed)
        place = np.stack([np.arange(6) // 3, 2 + np.arange(6) % 3, np.full(6, 5)])
        summing = (place[:, None] == np.arange(6)[:, None]).any(axis=0) * 1.0
        mean, direct, freedom = random.normal(size=6), random.normal(size=6), random.uniform(0.2, 3, 6)
        trust = random.uniform(0.1, 0.8, 3)
        weights = 1 / np.append(summing @ freedom * (1 / trust - 1).repeat([2, 3, 1]), freedom)
        whole = np.vstack([summing, np.eye(6)])
        exact = np.linalg.solve(whole.T * weights @ whole, whole.T * weights @ np.append(direct, mean))
        mean, direct, freedom, free = (x[:, None, None] for x in (mean, direct, freedom, np.full(6, np.inf)))
        assert Rivals(mean, direct, place).reconciled(trust, freedom, -free, free).ravel() == pytest.approx(
            exact, abs=0.02
        )

    def test_what_a_bound_refuses_goes_to_the_others(self):
        mean, ones = np.array([1.0, 20])[:, None, None], np.ones((2, 1, 1))
        found = Rivals(mean, 0 * ones[:1], np.zeros((1, 2), int)).reconciled(np.array([0.5]), ones, 0 * ones, 99 * ones)
        assert found.ravel() == pytest.approx([0, 40 / 3], abs=0.02)  # the least of (x - 20)² + x² / 2

    @pytest.mark.parametrize(("share", "horizons", "trust"), [(0.9, 50, 0.9), (0.1, 50, 0.1), (0.9, 0.01, 0.5)])
    def test_trust_follows_the_evidence(self, share, horizons, trust):
        mean, direct, noise = np.random.default_rng(0).normal(10, 1, (3, 50, 4, 1))
        truth = mean + share * (direct - mean) + 0.3 * (noise - 10)
        assert Rivals(mean, direct, np.arange(50)[None]).trust(truth, horizons) == pytest.approx([trust], abs=0.05)


class TestForecasts:
    @pytest.mark.parametrize("settings", [{}, {"log1p": True}, {"gap": 3}, {"upper_bound": 4}], ids=str)
    def test_means_add_up_and_nothing_leaves_its_bounds(self, settings):
        forecast = crossed(**settings).forecast(shops(rate=0.7))
        own, every = forecast.to_pandas(), forecast.all_levels()
        assert list(every) == ["level", *IDS, "date", "target", "forecast", *LEVELS, "mean", "complete"]
        assert every.level.value_counts().to_dict() == {"state, item": 84, "item": 28, "state": 21, "total": 7}
        for level, kept in zip(("state", "item", "total"), CROSSED, strict=True):
            expected = own.groupby([*kept, "date"])["mean"].sum()
            assert every["mean"][every.level == level].to_numpy() == pytest.approx(expected, rel=1e-12)
        assert (every[[*LEVELS, "mean"]] >= 0).all(axis=None)
        assert (own[[*LEVELS, "mean"]] <= settings.get("upper_bound", np.inf)).all(axis=None)
        assert (np.diff(own[LEVELS]) >= 0).all()

    def test_the_paths_move_with_the_means(self):
        table = shops(rate=30)
        plain, reconciled = (crossed("naive", hierarchy=h).fit(table) for h in (None, CROSSED))
        vars(reconciled.fitted.reconciler)["model"] = (
            crossed(lc.SeasonalNaive(season=7)).fit(table).fitted.reconciler.model
        )
        before, forecast = plain.predict(table).to_pandas(), reconciled.predict(table)
        after, paths = forecast.to_pandas(), forecast.paths(2000).merge(forecast.to_pandas())
        assert (after["mean"] / before["mean"]).max() > 1.3
        assert paths.groupby([*IDS, "date"]).value.mean().to_numpy() == pytest.approx(after["mean"], rel=0.1)
        assert (paths.value <= paths["q0.9"]).mean() == pytest.approx(0.9, abs=0.02)

    def test_a_clear_sum_improves_its_noisy_parts(self):
        table = shops(days=77, states=8, items=10, rate=0.6)
        past, rates = table[table.date < "2024-03-11"], table.rate[table.date >= "2024-03-11"].to_numpy()
        plain, reconciled = (crossed("timer-xl-zero", hierarchy=h).forecast(past).to_pandas() for h in (None, CROSSED))
        assert np.square(reconciled["mean"] - rates).mean() < 0.8 * np.square(plain["mean"] - rates).mean()

    def test_a_level_may_be_a_static_column_and_the_sums_know_the_inputs(self):
        table = shops(200).assign(size=lambda rows: np.where(rows.state == 0, "large", "small"))
        table["promo"] = np.tile(np.random.default_rng(1).random(200) < 0.3, 12)
        table["y"] = (table.y + 50 * table.promo).mask(table.date >= "2024-07-12")
        fitted = crossed(known="promo", static="size", hierarchy=["size"])
        large = fitted.forecast(table).all_levels().query("size == 'large'")
        truth = table[table.y.isna() & (table.state == 0)].eval("m = rate + 50 * promo").groupby("date").m.sum()
        assert np.ptp(truth) > 150
        assert large["mean"].to_numpy() == pytest.approx(truth, abs=12)

    def test_a_saved_model_a_stream_and_a_backtest_agree_with_predict(self, tmp_path):
        table = shops(300)
        table = table.assign(y=table.y.mask(table.index % 13 == 0))[(table.item != "a") | (table.date < "2024-10-18")]
        past = table[table.date <= "2024-10-19"]
        fitted = crossed(lookback=28).fit(past)
        fitted.save(tmp_path / "model")
        expected = fitted.predict(past).to_pandas()
        assert not np.allclose(
            expected["mean"], crossed(lookback=28, hierarchy=None).forecast(past).to_pandas()["mean"]
        )
        for other in (
            lc.load(tmp_path / "model").predict(past),
            fitted.stream(past).predict(),
            fitted.backtest(table, 1),
        ):
            assert_frame_equal(other.to_pandas()[expected.columns], expected, rtol=1e-5, check_dtype=False)

    @pytest.mark.parametrize("delay", [0, 2])
    def test_nothing_after_a_cutoff_reaches_its_forecast(self, delay):
        table = shops().assign(y=lambda rows: rows.y.mask(rows.index % 7 == 0))
        poisoned = table.assign(y=table.y.mask(table.date > pd.Timestamp("2024-04-15") - pd.Timedelta(days=delay), 1e6))
        clean, other = (crossed().backtest(t, 2, delay=delay).to_pandas() for t in (table, poisoned))
        assert_frame_equal(*(rows[rows.cutoff == "2024-04-15"].drop(columns="actual") for rows in (clean, other)))

    def test_the_sums_read_only_the_issues_that_their_series_had(self):
        table, days = shops(), pd.date_range("2024", periods=120)
        heat = np.random.default_rng(0).normal(size=120)
        table["y"] += 20 + 5 * np.tile(heat, 12)
        early = pd.DataFrame({"date": days, "heat": heat, "issued": days - pd.Timedelta(days=10)})
        late = early.assign(issued=days - pd.Timedelta(days=1), heat=np.where(days > "2024-04-23", 2.5, heat))
        clean, revised = (
            crossed(known="heat", issued="issued").backtest(table, 1, future=future).to_pandas()
            for future in (early, pd.concat([early, late]))
        )
        assert_frame_equal(clean, revised)
        assert (clean["mean"] - clean.actual).abs().mean() < 2.5


class TestUntidyTables:
    def test_an_empty_reading_is_no_fall_in_the_sum_but_a_closed_day_is(self):
        table = stores(A=np.full(70, 6.0), B=np.full(70, 1.0), C=np.full(70, 4.0))
        table = table[(table.store != "B") | (table.date.dt.day_of_week < 6)]
        table.loc[(table.store == "A") & (table.date == "2024-03-05"), "y"] = np.nan
        fitted = forecaster("seasonal-naive", id="store", hierarchy=[[]], season=7).fit(table)
        assert sums_of(fitted, table)[0, 63:70].tolist() == [11] * 6 + [10]
        assert fitted.predict(table).total(1, [])["mean"].to_numpy() == pytest.approx([11] * 6 + [10], abs=0.05)

    def test_a_late_series_that_is_left_out_does_not_swell_the_others(self):
        table = stores(A=wave(127), B=wave(127, seed=1), C=wave(118, level=500))
        table = table.assign(
            price=np.random.default_rng(0).normal(size=len(table)), y=table.y.mask(table.date > "2024-04-29")
        )
        with pytest.warns(lc.LongcastWarning, match="store='C', because it is late"):
            forecast = forecaster("linear", id="store", known="price", hierarchy=[[]]).forecast(table)
        assert forecast.to_pandas()["mean"].mean() == pytest.approx(10, abs=0.5)

    def test_returns_in_one_series_let_no_other_go_negative(self, monkeypatch):
        random, rivals = np.random.default_rng(0), Reconciler.rivals
        table = stores(A=random.exponential(2, 200), returns=random.normal(-1, 1, 200))
        fitted = forecaster("linear", id="store", hierarchy=[[]]).fit(table)
        monkeypatch.setattr(
            Reconciler, "rivals", lambda *given: rivals(*given)._replace(direct=np.full((1, 7, 1), -90.0))
        )
        means = fitted.predict(table).to_pandas().groupby("store")["mean"]
        assert means.min()["A"] == 0
        assert means.max()["returns"] < -5

    def test_a_target_that_a_series_lacks_takes_no_share(self):
        table = stores(A=wave(), B=wave(seed=1)).assign(z=lambda rows: (2 * rows.y).where(rows.store == "A"))
        with pytest.warns(lc.LongcastWarning, match="'z' of series store='B'"):
            forecast = forecaster("linear", id="store", target=["y", "z"], hierarchy=[[]]).forecast(table)
        assert forecast.total(by=[])["mean"].tolist() == pytest.approx([140, 140], abs=2)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: crossed(hierarchy=[["stat"]]), "hierarchy names 'stat'.*Did you mean 'state'"),
        (lambda: crossed(id=None, hierarchy=[[]]), "Name its id columns"),
        (lambda: crossed(freq="irregular"), "different dates"),
        (lambda: crossed(as_of="own").fit(shops()[5:-5]), "different dates.*state='2', item='d' from 2024-04-25"),
        (lambda: crossed().fit(shops()).predict(shops()[:-5], as_of="own"), "different dates"),
        (lambda: crossed().fit(shops()).export("never.onnx"), "cannot reconcile"),
    ],
)
def test_a_mistake_is_named(work, message):
    with pytest.raises(lc.LongcastError, match=message):
        work()
