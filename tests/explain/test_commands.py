"""What the command line tells its user: the help, and the lines that it ends with."""

import html
import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from helpers import forecaster, stores, wave

from longcast.cli.commands import app
from longcast.cli.help import EXAMPLES
from longcast.report.wording import brief

ROLES = ["--horizon", 7, "--id", "store", "--target", "y"]


@pytest.fixture
def table(cli):
    price = np.random.default_rng(0).choice([4.0, 5, 6], 2 * 150)
    table = stores(a=wave(150), b=wave(150, seed=1)).assign(price=price)
    table["y"] = (1e6 * (table.y - table.price)).mask(table.date > "2024-05-22")
    table.to_csv("sales.csv", index=False)
    return table


def test_help_starts_with_an_example_and_the_flags_that_most_people_need(cli):
    text = cli("forecast", "--help")[1]
    places = [text.index(part) for part in ("longcast forecast sales.csv", "most people need", "--plot", "--lookback")]
    assert places == sorted(places)
    assert "list[" not in text


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_is_a_command_that_parses(name):
    typer.main.get_command(app).commands[name].make_context(name, shlex.split(EXAMPLES[name]))
    assert len(f" longcast {name} {EXAMPLES[name]} ") <= 80


def test_a_forecast_ends_with_what_it_wrote_and_the_page_s_own_total(cli, table):
    flags = [*ROLES, "--model", "seasonal-naive", "--out", "next.csv", "--report", "next.html"]
    total = forecaster("seasonal-naive", id="store").forecast(table).total(by=[]).iloc[0]
    likely = f"{brief(total['q0.1'])} to {brief(total['q0.9'])}"
    assert cli("forecast", "sales.csv", *flags)[2].splitlines()[-3:] == [
        "Wrote the table to next.csv and the report to next.html.",
        "Forecast of y, 23 to 29 May 2024",
        f"  y: {brief(total.forecast)} in all, likely {likely} (8 times in 10).",
    ]
    assert f"Likely {likely}" in Path("next.html").read_text("utf-8")
    assert "on average" in cli("forecast", "sales.csv", *flags[:-2], "--no-adds-up")[2].splitlines()[-1]
    assert cli("forecast", "sales.csv", *flags[:-2], "--quiet")[2] == ""


def test_a_backtest_ends_with_its_error_and_its_report_has_every_model(cli, table):
    flags = [*ROLES, "--model", "naive", "--model", "linear", "--report", "past.html"]
    _, out, err = cli("backtest", "sales.csv", *flags)
    wape = pd.read_csv(io.StringIO(out)).set_index("model")["wape"]
    assert err.endswith(
        f"of linear was {wape['linear']:.0%}, and that of seasonal naive {wape['seasonal naive']:.0%}.\n"
    )
    assert {"naive", "linear", "Simple rule"} <= set(re.findall("<th>(.*?)</th>", Path("past.html").read_text("utf-8")))


def test_a_reference_is_a_flag_and_a_setting(cli, table):
    forecaster("linear", id="store", known="price").fit(table).save("model.longcast")
    Path("why.toml").write_text("reference = { Price = 4 }")
    for flags in (["--reference", "price=4"], ["--config", "why.toml"]):
        _, out, err = cli("explain", "model.longcast", "sales.csv", "--show", "effects", *flags)
        effects = pd.read_csv(io.StringIO(out))
        assert effects.effect.to_numpy() == pytest.approx(-1e6 * (effects.value - 4), abs=4e5)
        assert "price of 6, against 4, takes off" in err.splitlines()[-1]
    assert cli("predict", "model.longcast", "sales.csv", "--reference", "price=4", "--report", "next.html")[0] == 0
    assert "price of 6, against 4," in html.unescape(Path("next.html").read_text("utf-8"))


@pytest.mark.parametrize(("reference", "message"), [("prize=4", "Did you mean 'price'"), ("4", "such as price=5")])
def test_a_wrong_reference_is_refused_before_training(cli, table, reference, message):
    code, _, err = cli("forecast", "sales.csv", *ROLES, "--known", "price", "--reference", reference)
    assert (code, message in err, "Fitting" in err) == (2, True, False)
