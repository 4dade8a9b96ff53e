"""One date for a table: late series are bridged, ended ones are left out, and a gap is skipped."""

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc

LAST = pd.Timestamp("2024-04-29")
DAY = pd.Timedelta(days=1)


def walk(length, seed=0):
    return 100 + np.random.default_rng(seed).normal(size=length).cumsum()


def shops():
    """Three end on `LAST`, one is three days late, and one closed two months before."""
    return stores(A=walk(120), B=walk(120, 1), C=walk(120, 2), late=walk(117, 3), dead=walk(60, 4))


def first_days(forecast):
    return ((forecast.to_pandas().groupby("store").date.min() - LAST) // DAY).to_dict()


@pytest.mark.filterwarnings("ignore:There is no forecast")
class TestOneDate:
    @pytest.mark.parametrize("model", ["naive", "linear"])
    def test_a_late_series_is_bridged_and_an_ended_one_is_left_out(self, model):
        fitted = forecaster(model, id="store").fit(shops())
        with pytest.warns(lc.LongcastWarning, match="store='dead', because it ended"):
            result = fitted.predict(shops())
        rows = result.to_pandas()
        assert first_days(result) == {"A": 1, "B": 1, "C": 1, "late": 1}
        assert set(rows.cutoff) == {LAST}
        assert result.left_out.store.tolist() == ["dead"]
        own = fitted.predict(shops(), horizon=10, as_of="own").to_pandas().query("store == 'late'")
        assert rows.query("store == 'late'")[LEVELS].to_numpy() == pytest.approx(own[LEVELS].to_numpy()[3:])

    def test_own_keeps_each_end_and_so_do_series_that_share_no_date(self):
        own = forecaster("naive", id="store", as_of="own").forecast(shops())
        assert first_days(own) == {"A": 1, "B": 1, "C": 1, "late": -2, "dead": -59}
        scattered = stores(A=walk(120), B=walk(117), C=walk(60))
        assert first_days(forecaster("naive", id="store").forecast(scattered)) == {"A": 1, "B": -2, "C": -59}

    def test_many_ended_series_do_not_hide_the_date_of_the_others(self):
        lengths = [120] * 4 + [118] * 2 + [90, 80, 70, 60]
        table = stores(**{f"s{number}": walk(length) for number, length in enumerate(lengths)})
        assert list(first_days(forecaster("naive", id="store").forecast(table)).values()) == [1] * 6

    def test_a_series_that_is_ahead_of_the_others_gets_their_steps(self):
        table = stores(A=walk(120), B=walk(120), early=np.arange(121.0))
        result = forecaster("naive", id="store").forecast(table)
        assert set(first_days(result).values()) == {1}
        assert result.to_pandas().query("store == 'early'").forecast.tolist() == [119] * 7

    def test_a_stated_date_reads_nothing_later(self):
        table = shops().assign(visits=lambda rows: rows.y.shift(-1))
        later = table.date > "2024-04-01"
        poisoned = table.assign(y=table.y.mask(later, 1e9), visits=table.visits.mask(later, 1e9))
        settings = {"id": "store", "observed": "visits"}
        stated = forecaster("linear", as_of="2024-04-01 10:00", **settings).forecast(poisoned).to_pandas()
        fitted = forecaster("linear", **settings).fit(table[~later])
        assert_frame_equal(stated, fitted.predict(table[~later]).to_pandas())
        assert_frame_equal(stated, fitted.predict(poisoned, as_of=pd.Timestamp("2024-04-01")).to_pandas())

    @pytest.mark.parametrize("time", ["2023-06-01", "2025-06-01"])
    def test_a_date_outside_the_data_is_named(self, time):
        with pytest.raises(lc.LongcastError, match=f"as_of='{time}'.*2024-01-01 to 2024-04-29"):
            forecaster("naive", id="store", as_of=time).fit(shops())

    @pytest.mark.parametrize(("freq", "as_of", "cutoff"), [
        ("ME", "2024-03-15", "2024-02-29"), ("MS", "2024-03-15", "2024-03-01"), ("B", "2024-03-17", "2024-03-15"),
        ("SMS", "2024-03-14 23:00", "2024-03-01"), ("W-FRI", "2024-03-14", "2024-03-08"),
    ])  # fmt: skip
    def test_a_date_between_steps_is_the_step_before(self, freq, as_of, cutoff):
        table = pd.DataFrame({"date": pd.date_range("2021", "2025", freq=freq), "y": 1.0})
        assert set(forecaster("naive", as_of=as_of).forecast(table).to_pandas().cutoff) == {pd.Timestamp(cutoff)}


@pytest.mark.filterwarnings("ignore:There is no forecast")
class TestTheFutureTableDecides:
    table = shops().assign(region="north", price=lambda rows: rows.date.dt.day % 5)

    @pytest.fixture(scope="class")
    @classmethod
    def fitted(cls):
        return forecaster("linear", id=["region", "store"], known="price").fit(cls.table)

    def rows(self, start, **ids):
        return pd.DataFrame(
            {"date": pd.date_range(LAST + start * DAY, periods=7), "price": 1, "region": "north", **ids}
        )

    def test_it_may_have_fewer_ids(self, fitted):
        by_region = fitted.predict(self.table, self.rows(1))
        assert first_days(by_region) == {"A": 1, "B": 1, "C": 1, "late": 1}
        by_store = fitted.predict(self.table, fitted.future(self.table).assign(price=1))
        assert_frame_equal(by_region.to_pandas(), by_store.to_pandas())

    def test_it_may_name_later_steps(self, fitted):
        assert set(first_days(fitted.predict(self.table, self.rows(5))).values()) == {5}

    def test_it_may_name_an_ended_series_or_a_series_own_steps(self, fitted):
        starts = {"A": 1, "B": 1, "C": 1, "dead": 1, "late": -2}
        future = pd.concat([self.rows(start, store=name) for name, start in starts.items()])
        assert first_days(fitted.predict(self.table, future)) == starts

    def test_a_late_series_that_it_lacks_stops_nothing(self, fitted):
        future = pd.concat([self.rows(1, store=name) for name in "ABC"])
        assert sorted(fitted.predict(self.table, future).left_out.store) == ["dead", "late"]

    def test_it_may_name_a_static_column_in_place_of_the_ids(self):
        random, regions = np.random.default_rng(0), {"A": "north", "B": "south", "C": "north"}
        heat = {region: random.normal(size=207) for region in ("south", "north")}
        weather = stores(**heat).rename(columns={"store": "region", "y": "heat"})
        table = stores(**{store: 10 + 3 * heat[region][:200] for store, region in regions.items()})
        table["region"] = table.store.map(regions)
        model = forecaster("linear", id="store", static="region", known="heat")
        expected = [10 + 3 * heat[region][200:] for region in regions.values()]
        assert model.forecast(table, weather).median[..., 0] == pytest.approx(np.array(expected), abs=0.3)
        with pytest.raises(lc.LongcastError, match="'heat' has no value for series store='B'"):
            model.predict(table, weather[weather.region == "north"])

    def test_it_may_hold_an_input_that_the_history_lacks(self):
        weather = daily(np.random.default_rng(0).normal(size=207)).rename(columns={"y": "heat"})
        table = stores(A=wave(200) + 3 * weather.heat[:200], B=wave(200, 1) + 3 * weather.heat[:200])
        result = forecaster("linear", id="store", known="heat").forecast(table, weather)
        assert result.median[0, :, 0] == pytest.approx(wave(207, noise=0)[200:] + 3 * weather.heat[200:], abs=0.4)


class TestGap:
    def test_only_the_steps_wanted_are_returned_and_scored(self, tmp_path):
        table = daily(np.arange(120.0))
        forecaster("naive", gap=14, horizon=3).fit(table).save(tmp_path / "model")
        fitted = lc.load(tmp_path / "model")
        rows = fitted.predict(table).to_pandas()
        assert ((rows.date - rows.cutoff) // DAY).tolist() == [15, 16, 17]
        assert fitted.future(table).date.equals(rows.date)
        backtest = fitted.backtest(table, 4)
        assert backtest.by_step().set_index("step").mae.to_dict() == {15: 15, 16: 16, 17: 17}
        assert (backtest.metrics["points"], backtest.metrics["missing"], len(backtest.to_pandas())) == (12, 0, 12)
        assert backtest.baseline["mae"] == 21
        assert backtest.to_pandas().date.max() == LAST

    def test_the_steps_wanted_set_the_calibration(self):
        # The errors of naive grow with the lead here, and its own intervals only with the lead's root.
        table = daily(np.arange(3000) + np.random.default_rng(0).normal(0, 1, 3000))
        backtest = forecaster("naive", gap=20, horizon=2).backtest(table, 150)
        assert 0.45 < backtest.metrics["coverage"] < 0.95

    def test_a_gap_past_the_known_inputs_names_the_time(self):
        table = daily(wave(127), price=np.arange(127) % 5)
        with pytest.raises(lc.LongcastError, match="'price' has no value for the series at 2024-05-14"):
            forecaster("linear", gap=14, known="price").forecast(table[:120], table[120:])

    def test_it_explains_the_steps_wanted_and_is_not_exported(self, tmp_path):
        table = daily(wave(130) + np.arange(130) % 5, price=np.arange(130) % 5)
        fitted = forecaster("linear", gap=3, known="price").fit(table[:120])
        assert fitted.explain(table[:120], table[120:]).effects.date.tolist() == table.date[123:].tolist()
        with pytest.raises(lc.LongcastError, match="gap=0 and horizon=10"):
            fitted.export(tmp_path / "model.onnx")

    @pytest.mark.parametrize(("model", "lookback"), [("linear", 14), ("timer-xl-zero", 200)])
    def test_observed_inputs_that_are_fresher_than_the_target_are_used(self, model, lookback):
        lead = np.random.default_rng(0).normal(size=606)
        table = daily(50 + 5 * lead[:-6], visits=lead[6:])  # the target follows them by six steps
        fitted = forecaster(model, horizon=4, gap=4, observed="visits", lookback=lookback).fit(table[:560])
        late = table[:564].assign(y=table.y[:560])
        assert fitted.predict(late).to_pandas().forecast.to_numpy() == pytest.approx(table.y[564:568], abs=1.5)
        plain = forecaster(model, horizon=4, observed="visits", lookback=lookback)
        assert plain.backtest(table, 8, delay=4).metrics["mae"] < 1.2  # and 2 without them


def test_a_late_target_is_scored_from_its_last_reading():
    backtest = forecaster("naive", horizon=2).backtest(daily(np.arange(120.0)), 3, delay=4)
    assert backtest.by_step().mae.tolist() == [5, 6]
