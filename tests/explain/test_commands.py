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

import longcast as lc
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


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sales.csv --pretrained", {"pretrained": True}),
        ("--pretrained sales.csv", {"pretrained": True}),
        ("--pretrained --no-cross-learning sales.csv", {"pretrained": True, "cross_learning": False}),
        (
            "--pretrained chronos-3 sales.csv --pretrained-budget 4",
            {"pretrained": ["chronos-3"], "pretrained_budget": 4},
        ),
        ("sales.csv --pretrained --pretrained acme/model", {"pretrained": ["chronos-2", "acme/model"]}),
        ("sales.csv --pretrained --weights acme/model", {"pretrained": "acme/model"}),
        ("sales.csv --config on.toml", {"pretrained": True}),
        ("sales.csv --config on.toml --no-pretrained", {"pretrained": False}),
        ("sales.csv --model tft --no-pretrained", {"name": "tft"}),
        (
            "sales.csv --model chronos-3 --weights acme/model --revision v2 --group-by-static",
            {"name": "chronos-3", "weights": "acme/model", "revision": "v2", "group_by_static": True},
        ),
    ],
)
def test_flags_reach_the_pretrained_models(cli, table, monkeypatch, line, expected):
    def refuse(model, **_):
        real(model, horizon=7)  # which checks the settings, and downloads nothing
        asked.append(model)
        raise lc.LongcastError("That is enough.")

    asked, real = [], lc.Forecaster
    Path("on.toml").write_text("pretrained = true")
    monkeypatch.setattr(lc, "Forecaster", refuse)
    assert cli("forecast", *ROLES, *line.split())[2].endswith("That is enough.\n")
    assert asked == [{"name": "auto"} | expected]


def test_fine_tuning_takes_a_time_limit(cli, table, monkeypatch):
    forecaster("linear", id="store").fit(table).save("model.longcast")
    given = {}
    monkeypatch.setattr(lc.Forecaster, "finetune", lambda self, *_, **settings: given.update(settings) or self)
    assert cli("finetune", "model.longcast", "sales.csv", "--time-limit", 3, "--out", "tuned.longcast")[0] == 0
    assert given == {"time_limit": 3}
