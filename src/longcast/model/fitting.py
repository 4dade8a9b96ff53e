"""One fit, from a table to a `Fitted`."""

import logging
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from longcast.data.config import ModelConfig
from longcast.data.panel import Panel
from longcast.errors import LongcastError, LongcastWarning
from longcast.ingest.as_of import AUTO, OWN, longest_delay, shared_end, stated_tick
from longcast.ingest.future import check_issued
from longcast.ingest.problem import problem_of
from longcast.ingest.schema import Schema
from longcast.ingest.source import Source
from longcast.ingest.split import split_targets
from longcast.ingest.starts import stated_starts
from longcast.model.fitted import Fitted
from longcast.model.grouping import Hierarchy, levels_among
from longcast.model.hierarchy import Reconciler, check_one_date
from longcast.model.request import Request
from longcast.model.sizes import size_ranges
from longcast.model.sums import Sums
from longcast.networks.base import NetworkConfig
from longcast.output.bounds import Floor, never_negative
from longcast.output.ceiling import Ceiling
from longcast.output.levels import inner_levels, is_intermittent
from longcast.output.stage import Output, transformed
from longcast.output.zeros import Zeros
from longcast.predictors.base import Outcome, Predictor
from longcast.predictors.registry import make_predictor
from longcast.selection.ensemble import Ensemble
from longcast.selection.search import Search
from longcast.training.checkpoint import begun_in_version_1
from longcast.training.progress import announce
from longcast.training.settings import Training

log = logging.getLogger("longcast")
TIME_FOR_SUMS = 0.3  # of a time limit


class TooShortError(LongcastError):
    """The model has too little history to learn from."""


def fit_model(
    source: Source,
    model: ModelConfig,
    request: Request,
    stops: np.ndarray | None = None,
    check: Callable[[Schema], object] | None = None,
) -> Fitted:
    """Fit on the table, or on each series' first `stops` steps. `check` may still refuse before training starts."""
    started = time.perf_counter()
    timeline = source.rows.timeline
    horizon = request.reach(timeline.grid)
    check_issued(source.layout, has_future=source.future is not None)
    if stops is None and (tick := stated_tick(request.as_of, timeline)) is not None:
        stops = stated_starts(source, request.as_of, tick, longest_delay(timeline.grid, horizon)).ends
    starts, ends = source.target_spans(stops)
    if (empty := ~ends.any(axis=1)).any():
        name = source.layout.roles.target[int(empty.argmax())]
        raise LongcastError(f"Target column {name!r} has no values to learn from. Check target= and the table.")
    horizons = 1 if begun_in_version_1(request.training.checkpoint) else model.held_out
    starts, split, ends = split_targets(timeline, starts, ends, request.training.validation, horizon, horizons)
    schema = Schema.learn(source, split, request.bound_column(source.layout.roles))
    panel = schema.panel(source, starts, ends, weighted=True)
    if not source.layout.issued:  # a table without dates of issue has only filled in what the history lacks
        panel = replace(panel, issues=None)
    train_ends = np.maximum(split - starts, 0)
    if not (levels := levels_among(request.hierarchy, schema.layout.roles)):
        return _fit_panel(schema, panel, train_ends, model, request, started, check)

    delay = longest_delay(timeline.grid, horizon)
    if request.as_of == OWN or (request.as_of == AUTO and shared_end(timeline, ends, delay) is None):
        check_one_date(panel.timeline, panel.last_origins.take(panel.ends > 0))
    sums, limit = Sums.build(panel, schema, levels, delay), request.training.time_limit or 0
    own = request.replace(training=request.training.within(limit * (1 - TIME_FOR_SUMS)))
    fitted = replace(_fit_panel(schema, panel, train_ends, model, own, started, check), request=request)
    return replace(fitted, reconciler=_fit_sums(fitted, panel, train_ends, sums, levels, started))


