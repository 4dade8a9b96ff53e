"""The commands."""

import logging
import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import longcast as lc
from longcast.cli.answers import answer_table, asked, backtest_answers
from longcast.cli.bare import BareFlags
from longcast.cli.delivery import DESTINATIONS, deliver
from longcast.cli.options import OF_MODELS, PARTS, Flags, models, take, with_flags
from longcast.disk.files import check_writable
from longcast.errors import LongcastError, needing, suggestion

if TYPE_CHECKING:
    from longcast.tables import Table

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
log = logging.getLogger("longcast")

TablePath = Annotated[
    str, typer.Argument(metavar="TABLE", help="A CSV, TSV, Parquet or Excel file, or - for standard input.")
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model that fit saved.")]
FITTING = ("Horizon", "Date", "Schedule", "Columns", "Inputs", "Time grid", "Hierarchy", "Model settings")
RESULTS = ("Answers", "Pictures", "Output")
SCHEDULE = ("windows", "start", "cutoffs", "stride", "delay", "refit")
VIEWS = ("scores", "series", "steps", "forecasts")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"longcast {lc.__version__}")
        raise typer.Exit


@app.callback()
def longcast(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Forecasts, with their likely ranges, from your own tables. To try it:

    \b
    longcast example unemployment --out jobs.csv
    longcast inspect jobs.csv
    longcast forecast jobs.csv --horizon 12 --id industry --target rate
    """


@app.command(cls=BareFlags)
@with_flags(*FITTING, "Model", "Future", *RESULTS, "Reference", "Layout", "Training", "Device", "Cluster", "Reading")
def forecast(table: TablePath, settings: Flags) -> None:
    """Train a model on a table, and forecast from its end."""
    from longcast.explain.stated import by_input

    _check_destinations(settings, table)
    history, future = _read(table, settings), _read_future(settings)
    forecaster = _forecasters(settings)[0]
    question = asked(settings, forecaster, history)
    by_input(settings.get("reference", {}), forecaster.layout.roles.known)  # so that a slip costs no training
    result = forecaster.forecast(history, future)
    deliver(result, answer_table(question, result, settings), forecaster, settings, **take(settings, "Reference"))


@app.command(cls=BareFlags)
@with_flags(*FITTING, "Model", "Future", "Output", "Training", "Device", "Cluster", "Reading")
def fit(table: TablePath, settings: Flags) -> None:
    """Train a model on a table, and save it to --out."""
    _check_saving(settings, "model.longcast", table)
    history = _read(table, settings)
    _forecasters(settings)[0].fit(history, _read_future(settings)).save(settings["out"])
    log.info("Saved the model to %s.", settings["out"])


@app.command()
@with_flags("Horizon", "Date", "Forecast", "Future", *RESULTS, "Reference", "Layout", "Device", "Cluster", "Reading")
def predict(model: ModelPath, table: TablePath, settings: Flags) -> None:
    """Forecast from the end of a table with a saved model."""
    forecaster, history, future = _open(model, table, settings)
    question = asked(settings, forecaster, history)
    result = forecaster.predict(
        history, future, **take(settings, "Horizon", "Date"), quantiles=settings.get("quantiles")
    )
    deliver(result, answer_table(question, result, settings), forecaster, settings, **take(settings, "Reference"))


@app.command(cls=BareFlags)
@with_flags(*FITTING, "Backtest", "Future", *RESULTS, "Training", "Device", "Cluster", "Reading")
def backtest(table: TablePath, settings: Flags) -> None:
    """Score models on the end of a table, beside seasonal naive. A report compares them, and details the best."""
    import numpy as np

    from longcast.cli.views import backtest_table, summary

    view = _shown(settings, VIEWS)
    _check_destinations(settings, table)
    history, plan = _read(table, settings), {name: settings[name] for name in SCHEDULE if name in settings}
    future, forecasters = _read_future(settings), _forecasters(settings, several=True)
    if absent := [path for path in _compared(settings) if not path.expanduser().exists()]:
        raise LongcastError(f"--compare {absent[0]} does not exist. Check its name.")
    question = asked(settings, forecasters[0], history)
    results = [forecaster.backtest(history, future=future, **plan) for forecaster in forecasters]
    windows = [int(np.bincount(result.origins.series).max()) for result in results]
    for index in np.flatnonzero(np.greater(windows, min(windows))):  # another model needed more history to learn from
        results[index] = forecasters[index].backtest(history, min(windows), future=future, **plan)
    entries: list[Any] = [*results, *_compared(settings)]
    log.info(summary(entries))
    if question:
        table = backtest_answers(question, results, view)
    else:
        table = backtest_table(entries if view == "scores" else results, view)
    best = min(results, key=lambda result: result.metrics["quantile_loss"])
    deliver(best, table, forecasters[0], settings, beside=[entry for entry in entries if entry is not best])


@app.command()
@with_flags("Explanation", "Reference", "Date", "Future", "Pictures", "Output", "Device", "Reading")
def explain(model: ModelPath, table: TablePath, settings: Flags) -> None:
    """Explain the forecast that predict makes."""
    part = _shown(settings, PARTS)
    forecaster, history, future = _open(model, table, settings)
    result = forecaster.explain(history, future, **take(settings, "Date", "Reference"))
    deliver(result, getattr(result, part), forecaster, settings)


@app.command(cls=BareFlags)
@with_flags(*FITTING, "Search", "Future", "Training", "Device", "Reading")
def tune(table: TablePath, settings: Flags) -> None:
    """Search for a model's best settings, and write them as a file for --config."""
    if Path(settings.get("out", "-.toml")).suffix.lower() != ".toml":
        raise LongcastError("--out is for the settings, such as --out best.toml. For the model, give --save.")
    if "save" in settings:
        check_writable(settings["save"])
    _refuse_overwriting(settings, table)
    search: Flags = {name: settings[name] for name in ("trials", "folds", "study") if name in settings}
    search["time_limit"] = settings["training"].pop("time_limit", None)
    forecaster = _forecasters(settings)[0].tune(
        _read(table, settings), _read_future(settings), out=settings.get("out", "-"), **search
    )
    if "save" in settings:
        forecaster.save(settings["save"])
        log.info("Saved the model to %s.", settings["save"])


@app.command()
@with_flags("Fine-tuning", "Future", "Output", "Device", "Reading")
def finetune(model: ModelPath, table: TablePath, settings: Flags) -> None:
    """Briefly train a saved model on a table, and save the better of the two to --out."""
    _check_saving(settings, "tuned.longcast", table, model)
    forecaster, history, future = _loaded(model, table, settings)
    forecaster.finetune(history, future, **take(settings["training"], "Fine-tuning")).save(settings["out"])
    log.info("Saved the model to %s.", settings["out"])


@app.command()
@with_flags("Pretraining", "Output", "Device")
def pretrain(settings: Flags) -> None:
    """Train timer-xl-zero from nothing on generated series, and write its weights to --out."""
    _check_saving(settings, "weights.safetensors")
    lc.pretrain(settings["out"], reuse_memory=True, **settings["training"])
    log.info("Wrote %s.", settings["out"])


@app.command()
@with_flags("Server", "Device")
def serve(model: ModelPath, settings: Flags) -> None:
    """Answer HTTP requests with a saved model. The environment variable LONGCAST_TOKEN sets a token."""
    with needing("serve", "The server"):
        server = import_module("longcast.serve.server")

    device = settings["training"].get("device", "auto")
    server.serve(model, token=os.environ.get("LONGCAST_TOKEN"), device=device, **take(settings, "Server"))


@app.command()
@with_flags("Output")
def export(model: ModelPath, settings: Flags) -> None:
    """Write a saved network to --out as an ONNX file."""
    _check_saving(settings, "model.onnx", model)
    lc.load(model, device="cpu").export(settings["out"])
    log.info("Wrote %s.", settings["out"])


@app.command()
@with_flags("Columns", "Time grid", "Reading")
def inspect(table: TablePath, settings: Flags) -> None:
    """Describe a table, and print the forecast command to run next."""
    typer.echo(lc.inspect(table, **take(settings, "Columns", "Time grid", "Reading")))


@app.command()
@with_flags("Output")
def example(name: Annotated[str, typer.Argument(help="bikes, unemployment or air.")], settings: Flags) -> None:
    """Write one of the built-in example tables."""
    from longcast.tables import write

    write(lc.example(name), settings.get("out"))


def _compared(settings: Flags) -> list[Path]:
    paths = settings.get("compare", [])
    return [Path(path) for path in (paths if isinstance(paths, list) else [paths])]


def _shown(settings: Flags, choices: tuple[str, ...]) -> str:
    if (choice := settings.get("show", choices[0])) not in choices:
        raise LongcastError(f"--show {choice} is unknown. {suggestion(choice, choices)}")
    return choice


def _forecasters(settings: Flags, *, several: bool = False) -> list["lc.Forecaster"]:
    if "horizon" not in settings:
        raise LongcastError("Say how many steps to forecast, such as --horizon 28.")
    given = take(settings, *FITTING, "Reading")
    shared = {name: value for name, value in given.items() if name not in ("sheet", "encoding", *OF_MODELS)}
    training = lc.Training(**{"reuse_memory": True} | settings["training"])  # the process is ours alone
    return [lc.Forecaster(model, **shared, training=training) for model in models(settings, several=several)]


def _open(model: Path, table: str, settings: Flags) -> tuple["lc.Forecaster", "Table", "Table | None"]:
    _check_destinations(settings, table, model)
    return _loaded(model, table, settings)


def _loaded(model: Path, table: str, settings: Flags) -> tuple["lc.Forecaster", "Table", "Table | None"]:
    forecaster = lc.load(model, device=settings["training"].get("device", "auto"))
    # Workers read as the model does, so a table that is to be read otherwise cannot be left to them.
    settings = dict(forecaster.reading) | settings | {"read_here": take(settings, "Reading")}
    return forecaster, _read(table, settings), _read_future(settings)


def _read(path: Any, settings: Flags) -> "Table":
    from longcast.disk.datasets import is_parquet

    if "ray" in settings and not settings.get("read_here") and is_parquet(Path(path).expanduser()):
        return path  # for the workers to read
    return lc.read(path, **take(settings, "Reading"))


def _read_future(settings: Flags) -> "Table | None":
    return _read(settings["future"], settings | {"sheet": None}) if "future" in settings else None


def _check_saving(settings: Flags, example: str, *inputs: str | Path) -> None:
    if "out" not in settings:
        raise LongcastError(f"Say where to save the model, such as --out {example}.")
    check_writable(settings["out"])
    _refuse_overwriting(settings, *inputs)


def _check_destinations(settings: Flags, *inputs: str | Path) -> None:
    from longcast.tables import check_output

    check_output(settings.get("out"))
    if "plot" in settings:
        from longcast.report.pictures import check_picture

        check_picture(settings["plot"])
    if "report" in settings:
        from longcast.report.page import check_page

        check_page(settings["report"])
    _refuse_overwriting(settings, *inputs)


def _refuse_overwriting(settings: Flags, *inputs: str | Path) -> None:
    inputs = (*inputs, *_compared(settings))
    named = (*inputs, settings.get("future"), settings.get("config"), settings["training"].get("checkpoint"))
    sources = [Path(path).expanduser().resolve() for path in (*named, settings.get("study")) if path]
    for flag in {*DESTINATIONS, "save"} & set(settings):
        path = Path(settings[flag]).expanduser().resolve()
        for source in sources:
            if path.is_relative_to(source) or (path.exists() and source.exists() and path.samefile(source)):
                raise LongcastError(f"--{flag} {settings[flag]} would overwrite an input. Choose another name.")
