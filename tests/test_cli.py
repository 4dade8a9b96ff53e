import io
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc

ROLES = ["--horizon", 7, "--target", "y", "--id", "store"]


@pytest.fixture
def table(tmp_path):
    table = stores(A=wave(67), B=wave(67, level=20)).assign(price=np.random.default_rng(0).normal(size=134))
    table[table.date < "2024-03-01"].to_csv(tmp_path / "sales.csv", index=False)
    table[table.date >= "2024-03-01"].drop(columns="y").to_csv(tmp_path / "prices.csv", index=False)
    return table


def parsed(text):
    return pd.read_csv(io.StringIO(text), parse_dates=["date", "cutoff"])


def test_forecast_fit_then_predict_and_python_agree(cli, table):
    flags = [*ROLES, "--known", "price", "--steps", 10, "--batch-size", 24]
    code, out, err = cli("forecast", "sales.csv", *flags, "--future", "prices.csv", "--plot", "next.png")
    assert code == 0
    assert "2 series in steps of 1 day, from 2024-01-01 to 2024-02-29" in err
    assert Path("next.png").stat().st_size
    history = table[table.date < "2024-03-01"]
    expected = forecaster("auto", id="store", known="price").forecast(history, table).to_pandas()
    assert_frame_equal(parsed(out), expected, check_dtype=False)

    assert cli("fit", "sales.csv", *flags, "--out", "m.longcast")[:2] == (0, "")
    assert cli("predict", "m.longcast", "sales.csv", "--future", "prices.csv", "--quiet") == (0, out, "")


def test_finetune_saves_what_python_learns_and_keeps_its_input(cli, table):
    changed = table.assign(y=table.y + 5 * table.price)
    changed.to_parquet("changed.parquet")
    fitted = forecaster("linear", id="store", known="price", lookback=7).fit(table)
    fitted.save("m.longcast")
    before = fitted.predict(changed[changed.date < "2024-03-01"], changed).median
    assert cli("finetune", "m.longcast", "changed.parquet", "--out", "m.longcast")[0] == 2
    assert cli("finetune", "m.longcast", "changed.parquet", "--validation", 14, "--out", "t.longcast")[:2] == (0, "")
    saved, expected = (
        model.predict(changed[changed.date < "2024-03-01"], changed).median
        for model in (lc.load("t.longcast"), fitted.finetune(changed, validation=14))
    )
    assert saved == pytest.approx(expected)
    assert np.abs(saved - before).max() > 1


def test_backtest_compares_models_as_python_does(cli, table):
    flags = [*ROLES, "--model", "naive", "--model", "linear", "--windows", 3, "--stride", 2, "--refit"]
    code, out, err = cli("backtest", "sales.csv", *flags, "--plot", "past.png", "--report", "past.html")
    history = table[table.date < "2024-03-01"]
    backtests = [forecaster(m, id="store").backtest(history, 3, stride=2, refit=True) for m in ("naive", "linear")]
    assert (code, "95% interval" in err) == (0, True)
    assert_frame_equal(pd.read_csv(io.StringIO(out)), lc.compare(backtests), check_dtype=False)
    assert "The model “linear” forecast" in Path("past.html").read_text("utf-8")
    for view, rows in {"series": 3 * 2, "steps": 3 * 7, "forecasts": 2 * 2 * 3 * 7}.items():
        assert len(pd.read_csv(io.StringIO(cli("backtest", "sales.csv", *flags, "--show", view)[1]))) == rows


