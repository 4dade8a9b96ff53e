"""A structural model for short series: a wandering level, a damped trend, a slowly changing season, and noise.

It is the family behind exponential smoothing (Harvey, 1989), written as a Gaussian process. A fixed grid of variances
takes the place of an optimiser, and each series averages over the grid by its own likelihood. History is read newest
first, so that series of every length share one factorisation and a whole panel is a few matrix products.

Axes: G points of the grid, S series, L steps of history, H steps ahead, Q quantile levels.
"""

import math
from functools import cached_property
from itertools import product
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from longcast.data.config import LookbackRule, ModelConfig
from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.scaling import measure
from longcast.data.windows import Window, WindowSpec
from longcast.layers.history import filled
from longcast.layers.quantiles import normal_quantiles
from longcast.predictors.base import StateDict
from longcast.predictors.windowed import WindowedPredictor
from longcast.training.settings import Training

# The grid was tuned, and is in units of one step's noise and wandering together.
WANDERING = (0.002, 0.03, 0.15, 0.45, 1.0)  # the share of that variance which stays in the level
TRENDS = ((0, 1), (0.05, 300), (0.3, 300), (2, 1000), (0.3, 10), (1.5, 10))  # slope's deviation, steps that it lasts
SEASONS = ((0, 1), *product((0.7, 2.5, 10), (12, 300)))  # deviation, seasons that its shape lasts
FREE_LEVEL, VALUES_AT_ONCE = 1e6, 2**21


class TrendAndSeason(ModelConfig):
    """A level, a trend and a season that wander. It reads no inputs, and suits short series."""

    name: ClassVar[str] = "trend-and-season"
    lookback_rule = LookbackRule(steps=120, horizons=2, seasons=3, most=160, learnt=False)

    @property
    def roles(self) -> tuple[str, ...]:
        return ()


