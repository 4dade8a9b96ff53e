"""Plain sentences on what else deserves a reader's attention."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.timeline import labels
from longcast.errors import LongcastWarning
from longcast.explain import internals
from longcast.explain.briefing.ledger import Ledger
from longcast.explain.tables import Tables
from longcast.model.showing import period
from longcast.model.suspects import warn_of_suspects
from longcast.report.wording import brief, counted, enumerated, share

BIAS_SHARE, USELESS, USEFUL, TRAILING, BLANK, MOST_REMARKS, MOST_WATCHED = 0.5, 0.005, 0.02, 0.75, 0.05, 3, 6


def for_the_reader(ledger: Ledger) -> Iterator[str]:
    for reason, rows in ledger.result.left_out.groupby("reason", sort=False):
        names = [own.replace("\x1f", " · ") for own in labels(rows.iloc[:, :-2]).unique() if own] or [*rows["target"]]
        yield f"There is no forecast for {counted(len(names), 'series')} ({enumerated(names)}). For each, {reason}."
    yield from _on_the_data(ledger)
    scores = {name: ledger.whole.score(0, target) for target, name in enumerate(ledger.targets)}
    tested = {name: score for name, score in scores.items() if ledger.test and not ledger.test.is_slight(score)}
    biased = [(name, score) for name, score in tested.items() if abs(score.signed) > BIAS_SHARE * score.error]
    for name, score in biased[:MOST_REMARKS]:
        side = "high" if score.signed > 0 else "low"
        yield f"Past forecasts of {name} ran {side}, by {brief(abs(score.signed) / score.points)} per {ledger.each}."
    if (blank := np.isnan(ledger.tables.history.targets).mean()) > BLANK:
        yield f"{share(blank)} of the history has no value, as on closed days or in gaps. It was not taken for zero."
    if ledger.tables.has("selection"):
        yield from _on_regimes(ledger.tables)


def for_the_analyst(ledger: Ledger) -> Iterator[str]:
    if ledger.test:
        scores = ledger.test.backtest.by_target()
        if len(trailing := scores.index[scores["trailing"] > TRAILING]):
            yield (
                f"Forecasts of {enumerated([*trailing])} do little more than repeat the last reading. That is right "
                "for a random walk; otherwise add the inputs that drive it, or try centre='last'."
            )
    yield from (finding.message for finding in ledger.tables.fitted.outcome.findings)


def on_test(ledger: Ledger) -> str:
    """What the figures of accuracy rest on."""
    if ledger.test is None:
        return ""
    backtest, points = ledger.test.backtest, ledger.whole.scores[0, :, 0].sum()
    scored = f"{counted(points, 'value')} from {counted(len(backtest.values), 'past forecast')}"
    return f"Scored on {scored}, for {period(backtest)}. {ledger.test.fairness}"


def on_inputs(importance: pd.DataFrame, moving: set[str]) -> Iterator[str]:
    """Of an input that is `moving` this forecast, the page says with its effect that it may be useless."""
    inputs = importance[importance["role"] != "target"]
    if len(useful := inputs[inputs["importance"] > USEFUL]):
        name, rise = useful.iloc[0][["variable", "importance"]]
        yield f"The input that helps most is {name}: without it the error is {share(rise)} higher."
    alike = inputs.dropna(subset="similar_to")
    pairs = {tuple(sorted(pair)) for pair in zip(alike["variable"], alike["similar_to"], strict=True)}
    for first, second in sorted(pairs)[:MOST_REMARKS]:
        yield f"{first} and {second} nearly repeat each other, so each hides the other's worth. One may be enough."
    idle = inputs[(inputs["importance"] < USELESS) & inputs["similar_to"].isna() & ~inputs["variable"].isin(moving)]
    if len(idle):
        yield f"In the recent data the model gains nothing from {enumerated([*idle['variable']], 8)}."


def _on_the_data(ledger: Ledger) -> list[str]:
    """The warnings that came with the forecast, which whoever is sent the page has not seen."""
    fitted, forecast = ledger.tables.fitted, ledger.tables.forecast
    if ledger.is_backtest:
        return []
    is_forecast = np.bincount(forecast.origins.series, minlength=len(forecast.panel.ends)) > 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LongcastWarning)
        warn_of_suspects(fitted, replace(forecast.panel, ends=forecast.panel.ends * is_forecast))
        fitted.schema.warn_of_unseen(forecast.panel)
    return [str(warning.message) for warning in caught if warning.category is LongcastWarning]


def _on_regimes(tables: Tables) -> Iterator[str]:
    shown, timeline = np.sort(tables.forecast.by_size[:MOST_WATCHED]), tables.history.timeline
    regimes = internals.regimes(tables.fitted, tables.history, shown)
    latest = regimes.groupby([*timeline.keys] or np.zeros(len(regimes)), observed=True).tail(1)["unusual"].to_numpy()
    if names := [timeline.title(series) or "this series" for series in shown[latest]]:
        yield f"To the model, {enumerated(names)} now looks unlike most of its past, so something may have changed."
