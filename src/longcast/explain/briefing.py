"""Gathering what a report says. However many series there are, it shows the largest few and the worst few."""

from dataclasses import replace

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, spread_out
from longcast.errors import listing
from longcast.evaluation.backtest import Backtest
from longcast.explain import internals, remarks
from longcast.explain.tables import Tables
from longcast.report.contents import Chart
from longcast.report.page import Briefing, number

MOST_CHARTS, MOST_WORST, MOST_ROWS, MOST_SCORED_WINDOWS, MOST_SCORED = 6, 4, 16, 30, 5000


def briefing(explanation: Tables) -> Briefing:
    fitted, forecast = explanation.fitted, explanation.forecast
    timeline, targets, horizon = forecast.panel.timeline, forecast.targets, forecast.values.shape[1]
    count = len(explanation.origins.series)
    backtest, scoring = _held_out(explanation)

    largest = [(series, target) for series in forecast.by_size[:MOST_CHARTS] for target in range(len(targets))]
    heading = (
        "Forecast" if count * len(targets) <= MOST_CHARTS else f"The largest of {count * len(targets):,} forecasts"
    )
    galleries = {heading: [forecast.chart(*pair) for pair in largest[:MOST_CHARTS]]}
    notes: list[str] = []
    accuracy = None
    if backtest:
        notes += remarks.on_accuracy(backtest)
        both = {fitted.model.name: backtest.by_target(), "seasonal naive": backtest.by_target(baseline=True)}
        accuracy = pd.concat(both, names=["model"]).swaplevel().loc[list(targets)].reset_index().head(MOST_ROWS)
        if count * len(targets) > MOST_CHARTS or backtest is not forecast:
            galleries["The largest errors on held-out data" if count * len(targets) > 1 else "On held-out data"] = (
                _worst(backtest)
            )

    origin = explanation.origin_of(None)
    effects = explanation.effects_at(origin).to_pandas().assign(against=lambda table: table["reference"])
    effects = effects[effects["target"] == targets[0]]
    notes += [*remarks.on_inputs(explanation.importance), *(finding.message for finding in fitted.outcome.findings)]
    if (blank := np.isnan(explanation.history.targets).mean()) > 0.05:
        notes.append(f"{blank:.0%} of the history is missing. It was masked, not taken as zero.")
    attends, selects = explanation.has("attention"), explanation.has("selection")
    if selects:
        notes += _on_regimes(explanation)

    named = ", ".join(targets[:3]) + " and more" * (len(targets) > 3)
    return Briefing(
        title=f"{'Backtest' if backtest is forecast else 'Forecast'} of {named}",
        summary=f"{horizon:,} steps ahead for {count:,} series, by {fitted.model.name}. Made with longcast.",
        notes=notes or ["Nothing stands out."],
        facts=_facts(explanation),
        time=timeline.like.name,
        nominal=forecast.nominal,
        galleries=galleries,
        scoring=scoring,
        accuracy=accuracy,
        steps=backtest.steps_beside_baseline if backtest else None,
        importance=explanation.importance.head(MOST_ROWS),
        example=" · ".join(filter(None, [timeline.title(origin.series[0]), targets[0]])),
        effects=effects,
        effect_sentences=list(remarks.on_effects(effects, timeline.like.name)),
        attention=explanation.attention_map() if attends else None,
        heads=explanation.heads_at(origin),
        selection=explanation.selection.groupby("role", sort=False).head(5) if selects else None,
        gates=explanation.gates if selects else None,
        training=fitted.outcome.by_step,
    )


