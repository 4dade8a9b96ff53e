"""Totals, peaks and chances: which steps and series each row is of, and their scores."""

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, daily, forecaster, stores, wave

import longcast as lc
from longcast.model.periods import Period

WEEK = np.array([1.0, 2, 3, 4, 5, 9, 6])  # from Monday
SURE = {"model": lc.SeasonalNaive(season=7), "id": "store"}  # on these tables it has no doubt


def weeks(days=73):
    """Up to Wednesday 13 March 2024."""
    return stores(A=np.resize(WEEK, days), B=10 * np.resize(WEEK, days))


@pytest.fixture(scope="module")
def sure():
    return forecaster(**SURE, horizon=60).forecast(weeks())


@pytest.fixture(scope="module")
def noisy():
    return forecaster("linear", id="store").forecast(stores(A=wave(noise=1), B=wave(seed=1, level=30, noise=2)))


class TestPeriods:
    @pytest.mark.parametrize(
        ("over", "period"), [("D", "D"), ("W", "W"), ("W-WED", "W-WED"), ("MS", "M"), ("QS", "Q"), ("YS", "Y")]
    )
    @pytest.mark.parametrize("by", [None, []])
    def test_are_those_of_pandas_and_include_the_actuals_so_far(self, sure, over, period, by):
        truth = weeks(73 + 60).groupby(["date", *(["store"] if by is None else [])], as_index=False).y.sum()
        truth["period"] = truth.date.dt.to_period(period)
        truth = truth[truth.period >= pd.Period("2024-03-14", period)].sort_values("date")
        groups = truth.groupby([*(["store"] if by is None else []), "period"])
        periods, total, peak = pd.PeriodIndex(groups.period.first()), sure.total(over, by), sure.peak(over, by)
        assert total.date.tolist() == periods.start_time.tolist()
        assert total.complete.tolist() == (periods.end_time.normalize() <= truth.date.max()).tolist()
        for column in ("forecast", "q0.9", "mean"):
            assert total[column].to_numpy() == pytest.approx(groups.y.sum(), rel=1e-4)
            assert peak[column].to_numpy() == pytest.approx(groups.y.max(), rel=1e-4)
        assert peak["at"].tolist() == truth.date[groups.y.idxmax()].tolist()

    @pytest.mark.parametrize("steps", [1, 7, 14, 59, 60, 70, 2**63])
    def test_of_so_many_steps(self, sure, steps):
        ahead, total = np.resize(WEEK, 133)[73:], sure.total(steps, [])
        assert total["mean"].to_numpy() == pytest.approx(11 * np.add.reduceat(ahead, range(0, 60, steps)), rel=1e-4)
        assert total.complete.tolist() == [start + steps <= 60 for start in range(0, 60, steps)]

    def test_a_local_day_has_25_hours_when_the_clocks_go_back(self):
        times = pd.date_range("2024-10-10", "2024-10-26 09:00", freq="h", tz="Europe/Berlin")
        total = forecaster("naive", horizon=39).forecast(pd.DataFrame({"time": times, "y": 1.0})).total("D")
        assert (total["mean"].round().tolist(), total.complete.all()) == ([24, 25], True)

    def test_a_year_of_seconds_costs_no_more_than_the_readings_there_are(self, monkeypatch):
        laid_out, starts = [], Period.starts
        monkeypatch.setattr(Period, "starts", lambda *given: laid_out.append(len(given[-1])) or starts(*given))
        table = pd.DataFrame({"time": pd.date_range("2024-12-01", periods=100, freq="s"), "y": 1.0})
        assert forecaster("naive").forecast(table).total("YS")["mean"].tolist() == pytest.approx([107], rel=1e-4)
        assert max(laid_out) <= 200

    def test_the_steps_of_a_gap_count_in_a_calendar_period_but_not_in_the_horizon(self):
        forecast = forecaster(**SURE, gap=2, horizon=2).forecast(weeks())
        assert forecast.total("W", [])["mean"].tolist() == pytest.approx([11 * WEEK.sum()], rel=1e-4)
        assert forecast.total(by=[])["mean"].tolist() == pytest.approx([11 * (9 + 6)], rel=1e-4)

    def test_a_series_that_has_ended_counts_in_the_year_so_far(self):
        with pytest.warns(lc.LongcastWarning, match="ended long before"):
            forecast = forecaster("naive", id="store", horizon=2).forecast(stores(A=[1] * 90, B=[1] * 90, C=[5] * 20))
        assert forecast.total("YS", [])["mean"].tolist() == pytest.approx([2 * 92 + 100], rel=1e-4)


