"""What every model promises. A model joins this suite by being in the registry."""

import os
import random
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BUILT_IN, LEVELS, daily, forecast, forecaster, stores, wave
from numpy.testing import assert_equal
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.extend import check_model

# Chronos learns nothing from a fit, and its weights are not at hand: test_pretrained.py holds it to its own oracle.
MODELS = {name: config() for name, config in BUILT_IN.items() if not name.startswith("chronos")} | {
    "timer-xl-published": lc.TimerXL.published(width=32, heads=2, patch=7)
}
# The published rate is for thousands of steps.
QUICKLY = {"learning_rate": 4e-3}


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def model(request):
    return request.param


def supported(model, **inputs):
    return {role: columns for role, columns in inputs.items() if role in model.roles}


def short(model, lookback):
    """A lookback that is quick to learn from; but some models find their examples there, and need it all."""
    return None if isinstance(model, lc.RecentRidge | lc.TimerXLZero | lc.Auto) else lookback


def with_inputs(table, seed=0):
    rng = np.random.default_rng(seed)
    return table.assign(
        price=rng.normal(5, 1, len(table)),
        visits=rng.normal(50, 5, len(table)),
        weather=rng.choice(["sun", "rain"], len(table)),
        region=table["store"].map(lambda name: "north" if name in "AC" else "south"),
    )


ALL_INPUTS = {"known": ["price"], "observed": ["visits", "weather"], "static": ["region"]}


def ahead(model, table, cutoff):
    """The arguments of `predict` for a forecast from this cutoff."""
    future = table[table.date > cutoff][["store", "date", "price"]] if "known" in model.roles else None
    return table[table.date <= cutoff], future


def networks_of(auto):
    return {repr(member.config): member.state_dict() for member in auto.fitted.predictor.members if member.iterative}


def test_the_checks_that_outside_models_get(model):
    check_model(model)


class TestGrid:
    def test_absent_rows_are_masked_steps(self, model):
        table = daily(wave(60))
        holes = table.index.isin([3, 4, 50, 57])
        fitted = forecaster(model).fit(table[~holes])
        blank = table.assign(y=table.y.mask(holes))
        assert_frame_equal(fitted.predict(table[~holes]).to_pandas(), fitted.predict(blank).to_pandas())

    def test_forecast_continues_after_a_gap(self, model):
        fitted = forecaster(model, horizon=2).fit(daily(wave(60)))
        short = pd.DataFrame({"date": pd.to_datetime([f"2024-01-0{day}" for day in (1, 2, 3, 6, 7)]), "y": 1.0})
        assert list(fitted.predict(short).to_pandas().date) == list(pd.date_range("2024-01-08", periods=2))

    def test_month_ends_continue_as_month_ends(self, model):
        table = pd.DataFrame({"date": pd.date_range(end="2024-01-31", periods=40, freq="ME"), "y": wave(40)})
        assert list(forecast(model, table, horizon=2).date) == list(pd.to_datetime(["2024-02-29", "2024-03-31"]))

    def test_duplicate_time_is_refused(self):
        table = stores(A=wave(60), B=wave(60))
        with pytest.raises(lc.LongcastError, match=r"store='B' at 2024-01-05.*id="):
            forecaster(id="store").fit(pd.concat([table, table.iloc[[64]].assign(y=1.0)]))

    def test_one_hourly_series_among_daily_ones_is_refused(self):
        table = stores(**{f"s{number}": wave(20) for number in range(200)})
        hourly = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=20, freq="h"), "y": 1.0, "store": "z"})
        with pytest.raises(lc.LongcastError, match=r"2024-01-01 01:00:00.*store='z'"):
            forecaster(id="store").fit(pd.concat([table, hourly]))

    def test_no_window_spans_two_series(self, model):
        fitted = forecaster(model, id="store").fit(stores(A=wave(), B=wave(seed=1)))
        low, high = (fitted.predict(stores(A=wave() * k, B=wave(9), C=wave() * k)).to_pandas() for k in (1, 1e6))
        assert_frame_equal(low[low.store == "B"], high[high.store == "B"])

    @pytest.mark.parametrize(("day", "hours"), [("2024-10-27", 25), ("2024-03-31", 23)])
    def test_hours_follow_elapsed_time(self, model, day, hours):
        times = pd.date_range(end=pd.Timestamp(day, tz="Europe/Berlin"), periods=121, freq="h")[:-1]
        result = forecast(model, pd.DataFrame({"date": times, "y": wave(120)}), horizon=30)
        assert result.date.dtype == result.cutoff.dtype == times.dtype
        assert (result.date.dt.strftime("%F") == day).sum() == hours

    def test_days_stay_at_local_midnight(self, model):
        times = pd.date_range(end="2024-10-24", periods=230, tz="Europe/Berlin")
        result = forecast(model, pd.DataFrame({"date": times, "y": wave(230)}))
        assert list(result.date) == list(pd.date_range("2024-10-25", periods=7, tz="Europe/Berlin"))


