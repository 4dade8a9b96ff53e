"""Fit the candidates, blend them by their held-out errors, and let the best network learn from the newest data too."""

import logging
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
from longcast.predictors.protocols import before_refit, finetuned
from longcast.predictors.registry import make_predictor
from longcast.selection.aside import step_aside, usual_values
from longcast.selection.auto import Auto
from longcast.selection.blend import Blend
from longcast.selection.budget import Budget, forecast_for, pretrained_windows
from longcast.selection.candidates import PRIOR, Candidate, candidates, pretrained_candidates, resumed_from_version_1
from longcast.selection.correction import Correction
from longcast.selection.ensemble import Ensemble, Member
from longcast.selection.reasons import reasons
from longcast.training.checkpoint import begun_in_version_1
from longcast.training.settings import Training

log = logging.getLogger("longcast")
WORTH_A_REFIT = 0.15  # of the data, held out
WEIGHTY, STILL_LEARNING = 0.25, 0.7  # a share of the blend; and of its steps, after which a network was at its best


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
        return self._beside_pretrained(config, budget) if config.from_elsewhere else self._among_own(config, budget)

    def _among_own(self, config: Auto, budget: Budget) -> Chosen:
        resumed = begun_in_version_1(budget.training.checkpoint)
        offered = resumed_from_version_1() if resumed else candidates(config, self.panel, self.problem, budget.hurried)
        members = [self._member(candidate) for candidate in offered]
        windows = min(budget.windows, *(member.affordable_windows for member in members))
        holdout = self.output.holdout(self.panel, self.train_ends, self.problem, windows)
        may_refit = not (budget.hurried or resumed)
        missed_much = may_refit and 1 - self.train_ends.sum() / self.panel.ends.sum() > WORTH_A_REFIT

        outcomes, each = [], []
        for index, (candidate, member) in enumerate(zip(offered, members, strict=True)):
            own = budget.training
            if member.iterative:
                log.info("Trying %s.", candidate.label)
                own = budget.share(sum(later.iterative for later in members[index:]) + missed_much)
                own = own.replace(steps=candidate.steps) if own.steps is None else own
            outcomes.append(member.fit(self.panel, self.train_ends, own) or Outcome())
            each.append(self._forecast(member, holdout))  # now, so that the next share of time allows for it
        kept, chosen = self._blended(config, offered, members, holdout, np.stack(each))

        # Members come heaviest first, so the best network is the first.
        shares = dict(zip(kept, chosen.ensemble.blend.shares, strict=True))
        networks = [index for index in kept if len(outcomes[index].history)]
        promising = [index for index in networks if shares[index] > WEIGHTY and _still_learning(outcomes[index])]
        best = next(iter(promising or networks), None)
        outcome, choice = Outcome() if best is None else outcomes[best], chosen.outcome.choice
        steps = len(outcome.history) if promising else len(outcome.history) // 3 * missed_much
        if best is not None and may_refit and steps:
            chosen.ensemble.refit = self._refitted(members[best], steps, budget.share(1))
            choice += f" Then {offered[best].label} went on learning, from the held-out data too."
        # Stopping early and blending are the remedies for the other findings, and both have been applied.
        findings = [finding for finding in outcome.findings if finding.kind == "divergence"]
        return chosen._replace(outcome=replace(outcome, findings=findings, choice=choice))

    def _beside_pretrained(self, config: Auto, budget: Budget) -> Chosen:
        """They are too slow for a large holdout, so our own models are blended on one first, and meet them as one."""
        training, offered = budget.training, pretrained_candidates(config, budget.training.progress)
        *pretrained, own = (self._member(candidate) for candidate in offered)
        for member in pretrained:  # first, so that wrong weights cost no training
            member.fit(self.panel, self.train_ends, training)
        windows = min(pretrained_windows(config, pretrained, self.panel), own.affordable_windows)
        holdout = self.output.holdout(self.panel, self.train_ends, self.problem, windows)
        log.info("Trying the pretrained models on up to %s held-out forecasts each.", f"{len(holdout.actual):,}")
        holdout, forecasts = forecast_for(budget.left / 2, pretrained, self.panel, holdout)

        context = min(member.problem.lookback for member in pretrained)
        if correction := Correction.of(self.problem, context, self.panel, self.train_ends, training):
            correction, added = correction.weighed(self.panel, holdout, forecasts.mean(0))
            forecasts += added

        inner = self.run(own.config, budget.share(1), time.perf_counter())
        if training.calibrate:
            inner.ensemble.factors = calibrate(inner.holdout, inner.forecast, inner.ensemble.confidence)[0]
        forecasts = np.stack([*forecasts, self._forecast(inner.ensemble, holdout)])
        kept, chosen = self._blended(config, offered, [*pretrained, inner.ensemble], holdout, forecasts)
        if correction and correction.share and len(kept) > 1:
            chosen.ensemble.correction = correction
        choice = f"{chosen.outcome.choice} Among our own: {inner.outcome.choice}"
        return chosen._replace(outcome=replace(inner.outcome, choice=choice))

    def _blended(
        self, config: Auto, offered: list[Candidate], members: list[Member], holdout: Holdout, forecasts: np.ndarray
    ) -> tuple[list[int], Chosen]:
        """The places of the members that are kept, heaviest first; and their ensemble."""
        usual = usual_values(self.panel)
        step_aside(forecasts, members, self.panel, holdout.origins, usual)
        stay = [index for index, each in enumerate(offered) if each == PRIOR or isinstance(each.config, Auto)]
        trust = [candidate.trust for candidate in offered]
        kept, blend = Blend.pruned(
            holdout, forecasts, trust, self.problem, stay
        )  # who stays speaks where none else may

        lookback = max(members[index].problem.lookback for index in kept)
        learns_mean = any(members[index].problem.learns_mean for index in kept)
        ensemble = Ensemble(config, self.problem.replace(lookback=lookback, learns_mean=learns_mean))
        ensemble.members = tuple(members[index] for index in kept)
        ensemble.blend = blend
        ensemble.usual = usual

        blended = blend(forecasts[kept])
        errors = [holdout.absolute_error(forecast) for forecast in (*forecasts, blended)]
        choice = reasons(offered, dict(zip(kept, blend.shares, strict=True)), errors, len(holdout.actual))
        return kept, Chosen(ensemble, Outcome(choice=choice), holdout, blended)

    def _member(self, candidate: Candidate) -> Member:
        member = make_predictor(candidate.config, candidate.config.with_lookback(self.problem))
        if member.steps_needed > self.problem.longest:
            raise LongcastError(
                f"The candidate {candidate.label!r} needs {member.steps_needed:,} steps to train on, and the longest "
                f"series has {self.problem.longest:,}. Add history, or leave it out of candidates=."
            )
        return member

    def _forecast(self, member: Member, holdout: Holdout) -> np.ndarray:
        forecast = before_refit(member).predict(self.panel, holdout.origins, self.problem.horizon)
        return forecast[..., : len(self.problem.levels)]

    def _refitted(self, network: Member, steps: int, training: Training) -> Member:
        """A copy that goes on from where the network stopped. Nothing is left to validate on."""
        log.info("Training it further, on the held-out data too.")
        training = training.replace(steps=steps, checkpoint=None, seed=(training.seed + 1) % 2**63)
        return finetuned(network, self.panel, training)


def _still_learning(outcome: Outcome) -> bool:
    checks = outcome.history["validation_loss"].dropna()
    return bool(len(checks) and checks.idxmin() > STILL_LEARNING * len(outcome.history))
