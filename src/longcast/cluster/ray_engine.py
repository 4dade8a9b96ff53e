"""The engine's work, each part done by an ordinary engine on one of Ray's workers."""

import os
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from longcast.cluster.buckets import Buckets, readers
from longcast.cluster.resources import Resources
from longcast.cluster.training import trained
from longcast.data.config import ModelConfig
from longcast.data.grid import distinct
from longcast.engine import Ahead, Engine
from longcast.evaluation.backtest import Backtest
from longcast.evaluation.folds import Extent, Plan
from longcast.ingest.future import read_future
from longcast.ingest.source import IRREGULAR, Layout
from longcast.model import storage
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast, shown_history
from longcast.model.gathering import gathered, in_order, joined, lightened
from longcast.model.request import Request
from longcast.tables import Table
from longcast.training.progress import announce

NEEDS_ALL = "all"  # a bucket's answer where a series lacks history, since its likes may be in any other


class RayEngine(Engine):
    def __init__(self, table: Table, layout: Layout, resources: Resources) -> None:
        super().__init__(_findable(table), layout)
        self.resources = resources
        # These place a series' rows by what the other series hold.
        self.divisible = not layout.aggregate and layout.freq != IRREGULAR

    @cached_property
    def extent(self) -> Extent:
        if not (self.divisible and self.layout.grid):  # a grid is found from the whole table
            return super().extent
        layout = self._admitting(self.layout, self._history)
        timelines, starts, ends = zip(*self._history.each(lambda frame: Engine(frame, layout).extent), strict=True)
        timeline, numbers = joined(timelines)
        return Extent(timeline, in_order(starts, numbers), in_order(ends, numbers))

    def fit(
        self, model: ModelConfig, request: Request, stops: np.ndarray | None = None, ahead: Ahead | None = None
    ) -> Fitted:
        table, layout, ahead = self.table, self.layout, ahead and Ahead(_findable(ahead.future))

        def work(checkpoint: Path) -> Any:
            training = request.training.replace(checkpoint=_findable(request.training.checkpoint) or checkpoint)
            return storage.packed(Engine(table, layout).fit(model, request.replace(training=training), stops, ahead))

        manifest, arrays = trained(work, self.resources, request.training.device)
        fitted = storage.unpacked(manifest, arrays, "The fit", "cpu")
        announce(fitted.outcome.choice, request.training.progress)
        self.layout = fitted.schema.layout
        return replace(fitted, request=request)

    def predict(self, fitted: Fitted, future: Table | None, horizon: int) -> Forecast:
        here = partial(super().predict, fitted, future, horizon)
        if not self.divisible:
            return here()
        buckets = self._history if future is None else self._buckets(future)

        def work(engine: Engine, own: Fitted, ahead: pd.DataFrame | None = None) -> Forecast | str:
            if any(isinstance(table, pd.DataFrame) and table.empty for table in (engine.table, ahead)):
                return NEEDS_ALL
            forecast = engine.from_history(own, read_future(own.schema, ahead), horizon)
            if own.schema.static and len(forecast.left_out):
                return NEEDS_ALL
            return lightened(forecast, shown_history(horizon))

        return self._forecast(fitted, buckets, work, here)

    def backtest(self, fitted: Fitted, plan: Plan, backs: range) -> Backtest:
        here = partial(super().backtest, fitted, plan, backs)
        if not self.divisible:
            return here()

        def work(engine: Engine, own: Fitted) -> Backtest:
            return lightened(engine.backtest(own, plan, backs), plan.span + shown_history(plan.horizon))

        return self._forecast(fitted, self._history, work, here)

    def _forecast(self, fitted: Fitted, buckets: Buckets, work: Callable[..., Any], here: Callable[[], Any]) -> Any:
        """A report explains from the whole history, so it is made `here`."""
        packed, layout = storage.packed(fitted), self._admitting(fitted.schema.layout, buckets)
        on_gpus = self.resources.on_gpus(fitted.request.training.device)

        def apply(history: pd.DataFrame, *others: pd.DataFrame) -> Any:
            own = storage.unpacked(*deepcopy(packed), "The fit", "cuda" if on_gpus else "cpu")
            return work(Engine(history, layout), own, *others)

        results = buckets.each(apply, **{"num_gpus": 1} if on_gpus else {})
        if NEEDS_ALL in results:
            return here()
        return replace(gathered(results), reporter=lambda _, path: here().report(path))

    @cached_property
    def _history(self) -> Buckets:
        return self._buckets()

    def _buckets(self, *others: Table) -> Buckets:
        return Buckets(self.layout, self.resources.workers, *(readers(t, self.layout) for t in (self.table, *others)))

    @staticmethod
    def _admitting(layout: Layout, buckets: Buckets) -> Layout:
        """An open Sunday or a moved date in one series is a step of them all, whichever bucket they are in."""
        if not (layout.grid and layout.grid.admits_odd_times):
            return layout
        first, *others = (
            times for (times,) in buckets.each(lambda frame, *_: len(frame) and [distinct(layout.times(frame))])
        )
        return layout.replace(grid=layout.grid.admitting(first.append(others)))


def _findable(table: Any) -> Any:
    """A worker starts in another folder."""
    return Path(table).expanduser().resolve() if isinstance(table, str | os.PathLike) else table
