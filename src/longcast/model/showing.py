"""A forecast as a picture, and in a notebook."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from longcast.data.panel import Origins
from longcast.disk.files import PathLike
from longcast.errors import LongcastError
from longcast.model import headline
from longcast.report.choosing import series_named
from longcast.report.contents import Chart
from longcast.report.dates import Dates
from longcast.report.wording import counted, enumerated

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from longcast.model.forecast import Forecast

Chosen = int | str | tuple[object, ...] | Iterable[object]  # how many of the largest; a name; or a list of names
MOST_CHARTS, IN_NOTEBOOK, MOST_WINDOWS, MOST_STEPS = 100, 4, 60, 1000


def picture(
    forecast: "Forecast",
    path: PathLike | None,
    series: Chosen,
    history: int | None,
    ax: Any,
    steps: dict[str, pd.DataFrame] | None = None,
) -> "Figure":
    """`steps` has a backtest's metrics by step, which only a figure of our own has room for."""
    from longcast.report.pictures import drawn_on, forecast_figure

    if ax is None:
        steps = steps and {model: well_scored(table) for model, table in steps.items()}
        return forecast_figure(charts(forecast, series, history), steps, forecast.nominal).saved(path)
    places = np.ravel(ax).tolist()
    drawn = charts(forecast, series, history)
    if len(drawn) > len(places) and not isinstance(series, int | np.integer):
        raise LongcastError(f"series= asks for {len(drawn)} charts, and ax= has {len(places)}. Give axes for each.")
    if len(drawn) > len(places):
        drawn = charts(forecast, len(places), history)
    return drawn_on(places, drawn, path)


def charts(forecast: "Forecast", series: Chosen, history: int | None = None) -> list[Chart]:
    if (history or 0) < 0:
        raise LongcastError("Give history= as 0 or more.")
    pairs = _largest(forecast, int(series)) if isinstance(series, int | np.integer) else _named(forecast, series)
    if not 0 < len(pairs) <= MOST_CHARTS:
        raise LongcastError(
            f"series= asks for {len(pairs):,} charts. Give a count from 1 to {MOST_CHARTS}, or a list of names such as "
            "series=[17]. A report shows every series."
        )
    drawn = [chart(forecast, number, target, history) for number, target in pairs]
    return [own for own in drawn if any(map(len, own.forecasts))]


def shown_history(horizon: int) -> int:
    """The steps before a forecast that its picture shows by default."""
    return max(3 * horizon // 2, 24)


def well_scored(by_step: pd.DataFrame) -> pd.DataFrame:
    """Without the steps that few forecasts have, such as the 25th hour of a day, whose errors are mostly chance."""
    return by_step[by_step["points"] > by_step["points"].median() / 4]


def in_notebook(forecast: "Forecast", kind: str, table: pd.DataFrame, lines: Sequence[str] = ()) -> str:
    from longcast.report.notebook import card

    count = len(forecast.by_size)
    drawn = charts(forecast, IN_NOTEBOOK) if count else []
    if count and not forecast.is_scored:
        lines = [*headline.totals(forecast, None), *lines]
    if count * len(forecast.targets) > len(drawn):
        lines = [
            *lines,
            f"The charts show the largest of {counted(count, 'series')}. plot(series=[...]) draws any other.",
        ]
    return card(heading(forecast, kind), lines, drawn, table)


def side_by_side(scores: dict[str, pd.DataFrame], metrics: list[str]) -> pd.DataFrame:
    """Each model's scores by target as one short table, a target at a time."""
    table = pd.concat({model: own[metrics].head(IN_NOTEBOOK) for model, own in scores.items()}, names=["model"])
    return table.swaplevel().sort_index(level=0, sort_remaining=False).reset_index()


def heading(forecast: "Forecast", kind: str) -> str:
    """Such as "Forecast of volume, July to December 2017"."""
    return f"{kind} of {enumerated(forecast.targets)}, {period(forecast)}"


def period(forecast: "Forecast") -> str:
    """From the first step that has a forecast to the last."""
    timeline = forecast.panel.timeline
    firsts, lasts = (timeline.times(*ends) for ends in reach(forecast))
    return Dates(timeline.grid).span(firsts.min(), lasts.max())


def reach(forecast: "Forecast") -> tuple[Origins, Origins]:
    """The first and the last step that each origin forecasts."""
    made, (series, step) = ~np.isnan(forecast.median).all(axis=2), forecast.origins
    return Origins(series, step + 1 + made.argmax(1)), Origins(series, step + made.shape[1] - made[:, ::-1].argmax(1))


def chart(forecast: "Forecast", series: int, target: int, history: int | None) -> Chart:
    """Of a long backtest, the latest windows: all of them would be a smear."""
    panel, timeline, horizon = forecast.panel, forecast.panel.timeline, forecast.values.shape[1]
    cutoffs, number = forecast.origins.step, np.array([series])
    every = np.flatnonzero(forecast.origins.series == series)
    latest = every[cutoffs[every] >= cutoffs[every[-1]] - MOST_STEPS]
    drawn = latest[:: -(-len(latest) // MOST_WINDOWS)]
    start = max(cutoffs[drawn[0]] + 1 - (shown_history(horizon) if history is None else history), 0)
    steps = np.arange(start, min(panel.ends[series], cutoffs[drawn[-1]] + 1 + horizon))
    actual = pd.Series(panel.targets[panel.offsets[series] + steps, target], timeline.times(number, steps))
    times = (timeline.times(number, cutoff + np.arange(1, horizon + 1)) for cutoff in cutoffs[drawn])
    windows = [
        pd.DataFrame(forecast.values[origin, :, target], when, forecast.levels).dropna()
        for origin, when in zip(drawn, times, strict=True)
    ]
    part = f"the last {len(latest):,} of {len(every):,} forecasts" * (len(latest) < len(every))
    return Chart(" · ".join(filter(None, [timeline.title(series), forecast.targets[target], part])), actual, windows)


def _largest(forecast: "Forecast", count: int) -> list[tuple[int, int]]:
    targets, count = len(forecast.targets), max(count, 0)
    shown = np.sort(forecast.by_size[: -(-count // targets)])
    return [(number, target) for number in shown for target in range(targets)][:count]


def _named(forecast: "Forecast", names: Any) -> list[tuple[int, int]]:
    """A tuple is one series' ids, where there are several id columns. In a table with none, the targets are named."""
    timeline, targets, pairs = forecast.panel.timeline, forecast.targets, []
    alone = isinstance(names, str) or not isinstance(names, Iterable)
    alone |= isinstance(names, tuple) and timeline.keys.shape[1] > 1 and not any(isinstance(n, tuple) for n in names)
    for name in [names] if alone else names:
        if name in targets and not timeline.keys.shape[1]:
            pairs.append((0, targets.index(name)))
        else:
            found = series_named(timeline, np.unique(forecast.origins.series), name)
            pairs += [(number, target) for number in found for target in range(len(targets))]
    return pairs