@pytest.mark.parametrize(
    ("flags", "answer"),
    [
        ("--total W", lambda f: f.total("W")),
        ("--total horizon --by total --quantiles 0.95", lambda f: f.total(by=[], quantiles=[0.95])),
        ("--peak 3 --by store", lambda f: f.peak(3, "store")),
        ("--by total", lambda f: f.total(1, [])),
        ("--above 10.5", lambda f: f.chance(above=10.5)),
        ("--below 9 --over W", lambda f: f.chance(below=9, over="W")),
        ("--above 11 --peak W", lambda f: f.chance(above=11, over="W")),
        ("--above 210 --total horizon --by total", lambda f: f.chance(above=210, by=[], total=True)),
        ("--paths 3 --seed 5", lambda f: f.paths(3, seed=5)),
        ("--all-levels --total horizon", lambda f: f.all_levels("horizon")),
    ],
)
def test_an_answer_is_that_of_python(cli, table, flags, answer):
    assert cli("fit", "sales.csv", *ROLES, "--model", "naive", "--hierarchy", "total", "--out", "m")[0] == 0
    code, out, _ = cli("predict", "m", "sales.csv", *flags.split())
    expected = answer(forecaster("naive", id="store", hierarchy=[[]]).forecast("sales.csv"))
    assert code == 0
    assert_frame_equal(*(pd.read_csv(io.StringIO(text)) for text in (out, expected.to_csv(index=False))))


def test_a_config_file_asks_for_totals_and_a_backtest_scores_them(cli, table):
    Path("run.toml").write_text('model = "naive"\nhierarchy = [[]]\ntotal = 7\nby = []\nwindows = 3\n')
    own = forecaster("naive", id="store", hierarchy=[[]])
    forecast = pd.read_csv(io.StringIO(cli("forecast", "sales.csv", *ROLES, "--config", "run.toml")[1]))
    assert forecast["mean"].tolist() == pytest.approx([own.forecast("sales.csv").to_pandas()["mean"].sum()])
    scores = pd.read_csv(io.StringIO(cli("backtest", "sales.csv", *ROLES, "--config", "run.toml")[1]))
    assert scores["model"].tolist() == ["naive", "seasonal naive"]
    assert_frame_equal(scores.iloc[:1, 1:], lc.score(own.backtest("sales.csv", 3).total(7, [])), check_dtype=False)


def test_a_config_file_sets_anything_and_flags_overrule_it(cli, table):
    Path("run.toml").write_text(
        'horizon = 3\ntarget = "y"\nid = ["store"]\nout = "m.longcast"\nlower-bound = "none"\n'
        '[model]\nname = "timer-xl"\nwidth = 16\nheads = 2\n[training]\nsteps = 9\nvalidation = 2024-02-20\n'
    )
    assert cli("fit", "sales.csv", "--config", "run.toml", "--steps", 4)[0] == 0
    saved = lc.load("m.longcast")
    assert (saved.horizon, saved.config.width, len(saved.history)) == (3, 16, 4)


def test_a_repeated_flag_makes_a_list(cli, table):
    _, out, _ = cli(
        "forecast",
        "sales.csv",
        *ROLES,
        "--target",
        "price",
        "--model",
        "naive",
        "--quantiles",
        0.25,
        "--quantiles",
        0.75,
    )
    assert set(parsed(out).target) == {"y", "price"}
    assert list(parsed(out))[-3:] == ["q0.25", "q0.75", "mean"]


