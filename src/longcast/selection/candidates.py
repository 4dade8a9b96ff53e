"""Which models are worth trying on a table, by rules that read the data."""

import math
from typing import NamedTuple

from longcast.data.config import ModelConfig
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.networks.timer_xl import TimerXL
from longcast.predictors.chronos import Chronos2
from longcast.predictors.foundation.config import FoundationConfig
from longcast.predictors.foundation.predictor import family_of
from longcast.predictors.foundation.weights import find_weights
from longcast.predictors.recent import FEWEST_EXAMPLES, RecentRidge, RecentRidgePredictor
from longcast.predictors.structural import TrendAndSeason
from longcast.predictors.zero.config import TimerXLZero
from longcast.selection.auto import Auto, Pretrained

VALUES_TO_TRAIN, FEWEST_SERIES = 10_000, 8  # target values from which training repays its time; tuned
WITHOUT_INPUTS = 5  # times as many, for Timer-XL to add to the prior where it has no known inputs to learn; tuned
# Beside the prior, Timer-XL gains from more steps only on a very long series, which it must see enough of; tuned.
FEWEST_STEPS, MOST_STEPS, HISTORY_A_STEP = 400, 1500, 200
PRETRAINED_TRUST = 1.5  # tuned
MOST_RIDGE_INPUTS = 32  # its equations grow with their cube
MOST_RIDGES = 32  # series times targets; each is a regression of its own in every forecast


class Candidate(NamedTuple):
    label: str
    config: ModelConfig
    trust: float  # its log odds before the held-out data has spoken
    steps: int | None = None  # that it trains for, unless the user says


PRIOR = Candidate("timer-xl-zero", TimerXLZero(), 0)


def candidates(config: Auto, panel: Panel, problem: Problem, hurried: bool) -> list[Candidate]:
    own = _own(panel, problem, hurried)
    known = [candidate.config for candidate in own]
    return own + [Candidate(model.name, model, 0) for model in config.candidates if model not in known]


def pretrained_candidates(config: Auto, progress: bool | None) -> list[Candidate]:
    """Between them they have the odds `PRETRAINED_TRUST` over our own models, which come last."""
    models = list(dict.fromkeys(_resolved(model, progress) for model in config.from_elsewhere))
    if not config.cross_learning:
        models = [model.replace(cross_learning=False, group_by_static=False) for model in models]
    names = [model.name for model in models]
    labels = [model.name + f" ({model.weights})" * (names.count(model.name) > 1) for model in models]
    trust = math.log(PRETRAINED_TRUST / len(models))
    offered = [Candidate(label, model, trust) for label, model in zip(labels, models, strict=True)]
    return [*offered, Candidate("our own models", config.own, 0)]


def _resolved(model: Pretrained | bool, progress: bool | None) -> FoundationConfig:
    if not isinstance(model, str):
        return Chronos2() if isinstance(model, bool) else model
    family = family_of(find_weights(model, None, download=True, progress=progress))
    return (family or Chronos2)(weights=model)


def resumed_from_version_1() -> list[Candidate]:
    """Such checkpoints hold these two networks, in this order."""
    trained = [Candidate("timer-xl", TimerXL(), 0), Candidate("timer-xl with noise", TimerXL(noise=0.35), 0)]
    return [PRIOR, *trained]


def _own(panel: Panel, problem: Problem, hurried: bool) -> list[Candidate]:
    """The quick ones first, so that the networks can share what is left of a time limit."""
    offered = [PRIOR]
    if problem.longest <= problem.horizon:
        return offered
    if _is_short_panel(panel, problem):
        offered.append(Candidate("trend and season", TrendAndSeason(), -1))
    if problem.values < VALUES_TO_TRAIN:
        return offered
    tuned = Candidate("timer-xl-zero, fine-tuned", TimerXLZero(finetune=True), 0.5)
    if hurried:
        return [*offered, tuned]
    if _suits_recent(panel, problem):
        offered.append(Candidate("recent ridge", RecentRidge(), -1))
    if not problem.known and problem.values < WITHOUT_INPUTS * VALUES_TO_TRAIN:
        return [*offered, tuned]
    steps = min(max(problem.longest // HISTORY_A_STEP, FEWEST_STEPS), MOST_STEPS)
    return [*offered, tuned, Candidate("timer-xl", TimerXL(noise=0.15), 0, steps)]


def _is_short_panel(panel: Panel, problem: Problem) -> bool:
    """Of months, quarters or years, whose series can lend each other their kind of trend and season."""
    is_short = max(problem.longest, problem.horizon) <= TrendAndSeason.lookback_rule.most
    return len(panel.ends) >= FEWEST_SERIES and is_short and max(problem.seasons, default=1) <= 12


def _suits_recent(panel: Panel, problem: Problem) -> bool:
    if not RecentRidgePredictor.can_weigh(panel) or len(problem.known + problem.observed) > MOST_RIDGE_INPUTS:
        return False
    examples = RecentRidgePredictor(RecentRidge(), RecentRidge().with_lookback(problem)).examples
    return len(panel.ends) * problem.targets <= MOST_RIDGES and examples >= FEWEST_EXAMPLES