def _fit_sums(
    fitted: Fitted, panel: Panel, train_ends: np.ndarray, sums: Sums, levels: Hierarchy, started: float
) -> Reconciler:
    """The same kind of model, on the dates that the series' own model trained on."""
    log.info("Fitting the %s sums of the hierarchy too.", f"{len(sums.panel.ends):,}")
    held = int((panel.ends - train_ends)[train_ends.argmax()])
    training = fitted.request.training.replace(checkpoint=None, progress=False)
    # A bound on each series says nothing of their sum.
    lower = "auto" if isinstance(fitted.request.lower_bound, float) else fitted.request.lower_bound
    request = fitted.request.replace(hierarchy=(), lower_bound=lower, upper_bound=None, training=training)
    ends = sums.panel.ends
    model = _fit_panel(fitted.schema, sums.panel, ends - np.minimum(held, ends // 2), fitted.model, request, started)
    return Reconciler(levels, model, np.full(len(levels), 0.5)).trusting(fitted, panel, sums, held)


def _fit_panel(
    schema: Schema,
    panel: Panel,
    train_ends: np.ndarray,
    model: ModelConfig,
    request: Request,
    started: float,
    check: Callable[[Schema], object] | None = None,
) -> Fitted:
    """On each series' first `train_ends` steps, with the rest held out. A time limit counts from `started`."""
    timeline, resumed = panel.timeline, begun_in_version_1(request.training.checkpoint)
    ceiling = Ceiling(request.stated_ceiling(schema))
    if request.upper_bound == "auto":
        ceiling = Ceiling.learn(panel, list(map(schema.layout.percent.get, schema.layout.roles.target)))
    sizes = size_ranges(panel)
    panel = transformed(panel, request.log1p)

    # Each level slows a network's training, so one that is asked for by name learns more only where it must.
    whole = not isinstance(model, NetworkConfig) or is_intermittent(panel.targets)
    problem = problem_of(
        schema,
        panel,
        train_ends,
        horizon=request.reach(timeline.grid),
        gap=request.gap,
        levels=request.levels if resumed else inner_levels(request.levels, whole=whole),
        lookback=request.lookback,
        seasons=request.season,
        centre=request.centre,
    )
    predictor = make_predictor(model, model.with_lookback(problem))
    held = int((panel.ends - train_ends)[train_ends.argmax()])
    if train_ends.max() < predictor.steps_needed:
        raise TooShortError(
            f"The model {model.name!r} needs a series of at least {predictor.steps_needed + held:,} steps for this "
            f"horizon{f' and {held:,} of validation' if held else ''}, and the longest has {panel.ends.max():,}. "
            "Add history, shorten the horizon, or use 'naive' or 'seasonal-naive'."
        )
    if check:
        check(schema)

    log.info("Fitting %s; the last %d steps validate.", model.name, held)
    floor = Floor(request.lower_bound, tuple(never_negative(panel)))
    output = Output(
        problem.levels, request.levels, request.log1p, floor, ceiling=ceiling, zeros=Zeros.learn(panel, problem)
    )
    predictor, output, outcome = _trained(predictor, output, panel, train_ends, request.training, started)
    if request.lookback and predictor.problem.lookback < request.lookback and not isinstance(predictor, Ensemble):
        warnings.warn(
            f"The model {model.name!r} reads {predictor.problem.lookback:,} steps of this table, and not the "
            f"{request.lookback:,} that lookback asks for. Lower lookback, add history, or use 'timer-xl'.",
            LongcastWarning,
            stacklevel=6,
        )
    announce(outcome.choice, request.training.progress)
    log.info("It reads %s steps of history.", f"{predictor.problem.lookback:,}")
    never = np.iinfo(np.int64).min
    trained, seen = (
        np.where(panel.ends > 0, timeline.instants(np.arange(len(end)), end - 1), never)
        for end in (train_ends, panel.ends)
    )
    return Fitted(model, request, schema, predictor, output, outcome, timeline.hashes(), trained, seen, sizes)


def _trained(
    predictor: Predictor[Any], output: Output, panel: Panel, train_ends: np.ndarray, training: Training, started: float
) -> tuple[Predictor[Any], Output, Outcome]:
    """Fit the predictor, and then calibrate the output on its forecasts of the held-out steps."""
    if isinstance(predictor, Ensemble):
        search = Search(predictor.problem, panel, train_ends, output)
        predictor, outcome, holdout, raw = search.run(predictor.config, training, started)
    else:
        left = training.within((training.time_limit or 0) - (time.perf_counter() - started))
        outcome = predictor.fit(panel, train_ends, left) or Outcome()
        if training.calibrate:
            holdout = output.holdout(panel, train_ends, predictor.problem, predictor.affordable_windows)
            raw = predictor.predict(panel, holdout.origins, predictor.problem.horizon)
    if not training.calibrate:
        return predictor, output, outcome
    output, findings = output.calibrated_on(holdout, raw, panel.timeline, predictor.confidence)
    return predictor, output, replace(outcome, findings=outcome.findings + findings)