class TestTables:
    def test_columns(self, noisy):
        assert list(noisy.total()) == ["store", "date", "target", "forecast", *LEVELS, "mean", "complete"]
        assert list(noisy.peak("W", [], [0.95])) == ["date", "target", "forecast", "q0.95", "mean", "at", "complete"]
        assert list(noisy.chance(above=10)) == ["store", "date", "target", "chance"]

    def test_by_a_static_column(self):
        table = stores(A=[1] * 40, B=[2] * 40, C=[4] * 40).assign(
            region=lambda rows: np.where(rows.store == "B", "S", "N")
        )
        total = forecaster("timer-xl-zero", id="store", static="region").forecast(table).total(by="Region")
        assert dict(zip(total.region, total.forecast, strict=True)) == {"N": 35, "S": 14}

    def test_single_steps_are_the_forecast(self, noisy):
        assert noisy.total(1)[LEVELS].to_numpy() == pytest.approx(noisy.to_pandas()[LEVELS].to_numpy(), abs=0.05)

    def test_chances_are_the_shares_of_the_paths(self, noisy):
        paths = noisy.paths(4000).pivot(index="path", columns=["store", "date"], values="value")
        both = paths["A"] + paths["B"]
        for found, shares in [
            (noisy.chance(above=11), (paths > 11).mean()),
            (noisy.chance(below=37, over="horizon", by=[]), [(both < 37).any(axis=1).mean()]),
            (noisy.chance(above=285, by=[], total=True), [(both.sum(axis=1) > 285).mean()]),
        ]:
            assert any(0.05 < share < 0.95 for share in shares)
            assert found.chance.to_numpy() == pytest.approx(shares, abs=0.04)

    def test_a_limit_that_the_period_has_already_passed(self, sure):
        assert sure.chance(below=1.5, over="W").chance.iloc[0] == 1  # Monday's reading
        assert sure.chance(below=1.5, over=4).chance.iloc[0] == 0


