"""Fit a few unlike models, blend them by their held-out errors, learn from the newest data too, and calibrate."""

import logging
import time
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field

from longcast.data.panel import Origins, Panel
from longcast.data.problem import Lookback, Problem
from longcast.disk.archive import Arrays
from longcast.output.calibration import calibrate
from longcast.output.holdout import Holdout
from longcast.predictors.base import Outcome, Predictor
from longcast.predictors.chronos import Chronos2
from longcast.predictors.neural import NeuralPredictor
from longcast.predictors.registry import PREDICTORS, SPECIALISTS, Registry
from longcast.selection.blend import Blend
from longcast.selection.budget import Budget
from longcast.selection.candidates import Candidate, candidates
from longcast.selection.events import events, usual_values
from longcast.selection.reasons import reasons
from longcast.settings import ModelConfig, Settings
from longcast.training.settings import Training

log = logging.getLogger("longcast")


class Member(Settings):
    name: str
    settings: dict[str, Any]
    lookback: Lookback


class Auto(ModelConfig):
    """`pretrained` adds Chronos-2: True downloads its weights, and a string names their folder or hub repository."""

    name: ClassVar[str] = "auto"

    pretrained: bool | str = False
    # Filled in by a fit: the blend's members, and the network that trained on the held-out data too.
    members: tuple[Member, ...] = Field((), repr=False)
    newest: Member | None = Field(None, repr=False)