class TestMissingValues:
    def test_gradients_and_forecasts_are_finite(self, model):
        table = daily([1, np.nan, 3, 4] * 50)
        fitted = forecaster(model, steps=30).fit(table)
        assert np.isfinite(fitted.history[["loss", "gradient_norm"]]).all(axis=None)
        assert fitted.predict(table).to_pandas().forecast.between(0, 6).all()

    def test_values_under_the_mask_change_nothing(self):
        hidden = np.arange(120) % 5 == 2

        def masked(filler):
            return daily(pd.arrays.FloatingArray(np.where(hidden, filler, wave(120)), hidden))

        assert_frame_equal(forecast("naive", masked(0.0)), forecast("naive", masked(1e9)))

    def test_infinity_is_refused(self):
        table = stores(A=wave(60), B=wave(60))
        table.loc[69, "y"] = np.inf
        with pytest.raises(lc.LongcastError, match=r"'y' holds inf for series store='B' at 2024-01-10"):
            forecaster(id="store").fit(table)

    def test_a_window_with_no_reading_keeps_the_last_level(self, model):
        table = daily(wave(200)).assign(other=wave(200, level=500))
        fitted = forecaster(model, target=["y", "other"], lookback=14).fit(table)
        result = fitted.predict(table.assign(other=table.other.where(table.index < 100))).to_pandas()
        assert result[result.target == "other"].forecast.to_numpy() == pytest.approx(table.other[99])


class TestNewAndShortSeries:
    def test_new_series_with_an_unseen_category(self, model):
        table = stores(A=wave(), B=wave(seed=1)).assign(colour=lambda t: t.store.map({"A": "red", "B": "blue"}))
        fitted = forecaster(model, id="store", **supported(model, static="colour")).fit(table)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = fitted.predict(stores(C=wave(level=50)).assign(colour="teal")).to_pandas()
        assert len(caught) == ("static" in model.roles)
        assert len(result) == 7
        assert result.forecast.between(47, 53).all()

    def test_ids_are_not_inputs(self, model):
        fitted = forecaster(model, id="store").fit(stores(A=wave(), B=wave(level=3)))
        as_a, as_b = (fitted.predict(stores(**{name: wave()})).to_pandas() for name in "AB")
        assert_frame_equal(as_a[LEVELS], as_b[LEVELS])

    def test_an_integer_target_is_a_number(self, model):
        counts = (wave(100) * 10).astype(int)
        assert_frame_equal(forecast(model, daily(counts)), forecast(model, daily(counts.astype(float))))

    def test_no_short_series_is_dropped(self, model):
        result = forecast(model, stores(A=wave(1), B=wave(5), C=wave(500)), id="store", lookback=96)
        assert result.store.value_counts().to_dict() == {"A": 7, "B": 7, "C": 7}
        assert result.forecast.between(7, 13).all()
        assert (result["q0.9"] > result["q0.1"]).all()

    def test_too_little_data_states_both_lengths(self, model):
        if isinstance(model, lc.Naive | lc.Auto | lc.TimerXLZero | lc.TrendAndSeason):
            assert len(forecast(model, daily(wave(5)))) == 7
            return
        with pytest.raises(lc.LongcastError, match=r"at least 8 steps.*longest has 5"):
            forecaster(model).fit(daily(wave(5)))


