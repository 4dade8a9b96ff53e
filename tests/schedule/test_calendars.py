"""Backtests on dates and calendars, which read nothing after a cutoff."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.model.fitting import fit_model

ZONE = "Europe/Berlin"


def hourly(start="2024-02-01", end="2024-04-10"):
    times = pd.date_range(start, end, freq="h", tz=ZONE, inclusive="left")
    return pd.DataFrame({"date": times, "y": times.hour + wave(len(times))})


def fold(backtest, cutoff):
    rows = backtest.to_pandas()
    return rows[rows.cutoff == cutoff].drop(columns="actual").reset_index(drop=True)


@pytest.fixture
def fits(monkeypatch):
    """The last day that each fit read."""
    days = []

    def spy(source, model, request, stops, check):
        days.append(source.rows.timeline.when(0, stops[0] - 1))
        return fit_model(source, model, request, stops, check)

    monkeypatch.setattr("longcast.engine.fit_model", spy)
    return days


class TestDayAhead:
    @pytest.mark.parametrize(("span", "day", "hours"), [
        (("2024-02-20", "2024-04-10"), "2024-03-31", 23), (("2024-09-20", "2024-11-05"), "2024-10-27", 25),
    ])  # fmt: skip
    def test_the_cutoffs_keep_the_clock_and_each_window_is_a_whole_day(self, span, day, hours):
        table, model = hourly(*span), forecaster("seasonal-naive", horizon="1D", gap=13)
        start = pd.Timestamp(day) - pd.Timedelta(days=10, hours=-10)
        backtest = model.backtest(table, start=start, stride="1D", refit="MS")
        rows = backtest.to_pandas()
        assert set(rows.cutoff.dt.strftime("%H:%M")) == {"10:00"}
        assert (
            rows.date.tolist() == table.date[table.date >= (start + pd.Timedelta(hours=14)).tz_localize(ZONE)].tolist()
        )
        sizes = rows.groupby("cutoff").size()
        cutoff = (pd.Timestamp(day) - pd.Timedelta(hours=14)).tz_localize(ZONE)
        assert (sizes.pop(cutoff), set(sizes)) == (hours, {24})
        model.fit(table[table.date <= start.tz_localize(ZONE)])
        assert_frame_equal(fold(backtest, cutoff), model.predict(table[table.date <= cutoff]).to_pandas())

    def test_without_a_start_the_last_day_ends_with_the_table(self):
        rows = forecaster("naive", horizon="1D").backtest(hourly(end="2024-04-01"), 3).to_pandas()
        assert rows.groupby("cutoff").size().tolist() == [24, 24, 23]

    @pytest.mark.parametrize("schedule", [{"windows": 4}, {"start": "2024-01-31"}, {"start": "2024-02-29"}])
    def test_each_window_of_a_month_is_a_calendar_month(self, schedule):
        rows = forecaster("naive", horizon="MS").backtest(daily(wave(152)), **schedule).to_pandas()
        assert rows.date.tolist() == pd.date_range(rows.date[0], "2024-05-31").tolist()
        assert rows.cutoff.dt.is_month_end.all()

    def test_a_period_may_be_a_timedelta(self):
        model = forecaster("naive", horizon=pd.Timedelta(hours=6))
        rows = model.backtest(hourly(end="2024-04-02"), 3, stride=timedelta(days=1)).to_pandas()
        assert (len(rows), set(rows.cutoff.dt.hour)) == (18, {17})

    def test_days_that_a_table_skips_leave_the_windows_asked_for(self):
        table = pd.DataFrame({"date": pd.bdate_range("2024", periods=60), "y": wave(60)})
        rows = forecaster("naive", horizon=1).backtest(table, 12, stride="1D").to_pandas()
        assert rows.date.tolist() == table.date[-12:].tolist()

    def test_the_command_takes_the_schedule_as_flags_and_in_a_file(self, cli, tmp_path):
        hourly("2024-03-10").to_csv(tmp_path / "t.csv", index=False)
        (tmp_path / "job.toml").write_text(
            'horizon = "1D"\ngap = 13\nstart = 2024-03-25 10:00:00\nstride = "1D"\nrefit = "MS"\nas_of = "auto"'
        )
        shared = ["backtest", "t.csv", "--model", "naive", "--timezone", ZONE, "--show", "forecasts"]
        flags = ["--horizon", "1D", "--gap", 13, "--start", "2024-03-25 10:00", "--stride", "1D", "--refit", "MS"]
        code, out, err = cli(*shared, *flags)
        assert (code, len(out.splitlines())) == (0, 1 + 15 * 24 - 1)
        assert "fit 2 of 2" in err
        assert cli(*shared, "--config", "job.toml")[1] == out
        assert "fit 3 of 3" in cli("backtest", "--refit", *shared[1:], "--horizon", 24, "--windows", 3)[2]


@pytest.mark.parametrize(("refit", "days"), [
    (False, ["01-28"]), (3, ["01-28", "02-18", "03-10"]), ("MS", ["01-28", "02-04", "03-03"]),
])  # fmt: skip
def test_refits_follow_the_windows_or_the_calendar(fits, refit, days):
    forecaster("naive").backtest(daily(wave(84)), start="2024-01-28", refit=refit)
    assert fits == [f"2024-{day}" for day in days]


@settings(max_examples=15)
@given(st.sampled_from(["D", "B", "W", "MS", "ME", "6h"]), st.integers(0, 3), st.sets(st.integers(5, 50), min_size=1))
def test_listed_cutoffs_give_the_steps_after_their_gap(freq, gap, steps):
    times = pd.date_range("2020", periods=60, freq=freq)
    table = pd.DataFrame({"date": times, "y": np.arange(60.0)})
    rows = forecaster("naive", horizon=2, gap=gap).backtest(table, cutoffs=times[list(steps)]).to_pandas()
    assert rows.forecast.tolist() == np.repeat(sorted(steps), 2).tolist()
    assert (rows.actual - rows.forecast).tolist() == [gap + 1, gap + 2] * len(steps)


@pytest.mark.parametrize(("schedule", "message"), [
    ({"start": "2023-01-05"}, "cutoff 2023-01-05 has no reading before it.*2024-01-01 to 2024-08-27"),
    ({"cutoffs": ["2024-05-01", "2025-01-05"]}, "cutoff 2025-01-05 has too few readings after it"),
    ({"start": "2024-08-01", "windows": 9}, "Only 3 of the 9 windows"),
    ({"start": "soon"}, "'soon' is not a time"),
    ({"horizon": "2147483648YS"}, "'2147483648YS' leads past any date"),
    ({"start": "now"}, "'now' is not a time"),
    ({"refit": "monthly"}, "refit='monthly' is neither"),
    ({"stride": "6h"}, "stride='6h' is shorter than the table's steps of 1 day"),
    ({"windows": 40}, "40 windows of 7 steps, 7 apart, need 281 steps, and the longest series has 240"),
    ({"horizon": 240}, "A window of 240 steps needs 241 steps"),
    ({"cutoffs": ["2024-05-01"], "stride": 3}, "stride= has nothing to set"),
])  # fmt: skip
def test_a_schedule_that_cannot_be_kept_is_explained(schedule, message):
    with pytest.raises(lc.LongcastError, match=message):
        forecaster("naive").backtest(daily(wave()), **schedule)


def test_a_cutoff_too_early_to_learn_from_is_named():
    with pytest.raises(lc.LongcastError, match="first cutoff, 2024-01-03: The model 'linear' needs"):
        forecaster("linear").backtest(daily(wave()), start="2024-01-03")


@pytest.mark.parametrize(("model", "windows"), [("seasonal-naive", 2), ("linear", 1)])
def test_by_default_there_are_as_many_windows_as_fit(model, windows):
    table = pd.DataFrame({"date": pd.date_range("2020", periods=36, freq="MS"), "y": wave(36)})
    assert forecaster(model, horizon=12).backtest(table).metrics["points"] == 12 * windows


@pytest.mark.filterwarnings("ignore:There is no forecast")
class TestNoLeak:
    cutoff = pd.Timestamp("2024-04-08")
    table = stores(A=wave(120), B=wave(120, 1), C=wave(120, 2), D=wave(110, 3), E=wave(96, 4), F=wave(40, 5))
    table["visits"] = np.random.default_rng(0).normal(size=len(table))

    def poisoned(self):
        later = self.table.date > self.cutoff
        return self.table.assign(y=self.table.y.mask(later, -1e9), visits=self.table.visits.mask(later, 1e9))

    @pytest.mark.parametrize("refit", [False, 2])
    def test_a_fold_is_the_forecast_from_the_table_as_it_stood(self, refit):
        model = forecaster("linear", id="store", observed="visits")
        backtest = model.backtest(self.poisoned(), 3, refit=refit)
        expected = model.forecast(self.table[self.table.date <= self.cutoff]).to_pandas()
        assert set(expected.store) == set("ABCDE")
        assert_frame_equal(fold(backtest, self.cutoff), expected)
        assert backtest.left_out.store.tolist() == ["F"]

    def test_a_model_that_read_later_dates_in_other_series_is_not_used(self):
        fitted = forecaster("linear", id="store").fit(stores(Z=wave(120)))
        assert fitted.backtest(self.table, 3).refitted
        assert not fitted.fit(stores(Z=wave(99))).backtest(self.table, 3).refitted

    def test_a_search_is_made_again_before_the_first_cutoff(self, tmp_path):
        def tuned(table):
            return forecaster("linear", id="store").tune(table, trials=4, folds=1)

        tuned(self.poisoned()).save(tmp_path / "model")
        backtest = lc.load(tmp_path / "model").fit(self.poisoned()).backtest(self.poisoned(), 3)
        earlier = tuned(past := self.table[self.table.date <= self.cutoff])
        assert_frame_equal(fold(backtest, self.cutoff), earlier.predict(past).to_pandas())
        assert not earlier.backtest(self.table, 3).refitted

    def test_copies_of_one_walk_cannot_tell_each_other_the_future(self):
        walk = 100 + np.random.default_rng(0).normal(size=400).cumsum()
        table = stores(**{f"s{copy}": walk[: 400 - 30 * copy] for copy in range(8)})
        linear, naive = (forecaster(model, id="store").backtest(table, 20) for model in ("linear", "naive"))
        assert linear.to_pandas().cutoff.nunique() == 20
        assert linear.metrics["mae"] > 0.9 * naive.metrics["mae"]


class TestAnyonesForecasts:
    table = stores(A=wave(120), B=wave(120, 1))

    @pytest.fixture(scope="class")
    @classmethod
    def backtest(cls):
        return forecaster("linear", id="store").backtest(cls.table, 6, stride=3)

    def test_our_own_table_scores_as_we_do(self, backtest, tmp_path):
        backtest.to_pandas().sample(frac=1, random_state=0).to_csv(tmp_path / "copy.csv", index=False)
        rows = lc.compare([backtest, tmp_path / "copy.csv"]).set_index("model").drop(columns="chance_best")
        assert rows.loc["copy"].tolist() == pytest.approx(rows.loc["linear"].tolist(), nan_ok=True)

    def test_a_point_forecast_meets_our_median(self, backtest):
        theirs = self.table.assign(plan=self.table.y + 2).drop(columns="y")
        rows = lc.compare({"ours": backtest, "theirs": theirs}).set_index("model")
        assert rows.mae["theirs"] == pytest.approx(2)
        assert rows.relative_loss.to_numpy() == pytest.approx(rows.mae / backtest.baseline["mae"])
        assert rows.coverage["ours"] == backtest.metrics["coverage"]
        assert np.isnan(rows.coverage["theirs"])

    def test_a_forecast_made_after_the_cutoff_does_not_count(self, backtest):
        fair = self.table.assign(cutoff=pd.Timestamp("2024-01-01"), forecast=self.table.y + 2)
        hindsight = self.table.assign(cutoff=self.table.date, forecast=self.table.y)
        rows = lc.compare({"ours": backtest, "theirs": pd.concat([fair[fair.date > "2024-01-01"], hindsight])})
        assert rows.set_index("model").mae["theirs"] == pytest.approx(2)

    def test_all_are_scored_on_the_points_that_all_have(self, backtest):
        with pytest.warns(lc.LongcastWarning, match="no forecast for 42 of the 84 points, such as series store='B'"):
            rows = lc.compare({"ours": backtest, "theirs": self.table.query("store == 'A'")}).set_index("model")
        assert set(rows.points) == {42}
        assert rows.mae["ours"] == pytest.approx(backtest.by_series().mae[0])
        with pytest.raises(lc.LongcastError, match="Nothing is left to compare"):
            lc.compare({"ours": backtest, "theirs": self.table[:10]})

    def test_the_command_takes_a_file(self, cli, tmp_path):
        self.table.to_csv(tmp_path / "t.csv", index=False)
        self.table.rename(columns={"y": "forecast"}).to_csv(tmp_path / "old.csv", index=False)
        out = cli("backtest", "t.csv", "--horizon", 7, "--id", "store", "--model", "naive", "--compare", "old.csv")[1]
        assert out.splitlines()[1].startswith("old,0")
