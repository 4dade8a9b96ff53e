"""Fit the candidates, blend them by their held-out errors, and let the best network learn from the newest data too."""

import logging
import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.errors import LongcastError
from longcast.output.calibration import calibrate
from longcast.output.holdout import Holdout
from longcast.output.stage import Output
from longcast.predictors.base import Outcome
from longcast.predictors.protocols import before_refit
from longcast.predictors.registry import make_predictor
from longcast.selection.aside import step_aside, usual_values
from longcast.selection.auto import Auto
from longcast.selection.blend import Blend
from longcast.selection.budget import Budget
from longcast.selection.candidates import PRIOR, Candidate, candidates, resumed_from_version_1
from longcast.selection.ensemble import Ensemble, Member
from longcast.selection.reasons import reasons
from longcast.training.checkpoint import begun_in_version_1
from longcast.training.settings import Training

log = logging.getLogger("longcast")
WORTH_A_REFIT = 0.15  # of the data, held out
PAST_THE_BEST = 1.3  # a refit runs this many times the steps that were best, as it has more to learn from; tuned


class Chosen(NamedTuple):
    """What a search found, and its forecasts of the held-out data, which calibration need not make again."""

    ensemble: Ensemble
    outcome: Outcome
    holdout: Holdout
    forecast: np.ndarray


@dataclass(frozen=True)
class Search:
    """Among models of each series' first `train_ends` steps."""

    problem: Problem
    panel: Panel
    train_ends: np.ndarray
    output: Output

    def run(self, config: Auto, training: Training, started: float) -> Chosen:
        """The time limit counts from `started`."""
        budget = Budget(training, started)
        resumed = not config.pretrained and begun_in_version_1(training.checkpoint)
        offered = resumed_from_version_1() if resumed else candidates(config, self.panel, self.problem, budget.hurried)
        members = [self._member(candidate) for candidate in offered]
        windows = min(budget.windows, *(member.affordable_windows for member in members))
        holdout = self.output.holdout(self.panel, self.train_ends, self.problem, windows)
        unseen = 1 - self.train_ends.sum() / self.panel.ends.sum()
        refits = not (config.pretrained or budget.hurried or resumed) and unseen > WORTH_A_REFIT

        outcomes, each = [], []
        for index, candidate in enumerate(offered):
            own = training
            if members[index].iterative:
                log.info("Trying %s.", candidate.label)
                own = budget.share(sum(member.iterative for member in members[index:]) + refits)
                own = own.replace(steps=candidate.steps) if own.steps is None else own
            members[index], outcome = self._fitted(members[index], own)
            outcomes.append(outcome)
            each.append(self._forecast(members[index], holdout))  # now, so that the next share of time allows for it
        forecasts, usual = np.stack(each), usual_values(self.panel)
        step_aside(forecasts, members, self.panel, holdout.origins, usual)

        stay = [offered.index(PRIOR)] if PRIOR in offered else []  # it speaks where the others step aside
        kept, blend = Blend.pruned(holdout, forecasts, [candidate.trust for candidate in offered], self.problem, stay)
        lookback = max(members[index].problem.lookback for index in kept)
        learns_mean = any(members[index].problem.learns_mean for index in kept)
        ensemble = Ensemble(config, self.problem.replace(lookback=lookback, learns_mean=learns_mean))
        ensemble.members = tuple(members[index] for index in kept)
        ensemble.blend = blend
        ensemble.usual = usual

        # Members come heaviest first, so this is the best of the networks.
        best = next((index for index in kept if len(outcomes[index].history)), None)
        outcome = Outcome() if best is None else outcomes[best]
        if best is not None and refits:
            ensemble.refit = self._refitted(members[best], outcome, budget.share(1))

        blended = blend(forecasts[kept])
        errors = [holdout.absolute_error(forecast) for forecast in (*forecasts, blended)]
        shares = dict(zip(kept, blend.shares, strict=True))
        choice = reasons(offered, shares, errors, len(holdout.actual), caught_up=bool(ensemble.refit))
        inner = [f"Among our own: {outcomes[index].choice}" for index in kept if outcomes[index].choice]
        # Stopping early and blending are the remedies for the other findings, and both have been applied.
        findings = [finding for finding in outcome.findings if finding.kind == "divergence"]
        return Chosen(
            ensemble, replace(outcome, findings=findings, choice=" ".join([choice, *inner])), holdout, blended
        )

    def _member(self, candidate: Candidate) -> Member:
        member = make_predictor(candidate.config, candidate.config.with_lookback(self.problem))
        if member.steps_needed > self.problem.longest:
            raise LongcastError(
                f"The candidate {candidate.label!r} needs {member.steps_needed:,} steps to train on, and the longest "
                f"series has {self.problem.longest:,}. Add history, or leave it out of candidates=."
            )
        return member

    def _fitted(self, member: Member, training: Training) -> tuple[Member, Outcome]:
        if not isinstance(member, Ensemble):
            return member, member.fit(self.panel, self.train_ends, training) or Outcome()
        inner = self.run(member.config, training, time.perf_counter())
        if training.calibrate:
            inner.ensemble.factors = calibrate(inner.holdout, inner.forecast, inner.ensemble.confidence)[0]
        return inner.ensemble, inner.outcome

    def _forecast(self, member: Member, holdout: Holdout) -> np.ndarray:
        forecast = before_refit(member).predict(self.panel, holdout.origins, self.problem.horizon)
        return forecast[..., : len(self.problem.levels)]

    def _refitted(self, network: Member, outcome: Outcome, training: Training) -> Member:
        """A fresh one like it. Nothing is left to validate on, so it stops a little after the step that was best."""
        log.info("Training it again, on the held-out data too.")
        steps = len(outcome.history)
        checks = outcome.history["validation_loss"].dropna()
        if len(checks):
            steps = int(np.clip(PAST_THE_BEST * (checks.idxmin() + 1), math.ceil(steps / 2), steps))
        training = training.replace(steps=training.steps or steps, seed=(training.seed + 1) % 2**63)
        twin = make_predictor(network.config, network.problem)
        twin.fit(self.panel, self.panel.ends, training)
        return twin