class TestFuture:
    def test_each_series_continues_from_its_own_end(self, model):
        table = stores("2023-12-01", A=wave(41), B=wave(43))
        first = forecast(model, table, id="store", horizon=3).groupby("store").date.min()
        assert first.to_dict() == {"A": pd.Timestamp("2024-01-11"), "B": pd.Timestamp("2024-01-13")}

    def test_an_empty_target_or_an_empty_input_ahead_stops_nothing(self, model):
        table = with_inputs(stores(A=wave(60), B=wave(60, 1), C=np.full(60, np.nan)))
        table["z"] = table.y.where(table.store == "A")
        fitted = forecaster(model, id="store", target=["y", "z"], steps=1, **supported(model, known="price")).fit(table)
        rows = fitted.predict(table, fitted.future(table)).to_pandas()
        assert (rows.store + rows.target).value_counts().to_dict() == {"Ay": 7, "Az": 7, "By": 7}
        assert rows.forecast.between(7, 13).all()

    def test_a_missing_known_input_is_named(self, model):
        table = with_inputs(stores("2023-12-01", A=wave(41), B=wave(43)))
        if "known" not in model.roles:
            return
        fitted = forecaster(model, id="store", known="price", horizon=3).fit(table)
        future = fitted.future(table).assign(price=5.0)
        assert len(fitted.predict(table, future=future).to_pandas()) == 6
        with pytest.raises(lc.LongcastError, match=r"'price'.*store='B' at 2024-01-14"):
            fitted.predict(table, future=future[(future.store != "B") | (future.date != "2024-01-14")])


class TestInputsAreUsedOrRefused:
    def fitted(self, model, table, role, column, **settings):
        if role not in model.roles:
            with pytest.raises(lc.LongcastError, match=f"cannot use {role} inputs such as '{column}'"):
                forecaster(model, **{role: column})
            return None
        return forecaster(model, **{role: column}, training=QUICKLY, **{"steps": 200} | settings).fit(table)

    @pytest.mark.parametrize("values", [(0, 1), ("none", "sale")], ids=["number", "category"])
    def test_known(self, model, values):
        rng = np.random.default_rng(0)
        on = rng.random(800) < 0.3
        table = daily(10 * on + rng.normal(0, 0.3, 800), promo=np.array(values)[on.astype(int)])
        if fitted := self.fitted(model, table, "known", "promo", lookback=short(model, 28)):
            plain = fitted.future(table).assign(promo=values[0])
            flipped = plain.assign(promo=[values[step == 3] for step in range(7)])
            moved = (
                fitted.predict(table, flipped).to_pandas().forecast - fitted.predict(table, plain).to_pandas().forecast
            )
            effect = 5.5 if isinstance(model, lc.RecentRidge) else 10  # its penalty is heavy for so few examples
            assert moved.to_numpy() == pytest.approx([0, 0, 0, effect, 0, 0, 0], abs=1.5)

    def test_observed(self, model):
        lead = np.random.default_rng(0).normal(size=1502)
        table = daily(5 * lead[:-2], visits=lead[2:])
        # Over seeds, the published form ends between 2.3 and 4.5.
        most = 10 if isinstance(model, lc.RecentRidge) else 5 if getattr(model, "form", None) == "published" else 2.5
        settings = {"horizon": 2, "lookback": short(model, 14), "steps": 250}
        if fitted := self.fitted(model, table[:-100], "observed", "visits", **settings):
            assert fitted.backtest(table, windows=50).metrics["mse"] < most  # 25 without it

    def test_static(self, model):
        rng = np.random.default_rng(0)
        slopes = {f"s{number}": 1 - number % 2 * 2 for number in range(60)}
        table = stores(**{name: 500 + rng.normal(slope, 2, 40).cumsum() for name, slope in slopes.items()})
        table["trend"] = table.store.map(slopes).map({1: "up", -1: "down"})
        if fitted := self.fitted(model, table, "static", "trend", id="store", lookback=4, steps=400):
            up, down = (fitted.predict(table.assign(trend=way)).to_pandas() for way in ("up", "down"))
            assert (up.forecast - down.forecast)[6::7].mean() > 6  # 14 in truth