class TrendAndSeasonPredictor(WindowedPredictor[TrendAndSeason]):
    prior: Tensor  # [2 G] log weights: for the series as it is, and then for its logarithm

    def __init__(self, config: TrendAndSeason, problem: Problem) -> None:
        lookback = min(problem.lookback, config.lookback_rule.most, 3 * problem.longest // 2 + 1)  # room for newer data
        super().__init__(config, problem.replace(lookback=lookback))
        self.spec = WindowSpec(problem.horizon, block=self.problem.lookback)
        self.season = max((season for season in problem.seasons if season < self.problem.lookback * 0.7), default=1)
        self.grid = torch.tensor(
            [(w, *t, *s) for w, t, s in product(WANDERING, TRENDS, SEASONS[: 1 if self.season == 1 else None])]
        ).double()

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training) -> None:
        """The series of a panel lend each other their likeliest points of the grid."""
        origins = Origins.among(train_ends - 1, (train_ends > 2) * 1, max(512 // self.problem.targets, 1))
        if panel.weights is not None:
            origins = origins.take(panel.weights[panel.offsets[origins.series] + origins.step] > 0)
        plain = (self.grid[:, 1] == 0) * 1.0 + (self.grid[:, 3] == 0) * 1.0  # no trend, or no season, is common
        self.prior = (start := plain.repeat(2).softmax(0)).log()
        parts = [part for window in self.windows(panel, origins, 0) for part in self._parts(window)]
        evidence = [torch.cat([self._evidence(*form)[0] for form in _forms(part)]) for part in parts]
        for _ in range(5 if evidence else 0):
            self.prior = ((torch.cat(evidence, 1) + self.prior[:, None]).softmax(0).sum(1) + 20 * start).log()

    def forecast(self, window: Window, horizon: int) -> Tensor:
        links, variance = self._ahead(horizon)
        normal, quantiles = torch.tensor(normal_quantiles(self.problem.levels)), []
        for past in self._parts(window):
            evidence, surprises, noise = zip(*(self._evidence(*form) for form in _forms(past)), strict=True)
            weights = (torch.cat(evidence) + self.prior[:, None]).softmax(0).unflatten(0, (2, -1))
            unexplained, total = variance[:, (~past.isnan()).sum(0).clamp(min=1) - 1], torch.zeros(())
            for form, weight in enumerate(weights):
                share = weight.sum(0)[:, None]
                means, weight = surprises[form].mT @ links, (weight / share.T.clamp(min=1e-300))[..., None]
                mean = (weight * means).sum(0)
                spread = (weight * (unexplained * noise[form][..., None] + (means - mean).square_())).sum(0).sqrt()
                own = mean[..., None] + spread[..., None] * normal  # as a change from the last reading
                # The logarithm's trend compounds, so it is held within a hundredfold of the last reading.
                own = own.clamp(-4.6, 4.6).expm1() * past[0, :, None, None] if form else own
                total = total + share[..., None] * own
            quantiles.append(past[0, :, None, None] + total)
        # A history that never moved shows no noise, so it walks with a typical deviation.
        scale = measure(window, self.problem, self.spec.block)
        walk = (scale.deviation * scale.flat)[..., None] * torch.arange(1, horizon + 1).sqrt()[:, None] * normal
        return (torch.cat(quantiles).unflatten(0, window.past.shape[:2]) + walk).transpose(1, 2)

    def state_dict(self) -> StateDict:
        return {"prior": self.prior.numpy()}

    def load_state_dict(self, state: StateDict, device: str) -> None:
        self.prior = torch.from_numpy(state["prior"])

    def _parts(self, window: Window) -> tuple[Tensor, ...]:
        """`[L, S]` newest first, with gaps filled and NaN before the first reading."""
        past = window.past.flatten(0, 1).T
        past = filled(past, self.season).masked_fill((~past.isnan()).cumsum(0) == 0, torch.nan).flip(0)
        return past.split(max(VALUES_AT_ONCE // (len(self.grid) * (len(past) + self.problem.horizon)), 1), 1)

    def _evidence(self, values: Tensor, correction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`[G, S]` log likelihood, `[G, L, S]` standardised surprises, and `[G, S]` variance of the noise."""
        seen = ~values.isnan()
        surprises = (self._whitening.flatten(0, 1) @ (values - values[0]).nan_to_num()).view(-1, *seen.shape) * seen
        changes = (seen.sum(0) - 1).clamp(min=1)
        noise = surprises.square().sum(1) / changes
        volume = self._whitening.diagonal(dim1=1, dim2=2)[:, 1:].log() @ seen[1:].double()
        return volume - changes / 2 * (noise + 1e-300).log() + correction, surprises, noise * (1 + 2 / changes)

    @cached_property
    def _whitening(self) -> Tensor:
        """`[G, L, L]`: turns a history into independent surprises."""
        steps = -torch.arange(self.problem.lookback)
        factor = torch.linalg.cholesky(self._covariance(steps[:, None], steps))
        return torch.linalg.solve_triangular(factor, torch.eye(len(steps)).double(), upper=False).contiguous()

    def _ahead(self, horizon: int) -> tuple[Tensor, Tensor]:
        """`[G, L, H]` twice: each surprise's pull on each step ahead, and the variance left after that many."""
        ahead = torch.arange(1, horizon + 1)
        links = self._whitening @ self._covariance(-torch.arange(self.problem.lookback)[:, None], ahead)
        return links, (self._covariance(ahead[None], ahead[None]) - links.square().cumsum(1)).clamp(min=0)

    def _covariance(self, first: Tensor, second: Tensor) -> Tensor:
        """`[G, ...]` between these steps, counted from the origin."""
        wandering, slope, lasting, size, seasons = self.grid.T[..., None]
        apart = (first - second).abs()
        lag = torch.arange(int(apart.max()) + int(first.abs().max()) + 1).double()
        drift = wandering * lag / 2 + (slope * lasting) ** 2 * (lag / lasting + torch.expm1(-lag / lasting))
        shape = 0.7 * torch.exp(-4 * torch.sin(math.pi * lag / self.season) ** 2) + 0.3 * (lag % self.season == 0)
        steady = size**2 * shape * torch.exp(-lag / (seasons * self.season)) + (1 - wandering + 1e-6) * (lag == 0)
        first, second = torch.broadcast_tensors(first.abs(), second.abs())
        return FREE_LEVEL + drift[:, first] + drift[:, second] + (steady - drift)[:, apart]


def _forms(past: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The series as it is and, for effects that multiply, its logarithm; each with its likelihood's correction."""
    positive = ~(past <= 0).any(0)
    logarithm = past.where(positive, past * 0 + 1).log()
    return [(past, torch.zeros(())), (logarithm, torch.where(positive, -logarithm[1:].nansum(0), -torch.inf))]
