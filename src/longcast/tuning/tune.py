"""`tune`: rolling validation on a table for the search to go by, and the settings that it finds."""

import logging
import math
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

from longcast.data.config import ModelConfig
from longcast.disk.archive import digest
from longcast.disk.files import check_writable, replacing
from longcast.disk.fingerprints import fingerprint, json_in_version_1, repr_in_version_1
from longcast.engine import Engine
from longcast.errors import LongcastError
from longcast.evaluation.calendar import Calendar
from longcast.evaluation.folds import Plan
from longcast.ingest.as_of import AUTO, OWN, shared_end, stated_tick
from longcast.model.fitted import Fitted
from longcast.model.request import Request, Tuned
from longcast.predictors import registry
from longcast.training.loop import PATIENCE, usual_steps
from longcast.training.settings import OF_THE_RUN
from longcast.tuning.limits import Limits
from longcast.tuning.spaces import space
from longcast.tuning.study import Changes, Study, described

log = logging.getLogger("longcast")
FOLD_SHARE, MOST_WINDOWS, MOST_FORECASTS = 0.05, 60, 20_000
FEWEST_FITS = 20  # that a time limit must have room for


def tuned(engine: Engine, model: ModelConfig, request: Request, limits: Limits) -> tuple[Fitted, pd.DataFrame]:
    """A fit with the best settings, and the trials."""
    until = stated_tick(request.as_of, engine.extent.timeline)
    model, request, choice, trials = searched(engine, until, model, request, limits)
    if limits.out:
        _write_config(limits.out, model, request.replace(layout=engine.source.layout))
    fitted = engine.fit(model, request)
    return replace(fitted, outcome=replace(fitted.outcome, choice=f"{choice} {fitted.outcome.choice}".strip())), trials


def tuned_again(engine: Engine, until: int, request: Request) -> tuple[ModelConfig, Request]:
    """The settings that the search behind this request finds when it sees nothing after the tick `until`."""
    assert request.tuned
    stated = Request(**request.tuned.request)
    stated = stated.replace(training=stated.training.replace(**request.training.model_dump(include=OF_THE_RUN)))
    model, limits = registry.model_config(request.tuned.model), Limits(**request.tuned.limits)
    return searched(engine, until, model, stated, limits)[:2]


def searched(
    engine: Engine, until: int | None, model: ModelConfig, request: Request, limits: Limits
) -> tuple[ModelConfig, Request, str, pd.DataFrame]:
    """The best settings for the table up to the tick `until`, a sentence on them, and the trials."""
    deadline = time.perf_counter() + (limits.time_limit or math.inf)
    for path in filter(None, [limits.study, limits.out]):
        check_writable(path)
    stated = _stated(model, request)
    folds = Folds(engine, until, model, request, limits)
    with Study.opened(limits.study, folds.subjects(), request.training.seed) as study:
        defaults = study.remembered("defaults", folds.of_defaults)
        ladders = {name: ladder for name, ladder in defaults["space"].items() if name not in stated}

        def score(changes: Changes, fold: int, repeat: int = 0) -> float:
            try:
                # The defaults' first fits were not picked for their luck, so they can serve once more.
                usual = folds.loss({}, fold, repeat)[0] if repeat > 1 else defaults["losses"][fold]
                return (folds.loss(changes, fold, repeat)[0] + 1e-300) / (usual + 1e-300)
            except LongcastError:  # it diverged, or is too large
                return math.inf

        study.run(ladders, score, len(folds.backs), limits.trials, deadline, defaults["seconds"])
        best, trials = study.best[0], study.table()
        verdict = study.verdict(score, len(folds.backs), deadline) if best else None
    extent, series = folds.extent, np.flatnonzero(folds.extent.ends)
    search = Tuned(
        until=int(extent.timeline.instants(series, extent.ends[series] - 1).max()),
        model=registry.described(model),
        request=request.replace(training=request.training.replace(checkpoint=None)).model_dump(mode="json"),
        limits=limits.replace(study=None, out=None).model_dump(),
    )
    if verdict is None:
        choice = f"Tuning kept the defaults, which were the best of {len(trials)} trials."
    elif verdict.is_gain:
        choice = f"Tuning chose {described(best)} in {len(trials)} trials. That {verdict}."
    else:
        best, choice = {}, f"Tuning kept the defaults. The best of {len(trials)} trials, {described(best)}, {verdict}."
    model, request = folds.settings(best)
    log.info(choice)
    return model, request.replace(tuned=search), choice, trials


