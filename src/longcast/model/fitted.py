"""A model with all that it learnt about the table, and how one is made from a table."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.timeline import Timeline
from longcast.disk import scratch
from longcast.errors import LongcastError
from longcast.ingest.problem import problem_of
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source
from longcast.ingest.split import split_targets
from longcast.model.forecast import Forecast
from longcast.model.request import Request
from longcast.networks.base import Internals
from longcast.output.bounds import floors, never_negative
from longcast.predictors.base import Outcome, Predictor
from longcast.selection.models import make_predictor
from longcast.settings import ModelConfig
from longcast.training.progress import announce

log = logging.getLogger("longcast")
BLOCKS_AT_ONCE = 16  # of forecasts: enough to keep a GPU busy


@dataclass(frozen=True)
class Fitted:
    model: ModelConfig  # as it was asked for; the predictor's config has the open settings filled in
    request: Request
    schema: Schema
    predictor: Predictor[Any]
    positive: tuple[bool, ...]  # [target] whether it was never negative
    outcome: Outcome
    # To keep scores honest: a hash of each series' ids, and the instants of its last training and validation targets.
    series: np.ndarray
    trained_until: np.ndarray
    seen_until: np.ndarray

    @classmethod
    def on(
        cls,
        source: Source,
        model: ModelConfig,
        request: Request,
        stops: np.ndarray | None = None,
        check: Callable[[Schema], object] | None = None,
    ) -> Self:
        """Fit on the table, or on each series' first `stops` steps. `check` may still refuse before training starts."""
        started, timeline = time.perf_counter(), source.rows.timeline
        starts, ends = source.target_spans(stops)
        if (empty := ~ends.any(axis=1)).any():
            name = source.layout.roles.target[int(empty.argmax())]
            raise LongcastError(f"Target column {name!r} has no values to learn from. Check target= and the table.")
        starts, split, ends = split_targets(timeline, starts, ends, request.training.validation, request.horizon)
        schema = Schema.learn(source, split)
        panel = transformed(schema.panel(source, starts, ends, weighted=True), request)
        lengths = np.maximum(split - starts, 0)
        problem = problem_of(
            schema,
            panel,
            lengths,
            horizon=request.horizon,
            quantiles=request.quantiles,
            lookback=request.lookback,
            seasons=request.season,
            centre=request.centre,
        ).reaching(model)
        predictor, held = make_predictor(model, problem), int((panel.ends - lengths)[lengths.argmax()])
        if lengths.max() < predictor.steps_needed:
            raise LongcastError(
                f"The model {model.name!r} needs a series of at least {predictor.steps_needed + held:,} steps for this "
                f"horizon{f' and {held:,} of validation' if held else ''}, and the longest has {panel.ends.max():,}. "
                "Add history, shorten the horizon, or use 'naive' or 'seasonal-naive'."
            )
        if check:
            check(schema)
        log.info("Fitting %s; the last %d steps validate.", model.name, held)
        outcome = predictor.fit(panel, lengths, request.training, started)
        announce(outcome.choice, request.training.progress)
        log.info("It reads %s steps of history.", f"{predictor.problem.lookback:,}")
        until = (timeline.instants(np.arange(len(ends)), end - 1) for end in (split, ends))
        return cls(model, request, schema, predictor, tuple(never_negative(panel)), outcome, timeline.hashes(), *until)

    @property
    def problem(self) -> Problem:
        return self.predictor.problem

    @property
    def validated(self) -> Self:
        """This fit without whatever trained on the validation data, so that it can be scored there."""
        predictor = self.predictor.validated
        return self if predictor is self.predictor else replace(self, predictor=predictor)

    def has_read(self, timeline: Timeline, origins: Origins, *, validation: bool = True) -> np.ndarray:
        """`[origin]`: whether the fit read a later target of that series, in training or also in `validation`."""
        known = pd.Index(self.series).get_indexer(timeline.hashes())[origins.series]
        until = self.seen_until if validation else self.trained_until
        return (known >= 0) & (until[known] > timeline.instants(*origins))

    def forecast(self, panel: Panel, origins: Origins, horizon: int) -> Forecast:
        """The one path behind `predict`, `backtest` and `explain`."""
        learnt, shape = transformed(panel, self.request), (horizon, self.problem.targets, len(self.problem.levels))
        floor = floors(self.request.lower_bound, self.positive, panel, origins, self.problem.lookback)
        values = scratch.empty((len(origins.series), *shape))
        for block in scratch.blocks(len(values), math.prod(shape) // BLOCKS_AT_ONCE):
            part = self.predictor.predict(learnt, origins.take(block), horizon)
            if self.request.log1p:  # a rising function keeps quantiles as they are
                np.expm1(part.clip(max=700), out=part)
            if not (finite := np.isfinite(part).all(axis=(1, 2, 3))).all():
                raise LongcastError(
                    f"The forecast for {panel.timeline.name(origins.series[block][finite.argmin()])} is not a finite "
                    "number. Look for wild values in it, or fit again with a lower learning_rate."
                )
            np.maximum(part, floor[block, None, :, None], out=values[block])
        targets = self.schema.layout.roles.target
        return Forecast(panel, origins, values, targets, self.problem.levels, self.request.quantiles)

    def internals(self, panel: Panel, origins: Origins) -> Iterator[Internals]:
        return self.predictor.explained.internals(transformed(panel, self.request), origins)


def transformed(panel: Panel, request: Request) -> Panel:
    if not request.log1p:
        return panel
    if not all(never_negative(panel)):
        row = int((panel.targets < 0).any(axis=1).argmax())
        series = int(np.searchsorted(panel.offsets, row, side="right")) - 1
        raise LongcastError(
            f"log1p needs targets of zero or more, but {panel.timeline.name(series)} has "
            f"{np.nanmin(panel.targets[row]):g} at {panel.timeline.when(series, row - panel.offsets[series])}. "
            "Correct it, or turn log1p off."
        )
    return replace(panel, targets=np.log1p(panel.targets, out=scratch.empty(panel.targets.shape)))
