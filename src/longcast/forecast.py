"""A forecast: quantiles that know their series, cutoffs and times, and can become a table or a picture."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from longcast import tables
from longcast.data.panel import Origins, Panel, spread_out
from longcast.errors import LongcastError
from longcast.files import PathLike

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    panel: Panel
    origins: Origins  # in order of series, then step
    values: np.ndarray  # [origin, step ahead, target, level]
    targets: tuple[str, ...]
    levels: tuple[float, ...]  # of `values`, the median among them
    quantiles: tuple[float, ...]  # the levels that the user asked for

    def to_pandas(self) -> pd.DataFrame:
        """The id and time columns, `cutoff`, `target`, `forecast` (the median) and a column for each level."""
        return self._table(np.arange(len(self.values)))

    def to_polars(self) -> "polars.DataFrame":
        try:
            import polars
        except ImportError:
            raise LongcastError("to_polars() needs polars. Install it with: pip install polars") from None
        return polars.from_pandas(self.to_pandas())

    def write(self, path: PathLike | None) -> None:
        """Write the table as CSV, TSV, Parquet, xlsx or JSON, by the extension. None is standard output."""
        tables.write(self.to_pandas(), path)

    def plot(self, path: PathLike | None = None, *, series: int = 6, history: int | None = None) -> "Figure":
        """Draw the `series` largest series with their bands and `history` steps of the past, and save to `path`."""
        from longcast.report.pictures import forecast_figure, save_figure

        if series < 1 or (history or 0) < 0:
            raise LongcastError("Give series= as 1 or more, and history= as 0 or more.")
        panel, horizon = self.panel, self.values.shape[1]
        size = np.abs(self.values[..., self.levels.index(0.5)]).sum(axis=(1, 2))
        largest = np.argsort(-np.bincount(self.origins.series, size + 1e-300), kind="stable")
        chosen = np.flatnonzero(np.isin(self.origins.series, largest[: -(-series // len(self.targets))]))
        shown, first = np.unique(self.origins.series[chosen], return_index=True)
        starts = np.maximum(
            self.origins.step[chosen[first]] + 1 - (max(3 * horizon, 36) if history is None else history), 0
        )
        run, step = spread_out(panel.ends[shown] - starts)
        step += starts[run]
        wide = pd.DataFrame(panel.targets[panel.offsets[shown[run]] + step], columns=self.targets)
        past = pd.concat([panel.timeline.frame(shown[run], step), wide], axis=1)
        figure = forecast_figure(self._table(chosen), past, list(panel.timeline.keys), panel.timeline.like.name, series)
        if path is not None:
            save_figure(figure, path)
        return figure

    def __repr__(self) -> str:
        return repr(self._table(np.arange(min(len(self.values), 1)))) + (
            f"\n... and {len(self.values) - 1:,} more forecasts; see to_pandas()" if len(self.values) > 1 else ""
        )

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
        columns["forecast"] = values[:, self.levels.index(0.5)]
        columns |= {f"q{level}": values[:, self.levels.index(level)] for level in self.quantiles}
        return pd.DataFrame(columns)
