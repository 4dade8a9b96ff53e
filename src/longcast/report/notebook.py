"""How results show themselves in a notebook: a few lines, a few charts and a short table, with no script."""

from collections.abc import Sequence

import pandas as pd

from longcast.report.contents import Chart, Line, Plot
from longcast.report.rendering import rendered
from longcast.report.wording import number


def card(title: str, lines: Sequence[str], charts: Sequence[Chart], table: pd.DataFrame) -> str:
    table = table.astype(dict.fromkeys(table.select_dtypes(["datetime", "datetimetz"]), str))  # dates without 00:00
    rows = [[number(cell) if isinstance(cell, float) else cell for cell in row] for row in table.to_numpy(object)]
    plots = [(chart.title, _plot(chart)) for chart in charts]
    return rendered("notebook.html", title=title, lines=lines, plots=plots, columns=list(table), rows=rows)


def _plot(chart: Chart) -> Plot:
    """Where forecasts overlap, the latest is drawn."""
    times = chart.times
    ahead = pd.concat(chart.forecasts).groupby(level=0).last().reindex(times)
    lines = [Line("Actual", "actual", chart.actual.reindex(times).to_numpy())]
    lines.append(Line("Forecast", "forecast", ahead[0.5].to_numpy()))
    if len(levels := list(ahead)) > 1:
        name = f"{levels[-1] - levels[0]:.0%} range"
        lines += [Line(name, style, ahead[levels[end]].to_numpy()) for style, end in (("low", 0), ("high", -1))]
    return Plot(times, lines)