class TestLeakage:
    """Three series end together, one ends between the cutoffs, and one is late at the first of them."""

    table = with_inputs(stores(A=wave(120), B=wave(120, 1), C=wave(120, 2), D=wave(110, 3), E=wave(96, 4)))
    cutoff = table.date.max() - pd.Timedelta(days=21)

    def poisoned(self):
        table = self.table.copy()
        table.loc[table.date > self.cutoff, ["y", "visits", "weather"]] = [1e9, 1e9, "locusts"]
        return table

    def issues(self, poison=0):
        """Each day's price for all stores, as it was planned 10 and 3 days before."""
        days = pd.date_range("2024-01-01", periods=130)
        plans = pd.concat(pd.DataFrame({"date": days, "issued": days - pd.Timedelta(days=lead)}) for lead in (10, 3))
        return plans.assign(price=wave(260, level=5, noise=1) + poison * (plans.issued > self.cutoff))

    def first_fold(self, backtest):
        rows = backtest.to_pandas()
        rows = rows[rows.cutoff == self.cutoff].drop(columns="actual")
        assert set(rows.store) == set("ABCDE")
        return rows

    @pytest.mark.parametrize("fit_on", ["history", "everything"])
    def test_data_after_a_cutoff_cannot_reach_its_fold(self, model, fit_on):
        def fold(data):
            fitted = forecaster(model, id="store", **supported(model, **ALL_INPUTS))
            backtest = fitted.fit(data if fit_on == "everything" else data[data.date <= self.cutoff]).backtest(data, 3)
            assert backtest.refitted == (fit_on == "everything")
            return self.first_fold(backtest)

        assert_frame_equal(fold(self.table), fold(self.poisoned()))

    def on_schedule(self, model, poison, *, tune=False):
        """The first fold with a gap, late targets and refits; and with issued prices, if the model takes prices."""
        table, future = self.poisoned() if poison else self.table, None
        settings = supported(model, **ALL_INPUTS)
        if "known" in settings:
            table = table.assign(price=table.price + poison * (table.date > self.cutoff))
            settings, future = settings | {"issued": "issued"}, self.issues(poison)
        fitted = forecaster(model, id="store", horizon=5, gap=2, **settings)
        if tune:
            fitted.tune(table, future, trials=4, folds=1)
        return self.first_fold(fitted.backtest(table, future=future, start=self.cutoff, stride="W", refit=2, delay=1))

    @pytest.mark.filterwarnings("ignore:Input 'price' reaches")
    def test_nor_can_later_issues_or_refits(self, model):
        assert_frame_equal(self.on_schedule(model, 0), self.on_schedule(model, 1e9))

    @pytest.mark.filterwarnings("ignore:Input 'price' reaches")
    def test_nor_can_a_search_that_saw_them(self):
        assert_frame_equal(*(self.on_schedule(lc.Linear(), poison, tune=True) for poison in (0, 1e9)))

    def test_validation_targets_are_never_trained_on(self, model, monkeypatch):
        monkeypatch.setattr("longcast.selection.blend.LEAST_SHARE", 0)
        table = daily(wave())
        changed = table.assign(y=table.y + 3 * (table.index >= 200))
        if isinstance(model, lc.Auto):  # its blend learns from them, and so does its refit; its members must not
            first, second = (forecaster(model, steps=1, training={"validation": 40}).fit(t) for t in (table, changed))
            assert_equal(*(networks_of(each) for each in (first, second)))
            return
        model = model.replace(penalty=0.01) if isinstance(model, lc.Linear) else model
        first, second = (forecaster(model, steps=1, training={"validation": 40}).fit(t) for t in (table, changed))
        assert first.predict(table).to_pandas().forecast.equals(second.predict(table).to_pandas().forecast)


