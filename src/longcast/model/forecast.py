"""A forecast: quantiles that know their series, cutoffs and times, and can become a table or a picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd

from longcast import tables
from longcast.data.panel import Origins, Panel
from longcast.disk import scratch
from longcast.disk.files import PathLike
from longcast.errors import LongcastError
from longcast.ingest.left_out import listed

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure

    from longcast.report.charts import Chart

MOST_DRAWN_WINDOWS, ROWS_AT_ONCE = 60, 2**19
Join = Callable[[Sequence[np.ndarray]], np.ndarray]


def shown_history(horizon: int) -> int:
    """The steps before a forecast that its picture shows by default."""
    return max(3 * horizon, 36)


@dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    panel: Panel
    origins: Origins  # in order of series, then step
    values: np.ndarray  # [origin, step ahead, target, level]; NaN where there is no forecast, and so no row
    targets: tuple[str, ...]
    levels: tuple[float, ...]  # of `values`, the median among them
    quantiles: tuple[float, ...]  # the levels that the user asked for
    mean: np.ndarray | None = None  # [origin, step ahead, target] from a model that learns it
    omitted: pd.DataFrame | None = None  # behind `left_out`
    reporter: Callable[["Forecast", PathLike], None] | None = None  # a report needs the model and the whole table

    @property
    def left_out(self) -> pd.DataFrame:
        """The ids, `target` and `reason` of each series and target that got no forecast."""
        if self.omitted is None:
            return listed(self.panel.timeline, self.targets, np.zeros((0, 0), bool), "")
        return self.omitted

    @property
    def is_whole(self) -> bool:
        """Whether nothing was left out. It spares the usual forecast the making of an empty table."""
        return self.omitted is None or self.omitted.empty

    def fill(self, where: np.ndarray, value: float) -> None:
        """Overwrite the forecasts wherever this is true. It broadcasts to `[origin, step ahead, target]`."""
        if where.any():
            np.copyto(self.values, value, where=where[..., None])
            if self.mean is not None:
                np.copyto(self.mean, value, where=where)

    def hide(self, where: np.ndarray) -> None:
        self.fill(where, np.nan)

    def to_pandas(self) -> pd.DataFrame:
        """The id and time columns, `cutoff`, `target`, `forecast` (the median), each level, and any `mean`."""
        return self._table(np.arange(len(self.values)))

    def to_polars(self) -> "polars.DataFrame":
        try:
            import polars
        except ImportError:
            raise LongcastError("to_polars() needs polars. Install it with: pip install polars") from None
        return polars.from_pandas(self.to_pandas())

    def write(self, path: PathLike | None, *, across: bool = False) -> None:
        """Write the table as CSV, TSV, Parquet, xlsx or JSON, by the extension. None is standard output.

        With `across`, each time is a column, and each series has a row for `forecast` and for each level.
        """
        if across:
            timeline = self.panel.timeline
            labels = [*timeline.keys.columns, "target", "cutoff"]
            tables.write(tables.as_across(self.to_pandas(), labels, timeline.like.name), path)
            return
        series = self.origins.series  # whole series at a time, since a series' rows go by target first
        size = max(ROWS_AT_ONCE // (self.values.shape[1] * len(self.targets)), 1)
        parts = np.split(np.arange(len(series)), np.unique(np.searchsorted(series, series[::size]))[1:])
        tables.write_parts(map(self._table, parts), path)

    def merged(self, others: Sequence[Self]) -> Self:
        """With the forecasts of others, from further origins in the same panel."""
        parts = [*others, self]
        series, step = map(np.concatenate, zip(*(part.origins for part in parts), strict=True))
        order = np.lexsort((step, series))
        places = np.split(np.argsort(order), np.cumsum([len(part.values) for part in others]))

        def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
            whole = scratch.empty((len(order), *arrays[0].shape[1:]))
            for place, array in zip(places, arrays, strict=True):
                whole[place] = array
            return whole

        return replace(self, origins=Origins(series[order], step[order]), **self._joined(parts, joined))

    def _joined(self, parts: Sequence[Self], joined: Join) -> dict[str, Any]:
        """The fields that hold something for each origin."""
        means = [part.mean for part in parts if part.mean is not None]
        mean = joined(means) if len(means) == len(parts) else None
        return {"values": joined([part.values for part in parts]), "mean": mean}

    def plot(self, path: PathLike | None = None, *, series: int = 6, history: int | None = None) -> "Figure":
        """Draw the `series` largest series with their bands and `history` steps of the past, and save to `path`."""
        from longcast.report.pictures import forecast_figure

        return forecast_figure(self._charts(series, history)).saved(path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page: the data, the forecasts, their accuracy and their explanation."""
        if self.reporter is None:
            raise LongcastError("A report needs the whole table, which a stream does not keep. Use Forecaster.predict.")
        self.reporter(self, path)

    @property
    def median(self) -> np.ndarray:
        """`[origin, step ahead, target]`."""
        return self.values[..., self.levels.index(0.5)]

    @property
    def nominal(self) -> float | None:
        """The share of values that the widest interval should hold."""
        return self.quantiles[-1] - self.quantiles[0] if len(self.quantiles) > 1 else None

    @property
    def by_size(self) -> np.ndarray:
        """The series' numbers, the one with the largest forecasts first."""
        series, first = np.unique(self.origins.series, return_index=True)
        return series[np.argsort(-np.add.reduceat(np.nansum(np.abs(self.median), (1, 2)), first), kind="stable")]

    def chart(self, series: int, target: int, history: int | None = None) -> "Chart":
        """What a picture of one series and target needs."""
        from longcast.report.charts import Chart

        timeline, horizon, own = (
            self.panel.timeline,
            self.values.shape[1],
            np.flatnonzero(self.origins.series == series),
        )
        own = own[:: -(-len(own) // MOST_DRAWN_WINDOWS)]
        start = max(self.origins.step[own[0]] + 1 - (shown_history(horizon) if history is None else history), 0)
        steps, number = np.arange(start, self.panel.ends[series]), np.array([series])
        actual = pd.Series(
            self.panel.targets[self.panel.offsets[series] + steps, target], timeline.times(number, steps)
        )
        times = (timeline.times(number, step + np.arange(1, horizon + 1)) for step in self.origins.step[own])
        windows = [
            pd.DataFrame(self.values[origin, :, target], when, self.levels).dropna()
            for origin, when in zip(own, times, strict=True)
        ]
        title = " · ".join(filter(None, [timeline.title(series), self.targets[target]]))
        return Chart(title, actual, windows)

    def __repr__(self) -> str:
        return repr(self._table(np.arange(min(len(self.values), 1)))) + (
            f"\n... and {len(self.values) - 1:,} more forecasts; see to_pandas()" if len(self.values) > 1 else ""
        )

    def _charts(self, series: int, history: int | None) -> list["Chart"]:
        if series < 1 or (history or 0) < 0:
            raise LongcastError("Give series= as 1 or more, and history= as 0 or more.")
        shown, targets = np.sort(self.by_size[: -(-series // len(self.targets))]), range(len(self.targets))[:series]
        charts = [self.chart(number, target, history) for number in shown for target in targets][:series]
        return [chart for chart in charts if any(map(len, chart.forecasts))]

    def _extra_columns(self) -> dict[str, np.ndarray]:
        """`[origin, step ahead, target]` arrays to show before the forecast."""
        return {}

    def _table(self, chosen: np.ndarray) -> pd.DataFrame:
        timeline, horizon = self.panel.timeline, self.values.shape[1]
        by_name = np.argsort(self.targets)
        origin, rank = np.repeat(chosen, len(by_name)), np.tile(np.arange(len(by_name)), len(chosen))
        order = np.lexsort((origin, rank, self.origins.series[origin]))
        origin, target = origin[order], by_name[rank[order]]
        series, step = self.origins.series[origin], self.origins.step[origin]

        values = self.values[origin, :, target].reshape(-1, len(self.levels))
        columns = timeline.columns(series.repeat(horizon), (step[:, None] + np.arange(1, horizon + 1)).ravel())
        columns["cutoff"] = timeline.times(series, step).repeat(horizon)
        columns["target"] = pd.Index(self.targets).take(target.repeat(horizon))
        columns |= {name: array[origin, :, target].ravel() for name, array in self._extra_columns().items()}
        columns["forecast"] = values[:, self.levels.index(0.5)].copy()
        columns |= {f"q{level}": values[:, self.levels.index(level)].copy() for level in self.quantiles}
        if self.mean is not None:
            columns["mean"] = self.mean[origin, :, target].ravel()
        table, hidden = pd.DataFrame(columns, copy=False), np.isnan(columns["forecast"])
        return table[~hidden].reset_index(drop=True) if hidden.any() else table


Result = TypeVar("Result", bound=Forecast)
