"""A forecast: quantiles that know their series, cutoffs and times, and can become a table or a picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.disk import scratch
from longcast.disk.files import PathLike
from longcast.errors import LongcastError
from longcast.ingest.left_out import listed
from longcast.model import showing, tabulating
from longcast.model.asking import Asking
from longcast.model.grouping import By, Hierarchy, stacked
from longcast.model.periods import Over, Period
from longcast.model.request import _levels
from longcast.output.margins import Margins
from longcast.output.residuals import Residuals
from longcast.report.contents import Chart

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure

Join = Callable[[Sequence[np.ndarray]], np.ndarray]


@dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    panel: Panel
    origins: Origins  # in order of series, then step
    values: np.ndarray  # [origin, step ahead, target, level]; NaN where there is no forecast, and so no row
    targets: tuple[str, ...]
    levels: tuple[float, ...]  # of `values`, the median among them
    quantiles: tuple[float, ...]  # the levels that the user asked for
    mean: np.ndarray | None = None  # [origin, step ahead, target]
    omitted: pd.DataFrame | None = None  # behind `left_out`
    reporter: Callable[..., None] | None = None  # a report needs the model and the whole table
    margins: Margins | None = None  # the whole distributions, which the steps of a gap have too
    residuals: Residuals | None = None
    learnt_mean: bool = False  # by the squared error, which then scores it
    hierarchy: Hierarchy = ()  # the levels with which it was reconciled
    # These two are called only when a total needs them.
    static: Callable[[], pd.DataFrame] = pd.DataFrame  # the static columns, indexed by the series' labels
    history: Callable[[], Panel] | None = None  # all the readings, where the panel has only the latest
    shortened: Sequence[str] = ()  # the labels of the series whose earliest readings a stream has let go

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
            if self.margins and not np.isnan(value):
                np.copyto(self.margins.knots, value, where=where[..., None])

    def hide(self, where: np.ndarray) -> None:
        self.fill(where, np.nan)

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With the same change to each `[origin, step ahead, target, ...]` array, such as taking some steps."""
        mean = None if self.mean is None else change(self.mean)
        margins = self.margins and self.margins.with_knots(change(self.margins.knots))
        return replace(self, values=change(self.values), mean=mean, margins=margins)

    def with_quantiles(self, quantiles: Sequence[float]) -> Self:
        """The same forecast at other levels."""
        asked = self._levels(quantiles)
        levels = tuple(sorted({*asked, 0.5}))
        values = self.distributions.quantiles(levels)
        values[np.isnan(self.median)] = np.nan
        return replace(self, values=values, levels=levels, quantiles=asked, margins=self.distributions)

    def total(self, over: Over = "horizon", by: By = None, quantiles: Sequence[float] | None = None) -> pd.DataFrame:
        """The sum over each period, with its own quantiles, its `mean`, and whether the period is `complete`.

        Args:
            over: "horizon", a number of steps, or a calendar period such as "D", "W", "MS" or "YS". A period that
                began before the first step includes the actual values so far.
            by: the id or static columns to keep; the rest are summed. None keeps every series, and [] none.
            quantiles: the levels, if not those of the forecast.
        """
        return self._asking.answers(over, by).total(self._levels(quantiles))

    def peak(self, over: Over = "D", by: By = None, quantiles: Sequence[float] | None = None) -> pd.DataFrame:
        """As `total`, for the highest step of each period. `at` is its likeliest time."""
        return self._asking.answers(over, by).peak(self._levels(quantiles))

    def chance(
        self,
        above: float | None = None,
        below: float | None = None,
        over: Over | None = None,
        by: By = None,
        *,
        total: bool = False,
    ) -> pd.DataFrame:
        """The probability of a value `above` or `below` a limit: at each step, or at least once `over` a period.

        With `total`, it is the period's total that passes the limit; by default that of the whole horizon.
        """
        limit, sign = (below, -1) if above is None else (above, 1)
        if (above is None) == (below is None) or not isinstance(limit, Real) or np.isnan(limit):
            raise LongcastError("Give either above= or below= as a number, such as above=600.")
        if total:
            return self._asking.answers("horizon" if over is None else over, by).chance_of_total(float(limit), sign)
        table = self._asking.answers(1 if over is None else over, by).chance(float(limit), sign)
        return table.drop(columns="complete") if over is None else table

    def all_levels(self, over: Over = 1, quantiles: Sequence[float] | None = None) -> pd.DataFrame:
        """The `total` at every `level` of the hierarchy, and then of each series. Summed columns are empty."""
        if not self.hierarchy:
            raise LongcastError("This forecast has no hierarchy. Fit with hierarchy=, or use total(by=...).")
        sums = [self.total(over, by, quantiles) for by in sorted(self.hierarchy, key=len)]
        if Period.of(over).steps == 1:  # the series' own rows, which need no paths
            own = (self if quantiles is None else self.with_quantiles(quantiles)).to_pandas().assign(complete=True)
            own = own.drop(columns=[] if self.is_scored else "cutoff").dropna(subset=["actual"] * self.is_scored)
        else:
            own = self.total(over, None, quantiles)
        return stacked([*sums, own], self.panel.timeline.like.name)

    def paths(self, count: int = 200, seed: int = 0) -> pd.DataFrame:
        """Possible futures, each a `value` for every row of the forecast. Rows with the same `path` belong together."""
        return self._asking.paths(count, seed)

    @property
    def distributions(self) -> Margins:
        """Its margins; or, of a forecast that was given as quantiles, those that pass through them."""
        return self.margins or Margins.through(self.values, self.levels)

    @property
    def means(self) -> np.ndarray:
        if self.mean is not None:
            return self.mean
        return np.where(np.isnan(self.median), np.nan, self.distributions.moments()[0])

    @property
    def actual(self) -> np.ndarray | None:
        """`[origin, step ahead, target]`: what then happened, if that is known."""
        return None

    @property
    def is_scored(self) -> bool:
        """Whether what then happened is known, as in a backtest."""
        return self.actual is not None

    def to_pandas(self) -> pd.DataFrame:
        """The id and time columns, `cutoff`, `target`, `forecast` (the median), each level, and `mean`."""
        return tabulating.table(self, np.arange(len(self.values)))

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
        tabulating.write(self, path, across=across)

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
        fields: dict[str, Any] = {"values": joined([part.values for part in parts])}
        if any(part.mean is not None for part in parts):
            fields["mean"] = joined([part.means for part in parts])
        if like := next((part.margins for part in reversed(parts) if part.margins), None):
            fields["margins"] = like.with_knots(joined([part.distributions.like(like).knots for part in parts]))
        return fields

    def plot(
        self, path: PathLike | None = None, *, series: showing.Chosen = 6, history: int | None = None, ax: Any = None
    ) -> "Figure":
        """Draw series with their bands and `history` steps of the past, and save to `path`.

        `series` is how many of the largest, or a name, or a list of names. `ax` is matplotlib axes, or several.
        """
        return showing.picture(self, path, series, history, ax)

    def report(self, path: PathLike, **options: Any) -> None:
        """Write one self-contained HTML page: the totals, every series, how far to trust it, and why.

        A forecast takes `reference=`, as `explain` does. A backtest takes `beside=`, other backtests or tables
        of forecasts to compare. `adds_up=` says whether the page leads with a total or with an average.
        """
        if self.reporter is None:
            raise LongcastError("A report needs the whole table, which a stream does not keep. Use Forecaster.predict.")
        self.reporter(self, path, **options)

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

    def chart(self, series: int, target: int, history: int | None = None) -> Chart:
        """What a picture of one series and target needs."""
        return showing.chart(self, series, target, history)

    def __repr__(self) -> str:
        return repr(tabulating.table(self, np.arange(min(len(self.values), 1)))) + (
            f"\n... and {len(self.values) - 1:,} more forecasts; see to_pandas()" if len(self.values) > 1 else ""
        )

    def _repr_html_(self) -> str:
        first = tabulating.table(self, np.arange(min(len(self.values), 1))).head(8)
        return showing.in_notebook(self, "Forecast", first, ["The table shows the first rows of to_pandas()."])

    @cached_property
    def _asking(self) -> Asking:
        return Asking(self)

    def _levels(self, quantiles: Sequence[float] | None) -> tuple[float, ...]:
        if quantiles is None:
            return self.quantiles
        try:
            levels = tuple(_levels(quantiles))
        except ValueError as error:
            raise LongcastError(str(error)) from None
        if self.distributions.levels == (0.5,) and set(levels) - {0.5}:
            raise LongcastError("This model has learnt only the median, so it has no other level. Fit it again.")
        return levels


Result = TypeVar("Result", bound=Forecast)
