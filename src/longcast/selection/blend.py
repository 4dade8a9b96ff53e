"""One forecast from several, with weights learnt on held-out forecasts.

Medians are averaged with weights that sum to one and may drift over the horizon. At each step, they lean towards the
members whose intervals are narrower there. Intervals are averaged with the same weights, each member's stretched by a
factor of its own, and widen where the members disagree.

Axes: M members, O origins, H steps ahead, N targets, Q quantile levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from longcast.data.problem import Problem
from longcast.layers.quantiles import normal_quantiles
from longcast.output.holdout import Holdout

LOGIT, DRIFT, STRETCH, DISAGREEMENT, SURENESS = range(5)
ROUNDS, RATE, MOMENTUM = 40, 0.2, 0.7  # of the descent; tuned, as are the next three
CAUTION, MOST_EVIDENCE = 0.3, 200
WIDENING = 0.3  # of an interval, by the members' disagreement
LEAST_DOUBT = 0.2  # of the members' mean width, added to each one's, so that a sure member cannot silence the others
LEAST_SHARE = 0.04
JUDGED = (0.1, 0.3, 0.5, 0.7, 0.9)  # the nearest levels stand for all
MOST_VALUES = 2**16  # of the holdout, to learn a dozen numbers from


@dataclass(frozen=True)
class Blend:
    parameters: Tensor  # [5, M]
    problem: Problem

    @classmethod
    def of(cls, holdout: Holdout, forecasts: np.ndarray, trust: Sequence[float], problem: Problem) -> Self:
        """`trust` is each member's log odds before any evidence. The less there is of that, the more it stands."""
        judged = np.unique(_nearest(problem.levels))
        few = problem.replace(levels=np.take(problem.levels, judged).tolist())
        learnt = cls._learnt(replace(holdout, levels=few.levels), forecasts[..., judged], trust, few)
        return cls(learnt.parameters, problem)

    @classmethod
    def _learnt(cls, holdout: Holdout, forecasts: np.ndarray, trust: Sequence[float], problem: Problem) -> Self:
        start = torch.zeros(5, len(trust), dtype=torch.float64)
        start[LOGIT], start[SURENESS] = torch.tensor(trust), 1
        # Far beyond every forecast, a reading would only add the same to each one's error, and hide their differences.
        least, most = forecasts[..., 0].min(0), forecasts[..., -1].max(0)
        holdout = replace(holdout, actual=holdout.actual.clip(least - 2 * (most - least), most + 2 * (most - least)))
        errors = np.array([holdout.absolute_error(forecast) for forecast in forecasts])
        if len(trust) == 1 or not errors.any():
            return cls(start, problem)
        evidence = min(holdout.evidence, MOST_EVIDENCE)
        # A slope of 10 gives the best weights for two forecasts whose errors have a correlation of 0.8.
        start[LOGIT] -= (2 + 8 * evidence / (evidence + 10)) * torch.from_numpy(errors / errors.max() + 1e-9).log()

        windows = len(holdout.actual)
        some = np.linspace(0, windows, min(windows, MOST_VALUES // holdout.actual[0].size + 32), False, dtype=int)
        forecasts, holdout = forecasts[:, some], holdout.take(some)
        actual, weight, floor = map(torch.from_numpy, (np.nan_to_num(holdout.actual), holdout.weight, holdout.floor))
        parts, levels = _parts(forecasts, problem), torch.tensor(problem.levels)
        blend, mean, square = cls(start.clone().requires_grad_(), problem), torch.zeros(()), torch.zeros(())
        for done in range(1, ROUNDS + 1):
            misses = actual[..., None] - torch.maximum(blend._combined(*parts), floor[..., None])
            loss = (misses * (levels - 1) + misses.relu()).sum(-1).mul(weight).sum()
            doubt = CAUTION / evidence * (blend.parameters - start).square().sum()
            (gradient,) = torch.autograd.grad((loss + 1e-300).log() + doubt, blend.parameters)
            # Momentum over the root mean square of all gradients so far, at a rate that falls to zero.
            mean, square = MOMENTUM * mean + (1 - MOMENTUM) * gradient, square + gradient.square()
            blend.parameters.data -= RATE * (1 - done / ROUNDS) * mean / (square / done + 1e-12).sqrt()
        return cls(blend.parameters.detach(), problem)

    @classmethod
    def pruned(
        cls, holdout: Holdout, forecasts: np.ndarray, trust: Sequence[float], problem: Problem, stay: Sequence[int] = ()
    ) -> tuple[list[int], Self]:
        """The members that earn the time their forecasts take, or must `stay`, heaviest first; and their blend."""
        shares = cls.of(holdout, forecasts, trust, problem).shares
        kept = [index for index, share in enumerate(shares) if share >= LEAST_SHARE or index in stay]
        blend = cls.of(holdout, forecasts[kept], [trust[index] for index in kept], problem)
        order = np.argsort(np.negative(blend.shares), kind="stable").tolist()
        return [kept[index] for index in order], cls(blend.parameters[:, order].contiguous(), problem)

    @property
    def shares(self) -> list[float]:
        return self.weights(self.problem.horizon).mean(1).tolist()

    def weights(self, horizon: int) -> Tensor:
        """`[M, H]`, where the members are equally sure. Steps past the fitted horizon keep the weights of its last."""
        lead = torch.arange(1, self.problem.horizon + 1, dtype=torch.float64).log()
        lead = ((lead - lead.mean()) / (lead.std(correction=0) + 1e-9))[torch.arange(horizon).clamp(max=len(lead) - 1)]
        return (self.parameters[LOGIT, :, None] + self.parameters[DRIFT, :, None] * lead).softmax(0)

    def __call__(self, forecasts: np.ndarray) -> np.ndarray:
        """`[O, H, N, Q]` from `[M, O, H, N, Q]`."""
        return forecasts[0] if len(forecasts) == 1 else self._combined(*_parts(forecasts, self.problem)).numpy()

    def _combined(self, medians: Tensor, gaps: Tensor, doubts: Tensor) -> Tensor:
        sureness = (-self.parameters[SURENESS, :, None, None, None] * doubts).exp()
        weights = self.weights(medians.shape[2])[:, None, :, None] * sureness
        weights = weights / weights.sum(0)
        median = medians[0] + (weights * (medians - medians[0])).sum(0)  # exact where the members agree
        stretched, doubted = (
            weights * self.parameters[row, :, None, None, None].exp() for row in (STRETCH, DISAGREEMENT)
        )
        disagreement = WIDENING * (doubted * (medians - median).abs()).sum(0)
        normal = torch.tensor(normal_quantiles(self.problem.levels))
        return median[..., None] + (stretched[..., None] * gaps).sum(0) + disagreement[..., None] * normal


def _parts(forecasts: np.ndarray, problem: Problem) -> tuple[Tensor, Tensor, Tensor]:
    """`[M, O, H, N]` medians, each quantile's distance from its own, and each width's logarithm beside the others'."""
    quantiles = torch.from_numpy(forecasts)
    medians = quantiles[..., problem.median]
    low, *_, high = _nearest(problem.levels)
    widths = (quantiles[..., high] - quantiles[..., low]).abs()
    doubts = ((widths / widths.mean(0)).nan_to_num(1) + LEAST_DOUBT) / (1 + LEAST_DOUBT)
    return medians.contiguous(), quantiles - medians[..., None], doubts.log()


def _nearest(levels: Sequence[float]) -> np.ndarray:
    """The place of the level that stands for each of `JUDGED`."""
    return np.abs(np.subtract.outer(JUDGED, levels)).argmin(1)
