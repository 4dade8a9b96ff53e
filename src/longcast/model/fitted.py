"""A predictor with all that was learnt about the table, and the one path by which it forecasts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from longcast.data.closures import reach
from longcast.data.config import ModelConfig
from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.timeline import Timeline
from longcast.disk import scratch
from longcast.errors import LongcastError
from longcast.ingest.future import Need, Outlook
from longcast.ingest.schema import Schema
from longcast.model.background import decoded_static
from longcast.model.bridging import Bridge
from longcast.model.forecast import Forecast
from longcast.model.hierarchy import Reconciler, check_one_date
from longcast.model.request import Request
from longcast.networks.base import Internals
from longcast.output.margins import Margins
from longcast.output.stage import Output, transformed
from longcast.predictors.base import Outcome, Predictor
from longcast.predictors.protocols import Explainable, before_refit, explained

BLOCKS_AT_ONCE = 16  # of forecasts: enough to keep a GPU busy


@dataclass(frozen=True)
class Fitted:
    """All that a saved model holds."""

    model: ModelConfig  # as it was asked for; the predictor's config has the open settings filled in
    request: Request
    schema: Schema
    predictor: Predictor[Any]
    output: Output
    outcome: Outcome
    # To keep scores honest: a hash of each series' ids, and the instants of its last training and validation targets.
    series: np.ndarray
    trained_until: np.ndarray
    seen_until: np.ndarray
    sizes: np.ndarray | None = None  # [series, target, least or greatest] to notice a change of units
    reconciler: Reconciler | None = None  # with a hierarchy

    @property
    def problem(self) -> Problem:
        return self.predictor.problem

    @property
    def before_refit(self) -> Self:
        """This fit without whatever trained on the validation data, so that it can be scored there."""
        predictor, reconciler = before_refit(self.predictor), self.reconciler
        if reconciler and (earlier := reconciler.model.before_refit) is not reconciler.model:
            return replace(self, predictor=predictor, reconciler=replace(reconciler, model=earlier))
        return self if predictor is self.predictor else replace(self, predictor=predictor)

    @property
    def explained(self) -> Predictor[Any]:
        """The predictor whose internals explain the forecasts."""
        return explained(self.predictor)

    @property
    def history(self) -> int:
        """The steps that a forecast reads: the predictor's, and those that show when a target is always zero."""
        assert self.schema.layout.grid
        own = max(self.problem.lookback, reach(self.schema.layout.grid, self.output.zeros.looks))
        return max(own, self.reconciler.history) if self.reconciler else own

    def need(self, horizon: int | str | None = None, as_of: str | None = None) -> Need:
        """By default, for the horizon and the date that it was fitted with."""
        assert self.schema.layout.grid
        need = self.request.need(self.schema.layout.grid, horizon, as_of)
        return need._replace(history=self.history, steps_ahead=self.steps_ahead)

    def steps_ahead(self, horizon: int) -> int:
        """The steps of known inputs that it reads, in order to forecast so far."""
        own = self.predictor.steps_ahead(horizon)
        return max(own, self.reconciler.model.steps_ahead(horizon)) if self.reconciler else own

    def has_read(self, timeline: Timeline, origins: Origins, *, validation: bool = True) -> np.ndarray:
        """`[origin]`: whether the fit read a later target of that series, in training or also in `validation`."""
        known = pd.Index(self.series).get_indexer(timeline.hashes())[origins.series]
        until = self.seen_until if validation else self.trained_until
        return (known >= 0) & (until[known] > timeline.instants(*origins))

    def predict(self, outlook: Outlook) -> Forecast:
        """From the cutoff of each series that is not left out, at the steps that it wants."""
        outlook.warn(self.schema)
        origins, steps = outlook.origins, outlook.wanted.shape[1]
        # Only a gap's observed inputs are read. Those beside a blanked target would give its value away.
        forecast = self.forecast(outlook.panel, origins, steps, fresh=self.problem.gap * outlook.fresh)
        if self.reconciler and len(origins.series):
            check_one_date(outlook.panel.timeline, origins)
            forecast = self.reconciler(forecast)
        forecast.fill(outlook.closed[origins.series, :, None], 0)
        forecast.hide(~outlook.wanted[origins.series, :, None])
        return forecast

    def forecast(self, panel: Panel, origins: Origins, horizon: int, *, delay: int = 0, fresh: int = 0) -> Forecast:
        """The one path behind `predict`, `backtest` and `explain`. The `horizon` counts the gap too.

        Targets are read up to `delay` steps before each origin, and observed inputs up to `fresh` steps after it.
        """
        observes = bool(self.problem.observed) and "observed" in self.predictor.config.roles
        bridge = Bridge(self._direct, self.history, self.predictor.steps_ahead, self.problem.gap, observes)
        forecast = bridge.forecast(panel, origins, horizon, delay, fresh)
        return replace(forecast, static=partial(decoded_static, self.schema, panel))

    def _direct(self, panel: Panel, origins: Origins, horizon: int) -> Forecast:
        problem, levels = self.problem, self.output.levels
        seen = transformed(panel, self.output.log1p)
        shape = horizon, problem.targets, len(levels)
        values = scratch.empty((len(origins.series), *shape))
        mean, knots = (scratch.empty(values.shape[:-1] + more) for more in ((), (len(self.output.inner) + 2,)))
        for block in self.predictor.blocks(panel, origins, math.prod(shape) // BLOCKS_AT_ONCE):
            raw = self.predictor.predict(seen, origins.take(block), horizon)
            finite = np.isfinite(raw).all(axis=(1, 2, 3))
            if not finite.all():
                raise LongcastError(
                    f"The forecast for {panel.timeline.name(origins.series[block][finite.argmin()])} is not a finite "
                    "number. Look for wild values in it, or fit again with a lower learning_rate."
                )
            bounds = self.output.bounds(panel, origins.take(block), problem.lookback, horizon)
            values[block], mean[block], knots[block] = self.output.whole(torch.from_numpy(raw), bounds)
        return Forecast(
            *(panel, origins, values, self.schema.layout.roles.target, levels, self.request.quantiles, mean),
            margins=Margins(knots, self.output.inner, self.output.log1p),
            residuals=self.output.residuals,
            learnt_mean=problem.learns_mean and not self.output.log1p,
        )

    def internals(self, panel: Panel, origins: Origins) -> Iterator[Internals]:
        """Nothing, for a model that shows none."""
        predictor = self.explained
        if isinstance(predictor, Explainable):
            yield from predictor.internals(transformed(panel, self.output.log1p), origins)
