"""A saved model that forecasts every night says when its table is no longer like the one that it learnt from."""

import warnings

import numpy as np
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc

TABLE = stores(A=wave(), B=wave(seed=1, level=500), C=wave(seed=2, level=40))


@pytest.mark.filterwarnings("always::longcast.LongcastWarning")
@pytest.mark.parametrize(("factor", "changed"), [(1000, "ABC"), (0.001, "ABC"), (3.6, "ABC"), (100, "B")])
def test_a_change_of_units_is_named(cli, factor, changed):
    forecaster("seasonal-naive", id="store").fit(TABLE).save("model")
    TABLE.assign(y=TABLE.y * np.where(TABLE.store.isin([*changed]), factor, 1)).to_csv("tonight.csv", index=False)
    status, _, errors = cli("predict", "model", "tonight.csv")
    assert status == 0
    assert (
        f"unlike the one that the model was fitted on: the latest values of 'y' for series store='{changed[0]}'"
        in errors
    )


def test_among_many_items_one_may_take_off_but_not_a_tenth_of_them():
    table = stores(**{f"{item:03}": wave(40, seed=item) for item in range(100)})
    fitted = forecaster("naive", id="store").fit(table)
    with warnings.catch_warnings(action="error"):
        fitted.predict(table.assign(y=table.y * np.where(table.store < "001", 30, 1)))
    with pytest.warns(lc.LongcastWarning, match="and 9 more series"):
        fitted.predict(table.assign(y=table.y * np.where(table.store < "010", 30, 1)))


def test_seasons_growth_sparse_sales_and_new_series_are_no_change():
    days = np.arange(1000)
    tables = [
        daily(wave(1000) * np.exp(2 * np.sin(2 * np.pi * days / 365))),
        daily(wave(1000) * (1 + days / 1000)),
        daily(np.random.default_rng(0).poisson(0.3, 1000)),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*is unlike", lc.LongcastWarning)
        for table in tables:
            fitted = forecaster("naive").fit(table[:600])
            assert all(len(fitted.predict(table[:end]).values) for end in range(600, 1000, 50))
        forecaster("naive", id="store").fit(TABLE).predict(stores(D=wave(level=1e6)))
