"""Plain sentences on what deserves a reader's attention."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from longcast.data.timeline import show_time
from longcast.evaluation.backtest import Backtest
from longcast.report.page import number, share

FEW_POINTS, COVERAGE_SLACK, BIAS_SHARE, USELESS, TRAILING = 30, 0.08, 0.5, 0.005, 0.75


def on_accuracy(backtest: Backtest) -> Iterator[str]:
    ours, naive = backtest.by_target(), backtest.by_target(baseline=True)
    ratio = (ours["mae"] / naive["mae"]).replace(np.inf, np.nan).mean()
    if ratio > 1.005:
        yield f"On held-out data the error is {share(ratio - 1)} higher than seasonal naive's, so prefer that."
    elif ratio < 0.995:
        yield f"On held-out data the error is {share(1 - ratio)} lower than seasonal naive's."
    elif ratio > 0:
        yield "On held-out data the error is the same as seasonal naive's."
    if nominal := backtest.nominal:
        covered = backtest.metrics["coverage"]
        verdict = "is too narrow" if covered < nominal else "is wider than it needs to be"
        verdict = verdict if abs(covered - nominal) > COVERAGE_SLACK else "holds"
        yield f"The {nominal:.0%} interval {verdict}: {covered:.0%} of held-out values fell inside it."
    for target, scores in ours[ours["bias"].abs() > BIAS_SHARE * ours["mae"]].head(3).iterrows():
        side = "high" if scores["bias"] > 0 else "low"
        yield f"Forecasts of {target} ran {side}, by {number(abs(scores['bias']))} on average."
    if len(trailing := ours.index[ours["trailing"] > TRAILING]):
        yield (
            f"Forecasts of {', '.join(trailing[:3])} do little more than repeat the last reading. That is right for a "
            "random walk; otherwise add the inputs that drive it, or try centre='last'."
        )
    if (points := backtest.metrics["points"]) < FEW_POINTS:
        yield f"Only {points} held-out values were scored, so take these figures as rough."


def on_inputs(importance: pd.DataFrame) -> Iterator[str]:
    inputs = importance[importance["role"] != "target"]
    if len(useful := inputs[inputs["importance"] > 0.02]):
        name, rise = useful.iloc[0][["variable", "importance"]]
        yield f"The input that matters most is {name}: without it the loss is {share(rise)} higher."
    alike = inputs.dropna(subset="similar_to")
    for first, second in sorted(
        {tuple(sorted(pair)) for pair in zip(alike["variable"], alike["similar_to"], strict=True)}
    )[:3]:
        yield f"{first} and {second} nearly repeat each other, so each hides the other's importance. One may be enough."
    if len(idle := inputs[(inputs["importance"] < USELESS) & inputs["similar_to"].isna()]):
        yield f"In the recent data the model gains nothing from {', '.join(idle['variable'].head(8))}."


def on_effects(effects: pd.DataFrame, time: str) -> Iterator[str]:
    """The largest effect of each of the strongest few inputs, such as "promo adds 120 on Friday 2024-05-03"."""
    ranked = effects.loc[effects["effect"].abs().sort_values(ascending=False, kind="stable").index]
    for _, row in (
        ranked[ranked["effect"].abs() > 0.05 * ranked["effect"].abs().max()]
        .drop_duplicates("variable")
        .head(4)
        .iterrows()
    ):
        when = row[time]
        when = (
            f"on {when:%A} {show_time(when.tz_localize(None))}" if isinstance(when, pd.Timestamp) else f"at step {when}"
        )
        yield f"{row['variable']} {'adds' if row['effect'] > 0 else 'takes off'} {number(abs(row['effect']))} {when}."
