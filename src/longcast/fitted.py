"""A model with all that it learnt about the table, and how one is made from a table."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from longcast.data.bounds import LowerBound, floors, never_negative
from longcast.data.panel import Origins, Panel
from longcast.data.problem import Horizon, Lookback, Problem
from longcast.data.roles import INPUT_ROLES
from longcast.data.rows import Timeline
from longcast.data.schema import Schema
from longcast.data.source import Layout, Source
from longcast.data.split import train_ends
from longcast.errors import LongcastError, listing
from longcast.predictors.base import Outcome, Predictor
from longcast.predictors.registry import make_predictor
from longcast.settings import ModelConfig, Settings
from longcast.training.settings import Training

log = logging.getLogger("longcast")


def _several(value: Any) -> list[Any]:
    return [] if value is None else list(value) if pd.api.types.is_list_like(value) else [value]


def _levels(value: Any) -> list[float]:
    """Rounded, so that a float32 0.1 is the level 0.1."""
    try:
        levels = sorted({round(float(level), 6) for level in _several(value)})
    except (TypeError, ValueError):
        levels = [np.nan]
    if not all(1e-4 <= level <= 1 - 1e-4 for level in levels) or len(levels) > 199:
        raise ValueError(
            f"quantiles={value!r} is not valid. Give up to 199 levels between 0 and 1, such as 0.1 and 0.9."
        )
    return levels


class Request(Settings):
    """What the user asked for, apart from the model."""

    layout: Layout
    horizon: Horizon
    quantiles: Annotated[tuple[float, ...], BeforeValidator(_levels)]
    lookback: Lookback | None
    season: Annotated[tuple[Lookback, ...], BeforeValidator(_several), Field(max_length=4)]
    lower_bound: LowerBound
    training: Training

    def check_roles(self, model: ModelConfig) -> None:
        for role in INPUT_ROLES:
            if (names := getattr(self.layout.roles, role)) and role not in model.roles:
                raise LongcastError(
                    f"The model {model.name!r}, as configured, cannot use {role} inputs such as {listing(names)}. "
                    "Leave them out, or use the default 'timer-xl' or 'linear'."
                )


@dataclass(frozen=True)
class Fitted:
    schema: Schema
    predictor: Predictor[Any]
    positive: tuple[bool, ...]  # [target] whether it was never negative
    outcome: Outcome
    # To keep backtests honest: a hash of each series' ids, and the instant of its last target.
    series: np.ndarray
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
        starts, ends = starts.min(axis=0), ends.max(axis=0)
        split = train_ends(timeline, starts, ends, request.training.validation, request.horizon)
        schema = Schema.learn(source, split)
        starts = np.minimum(starts, ends)
        panel, split = schema.panel(source, starts, ends, weighted=True), np.maximum(split - starts, 0)
        problem = Problem.of(
            schema,
            panel,
            split,
            horizon=request.horizon,
            quantiles=request.quantiles,
            lookback=request.lookback,
            seasons=request.season,
        )
        predictor = make_predictor(model, problem)
        if split.max() < predictor.steps_needed:
            held = int((panel.ends - split)[split.argmax()])
            raise LongcastError(
                f"The model {model.name!r} needs a series of at least {predictor.steps_needed + held:,} steps for this "
                f"horizon{f' and {held:,} of validation' if held else ''}, and the longest has {panel.ends.max():,}. "
                "Add history, shorten the horizon, or use 'naive' or 'seasonal-naive'."
            )
        if check:
            check(schema)
        log.info(
            "Fitting %s: lookback %d, horizon %d, the last %d steps held out for validation.",
            *(model.name, predictor.problem.lookback, problem.horizon, (panel.ends - split).max()),
        )
        outcome = predictor.fit(panel, split, request.training, started)
        seen_until = timeline.instants(np.arange(len(ends)), ends - 1)
        return cls(schema, predictor, tuple(never_negative(panel)), outcome, timeline.hashes(), seen_until)

    def has_seen(self, timeline: Timeline, origins: Origins) -> bool:
        """Whether training read any target of these series from after these origins."""
        known = pd.Index(self.series).get_indexer(timeline.hashes())[origins.series]
        return bool(((known >= 0) & (self.seen_until[known] > timeline.instants(*origins))).any())

    def quantiles(self, panel: Panel, origins: Origins, horizon: int, bound: LowerBound) -> np.ndarray:
        """`[origin, step ahead, target, level]`: the one path behind both `predict` and `backtest`."""
        values = self.predictor.predict(panel, origins, horizon)
        if not (finite := np.isfinite(values).all(axis=(1, 2, 3))).all():
            raise LongcastError(
                f"The forecast for {panel.timeline.name(origins.series[finite.argmin()])} is not a finite number. "
                "Look for wild values in it, or fit again with a lower learning_rate."
            )
        floor = floors(bound, self.positive, panel, origins, self.predictor.problem.lookback)
        return np.maximum(values, floor[:, None, :, None], out=values)