class Folds:
    """Folds at the end of the table, newest first. Each is forecast by a fit on the steps before it."""

    def __init__(self, engine: Engine, until: int | None, model: ModelConfig, request: Request, limits: Limits) -> None:
        extent = engine.extent.until(until)
        self.engine, self.extent, self.model, self.request = engine, extent, model, request
        lengths, horizon = np.maximum(extent.ends - extent.starts, 0), request.reach(extent.timeline.grid)
        if lengths.max() < 3 * horizon + 1:
            raise LongcastError(
                f"Tuning needs a series of at least {3 * horizon + 1:,} steps for this horizon, and the longest has "
                f"{lengths.max():,}. Add history, or shorten the horizon."
            )
        most = max(min(MOST_WINDOWS, MOST_FORECASTS // len(lengths)), 1)
        windows = int(np.clip(FOLD_SHARE * np.median(lengths) // horizon, 1, most))
        count = int(np.clip(lengths.max() // 2 // (windows * horizon), 1, limits.folds))  # half is left to train on
        # Dates that few series share would leave most of them out of the score.
        is_dated = request.as_of != OWN and shared_end(extent.timeline, extent.ends, horizon) is not None
        plan = Plan(horizon=request.horizon, gap=request.gap, as_of=AUTO if is_dated else OWN, windows=count * windows)
        self.cutoffs = Calendar(extent, plan, until).cutoffs()
        self.backs = [range(fold * windows, (fold + 1) * windows) for fold in range(count)]
        self.steps = request.training.steps or usual_steps(int(lengths.sum()) * len(engine.source.layout.roles.target))
        self.fit_limit = limits.time_limit and min(
            limits.time_limit / FEWEST_FITS, request.training.time_limit or math.inf
        )

    def settings(self, changes: Changes) -> tuple[ModelConfig, Request]:
        def of(part: str) -> Changes:
            return {
                name.rpartition(".")[2]: value for name, value in changes.items() if name.rpartition(".")[0] == part
            }

        training = self.request.training.replace(**of("training"))
        if self.fit_limit and training.steps is None:  # a time limit alone would lift the usual number
            training = training.replace(steps=self.steps, patience=training.patience or PATIENCE)
        training = training.replace(time_limit=self.fit_limit or training.time_limit)
        return self.model.replace(**of("model")), self.request.replace(**of(""), training=training)

    def loss(self, changes: Changes, fold: int, repeat: int = 0) -> tuple[float, Fitted]:
        (model, request), backs = self.settings(changes), self.backs[fold]
        # A seed for each fold, so that luck with one does not decide. A date would lie after some folds' data.
        seed = (request.training.seed + 1 + fold + repeat * len(self.backs)) % 2**63
        validation = request.training.validation
        held = validation if isinstance(validation, int) else None
        training = request.training.replace(checkpoint=None, progress=False, seed=seed, validation=held)
        level = log.level
        log.setLevel(max(log.getEffectiveLevel(), logging.WARNING))
        try:
            cutoffs = self.cutoffs[len(self.cutoffs) - backs.stop : len(self.cutoffs) - backs.start]
            fitted = self.engine.fit(model, request.replace(training=training), cutoffs.stops(self.extent))
            return float(self.engine.backtest(fitted, cutoffs).losses().sum()), fitted
        finally:
            log.setLevel(level)

    def of_defaults(self) -> dict[str, Any]:
        """Their loss on each fold, the seconds that one takes, and the space around them."""
        log.info("Scoring the defaults on %d folds of %d windows.", len(self.backs), len(self.backs[0]))
        started = time.perf_counter()
        losses, fits = zip(*(self.loss({}, fold) for fold in range(len(self.backs))), strict=True)
        source = self.engine.source
        parts, targets = source.between(0 * self.extent.ends, self.extent.ends), source.layout.roles.target
        positive = not any((part.numbers(name)[rows] < 0).any() for part, rows in parts for name in targets)
        ladders = space(fits[0].predictor.config, fits[0].problem, steps=self.steps, positive=positive)
        return {"losses": losses, "seconds": (time.perf_counter() - started) / len(losses), "space": ladders}

    def subjects(self) -> list[str]:
        """A digest of the data and the settings; and the same as studies of format version 1 have it."""
        source, roles = self.engine.source, self.engine.source.layout.roles
        names = [roles.time, *roles.id, *roles.target, *roles.inputs, roles.weight]
        hashes = [
            pd.util.hash_pandas_object(part.column(name), index=False).to_numpy().sum()
            for name in filter(None, names)
            if source.has(name)
            for part in source.parts()
        ]
        free = {"training": OF_THE_RUN}
        now = self.model.name + fingerprint(self.model) + fingerprint(self.request, free)
        earlier = repr_in_version_1(self.model) + json_in_version_1(self.request, free)
        return [digest(f"{text}{self.backs}", {"table": np.array(hashes)}) for text in (now, earlier)]


def _stated(model: ModelConfig, request: Request) -> set[str]:
    """The settings that the user has moved from their defaults, under the names that a space gives them."""
    parts = {"model": model, "training": request.training}
    inner = {f"{part}.{name}" for part, own in parts.items() for name in own.model_dump(exclude_defaults=True)}
    usual = {"lookback": None, "log1p": False, "centre": "mean"}
    return inner | {name for name, value in usual.items() if getattr(request, name) != value}


def _write_config(path: Path, model: ModelConfig, request: Request) -> None:
    """All the settings, under the names that `--config` takes. "-" is standard output."""
    how: dict[str, Any] = {"mode": "json", "exclude_defaults": True}
    layout = request.layout.model_dump(exclude={"grid"}, **how)
    settings = layout.pop("roles") | layout.pop("reading", {}) | layout
    settings |= request.model_dump(mode="json", exclude={"layout", "training", "tuned"}, exclude_none=True)
    settings.setdefault("lower_bound", "none")
    settings["model"] = {"name": model.name} | model.model_dump(**how)
    settings["training"] = request.training.model_dump(exclude=OF_THE_RUN, **how)
    text = tomli_w.dumps({name: value for name, value in settings.items() if name != "season" or value})
    if str(path) == "-":
        sys.stdout.write(text)
        return
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")
