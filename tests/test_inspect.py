import shlex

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


def run(table, command):
    """The forecast that a command asks for."""
    words, settings = shlex.split(command)[3:-2], {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        settings[flag[2:]] = [settings[flag[2:]], value] if flag[2:] in settings else value
    return lc.Forecaster("linear", **settings).forecast(table).to_pandas()


def test_the_command_names_the_inputs_that_can_be_used():
    rng = np.random.default_rng(0)
    table = daily(wave(99), promo=rng.integers(0, 2, 99), visits=rng.random(99), remark=[f"n{n}" for n in range(99)])
    ahead = table.assign(y=table.y[:95], visits=table.visits[:95], remark=table.remark[:95])
    assert "--horizon 4 --time date --target y --known promo --observed visits --out" in lc.inspect(ahead).command
    assert len(run(ahead, lc.inspect(ahead).command)) == 4
    assert "To use 'promo', add --known, and --future" in repr(found := lc.inspect(table))
    assert len(run(table, found.command)) == 7


@pytest.mark.parametrize(
    ("minutes", "remedy"),
    [
        (60 * np.arange(200) + np.random.default_rng(0).random(200), "--freq h --aggregate mean"),
        (np.random.default_rng(0).integers(2, 20, 60).cumsum() * 1440, "--freq irregular"),
        (np.repeat([day * 1440 for day in range(140) if day % 7 < 3], 3), "--freq W --aggregate sum"),
    ],
)
def test_no_remedy_invents_zeros(minutes, remedy):
    table = pd.DataFrame({"t": pd.Timestamp("2024") + pd.to_timedelta(minutes, "min"), "y": wave(len(minutes))})
    found = lc.inspect(table)
    assert remedy in found.command
    assert (run(table, found.command).forecast > 5).all()


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"a": [1.5, 2.5], "b": [[1], [2]], "c": [{"k": 1}, {"k": 2}]}),
        pd.DataFrame({"date": ["2024-01-01", "2024-01-02", "2024-02-30"], "y": [1, 2, 3]}),
        daily(wave(20).astype(str)).assign(y=lambda table: table.y.mask(table.index == 3, "oops")),
        daily([1.0, np.nan, np.nan]),
    ],
)
def test_no_command_is_printed_that_would_fail(table):
    found = lc.inspect(table)
    assert found.problem
    assert found.command == ""
    assert "longcast forecast" not in repr(found)