class TestScaling:
    def test_levels_follow_their_series(self, model):
        table = stores(A=wave(level=2), B=wave() * 1e5)
        fitted = forecaster(model, id="store").fit(table)
        together = fitted.predict(table[::-1]).to_pandas().groupby("store").forecast.mean()
        assert together.to_numpy() == pytest.approx([2, 1e6], rel=0.5)
        alone = fitted.predict(table[table.store == "B"]).to_pandas().forecast.mean()
        assert alone == pytest.approx(together["B"], rel=1e-6)

    def test_columns_are_matched_by_name(self, model):
        table = daily(wave(), big=wave() * 1e5)
        fitted = forecaster(model, target=["y", "big"]).fit(table)
        assert_frame_equal(fitted.predict(table).to_pandas(), fitted.predict(table[["big", "y", "date"]]).to_pandas())

    @pytest.mark.parametrize("unit", [1e-30, 1e30])
    def test_units_do_not_matter(self, model, unit):
        plain, scaled = (forecast(model, daily(wave() * k))[LEVELS].to_numpy() for k in (1, unit))
        assert scaled / unit == pytest.approx(plain, abs=1e-3)

    @pytest.mark.parametrize("trained_on", [[7.0] * 120, wave(120)], ids=["itself", "another series"])
    def test_a_constant_stays_constant(self, model, trained_on):
        result = forecaster(model).fit(daily(trained_on)).predict(daily([7.0] * 120)).to_pandas()
        assert result[LEVELS].to_numpy() == pytest.approx(7, abs=1e-2)
        assert (result.forecast == 7).all()

    def test_a_small_wave_on_a_large_level_survives_mixed_precision(self, model):
        signal = np.sin(2 * np.pi * np.arange(407) / 7)
        training = {"precision": "bf16"} | QUICKLY
        result = forecast(model, daily(1e9 + signal[:400]), steps=100, lookback=28, training=training)
        expected = signal[399] if type(model) is lc.Naive else signal[400:]
        assert result.forecast.to_numpy() - 1e9 == pytest.approx(expected, abs=0.15)

    def test_lower_bound(self, model):
        table = daily(np.random.default_rng(0).normal(0, 1, 200).clip(0) * (np.arange(200) < 190))
        untrained = {"steps": 0, "training": {"calibrate": False}}  # a fit would learn the bound by itself
        lowest = forecast(model, table, lower_bound=None, **untrained)["q0.1"].min()
        assert lowest == 0 if isinstance(model, lc.TimerXLZero | lc.Auto) else lowest < 0  # the prior has learnt it
        assert forecast(model, table, lower_bound=0, **untrained)["q0.1"].min() == 0
        assert forecast(model, table, **untrained)["q0.1"].min() == 0  # it has never been negative

    def test_the_automatic_bound_yields_to_negative_history(self, model):
        fitted = forecaster(model).fit(daily(wave()))
        assert fitted.predict(daily(wave(level=-10))).to_pandas().forecast.max() < -8


class TestAlignment:
    @pytest.fixture
    def case(self, model):
        table = with_inputs(stores(A=wave(), B=wave(seed=1, level=30)))
        table["y"] = table.y.mask(table.index % 17 == 5)
        cutoff = table.date.max() - pd.Timedelta(days=14)
        fitted = forecaster(model, id="store", **supported(model, **ALL_INPUTS)).fit(table[table.date <= cutoff])
        return fitted, table, cutoff

    def test_columns_and_order(self, model):
        table = stores(B=wave(), A=wave()).assign(other=1.0)
        result = forecast(model, table, id="store", target=["y", "other"])
        assert list(result) == ["store", "date", "cutoff", "target", "forecast", *LEVELS, "mean"]
        assert_frame_equal(result, result.sort_values(["store", "target", "date"], ignore_index=True))
        assert (result.cutoff == table.date.max()).all()
        assert (result[result.target == "other"].forecast == 1).all()

    def test_a_backtest_fold_equals_predict_on_the_cut_data(self, model, case):
        fitted, table, cutoff = case
        fold = fitted.backtest(table, windows=2).to_pandas().query("cutoff == @cutoff").reset_index(drop=True)
        assert_frame_equal(fold.drop(columns="actual"), fitted.predict(*ahead(model, table, cutoff)).to_pandas())
        assert_frame_equal(fold[["store", "date"]].merge(table)[["y"]], fold[["actual"]].set_axis(["y"], axis=1))

    def test_the_order_of_rows_changes_nothing(self, model, case):
        fitted, table, cutoff = case
        history, future = ahead(model, table.sample(frac=1, random_state=0), cutoff)
        refitted = forecaster(model, id="store", **supported(model, **ALL_INPUTS)).fit(history)
        expected = fitted.predict(*ahead(model, table, cutoff)).to_pandas()
        assert_frame_equal(refitted.predict(history, future).to_pandas(), expected, check_exact=True)

    def test_a_shorter_horizon_is_the_start_of_a_longer_one(self, model, case):
        fitted, table, cutoff = case
        longest = fitted.predict(*ahead(model, table, cutoff), horizon=14).to_pandas()
        for horizon in (3, 7):
            enough = table[table.date <= cutoff + pd.Timedelta(days=horizon)]
            enough = table if isinstance(model, lc.RecentRidge) else enough  # it reads all steps' inputs at once
            start = fitted.predict(*ahead(model, enough, cutoff), horizon=horizon).to_pandas()
            assert_frame_equal(start, longest.groupby("store").head(horizon).reset_index(drop=True))