def _held_out(explanation: Tables) -> tuple[Backtest | None, str]:
    """Forecasts of the latest steps that the model did not train on, and a sentence that says which those are."""
    fitted, history, backtest = explanation.fitted, explanation.history, explanation.forecast
    timeline, horizon = history.timeline, backtest.values.shape[1]
    if not isinstance(backtest, Backtest):
        windows = int(np.clip(MOST_SCORED // len(history.ends), 1, MOST_SCORED_WINDOWS))
        # Whole horizons back from each end; or, where less than one is held out, the longest stretch that is.
        backs = np.concatenate([np.arange(windows, 0, -1) * horizon, np.arange(horizon - 1, 0, -1)])
        series, which = spread_out(np.full(len(history.ends), len(backs)))
        origins = Origins(series, history.ends[series] - 1 - backs[which])
        starts = explanation.source.extent()[0]
        fair = (origins.step >= starts[series]) & ~fitted.has_read(timeline, origins, validation=False)
        first = fair & (np.cumsum(fair.reshape(-1, len(backs)), axis=1).ravel() == 1)
        origins = origins.take(first | (fair & (which < windows)))
        if not len(origins.series):
            return None, "The model trained on all of this table, so there is no held-out data to score it on."
        fitted = fitted.before_refit if fitted.has_read(timeline, origins).any() else fitted
        backtest = Backtest.of(fitted, history, origins, horizon)
    sentence = f"Scored on {backtest.metrics['points']:,} values from {len(backtest.values):,} past forecasts."
    if fitted.has_read(timeline, backtest.origins, validation=fitted.before_refit is not fitted).any():
        return backtest, f"{sentence} The model trained on some of them, so these figures flatter it."
    if fitted.has_read(timeline, backtest.origins).any():
        return (
            backtest,
            f"{sentence} The model did not train on them, but they helped to choose it, so expect a little worse.",
        )
    return backtest, f"{sentence} The model has never seen them."


def _worst(backtest: Backtest) -> list[Chart]:
    """The series that add most to each target's total error."""
    scores, charts = backtest.by_series(), []
    error = (scores["mae"] * scores["points"]).fillna(0).to_numpy().reshape(-1, len(backtest.targets))
    for row in np.argsort(-(error / np.maximum(error.sum(0), 1e-300)).ravel(), kind="stable")[:MOST_WORST]:
        chart = backtest.chart(scores.index[row], row % len(backtest.targets))
        recent = chart.forecasts[-6:]
        shown = chart.actual[-(len(recent) + 2) * max(len(recent[0]), 5) :]
        charts.append(
            replace(
                chart,
                title=f"{chart.title} (mean error {number(scores['mae'].iloc[row])})",
                actual=shown,
                forecasts=recent,
            )
        )
    return charts


def _on_regimes(explanation: Tables) -> list[str]:
    shown = np.sort(explanation.forecast.by_size[:MOST_CHARTS])
    timeline = explanation.history.timeline
    regimes = internals.regimes(explanation.fitted, explanation.history, shown)
    latest = regimes.groupby([*timeline.keys] or np.zeros(len(regimes)), observed=True).tail(1)["unusual"].to_numpy()
    names = [timeline.title(series) or "this series" for series in shown[latest]]
    return [f"The model reads {', '.join(names)} unlike at most earlier times, which may mean a new regime."] * bool(
        names
    )


def _facts(explanation: Tables) -> dict[str, str]:
    fitted, source = explanation.fitted, explanation.source
    layout, problem = fitted.schema.layout, fitted.problem
    facts = {"File": source.frame.attrs.get("longcast", ""), "Table": f"{len(source.frame):,} rows: {source.rows}"}
    facts |= {
        role.capitalize(): listing([names] if isinstance(names, str) else names or (), 30)
        for role, names in layout.roles
    }
    facts["Combined"] = f"by {layout.aggregate} in each step" if layout.aggregate else ""
    facts["Missing codes"] = listing(layout.reading.missing)
    facts["Holidays"] = layout.country or ""
    facts["Seasons"] = " and ".join(map(str, problem.seasons)) + " steps" if problem.seasons else "none found"
    settings = ", ".join(f"{name}={value}" for name, value in fitted.predictor.config.__repr_args__() if value)
    facts["Model"] = (
        f"{fitted.model.name}{f' ({settings})' if settings else ''}, reading {problem.lookback:,} steps of history"
    )
    facts["Choice"] = fitted.outcome.choice
    return {name: text for name, text in facts.items() if text}
