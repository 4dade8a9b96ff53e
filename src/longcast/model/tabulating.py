"""A forecast as a table, and as a file."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from longcast import tables
from longcast.disk.files import PathLike

if TYPE_CHECKING:
    from longcast.model.forecast import Forecast

ROWS_AT_ONCE = 2**19


def table(forecast: "Forecast", chosen: np.ndarray, actual: np.ndarray | None = None) -> pd.DataFrame:
    """The rows of the `chosen` origins. `actual` is `[origin, step ahead, target]`, by default the forecast's own."""
    timeline, horizon, levels = forecast.panel.timeline, forecast.values.shape[1], forecast.levels
    by_name = np.argsort(forecast.targets)
    origin, rank = np.repeat(chosen, len(by_name)), np.tile(np.arange(len(by_name)), len(chosen))
    order = np.lexsort((origin, rank, forecast.origins.series[origin]))
    origin, target = origin[order], by_name[rank[order]]
    series, step = forecast.origins.take(origin)

    values = forecast.values[origin, :, target].reshape(-1, len(levels))
    columns = timeline.columns(series.repeat(horizon), (step[:, None] + np.arange(1, horizon + 1)).ravel())
    columns["cutoff"] = timeline.times(series, step).repeat(horizon)
    columns["target"] = pd.Index(forecast.targets).take(target.repeat(horizon))
    if (actual := forecast.actual if actual is None else actual) is not None:
        columns["actual"] = actual[origin, :, target].ravel()
    columns["forecast"] = values[:, levels.index(0.5)].copy()
    columns |= {f"q{level}": values[:, levels.index(level)].copy() for level in forecast.quantiles}
    if forecast.mean is not None:
        columns.setdefault("mean", forecast.mean[origin, :, target].ravel())  # an id of that name stays an id
    rows, hidden = pd.DataFrame(columns, copy=False), np.isnan(columns["forecast"])
    return rows[~hidden].reset_index(drop=True) if hidden.any() else rows


def write(forecast: "Forecast", path: PathLike | None, *, across: bool) -> None:
    if across:
        timeline = forecast.panel.timeline
        labels = [*timeline.keys.columns, "target", "cutoff"]
        tables.write(tables.as_across(forecast.to_pandas(), labels, timeline.like.name), path)
        return
    series = forecast.origins.series  # whole series at a time, since a series' rows go by target first
    size = max(ROWS_AT_ONCE // (forecast.values.shape[1] * len(forecast.targets)), 1)
    parts = np.split(np.arange(len(series)), np.unique(np.searchsorted(series, series[::size]))[1:])
    tables.write_parts(map(partial(table, forecast), parts), path)
