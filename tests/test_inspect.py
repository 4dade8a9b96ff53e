import numpy as np
import pandas as pd
import pytest
from helpers import daily, wave

import longcast as lc


def test_a_sales_table():
    rng = np.random.default_rng(0)
    table = pd.concat(
        daily(wave(60), region="north" if store < 3 else "south", store=store, item=item, area=store * 9.5)
        for store in range(1, 5)
        for item in ("tea", "jam")
    ).rename(columns={"y": "sales"})
    table = table.assign(visits=rng.integers(0, 99, 480), plan=rng.random(480), unit="kg")
    table.loc[table.date > "2024-02-22", ["sales", "visits"]] = np.nan
    found = lc.inspect(table[table.date != "2024-01-10"])
    assert found.columns.groupby("role").column.agg(list).to_dict() == {
        "time": ["date"],
        "target": ["sales"],
        "id": ["store", "item"],
        "static": ["region", "area"],
        "observed": ["visits"],
        "known": ["plan"],
        "unused": ["unit"],
    }
    assert (found.rows, found.series, found.gaps, found.seasons, found.frequency) == (472, 8, 8, (7,), "steps of 1 day")
    assert (found.first, found.last) == (pd.Timestamp("2024-01-01"), pd.Timestamp("2024-02-29"))
    assert "--horizon 7 --time date --target sales --id store --id item" in found.command


@pytest.mark.parametrize("code", [-200, -1, 9999, -999.9])
def test_a_code_for_missing_is_pointed_out(code):
    found = lc.inspect(daily(np.where(np.arange(240) % 40 == 3, code, wave())))
    assert found.codes == {"y": code}
    assert f"--missing {code}" in found.command
    assert f"{code} in 'y' may mean missing" in repr(found)


def test_real_extremes_are_not_codes():
    rng = np.random.default_rng(0)
    table = daily(
        rng.lognormal(0, 2, 500), idle=rng.integers(50, 60, 500) * (rng.random(500) < 0.7), t=rng.integers(-5, 20, 500)
    )
    assert lc.inspect(table).codes == {}


def test_transactions_get_the_problem_and_a_command_that_solves_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"day": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 30, 400), "D"), "qty": rng.integers(1, 9, 400)}
    )
    found = lc.inspect(table.assign(shop=rng.choice(["a", "b"], 400)))
    assert "several rows" in found.problem
    assert "--target qty --id shop --freq D --aggregate sum" in found.command


def test_a_table_with_no_time_still_lists_its_columns():
    found = lc.inspect(pd.DataFrame({"a": [1.5, 2.5], "b": ["x", "y"]}))
    assert "looks like the time column" in found.problem
    assert list(found.columns.type) == ["number", "text"]
