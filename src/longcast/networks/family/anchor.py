"""The level that a forecast is made from, and how its intervals widen, as smooth functions of the steps ahead.

Normalisation centres a window on its mean, which suits a series that returns to it. A random walk is better forecast
from its last reading. This learns where between the two each step ahead lies, which a network would find only slowly.
The intervals likewise learn to follow the size of the changes from step to step.

Axes: R sequences, C targets in one, L steps of history, H steps ahead, D width, Q quantile levels.
"""

import torch
from torch import Tensor, nn

from longcast.data.problem import Problem
from longcast.layers.history import present

# These were tuned, not derived.
GAIN = 4.0  # a few weights must move far in a short fit
LEAST_VOLATILITY = 0.02  # keeps the logarithm finite on a flat series


class Anchor(nn.Module):
    """What is added to a network's outputs: a level in the median's slot, and a widening in the others."""

    no_weight_decay = ("level", "widening", "by_noise")
    shapes: Tensor
    is_median: Tensor

    def __init__(self, problem: Problem, width: int) -> None:
        super().__init__()
        self.median = problem.median
        self.recent = min(problem.seasons, default=max(problem.lookback // 8, 2))
        lead = torch.arange(1.0, problem.horizon + 1)
        # Each function of the steps ahead is a sum of these: flat, logarithmic, fading and straight.
        shapes = torch.stack([torch.ones_like(lead), lead.log() - lead.log().mean(), lead**-0.5, lead / len(lead)], 1)
        n_shapes = shapes.shape[1]
        self.level = nn.Parameter(torch.zeros(1, n_shapes, 2))  # on the latest reading, and on the recent mean
        self.widening = nn.Parameter(torch.zeros(1, n_shapes, problem.outputs))
        self.by_noise = nn.Parameter(torch.zeros(1, n_shapes, problem.outputs))
        self.drift = nn.Parameter(torch.zeros(width, n_shapes))  # by the static inputs
        self.register_buffer("shapes", GAIN * shapes, persistent=False)
        self.register_buffer("is_median", torch.arange(problem.outputs) == problem.median, persistent=False)

    def forward(self, values: Tensor, context: Tensor) -> Tensor:
        """`[R, H, C, Q]`, from `[R, L, C]` and `[R, 1, D]`."""
        # Steps come last and levels first, since a processor's vectors run along the last axis.
        values = values.mT.contiguous()
        seen, zeroed = present(values), values.nan_to_num()
        recent = slice(-self.recent, None)
        latest = (seen * torch.arange(values.shape[2], device=values.device)).argmax(2, keepdim=True)
        mean = zeroed[..., recent].sum(2, keepdim=True) / seen[..., recent].sum(2, keepdim=True).clamp(min=1)
        readings = torch.cat([zeroed.gather(2, latest), mean], 2)
        centre = (readings @ self.level[0].T + context @ self.drift) @ self.shapes.T

        changes = (values.detach()[..., 1:] - values.detach()[..., :-1]).abs()
        volatility = (changes.nansum(2) / present(changes).sum(2).clamp(min=1) + LEAST_VOLATILITY).log() + 1
        widening, by_noise = (torch.cat([self.widening, self.by_noise]).mT @ self.shapes.T)[:, :, None, None]
        added = torch.addcmul(widening, by_noise, volatility[..., None])  # [Q, R, C, H]
        return torch.cat([added[: self.median], centre[None], added[self.median + 1 :]]).permute(1, 3, 2, 0)
