"""No series vanishes or stops the others, and an empty cell ahead is no reason to refuse."""

import numpy as np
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