class TestQuantiles:
    def test_they_never_cross_even_untrained_and_rolled(self, model):
        rng = np.random.default_rng(0)
        table = stores(**{f"s{number}": rng.standard_cauchy(30) for number in range(1000)})
        levels = [0.01, 0.3, 0.49, 0.5, 0.51, 0.99]
        fitted = forecaster(model, id="store", steps=0, quantiles=levels).fit(table)
        result = fitted.predict(table, horizon=15).to_pandas()
        assert (np.diff(result[[f"q{level}" for level in levels]].to_numpy()) >= 0).all()

    def test_levels_match_with_a_tolerance_and_the_median_is_always_there(self, model):
        result = forecast(model, daily(wave()), quantiles=np.float32([0.9, 0.1]))
        assert list(result)[3:6] == ["forecast", "q0.1", "q0.9"]
        assert result.forecast.between(result["q0.1"], result["q0.9"]).all()

    def test_intervals_keep_widening_on_a_random_walk(self, model):
        rng = np.random.default_rng(0)
        table = stores(**{f"s{number}": 1000 + rng.normal(size=300).cumsum() for number in range(30)})
        fitted = forecaster(model, id="store", steps=150, lookback=short(model, 56), training=QUICKLY).fit(table)
        result = fitted.predict(table, horizon=28).to_pandas()
        width = (result["q0.9"] - result["q0.1"]).groupby(result.date).mean().to_numpy()[6::7]
        assert (np.diff(width) > 0).all()
        assert width == pytest.approx(2.563 * np.sqrt([7, 14, 21, 28]), rel=0.3)


class TestDeterminism:
    def test_a_forecast_ignores_its_company_and_the_batch_size(self, model, monkeypatch):
        table = stores(A=wave(120), **{f"s{number}": wave(50 + number, seed=number) for number in range(100)})
        fitted = forecaster(model, id="store", lookback=56).fit(table)
        alone = fitted.predict(table[table.store == "A"]).to_pandas()[LEVELS].to_numpy()
        for values_at_once in (1, 7 * 112, 10**6):
            monkeypatch.setattr("longcast.data.windows.VALUES_AT_ONCE", values_at_once)
            among = fitted.predict(table).to_pandas().query("store == 'A'")[LEVELS].to_numpy()
            assert among == pytest.approx(alone, abs=1e-5)

    def test_the_same_seed_gives_the_same_fit_and_global_state_is_untouched(self, model):
        def states():
            return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

        before, first = states(), forecast(model, daily(wave()))
        assert states() == before
        torch.manual_seed(123)
        assert_frame_equal(first, forecast(model, daily(wave())), check_exact=True)


