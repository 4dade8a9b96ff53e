"""The flags that ask for totals, peaks, chances or paths in place of the forecast's own table."""

from typing import TYPE_CHECKING, Any

import longcast as lc
from longcast.cli.options import Flags, take
from longcast.errors import LongcastError

if TYPE_CHECKING:
    import pandas as pd

    from longcast.model.question import Question
    from longcast.tables import Table


def asked(settings: Flags, forecaster: "lc.Forecaster", history: "Table") -> "Question":
    """Checked against the table, so that a mistake costs no training."""
    from longcast.model.question import Question

    question = Question(**take(settings, "Answers"), seed=settings["training"].get("seed", 0))
    if question.all_levels and not forecaster.hierarchy:
        raise LongcastError("--all-levels lists the levels of a hierarchy. Fit with --hierarchy, or use --by.")
    if question and settings.get("compare"):
        raise LongcastError("--compare scores single steps, so it takes no totals, peaks or chances. Leave one out.")
    if question and settings.get("show") in ("series", "steps"):
        raise LongcastError("Totals, peaks and chances have --show scores and --show forecasts. Choose one of those.")
    question.check(forecaster.layout, None if "ray" in settings else history)
    return question


def answer_table(question: "Question", forecast: "lc.Forecast", settings: Flags) -> "pd.DataFrame | None":
    from longcast.tables import as_across

    if not question:
        return None
    table = question.answer(forecast)
    if not settings.get("across"):
        return table
    time = forecast.panel.timeline.like.name
    labels = [*table.columns[: table.columns.get_loc(time)], "target", *["path"] * bool(question.paths)]
    return as_across(table, labels, time)


def backtest_answers(question: "Question", backtests: list["lc.Backtest"], view: str) -> "pd.DataFrame":
    """Each model's scores beside seasonal naive's, or with the view "forecasts" its rows."""
    import pandas as pd

    scored = view == "scores" and not question.paths
    tables: list[Any] = []
    for backtest in [*backtests, backtests[0].of_baseline()] if scored else backtests:
        table = lc.score(question.answer(backtest)) if scored else question.answer(backtest)
        table.insert(0, "forecaster" if "model" in table else "model", backtest.model)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)
