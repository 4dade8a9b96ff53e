"""Ridge regression from the window to every step ahead.

The effect of the known inputs is regressed out first, from how the target changes when they do. What is left is
forecast from its own history and from the observed and static inputs.

Axes: B windows, N targets, L steps of history, H steps ahead, F features, C input channels, Q quantile levels.
"""

from collections.abc import Iterator
from copy import copy
from typing import Annotated, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from longcast.data.batch import Batch
from longcast.data.config import ModelConfig
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.data.scaling import normalise
from longcast.data.windows import Window, WindowSpec
from longcast.layers.history import delayed, filled
from longcast.layers.inputs import MOST_FLAGS, as_flags
from longcast.layers.quantiles import normal_quantiles
from longcast.predictors.base import StateDict
from longcast.predictors.ridge import Design, ridge
from longcast.predictors.rolling import RollingPredictor
from longcast.training.sampling import Examples, Picks, Sampler
from longcast.training.settings import Training

PENALTIES = (1e-2, 1e-6, 1e-4, 1e-3, 1e-1, 1.0)  # the first stands when there is no validation data
# The equations grow with the cube of the features, so older history is averaged.
FINE_LAGS, COARSE_LAGS, OBSERVED_LAGS = 768, 256, 32
MOST_WINDOWS, MOST_VALUES, VALUES_AT_ONCE = 32_768, 2**24, 2**20


class Linear(ModelConfig):
    """`penalty` weighs the squared coefficients against the mean squared error; by default validation chooses it."""

    name: ClassVar[str] = "linear"
    penalty: Annotated[float, Field(ge=1e-8)] | None = None