def test_a_saved_model_reads_tables_as_it_was_told_to(cli):
    Path("t.csv").write_text("date,y\n01/02/2024,1\n02/02/2024,2\n03/02/2024,-200\n")
    cli("fit", "t.csv", "--horizon", 1, "--model", "naive", "--dayfirst", "--missing", "-200", "--out", "m")
    result = parsed(cli("predict", "m", "t.csv")[1])
    assert (result.date[0], result.forecast[0]) == (pd.Timestamp("2024-02-03"), 2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("forecast sales.csv --target y", "--horizon 28"),
        ("forecast absent.csv --horizon 7", "absent.csv"),
        ("forecast sales.csv --horizon 7 --target sales --id store", "no column 'sales'"),
        ("forecast sales.csv --horizon 7 --target y --id store --known price", "store='A' at 2024-03-01"),
        ("forecast sales.csv --horizon 7 --target y --id store --model arima", "no model 'arima'"),
        ("forecast sales.csv --horizon 7 --target y --id store --loss huber", "loss='huber'"),
        ("forecast sales.csv --horizon 7 --out nowhere/next.csv", "nowhere does not exist"),
        ("forecast sales.csv --horizon 7 --out next.doc", ".csv"),
        ("forecast sales.csv --horizon 7 --plot next.doc", ".png"),
        ("forecast sales.csv --horizon 7 --out ./sales.csv", "would overwrite an input"),
        ("forecast sales.csv --horizon 7 --future prices.csv --out prices.csv", "would overwrite an input"),
        ("forecast sales.csv --config prices.csv", "Cannot read the config file"),
        (
            "backtest sales.csv --horizon 7 --target y --id store --windows 10",
            "need 71 steps, and the longest series has 60",
        ),
        ("forecast sales.csv --horizon 7 --target y --id store --total h", "over='h' is shorter than one"),
        ("forecast sales.csv --horizon 7 --target y --id store --total fortnight", "over='fortnight' is not valid"),
        ("forecast sales.csv --horizon 7 --target y --id store --by shop", "by names 'shop'"),
        ("forecast sales.csv --horizon 7 --target y --id store --hierarchy store,state", "hierarchy names 'state'"),
        ("forecast sales.csv --horizon 7 --target y --id store --total W --peak W", "--total and --peak"),
        ("forecast sales.csv --horizon 7 --target y --id store --all-levels", "Fit with --hierarchy"),
        ("backtest sales.csv --horizon 7 --target y --id store --over W", "Add --above or --below"),
        ("fit sales.csv --horizon 7", "--out model.longcast"),
        ("fit sales.csv --horizon 7 --out sales.csv", "would overwrite an input"),
        ("predict prices.csv sales.csv", "not a longcast model"),
        ("example trains", "no example 'trains'"),
    ],
)
def test_a_mistake_is_one_message_and_code_2_before_any_training(cli, table, monkeypatch, words, message):
    monkeypatch.setattr("longcast.training.loop.Trainer.run", lambda *_: pytest.fail("training started"))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, out, err = cli(*words.split(), "--quiet")
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ")
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_command_that_inspect_prints_runs(cli):
    cli("example", "unemployment", "--out", "jobs; $x.xlsx")
    code, out, _ = cli("inspect", "jobs; $x.xlsx")
    assert code == 0
    assert cli(*shlex.split(out.splitlines()[-1])[1:], "--model", "linear")[0] == 0
    assert len(pd.read_csv("forecast.csv")) == 14 * 12


def test_a_forecast_with_its_times_across(cli, tmp_path):
    (tmp_path / "plan.csv").write_text("item,2021,2022,2023\ntea,1,2,3\n")
    code, out, _ = cli("forecast", "plan.csv", "--horizon", "2", "--id", "item", "--model", "naive", "--across")
    assert code == 0
    assert out.splitlines()[:2] == ["item,target,cutoff,statistic,2024,2025", "tea,value,2023,forecast,3.0,3.0"]


def test_standard_input(table, tmp_path):
    command = [sys.executable, "-m", "longcast", "forecast", "-", *map(str, ROLES), "--model", "naive"]
    done = subprocess.run(
        command, input=(tmp_path / "sales.csv").read_text(), text=True, capture_output=True, check=True
    )
    assert parsed(done.stdout).forecast.to_numpy() == pytest.approx(np.repeat(table.y[[59, 126]], 7))


@pytest.mark.parametrize("words", [["--help"], ["forecast", "--help"]])
def test_help_imports_nothing_heavy(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "longcast", *words], text=True, capture_output=True, check=True
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pandas", "matplotlib"}


def test_the_core_needs_no_extra_and_a_missing_one_names_its_command(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    result = forecaster(id="store").forecast(table)
    with pytest.raises(lc.LongcastError, match="pip install polars"):
        result.to_polars()