class AutoPredictor(Predictor[Auto]):
    blend: Blend
    usual: np.ndarray  # [known input] outside events

    def __init__(self, config: Auto, problem: Problem) -> None:
        super().__init__(config, problem)
        self.members = [self._rebuild(member) for member in config.members]
        self.newest = self._rebuild(config.newest) if config.newest else None

    @property
    def steps_needed(self) -> int:
        """Without inputs, any history will do. The models that can use them must see a whole horizon."""
        return self.problem.horizon + 1 if self.problem.has_inputs else 1

    @property
    def affordable_windows(self) -> int:
        return min((member.affordable_windows for member in self.members), default=super().affordable_windows)

    @property
    def validated(self) -> Predictor[Any]:
        members = [member.validated for member in self.members]
        if self.newest is None and members == self.members:
            return self
        earlier = copy(self)
        earlier.members, earlier.newest = members, None
        return earlier

    @property
    def explained(self) -> Predictor[Any]:
        networks = (member.explained for member in self.members if isinstance(member.explained, NeuralPredictor))
        return self.newest or next(networks, self)

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training, started: float) -> Outcome:
        budget = Budget(training, started)
        offered = self._candidates(panel, budget)
        self.newest = None
        self.members = [_predictor(c.config, self.problem.reaching(c.config)) for c in offered]
        holdout = Holdout.of(panel, train_ends, self.problem, min(self.affordable_windows, budget.windows))
        outcomes, forecasts = self._try(offered, panel, train_ends, holdout, budget)

        kept, self.blend = Blend.pruned(holdout, forecasts, [candidate.trust for candidate in offered], self.problem)
        self.members, outcomes = [self.members[index] for index in kept], [outcomes[index] for index in kept]
        blended = self.blend(forecasts[kept])
        self.factors, findings = calibrate(holdout, blended) if training.calibrate else (None, [])

        # Members come heaviest first, so this is the best of the networks.
        trained = next((index for index, outcome in enumerate(outcomes) if len(outcome.history)), None)
        outcome = Outcome() if trained is None else outcomes[trained]
        if trained is not None and self._catches_up(panel, train_ends, budget):
            self.newest = _trained_on_all(self.members[trained], outcome, panel, budget.share(1))
        self.usual = usual_values(panel)
        self._record()
        errors = [holdout.absolute_error(forecast) for forecast in (*forecasts, blended)]
        shares = dict(zip(kept, self.blend.shares, strict=True))
        choice = reasons(offered, shares, errors, len(holdout.actual), self.problem, caught_up=bool(self.newest))
        # Stopping early and blending are the remedies for the other findings, and both have been applied.
        findings += [finding for finding in outcome.findings if finding.kind == "divergence"]
        inner = [f"Among our own: {own.choice}" for own in outcomes if own.choice]
        return replace(outcome, findings=findings, choice=" ".join([choice, *inner]))

    def tuned(self, panel: Panel, training: Training) -> Self:
        twin = copy(self)
        twin.members = [member.tuned(panel, training) for member in self.members]
        twin.newest = self.newest and self.newest.tuned(panel, training)
        return self if twin._parts == self._parts else twin

    def uncalibrated(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        forecasts = np.stack([member.predict(panel, origins, horizon) for member in self.members])
        if self.newest:  # it has no held-out errors of its own, so it takes half of the other networks' place
            networks = [isinstance(member, NeuralPredictor) for member in self.members]
            forecasts[networks] = (forecasts[networks] + self.newest.predict(panel, origins, horizon)) / 2
        if not all(reads := ["known" in member.config.roles for member in self.members]) and any(reads):
            special = events(panel, origins, horizon, self.usual)
            for blind in np.flatnonzero(np.logical_not(reads)):
                forecasts[blind, special] = forecasts[reads.index(True), special]
        return self.blend(forecasts)

    def steps_ahead(self, horizon: int) -> int:
        return max(member.steps_ahead(horizon) for member in self.members)

    def learnt(self) -> Arrays:
        arrays = {f"{index}/{k}": array for index, part in enumerate(self._parts) for k, array in part.state().items()}
        return arrays | {"blend": self.blend.parameters.numpy(), "usual": self.usual}

    def recall(self, learnt: Arrays, device: str) -> None:
        self.blend = Blend(torch.from_numpy(learnt["blend"]).view(-1, len(self.members)), self.problem)
        self.usual = learnt["usual"]
        for index, part in enumerate(self._parts):
            prefix = f"{index}/"
            part.restore({k.removeprefix(prefix): array for k, array in learnt.items() if k.startswith(prefix)}, device)

    @property
    def _parts(self) -> list[Predictor[Any]]:
        return [*self.members, *filter(None, [self.newest])]

    def _candidates(self, panel: Panel, budget: Budget) -> list[Candidate]:
        if not (weights := self.config.pretrained):
            return candidates(panel, self.problem, hurried=budget.hurried)
        # Chronos-2 is too slow for a long holdout, so our own models are blended on one first, and then meet it as one.
        chronos = Chronos2() if weights is True else Chronos2(weights=weights)
        return [Candidate("chronos-2", chronos, 0), Candidate("our own models", Auto(), 0)]

    def _try(
        self, offered: list[Candidate], panel: Panel, train_ends: np.ndarray, holdout: Holdout, budget: Budget
    ) -> tuple[list[Outcome], np.ndarray]:
        """Fit each member, and forecast the held-out data with it."""
        outcomes, forecasts = [], []
        for index, member in enumerate(self.members):
            training = budget.training
            if isinstance(member, NeuralPredictor | AutoPredictor):
                log.info("Trying %s.", offered[index].label)
                training = budget.share(len(offered) - index + self._catches_up(panel, train_ends, budget))
            if not isinstance(member, AutoPredictor):  # the blend is calibrated as a whole
                training = training.replace(calibrate=False)
            outcomes.append(member.fit(panel, train_ends, training, time.perf_counter()))
            forecasts.append(member.validated.predict(panel, holdout.origins, self.problem.horizon))
        return outcomes, np.stack(forecasts)

    def _catches_up(self, panel: Panel, train_ends: np.ndarray, budget: Budget) -> bool:
        return not (self.config.pretrained or budget.hurried) and bool((train_ends < panel.ends).any())

    def _record(self) -> None:
        def member(part: Predictor[Any]) -> Member:
            return Member(name=part.config.name, settings=part.config.model_dump(), lookback=part.problem.lookback)

        newest = member(self.newest) if self.newest else None
        self.config = self.config.replace(members=list(map(member, self.members)), newest=newest)
        self.problem = self.problem.replace(lookback=max(part.problem.lookback for part in self.members))

    def _rebuild(self, member: Member) -> Predictor[Any]:
        config = {kind.name: kind for kind in _KINDS}[member.name](**member.settings)
        return _predictor(config, self.problem.replace(lookback=member.lookback))


_KINDS: Registry = {Auto: AutoPredictor, **PREDICTORS, **SPECIALISTS}


def _predictor(config: ModelConfig, problem: Problem) -> Predictor[Any]:
    return _KINDS[type(config)](config, problem)


def _trained_on_all(network: Predictor[Any], outcome: Outcome, panel: Panel, training: Training) -> Predictor[Any]:
    """A fresh one like it. Nothing is left to validate on, so it stops a little after the step that was best."""
    log.info("Training it again, on the held-out data too.")
    run, checks = len(outcome.history), outcome.history["validation_loss"].dropna()
    steps = int(np.clip(1.3 * (checks.idxmin() + 1), -(-run // 2), run)) if len(checks) else run
    twin = _predictor(network.config, network.problem)
    training = training.replace(steps=training.steps or steps, seed=(training.seed + 1) % 2**63)
    twin.learn(panel, panel.ends, training, time.perf_counter())
    return twin
