"""No series vanishes or stops the others, and an empty cell ahead is no reason to refuse."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc


@pytest.mark.parametrize("model", ["seasonal-naive", "linear", "timer-xl"])
def test_a_series_or_a_target_without_values_is_left_out(model):
    table = stores(A=wave(120), B=np.full(120, np.nan), C=wave(120, seed=1))
    table["z"] = table.y.where(table.store != "C") + 5
    fitted = forecaster(model, id="store", target=["y", "z"], steps=2).fit(table)
    for verb in (fitted.predict, lambda rows: fitted.backtest(rows, 2, in_sample=True)):
        with pytest.warns(lc.LongcastWarning, match="'y' of series store='B', because it has no values") as caught:
            result = verb(table)
        rows = result.to_pandas()
        assert len(caught) == 1
        assert result.left_out[["store", "target"]].sum(axis=1).tolist() == ["By", "Bz", "Cz"]
        assert set(rows.store + rows.target) == {"Ay", "Az", "Cy"}
        assert rows.forecast.between(7, 18).all()
    assert np.isfinite(result.metrics["mase"])
    with pytest.raises(lc.LongcastError, match="nothing to forecast"):
        fitted.predict(table[table.store == "B"])


def test_an_empty_input_ahead_is_masked_but_an_absent_row_or_column_is_refused():
    price = np.random.default_rng(0).uniform(4, 6, 207)
    table = daily(wave(207) - 2 * (price - 5), price=price)
    history, future = table[:200], table[200:].drop(columns="y")
    fitted = forecaster("linear", known="price").fit(history)
    holed = future.assign(price=future.price.where(future.index != 203))
    with pytest.warns(lc.LongcastWarning, match="empty at some steps ahead.*'price'") as caught:
        masked = fitted.predict(history, holed).median.ravel()
    assert len(caught) == 1
    assert masked == pytest.approx(wave(207, noise=0)[200:] - 2 * (holed.price.fillna(5) - 5), abs=0.5)
    with pytest.raises(lc.LongcastError, match="'price' has no value for the series at 2024-07-22"):
        fitted.predict(history, future.drop(203))
    with pytest.raises(lc.LongcastError, match=r"In the future table.*'price'"):
        fitted.predict(history, future[["date"]])


def test_a_future_of_ids_and_times_alone_is_taken():
    table = stores(A=wave(60), B=wave(60, seed=1))
    fitted = forecaster("seasonal-naive", id="store").fit(table)
    assert_frame_equal(fitted.predict(table, fitted.future(table)).to_pandas(), fitted.predict(table).to_pandas())


class TestNewSeries:
    sizes = {"a1": 90, "a2": 100, "a3": 112, "a4": 105, "b1": 900, "b2": 1000, "b3": 1150}  # noqa: RUF012
    table = stores(**{name: size / 10 * wave(140, seed=size) for name, size in sizes.items()})
    table["kind"] = table.store.str[0]

    @pytest.fixture
    def fitted(self):
        return forecaster("linear", id="store", static="kind").fit(self.table)

    def rows(self, store, kind, start="2024-05-20"):
        return daily(np.full(7, np.nan), start, store=store, kind=kind)

    @pytest.mark.parametrize("closing", [False, True])
    def test_it_is_forecast_from_its_likes_and_no_other_series_changes(self, fitted, closing):
        new = pd.concat([self.rows("a9", "a"), self.rows("b9", "b", "2024-05-23"), self.rows("c9", "c")])
        with pytest.warns(lc.LongcastWarning, match="no forecast for 'y' of series store='c9'"):
            result = fitted.predict(pd.concat([self.table, new])) if closing else fitted.predict(self.table, new)
        rows = result.to_pandas()
        small, large = (rows[rows.store == name] for name in ("a9", "b9"))
        assert result.left_out.store.tolist() == ["c9"]
        assert small.forecast.tolist() == pytest.approx(10.2 * wave(147, noise=0)[140:], rel=0.04)
        assert large.forecast.tolist() == pytest.approx(100 * wave(150, noise=0)[143:], rel=0.04)
        assert large.date.tolist() == list(pd.date_range("2024-05-23", periods=7))
        # It could turn out as small or as large as any of its likes.
        assert (small["q0.1"] < 0.9 * small.forecast).all()
        assert (small["q0.9"] / small.forecast).between(1.1, 1.4).all()
        others = rows[rows.store.isin(self.sizes)].reset_index(drop=True)
        assert_frame_equal(others, fitted.predict(self.table).to_pandas(), check_dtype=False)

    def test_without_static_inputs_it_is_named(self):
        fitted = forecaster("naive", id="store").fit(self.table)
        for predict in (partial(fitted.predict, self.table), fitted.stream(self.table).predict):
            with pytest.warns(lc.LongcastWarning, match="store='a9', because it has no history"):
                assert predict(self.rows("a9", "a")).left_out.store.tolist() == ["a9"]


def test_a_stream_starts_without_a_series_that_has_no_values():
    table = stores(A=wave(60), B=np.full(60, np.nan))
    with pytest.warns(lc.LongcastWarning, match="store='B'"):
        assert list(forecaster("naive", id="store").fit(table).stream(table).labels) == ["A"]


def test_a_few_numbers_among_letters_are_codes():
    code = np.where(np.arange(207) % 11 == 5, "a", np.where(np.arange(207) % 29 == 1, "b", "0"))
    table = daily(wave(207) + 5 * (code == "a") - 3 * (code == "b"), code=code)
    result = forecaster("linear", known="code").forecast(table[:200], table[200:])
    assert result.median.ravel() == pytest.approx(table.y[200:], abs=0.7)


def test_an_input_far_outside_training_is_named():
    table = daily(wave(207), price=np.random.default_rng(0).uniform(4.5, 5.5, 207))
    fitted = forecaster("linear", known="price").fit(table[:200])
    with warnings.catch_warnings(action="error"):
        fitted.predict(table[:200], table[200:].assign(price=6))
    with pytest.warns(lc.LongcastWarning, match=r"'price' reaches 500, far outside the 4\.5"):
        fitted.predict(table[:200], table[200:].assign(price=500))
