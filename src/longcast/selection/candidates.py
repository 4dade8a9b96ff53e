"""Which models are worth trying on a table, by rules that read the data."""

from typing import NamedTuple

import numpy as np

from longcast.data.config import ModelConfig
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.networks.timer_xl import TimerXL
from longcast.predictors.chronos import Chronos2
from longcast.predictors.linear import Linear
from longcast.predictors.naive import Naive, SeasonalNaive
from longcast.predictors.recent import FEWEST_EXAMPLES, RecentRidge, RecentRidgePredictor
from longcast.predictors.structural import TrendAndSeason
from longcast.selection.auto import Auto

VALUES_FOR_NETWORKS = 200
MOST_RIDGES = 32  # series times targets; each is a regression of its own in every forecast
SHORT = 2000  # steps
WALK_SERIES, WALK_STEPS, WALK_CHANGES, WALK_SCORE = 64, 20_000, 100, 3.5


class Candidate(NamedTuple):
    label: str
    config: ModelConfig
    trust: float  # its log odds before the held-out data has spoken


def candidates(config: Auto, panel: Panel, problem: Problem, *, hurried: bool) -> list[Candidate]:
    if config.pretrained:
        # Chronos-2 is too slow for a large holdout, so the others are blended on one first, and then meet it as one.
        chronos = Chronos2() if config.pretrained is True else Chronos2(weights=config.pretrained)
        return [Candidate("chronos-2", chronos, 0), Candidate("our own models", config.replace(pretrained=False), 0)]
    own = _own(panel, problem, hurried=hurried)
    known = [candidate.config for candidate in own]
    return own + [Candidate(model.name, model, 0) for model in config.candidates if model not in known]


def _own(panel: Panel, problem: Problem, *, hurried: bool) -> list[Candidate]:
    """The quick ones first, so that the networks can share what is left of a time limit."""
    walk = looks_like_a_random_walk(panel, problem)
    learnable = problem.longest > problem.horizon
    networks = learnable and problem.values >= VALUES_FOR_NETWORKS
    offered = [
        Candidate("naive (the history looks like a random walk)" if walk else "naive", Naive(), 4 if walk else -3)
    ]
    if problem.seasons:
        offered.append(Candidate("seasonal naive", SeasonalNaive(), -3))
    if hurried and networks:
        return [*offered, Candidate("timer-xl", TimerXL(), 0)]
    if problem.longest < SHORT and problem.horizon <= TrendAndSeason.lookback_rule.most:
        offered.append(Candidate("trend and season", TrendAndSeason(), 0))
    if _suits_recent(panel, problem):
        offered.append(Candidate("recent ridge", RecentRidge(), 0))
    elif learnable:
        offered.append(Candidate("linear", Linear(), -1 if problem.has_inputs else -3))
    if networks:
        offered += [Candidate("timer-xl", TimerXL(), 0), Candidate("timer-xl with noise", TimerXL(noise=0.35), 0)]
    return offered


def _suits_recent(panel: Panel, problem: Problem) -> bool:
    if not RecentRidgePredictor.can_weigh(panel):
        return False
    examples = RecentRidgePredictor(RecentRidge(), RecentRidge().with_lookback(problem)).examples
    return len(panel.ends) * problem.targets <= MOST_RIDGES and examples >= FEWEST_EXAMPLES


def looks_like_a_random_walk(panel: Panel, problem: Problem) -> bool:
    """Whether nothing foretells the next change: no drift, no earlier movement and no season.

    Each score is a sum of products over the root of their squares, which calm and wild spells do not mislead.
    """
    spans = {1, 2, 8, problem.horizon, 4 * problem.horizon}
    sums, squares, count = np.zeros(()), np.zeros(()), 0
    longest = np.argsort(-panel.ends, kind="stable")[:WALK_SERIES]
    columns = [column for series in longest for column in panel.history(series, panel.ends[series])[-WALK_STEPS:].T]
    for column in columns[:WALK_SERIES]:
        change = column - _earlier(column, 1)
        if size := np.nansum(np.abs(change)):
            count += (seen := int(np.count_nonzero(~np.isnan(change))))
            column, change = column * seen / size, change * seen / size
            movements = [_earlier(column, 1) - _earlier(column, 1 + span) for span in spans]
            products = change * [np.ones(len(change)), *movements, *(_earlier(change, s) for s in problem.seasons)]
            sums, squares = sums + np.nansum(products, 1), squares + np.nansum(products**2, 1)
    return count >= WALK_CHANGES and bool((np.abs(sums) <= WALK_SCORE * np.sqrt(squares)).all())


def _earlier(values: np.ndarray, steps: int) -> np.ndarray:
    return np.concatenate([np.full(steps, np.nan), values])[: len(values)]