class TestMemory:
    def test_windows_are_never_all_cut_at_once(self, model):
        table = pd.DataFrame({"step": np.arange(200_000), "y": wave(200_000)})
        with torch.profiler.profile(profile_memory=True) as profile:
            tracemalloc.start()  # for numpy's arrays, as the profiler is for torch's
            try:
                forecaster(model, steps=1, lookback=2048, training={"validation": 9}).fit(table).predict(table)
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
        assert max(peak, *(event.cpu_memory_usage for event in profile.events())) < 200e6  # they would take 1.6 GB

    def test_more_series_than_fit_a_batch(self, model):
        table = stores(**{f"s{number}": wave(20, level=10 + number) for number in range(1025)})
        result = forecast(model, table, id="store", training={"batch_size": 32})
        levels = result.groupby("store").forecast.mean()
        assert levels.to_numpy() == pytest.approx(10 + levels.index.str[1:].astype(int).to_numpy(), abs=1.5)


class TestSaving:
    def test_moved_models_give_equal_forecasts_in_a_fresh_process_with_no_gpu(self, tmp_path):
        table = with_inputs(stores(A=wave(), B=wave(seed=1)))
        table["y"] = table.y.mask(table.date > table.date.max() - pd.Timedelta(days=7))
        table.to_parquet(tmp_path / "table.parquet")
        expected = {}
        for name, model in MODELS.items():
            fitted = forecaster(model, id="store", **supported(model, **ALL_INPUTS)).fit(table)
            fitted.save(tmp_path / "first.longcast")
            (tmp_path / "first.longcast").rename(tmp_path / name)
            expected[name] = fitted.predict(table).to_pandas()
        script = (
            f"import longcast\nfor n in {list(MODELS)}: longcast.load(n).predict('table.parquet').write(n + '.parquet')"
        )
        subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True
        )
        for name, forecast_ in expected.items():
            assert_frame_equal(pd.read_parquet(tmp_path / f"{name}.parquet"), forecast_, rtol=1e-4, obj=name)

    def test_a_truncated_file_is_refused(self, tmp_path):
        forecaster().fit(daily(wave())).save(path := tmp_path / "model.longcast")
        path.write_bytes(path.read_bytes()[:-5])
        with pytest.raises(lc.LongcastError, match=r"model\.longcast is truncated"):
            lc.load(path)


WEIGHING = {name: model for name, model in MODELS.items() if name != "recent-ridge"}


def test_the_model_that_cannot_weigh_rows_refuses_to():
    with pytest.raises(lc.LongcastError, match="Leave out weight="):
        forecast("recent-ridge", daily(wave(), w=np.arange(240.0)), weight="w")


@pytest.mark.parametrize("model", WEIGHING.values(), ids=WEIGHING)
class TestWeights:
    def run(self, model, weights):
        return forecast(model, daily(wave(), w=weights), weight="w")

    def test_ones_equal_none(self, model):
        assert_frame_equal(self.run(model, 1.0), forecast(model, daily(wave())))

    def test_doubling_changes_nothing(self, model):
        weights = np.random.default_rng(0).uniform(0.1, 3, 240)
        assert_frame_equal(self.run(model, weights), self.run(model, 2 * weights))

    def test_labels_of_zero_weight_teach_nothing(self, model):
        def fitted(values):
            table = stores(A=wave(), B=values).assign(w=lambda t: (t.store == "A") * 1.0)
            return forecaster(model, id="store", weight="w", season=7).fit(table)

        # The same values in another order: only what B could teach differs.
        first, second = fitted(wave()), fitted(np.r_[np.sort(wave()[:216]), wave()[216:]])
        history = stores(A=wave())  # with no weight column, which is never an input
        assert_frame_equal(first.predict(history).to_pandas(), second.predict(history).to_pandas(), atol=1e-5)

    def test_batches_of_zero_weight_give_no_nan(self, model):
        assert np.isfinite(self.run(model, (np.arange(240) % 100 == 20) * 1.0)[LEVELS]).all(axis=None)


def test_concurrent_fits_are_quiet_repeatable_and_leave_no_trace(model, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    table = stores(A=wave(), B=wave(seed=1)).sample(frac=1, random_state=0)
    before, alone = table.copy(deep=True), forecast(model, table, id="store")
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda _: forecast(model, table, id="store"), range(2)):
            assert_frame_equal(result, alone)
    assert_frame_equal(table, before)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")
