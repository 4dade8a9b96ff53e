"""A result's few main numbers as lines of text, for a notebook and for the end of a command."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from longcast.errors import LongcastError
from longcast.ingest.source import Layout
from longcast.model.measures import measures
from longcast.report.wording import brief, odds, share

if TYPE_CHECKING:
    from longcast.model.forecast import Forecast

MOST_TARGETS, MOST_SAMPLED = 4, 10_000


def totals(
    forecast: "Forecast", layout: Layout | None, adds_up: bool | None = None, *, ranged: bool = False
) -> list[str]:
    """A line for each of the first targets, with the figure that its report leads with.

    A range needs sample paths, so a large forecast has one only if it must be `ranged`.
    """
    made, table = ~np.isnan(forecast.median), pd.DataFrame()
    if forecast.nominal and (ranged or made.size <= MOST_SAMPLED):
        with suppress(LongcastError):  # series on different dates have no paths in common
            table = forecast.total(by=[] if len(made) > 1 else None).set_index("target")
    lines = []
    for target, measure in enumerate(measures(forecast, layout, adds_up)[:MOST_TARGETS]):
        name, own = forecast.targets[target], made[..., target]
        if name in table.index:  # a total ends with the shortest forecast
            own = own[:, : own.shape[1] - own[:, ::-1].argmax(axis=1).max()]
        divisor = float(measure.divisor(own.sum(), own.any(axis=1).sum()))
        if name in table.index and forecast.nominal:
            columns = [f"q{forecast.quantiles[0]}", "forecast", f"q{forecast.quantiles[-1]}"]
            low, middle, high = (brief(value / divisor) for value in table.loc[name, columns])
            lines.append(f"{name}: {middle} {measure.adverb}, likely {low} to {high} ({odds(forecast.nominal)}).")
        elif own.any():
            lines.append(f"{name}: about {brief(np.nansum(forecast.means[..., target]) / divisor)} {measure.adverb}.")
    return lines


def errors(model: str, scores: pd.DataFrame, baseline: pd.DataFrame) -> list[str]:
    """From a backtest's metrics by target."""
    return [
        f"{name}: the typical error of {model} was {share(own)}, and that of seasonal naive {share(other)}."
        for name, own, other in zip(scores.index[:MOST_TARGETS], scores["wape"], baseline["wape"], strict=False)
    ]