class TestScores:
    def test_a_backtest_s_totals_and_peaks_have_what_happened(self):
        table = stores(A=wave(noise=1), B=wave(seed=1, noise=1))
        backtest = forecaster("linear", id="store").backtest(table, 4)
        steps = backtest.to_pandas().groupby(["cutoff", "date"], as_index=False).actual.sum()
        peak, windows = backtest.peak("horizon", []), steps.groupby("cutoff").actual
        assert backtest.total(by=[]).actual.to_numpy() == pytest.approx(windows.sum())
        assert peak.actual.to_numpy() == pytest.approx(windows.max())
        assert peak.actual_at.tolist() == steps.date[windows.idxmax()].tolist()

    def test_nothing_after_a_cutoff_reaches_its_totals(self):
        table = stores(A=wave(noise=1), B=wave(seed=1, noise=1))
        later = table.date > table.date.max() - pd.Timedelta(days=42)
        poisoned = table.assign(y=table.y + later * table.index % 240 * 9.0)
        clean, other = (
            forecaster("linear", id="store").backtest(rows, 6, refit=3).total(by=[]) for rows in (table, poisoned)
        )
        assert clean[LEVELS].iloc[0].tolist() == other[LEVELS].iloc[0].tolist()
        assert clean[LEVELS].iloc[-1].tolist() != other[LEVELS].iloc[-1].tolist()

    def test_other_levels_and_the_baseline_are_scored_alike(self):
        table, levels = stores(A=wave(noise=1), B=wave(seed=1, noise=1)), [0.05, 0.25, 0.75, 0.95]
        backtest = forecaster("linear", id="store").backtest(table, 4).with_quantiles(levels)
        expected = forecaster("linear", id="store", quantiles=levels).backtest(table, 4)
        assert backtest.metrics["wql"] == pytest.approx(expected.metrics["wql"], rel=0.02)
        assert backtest.baseline["wql"] == pytest.approx(expected.baseline["wql"], rel=0.05)
        assert lc.score(backtest.of_baseline().total(1)).wql[0] == pytest.approx(backtest.baseline["wql"], rel=0.02)

    def test_by_hand(self):
        noon, hours = pd.Timestamp("2024-01-01 12:00"), pd.to_timedelta([0, 2, -1, 9], "h")
        rows = pd.DataFrame({"actual": [10.0, 20, 30, 99], "forecast": [12.0, 20, 26, 0], "mean": [12.0, 21, 30, 0]})
        rows = rows.assign(**{"q0.1": 11.0, "q0.9": 25.0}, at=noon, actual_at=noon + hours, target="y")
        scores = lc.score(rows.assign(complete=[True, True, True, False])).iloc[0].drop("target")
        losses = [0.9 * 1, 0.1 * 9, 0.1 * 19, 0.1 * 15, 0.1 * 5, 0.9 * 5]
        assert scores.to_dict() == pytest.approx(
            {"mae": 2, "wape": 0.1, "mean_bias": 0.05, "wql": 2 * np.mean(losses) / 20, "coverage": 1 / 3}
            | {"q0.1_held": 1 / 3, "q0.9_held": 2 / 3, "at_error": 1, "at_exact": 1 / 3, "points": 3}
        )
        chances = pd.DataFrame({"target": "y", "chance": [0.5, 0.1], "actual": [True, False]})
        assert lc.score(chances).iloc[0, 1:].tolist() == pytest.approx([0.3, 0.5, 0.13, 2])

    def test_the_quantile_of_a_total_holds_as_often_as_it_says(self):
        walks = 500 + np.random.default_rng(0).normal(size=(8, 1500)).cumsum(1)
        backtest = forecaster("naive", id="store").backtest(stores(**dict(zip("ABCDEFGH", walks, strict=True))), 100)
        assert lc.score(backtest.total(quantiles=[0.95]))["q0.95_held"][0] == pytest.approx(0.95, abs=0.025)


class TestMistakes:
    @pytest.mark.parametrize(
        ("ask", "message"),
        [
            (lambda f: f.total(by="stor"), "by names 'stor'.*Did you mean 'store'"),
            (lambda f: f.total("h"), "over='h' is shorter than one of this table's steps of 1 day"),
            (lambda f: f.peak("fortnight"), "over='fortnight' is not valid"),
            (lambda f: f.total(0), "over=0 is not valid"),
            (lambda f: f.total("99999999999D"), "longer than a century"),
            (lambda f: f.total(quantiles=[95]), "between 0 and 1"),
            (lambda f: f.chance(), "either above= or below="),
            (lambda f: f.chance(above=1, below=2), "either above= or below="),
            (lambda f: f.paths(0), "1 or more"),
            (lambda f: f.paths(10**8), "Ask for fewer paths"),
            (lambda f: f.all_levels(), "no hierarchy"),
            (lambda f: lc.score(f.total()), "backtest.total"),
        ],
    )
    def test_each_is_named(self, noisy, ask, message):
        with pytest.raises(lc.LongcastError, match=message):
            ask(noisy)

    def test_series_with_different_dates(self):
        forecast = forecaster("naive", id="store", as_of="own").forecast(stores(A=wave(60), B=wave(50)))
        assert len(forecast.total()) == 2
        with pytest.raises(
            lc.LongcastError, match=r"different dates.*store='B' from 2024-02-20.*store='A' from 2024-03-01"
        ):
            forecast.total(by=[])

    def test_a_calendar_period_of_undated_steps(self):
        forecast = forecaster("naive", time="step").forecast(pd.DataFrame({"step": range(50), "y": wave(50)}))
        with pytest.raises(lc.LongcastError, match="over='W' needs dates"):
            forecast.total("W")

    @pytest.mark.parametrize(("name", "method"), [("path", "paths"), ("at", "peak"), ("mean", "total")])
    def test_no_id_is_overwritten(self, name, method):
        forecast = forecaster("naive", id=name).forecast(daily(wave(50), **{name: "/home"}))
        assert set(forecast.to_pandas()[name]) == {"/home"}
        with pytest.raises(lc.LongcastError, match=f"its own '{name}' column"):
            getattr(forecast, method)()