class LinearPredictor(RollingPredictor[Linear]):
    """Solved in closed form, on the processor."""

    effects: Tensor  # [N, C] of the known inputs
    weights: Tensor  # [N, F, H]; or [1, F, H] for all targets, when there are no inputs to tell them apart
    offsets: Tensor  # [H, N, Q] from the median, in units of the window's deviation

    def __init__(self, config: Linear, problem: Problem) -> None:
        # Every lag needs examples, so at least half of the longest series must be left to slide over.
        lookback = min(problem.lookback, max((problem.longest - problem.horizon + 1) // 2, 1))
        super().__init__(config, problem.replace(lookback=lookback))
        self.spec = WindowSpec(problem.horizon, block=lookback)
        self.season = min((season for season in problem.seasons if season < lookback), default=1)

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training) -> None:
        problem = self.problem
        sampler = Sampler(panel, train_ends, problem, self.spec, self.device)
        # Full windows with every label where the series allows, so that all steps ahead share their equations.
        last = np.maximum(train_ends - 1 - problem.horizon, 0)
        first = np.minimum(problem.lookback - 1, last)
        wanted = min(MOST_WINDOWS, MOST_VALUES // (min(problem.lookback, FINE_LAGS + COARSE_LAGS) + problem.horizon))
        train = sampler.spread(first, (last - first + 1) * (train_ends > 1), wanted)
        held_out = sampler.validation()
        self.effects = self._learn_effects(sampler, train)

        fit = self._design(sampler, train, sampler.train_ends)
        check = self._design(sampler, held_out, sampler.ends) if len(held_out.series) else Design(*(f[:0] for f in fit))
        penalties = [self.config.penalty] if self.config.penalty else PENALTIES
        separate = self.effects.numel() or problem.observed or problem.static
        weights, offsets = [], []
        for group in torch.arange(problem.targets).split(1 if separate else problem.targets):
            own_fit, own_check = fit.of(group), check.of(group)
            candidates = ridge(own_fit, penalties)
            losses = (own_check.errors(candidates).square() * own_check.weight).sum((1, 2))
            weights.append(best := candidates[losses.argmin()])
            offsets += [self._learn_offsets(own_fit.of(target), own_check.of(target), best) for target in group]
        self.weights, self.offsets = torch.stack(weights), torch.stack(offsets, 1)

    def finetuned(self, panel: Panel, training: Training) -> Self:
        """Solved afresh, with the last horizons choosing the penalty."""
        held = np.minimum(2 * self.problem.horizon, panel.ends // 8)
        if (panel.ends - held).max() < self.steps_needed:
            return self
        twin = copy(self)
        twin.fit(panel, panel.ends - held, training)
        return twin

    def one_pass(self, window: Window) -> Tensor:
        batch, scale = normalise(window, self.problem, self.spec)
        x, known_part = self._features(batch)
        median = (x.transpose(0, 1) @ self.weights).transpose(0, 1) + known_part
        return scale.restore(median.transpose(1, 2)[..., None] + self.offsets, self.problem.median)

    def state_dict(self) -> StateDict:
        return {name: getattr(self, name).numpy() for name in ("effects", "weights", "offsets")}

    def load_state_dict(self, state: StateDict, device: str) -> None:
        self.effects, self.weights, self.offsets = (
            torch.from_numpy(state[n]) for n in ("effects", "weights", "offsets")
        )

    def _features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """`[B, N, F]`, and the `[B, N, H]` part of the forecast that needs no further weights."""
        length = self.problem.lookback
        known = self._known(batch)
        known = (known - known[:, :length].nanmean(1, keepdim=True).nan_to_num()).nan_to_num()
        explained = torch.einsum("btc,bnc->bnt", known, self.effects[batch.target])
        lags = filled((batch.past - explained[..., :length]).permute(2, 0, 1), self.season).permute(1, 2, 0)
        older = lags[..., :-FINE_LAGS]
        older = F.adaptive_avg_pool1d(older, COARSE_LAGS) if older.shape[-1] > COARSE_LAGS else older

        observed = as_flags(batch.observed[:, -OBSERVED_LAGS:], self.problem.observed).flatten(1)
        static = as_flags(batch.static, self.problem.static)
        shared = torch.cat([observed, static, static.new_ones(len(static), 1)], -1).nan_to_num()
        x = torch.cat([older, lags[..., -FINE_LAGS:], shared[:, None].expand(-1, lags.shape[1], -1)], -1)
        return x, explained[..., length : length + self.problem.horizon]

    def _known(self, batch: Batch) -> Tensor:
        """`[B, L + H, C]`: the known inputs, and the calendar's markers. Lags stand in for its cycles."""
        return torch.cat(
            [as_flags(batch.known, self.problem.known), batch.calendar[..., len(self.problem.cycles) :]], -1
        )

    def _examples(self, sampler: Sampler, picks: Picks, stops: Tensor) -> Iterator[Examples]:
        problem, leads = self.problem, torch.arange(1, self.problem.horizon + 1)[None]
        channels = 1 + sum(min(max(slots, 1), MOST_FLAGS) for slots in problem.known + problem.observed)
        for part in picks.split(max(VALUES_AT_ONCE // ((problem.lookback + problem.horizon) * channels), 1)):
            yield sampler.examples(part, leads, stops)

    def _learn_effects(self, sampler: Sampler, picks: Picks) -> Tensor:
        """Regress changes on changes, a season apart: that leaves out the level, the trend and the season."""
        problem = self.problem
        markers = problem.calendar_columns - len(problem.cycles)
        targets, size = problem.targets, markers + as_flags(torch.zeros(len(problem.known)), problem.known).numel()
        gram, moments = torch.zeros(targets, size, size).double(), torch.zeros(targets, size).double()
        for examples in self._examples(sampler, picks, sampler.train_ends) if size else ():
            batch = examples.batch
            known = self._known(batch)[:, : self.problem.lookback]
            both = torch.cat([known, batch.past.transpose(1, 2)], -1).transpose(0, 1)
            change = (both - delayed(both, self.season)).transpose(0, 1)
            change = change.nan_to_num() * ~change[..., -1:].isnan()
            products = change.mT @ change * examples.weight.mean(-1) * examples.unit[..., 0].square()
            gram.index_add_(0, batch.target[:, 0], products[:, :-1, :-1])
            moments.index_add_(0, batch.target[:, 0], products[:, :-1, -1])
        penalty = 1e-3 * gram.diagonal(dim1=1, dim2=2).mean(-1).nan_to_num() + 1e-12
        return torch.linalg.solve(gram + penalty[:, None, None] * torch.eye(size), moments[..., None])[..., 0]

    def _design(self, sampler: Sampler, picks: Picks, stops: Tensor) -> Design:
        parts = []
        for examples in self._examples(sampler, picks, stops):
            x, known_part = self._features(examples.batch)
            weight = examples.weight * examples.unit.double().square()
            parts.append((x[:, 0], (examples.actual[:, :, 0] - known_part)[:, 0], weight[:, 0, 0]))
        return Design(picks.target[:, 0], *map(torch.cat, zip(*parts, strict=True)))

    def _learn_offsets(self, fit: Design, check: Design, weights: Tensor) -> Tensor:
        """`[H, Q]`. Training errors give the shape and growth by step; held-out errors say how much they flatter."""
        errors, levels = fit.errors(weights), self.problem.levels
        by_step = _root_mean_square(errors, fit.weight, 0) + 1e-12
        flattery = _root_mean_square(check.errors(weights) / by_step, check.weight).clamp(min=1)
        standard = (errors / by_step)[fit.weight > 1e-12].numpy()
        shape = np.quantile(standard, levels) if len(standard) > 200 else np.array(normal_quantiles(levels))
        return flattery * by_step[:, None] * torch.from_numpy(shape - shape[self.problem.median])


def _root_mean_square(errors: Tensor, weight: Tensor, dim: int | None = None) -> Tensor:
    return ((errors.square() * weight).sum(dim) / weight.sum(dim).clamp(min=1e-300)).sqrt()
