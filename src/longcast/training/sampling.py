"""Which windows to learn from and to validate on, and their labels.

Axes: B windows, N targets, T tokens, S steps ahead.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from longcast.data.batch import Batch
from longcast.data.panel import INPUT_ROLES, UNKNOWN, Panel, spread_out
from longcast.data.problem import Problem
from longcast.data.scaling import Scale, normalise
from longcast.data.windows import Window, WindowCutter, WindowSpec, look_up

LEADS_PER_TOKEN = 8  # neighbouring steps err alike, so a few of them teach nearly as much as all
LEADS_PER_WINDOW = 2048
UNKNOWN_RATE = 0.05
VALIDATION_WINDOWS = 2048


class Picks(NamedTuple):
    """Windows: the series, origin, `[B, N]` target columns and weight of each."""

    series: Tensor
    step: Tensor
    target: Tensor
    weight: Tensor

    def split(self, size: int) -> list["Picks"]:
        if not len(self.series):
            return []
        return [Picks(*parts) for parts in zip(*(field.split(size) for field in self), strict=True)]


@dataclass(frozen=True)
class Examples:
    batch: Batch
    scale: Scale
    actual: Tensor  # [B, N, T, S] in each token's units
    weight: Tensor  # [B, N, T, S] zero where there is no label
    unit: Tensor  # [B, N, T, 1] from a token's units to its series', so that a quiet window cannot magnify errors


class Sampler:
    """Chooses windows from the training steps or the held-out ones, and labels them."""

    def __init__(
        self, panel: Panel, train_ends: np.ndarray, problem: Problem, spec: WindowSpec, device: torch.device
    ) -> None:
        self.problem = problem
        self.spec = spec
        self.horizon = spec.horizon
        self.windows = windows = WindowCutter(panel, problem.lookback, spec.block, device)
        self.patch = spec.patch or windows.length
        self.tokens = windows.length // self.patch
        self.variables = problem.targets if spec.joint else 1
        self.train_ends, self.ends = windows.tensor(train_ends), windows.tensor(panel.ends)
        self.weights = None if panel.weights is None else windows.table(panel.weights)

        count, _, deviation = panel.moments(train_ends)
        typical = np.where(problem.deviation, problem.deviation, 1)
        self.units = windows.tensor(np.where(deviation > 0, deviation, typical))
        # Half the draws treat all series alike, and half favour the large ones, where most of the total error is.
        size = (deviation / typical).mean(1)
        usable = count.sum(1) * (train_ends > 1)
        self.importance = 0.5 + 0.5 * size * usable.sum() / max(usable @ size, 1e-300)
        self.odds = windows.tensor(np.cumsum(usable * self.importance) / (usable @ self.importance))

    def shortened(self, tokens: int) -> Self:
        """A sampler of only the newest tokens of each window."""
        short = copy(self)
        short.tokens, short.windows, length = tokens, copy(self.windows), tokens * self.patch
        short.windows.length, short.windows.lookback = length, min(length, self.windows.lookback)
        short.spec = replace(self.spec, block=min(self.spec.block, length))
        return short

    def draw(self, count: int, generator: torch.Generator) -> tuple[Picks, Tensor]:
        """Random training windows, and the `[T, S]` steps ahead that their tokens are to forecast."""
        device = self.windows.device
        which, where, edge, column = torch.rand(4, count, generator=generator, device=device, dtype=torch.float64)
        series = torch.searchsorted(self.odds, which, right=True).clamp_(max=len(self.odds) - 1)
        last = self.train_ends[series] - 2
        # Early tokens cover the start of a series, so windows begin full. They would also leave its end
        # under-trained, so a draw may overshoot the end and is then brought back to the last patch.
        context = self.windows.length - self.patch
        first = (last + 1 - self.patch).clamp(0, context)
        step = first + (where * (last + 1 + context // 2 - first)).long()
        step = torch.where(step > last, last - (edge * (last + 1).clamp(max=self.patch)).long(), step)
        target = torch.arange(self.variables, device=device).expand(count, -1)
        if self.variables < self.problem.targets:
            target = (column * self.problem.targets).long()[:, None]

        # Earlier tokens would read the inputs that came true, and not the issue that their own origin had.
        tokens = 1 if self.windows.panel.issues else self.tokens
        most = min(LEADS_PER_TOKEN, -(-LEADS_PER_WINDOW // tokens))
        leads = self.horizon if tokens == 1 else min(self.horizon, most)
        jitter = torch.rand(tokens, leads, generator=generator, device=device)
        spaced = ((torch.arange(leads, device=device) + jitter) * (self.horizon / leads)).long()
        return Picks(series, step, target, torch.ones(count, device=device)), spaced.clamp_(max=self.horizon - 1) + 1

    def validation(self, most: int = VALIDATION_WINDOWS) -> Picks:
        """Windows whose targets all lie after the training data."""
        first, ends = np.maximum(self.train_ends.cpu().numpy(), 1) - 1, self.windows.panel.ends
        wanted = max(min(VALIDATION_WINDOWS * 48 // (self.variables * max(self.horizon, 48)), most), 32)
        return self.spread(first, np.maximum(ends - first - self.horizon, 1) * (ends > first + 1), wanted)

    def spread(self, first: np.ndarray, origins: np.ndarray, wanted: int) -> Picks:
        """The windows at `origins` steps of each series from its step `first`, thinned evenly to `wanted`."""
        groups = self.problem.targets // self.variables
        if origins.sum() * groups <= wanted:
            series, index = spread_out(origins * groups)
            weight = self.importance[series]
        else:
            # The golden ratio spreads the points without ever falling into step with a season.
            mass = np.cumsum(origins * self.importance)
            points = np.arange(1, wanted + 1) * 0.6180339887498949 % 1 * mass[-1]
            series = np.searchsorted(mass, points, side="right")
            index = ((mass[series] - points) / self.importance[series] * groups).astype(int)
            index, weight = np.minimum(index, origins[series] * groups - 1), np.ones(wanted)
        fields = series, first[series] + index // groups, index[:, None] % groups + np.arange(self.variables)
        return Picks(*map(self.windows.tensor, (*fields, weight.astype(np.float32))))

    def examples(
        self,
        picks: Picks,
        leads: Tensor,
        stops: Tensor,
        generator: torch.Generator | None = None,
        own: Tensor | None = None,
    ) -> Examples:
        """Labels for the last `len(leads)` tokens, from before each series' step `stops`. A generator adds noise.

        `own` holds `[B, N, steps]` forecasts that take the place of the last readings, where they are numbers.
        """
        series, step, target, weight = picks
        windows, tokens = self.windows, len(leads)
        window = windows.cut(series, step, target, self.horizon)
        if generator is not None:
            known, observed, static = (self._forget(window, role, generator) for role in INPUT_ROLES)
            window = replace(window, known=known, observed=observed, static=static)
        if own is not None:
            rolled, last = ~own.isnan(), slice(-own.shape[-1], None)
            window.past[..., last] = own.where(rolled, window.past[..., last])
            window.observed[:, last].masked_fill_(rolled.any(1)[..., None], torch.nan)
        batch, scale = normalise(window, self.problem, self.spec)

        ends = step[:, None, None] - self.patch * torch.arange(tokens - 1, -1, -1, device=step.device)[:, None]
        steps, stop = ends + leads, stops[series]
        rows = (windows.offsets[series, None, None] + steps).clamp_(0, len(windows.targets) - 1).flatten(1)
        outside = ((ends < 0) | (steps >= stop[:, None, None])).flatten(1)
        actual = windows.values(rows, outside, target).unflatten(-1, leads.shape)

        centre, deviation, count = (x[..., -tokens:, None] for x in (scale.centre, scale.deviation, scale.count))
        weight = weight[:, None, None, None] * (~actual.isnan() & (count > 0))
        if self.weights is not None:
            weight = weight * look_up(self.weights, rows).view(len(rows), 1, *leads.shape)
        if tokens > 1:
            weight = weight * (torch.arange(1, tokens + 1, device=step.device)[:, None] / tokens) ** 0.5
        unit = (deviation / self.units[series[:, None], target][..., None, None]).clamp_(max=100).float()
        actual = ((actual - centre) / deviation).nan_to_num_().clamp_(-1e4, 1e4).float()
        return Examples(batch, scale, actual, weight, unit)

    def _forget(self, window: Window, role: str, generator: torch.Generator) -> Tensor:
        """Now and then hide a category, so that the code for unknown ones is trained too."""
        inputs, slots = getattr(window, role), getattr(self.problem, role)
        if not any(slots):
            return inputs
        shape = (len(inputs), *[1] * (inputs.ndim - 2), len(slots))
        odds = UNKNOWN_RATE * inputs.new_tensor(slots).sign()
        return inputs.masked_fill(torch.rand(shape, generator=generator, device=inputs.device) < odds, UNKNOWN)
