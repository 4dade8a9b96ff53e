"""`upper_bound`: stated, a column, or found in the data."""

import numpy as np
import pandas as pd
import pytest
from helpers import LEVELS, daily, forecast, forecaster, stores, wave

import longcast as lc

NOISE = np.random.default_rng(0).normal(0, 1, 200)


def test_a_number_and_its_flag(cli):
    daily(wave(100)).to_csv("table.csv", index=False)
    cli("forecast", "table.csv", "--horizon", 7, "--model", "linear", "--upper-bound", 10.5, "--out", "out.csv")
    assert pd.read_csv("out.csv")[LEVELS].max().tolist() == [10.5] * 3


@pytest.mark.parametrize("model", ["seasonal-naive", "linear", "patchtst"])
def test_a_static_column_even_for_a_model_without_inputs(model):
    table = stores(A=wave(100), B=wave(100), C=wave(100)).assign(room=np.repeat([9.7, 10.1, 612.3], 100))
    rows = forecast(model, table, id="store", static="room", upper_bound="room", steps=1)
    highest = rows.groupby("store")["q0.9"].max()
    assert highest[:2].tolist() == [9.7, 10.1]
    assert highest.C > 10.1


def test_a_known_column_that_changes_only_ahead(tmp_path):
    table = daily(wave(107), room=[600.0] * 100 + [600, 5, 600, np.nan, 3.25, 600, 600])
    forecaster("linear", known="room", upper_bound="Room").fit(table[:100]).save(tmp_path / "model")
    median = lc.load(tmp_path / "model").predict(table[:100], table[100:]).median.ravel()
    assert median[[1, 4]].tolist() == [5, 3.25]
    assert np.delete(median, [1, 4]).min() > 8


@pytest.mark.parametrize(("top", "bounded"), [(0.995, True), (1.01, False)])
def test_percentages_that_never_passed_100_stay_below_it(tmp_path, top, bounded):
    share = np.append(np.linspace(0.3, 0.9, 99) + 0.02 * NOISE[:99], top)
    table = daily([f"{value:.1%}" for value in share])
    table.to_csv(tmp_path / "table.csv", index=False)
    for given in (table, tmp_path / "table.csv", lc.read(tmp_path / "table.csv")):
        assert (forecast("naive", given)["q0.9"].max() == 1) == bounded
    assert forecast("naive", table, upper_bound=None)["q0.9"].max() > 1


def test_each_series_keeps_the_ceiling_that_it_sits_on_until_it_passes_it(tmp_path):
    demand = 590 + 30 * NOISE
    table = stores(full=np.minimum(demand, 600), fuller=np.minimum(demand, 580), free=demand)
    forecaster("naive", id="store").fit(table).save(tmp_path / "model")
    fitted = lc.load(tmp_path / "model")
    highest = fitted.predict(table).to_pandas().groupby("store")["q0.9"].max()
    assert (highest.full, highest.fuller) == (600, 580)
    assert highest.free > 620
    enlarged = table.assign(y=table.y.mask(table.date == table.date.max(), 700))
    assert (fitted.predict(enlarged).median == 700).all()


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).poisson(0.1, 200),
        np.random.default_rng(0).poisson(30, 200),
        wave(200, noise=0).round(6),
        np.append(np.arange(40).repeat(3), [40] * 80),  # a rate that is raised in steps
    ],
)
def test_other_ties_are_no_ceiling(values):
    assert not forecaster("naive").fit(daily(values)).fitted.output.ceiling.varies


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"upper_bound": "room"}, "name it as known or static"), ({"upper_bound": 1, "lower_bound": 2}, "is above")],
)
def test_a_wrong_bound_is_named(settings, message):
    with pytest.raises(lc.LongcastError, match=message):
        forecaster(**settings)
