"""The level that a forecast is made from, and how its intervals widen, as smooth functions of the steps ahead.

Normalisation centres a window on its mean, which suits a series that returns to it. A random walk is better forecast
from its last reading. This learns where between the two each step ahead lies, which a network would find only slowly.
The intervals likewise learn to follow the size of the changes from step to step.

Axes: R sequences, C targets in one, L steps of history, H steps ahead, D width, Q quantile levels.
"""

import torch
from torch import Tensor, nn

from longcast.data.problem import Problem
from longcast.layers.history import Trailing, carried_forward, delayed, present

SHAPES = 4  # of the steps ahead: flat, logarithmic, fading and straight
GAIN = 4.0  # a few weights must move far in a short fit


class Levels(nn.Module):
    def __init__(self, problem: Problem, width: int) -> None:
        super().__init__()
        self.problem, self.recent = problem, min(problem.seasons, default=max(problem.lookback // 8, 2))
        self.level, self.widening = (nn.Parameter(torch.zeros(1, SHAPES, n)) for n in (2, len(problem.levels)))
        self.by_noise = nn.Parameter(torch.zeros(1, SHAPES, len(problem.levels)))
        self.drift = nn.Parameter(torch.zeros(width, SHAPES))  # by the static inputs

    def forward(self, values: Tensor, context: Tensor) -> Tensor:
        """`[R, H, C, Q]`, from `[R, L, C]` and `[R, 1, D]`."""
        by_step, device = values.transpose(0, 1), values.device
        lead = torch.arange(1.0, self.problem.horizon + 1, device=device)
        shapes = torch.stack([torch.ones_like(lead), lead.log() - lead.log().mean(), lead**-0.5, lead / len(lead)], 1)
        recent = Trailing(by_step).means((self.recent,), torch.tensor([len(by_step) - 1], device=device))[0, 0]
        readings = torch.stack([carried_forward(by_step)[-1], recent], 1).nan_to_num()
        centre = GAIN * shapes @ (self.level @ readings + (context @ self.drift).mT)
        changes = (by_step - delayed(by_step, 1)).abs()
        noise = (changes.nan_to_num().sum(0) / present(changes).sum(0).clamp(min=1) + 0.02).log()[:, None, :, None] + 1
        gaps = (shapes @ self.widening)[:, :, None] + (shapes @ self.by_noise)[:, :, None] * noise.detach()
        is_median = torch.arange(len(self.problem.levels), device=device) == self.problem.median
        return torch.where(is_median, centre[..., None], GAIN * gaps)
