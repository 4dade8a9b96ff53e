"""Roles, kinds of table, and the messages for bad ones."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import daily, forecast, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = stores(A=wave(60), B=wave(60, level=20))
    return table.assign(price=rng.normal(size=120), sky=rng.choice(["sun", "rain"], 120), size=[1] * 60 + [2] * 60)


@pytest.mark.parametrize("kind", ["polars", "lazy", "arrow", "indexed", "categorical", "csv", "parquet"])
def test_every_kind_of_table_gives_the_same_forecast(table, kind, tmp_path):
    table.to_csv(tmp_path / "t.csv", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    other = {
        "polars": pl.from_pandas(table),
        "lazy": pl.from_pandas(table).lazy(),
        "arrow": pa.Table.from_pandas(table),
        "indexed": table.set_index(["store", "date"]),
        "categorical": table.astype({"store": "category", "sky": "category"}),
        "csv": tmp_path / "t.csv",
        "parquet": str(tmp_path / "t.parquet"),
    }[kind]
    roles = {"id": "store", "observed": ["price", "sky"], "static": "size"}
    expected, result = forecast("timer-xl", table, **roles), forecast("timer-xl", other, **roles)
    assert_frame_equal(result, expected, check_dtype=False, check_categorical=False)


def test_polars_out(table):
    result = forecaster("naive", id="store").fit(table).predict(table)
    assert result.to_polars()["forecast"].to_list() == [table.y[59]] * 7 + [table.y[119]] * 7


def test_time_and_target_are_found_where_only_one_fits():
    result = lc.Forecaster("naive", horizon=1).fit(daily([1.0, 2.0], note="x")).predict(daily([5.0, 6.0])).to_pandas()
    assert (result.target[0], result.forecast[0]) == ("y", 6)


def test_several_id_columns_keep_their_types():
    table = pd.concat(daily([float(store + item)] * 9, store=store, item=item) for store in (20, 3) for item in (2, 1))
    result = forecast("naive", table, id=["store", "item"], horizon=1)
    assert result[["store", "item", "forecast"]].to_numpy().tolist() == [[3, 1, 4], [3, 2, 5], [20, 1, 21], [20, 2, 22]]


class TestOrigin:
    table = daily([1, 2, 3, 4, 5, 6, 7, 8, np.nan, np.nan], price=np.arange(10.0) % 3)

    def test_without_future_closing_rows_supply_the_known_inputs(self):
        fitted = forecaster("linear", horizon=2, known="price").fit(self.table)
        closing = fitted.predict(self.table).to_pandas()
        assert (closing.cutoff == "2024-01-08").all()
        assert_frame_equal(closing, fitted.predict(self.table[:8], future=self.table[["date", "price"]]).to_pandas())

    def test_with_future_the_origin_is_the_last_row(self):
        fitted = forecaster("linear", horizon=2, known="price").fit(self.table)
        result = fitted.predict(self.table, future=daily([0, 0], "2024-01-11", price=1.0)).to_pandas()
        assert (result.cutoff == "2024-01-10").all()

    def test_future_ids_match_whatever_their_type(self):
        table = self.table[:8].assign(store=7)
        fitted = forecaster("linear", horizon=2, id="store", known="price").fit(table)
        numbers, text = (fitted.predict(table, self.table.assign(store=store)).to_pandas() for store in (7.0, "7"))
        assert_frame_equal(numbers, text)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (None, {"target": "yy"}, r"no column 'yy'\. Did you mean 'y'"),
        (None, {"target": None}, r"target column could be any of 'y', 'price'.*target="),
        (None, {"known": "y"}, "'y' is named as target and again as known"),
        (None, {"static": "price"}, "'price' changes in series store='A'.*known or observed"),
        (None, {"categorical": "size"}, "'size' is categorical but not an input"),
        (None, {"weight": "price"}, "'price' holds -0.13.* for series store='A' at 2024-01-02"),
        (None, {"id": None}, "several rows for the series at 2024-01-01.*id="),
        (None, {"horizon": 0}, "horizon=0 is not valid"),
        (None, {"horizon": 10**9}, "less than or equal to 10000"),
        (None, {"lookback": 10**9}, "less than or equal to 100000"),
        (None, {"quantiles": [10, 90]}, "between 0 and 1"),
        (lambda t: t.assign(y=t.y.astype(object).mask(t.index == 9, "closed")), {}, "'y'.*'closed'"),
        (lambda t: t.assign(price=t.price.astype(object).mask(t.index == 9, "free")), {"known": "price"}, "'free'"),
        (lambda t: t.assign(y=np.nan), {}, "'y' has no values"),
        (lambda t: t.assign(store=t.store.mask(t.index == 4)), {}, "'store' is empty in row 5"),
        (lambda t: t.assign(made=t.date), {"time": "date", "known": "made"}, "'made' holds times"),
        (lambda t: t.rename(columns={"store": "target"}), {"id": "target"}, "Rename your id column"),
        (lambda t: t[:0], {}, "no rows"),
    ],
)
def test_bad_input_is_named(table, change, settings, message):
    with pytest.raises(lc.LongcastError, match=message):
        forecast("linear", change(table) if change else table, **{"id": "store"} | settings)


def test_missing_future_inputs_are_refused_before_training(table, monkeypatch):
    monkeypatch.setattr("longcast.training.loop.Trainer.run", lambda *_: pytest.fail("training started"))
    with pytest.raises(lc.LongcastError, match=r"'price' has no value for series store='A' at 2024-03-01.*future="):
        forecaster(id="store", known="price").forecast(table)


def test_an_input_that_never_varied_is_reported_and_has_no_effect():
    table = daily(wave(), promo=0)
    with pytest.warns(lc.LongcastWarning, match="never vary.*'promo'"):
        fitted = forecaster(known="promo").fit(table)
    off, on = (fitted.predict(table, fitted.future(table).assign(promo=flag)).to_pandas() for flag in (0, 1))
    assert_frame_equal(off, on)


def test_missing_codes_are_masked():
    assert forecast("naive", daily([1.0, 2.0, -200.0]), horizon=1, missing=-200).forecast[0] == 2


@pytest.mark.parametrize("other", ["north", "North.", "Ｎｏｒｔｈ", "North "])
def test_ids_that_look_alike_are_named_and_kept_apart(other):
    with pytest.warns(lc.LongcastWarning, match="'store' holds both 'North' and .*spell them alike"):
        assert forecast("naive", stores(North=wave(), **{other: wave()}), id="store").store.nunique() == 2
