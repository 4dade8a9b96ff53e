"""What the known inputs and the calendar add to each step, learnt apart from the network that forecasts the rest.

It is taken out of the history and put back into the forecast. So any architecture can use known inputs, and in none
does a step read those of a later one.

Axes: B windows, N targets, L steps of history, H steps ahead.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.batch import Batch
from longcast.data.problem import Problem
from longcast.layers.inputs import InputChannels
from longcast.layers.positions import CalendarChannels, once_if_alike

# These were tuned, not derived.
HIDDEN = 32
LINEAR_GAIN = 4  # on the known inputs' direct path, so that it is learnt first


class Effects(nn.Module):
    """A map from a step's calendar, its known inputs and those of the step before, to each target's effect."""

    def __init__(self, problem: Problem, width: int) -> None:
        super().__init__()
        self.known = InputChannels(problem.known, most_channels=4)
        self.calendar = CalendarChannels(problem)
        self.hidden = nn.Linear(2 * self.known.size + self.calendar.size, HIDDEN)
        self.context = nn.Linear(width, HIDDEN, bias=False)
        self.has_static = bool(problem.static)
        self.weights = nn.Parameter(torch.zeros(1 + problem.targets, 1, self.known.size + HIDDEN))  # shared, and own

    def forward(self, batch: Batch, static: Tensor) -> Tensor:
        """`[B, N, L + H]`, at a mean of zero over the history. `static` is `[B, D]`."""
        # Channels come first, which makes each layer one product over contiguous rows.
        length = batch.past.shape[-1]
        calendar_only = not (self.known.size or self.has_static)
        features = self.calendar((once_if_alike(batch.calendar) if calendar_only else batch.calendar).movedim(-1, 0))
        if self.known.size:
            known = self.known(batch.known).nan_to_num().movedim(-1, 0)
            features = torch.cat([known, F.pad(known, (1, -1)), features])
        hidden = torch.addmm(self.hidden.bias[:, None], self.hidden.weight, features.flatten(1))
        hidden = hidden.unflatten(1, features.shape[1:])
        hidden = F.silu(hidden + self.context(static).T[..., None] if self.has_static else hidden)
        hidden = torch.cat([LINEAR_GAIN * known, hidden]) if self.known.size else hidden
        # Every target's effect costs less than picking each window's own weights, unless there are very many.
        weights = self.weights[0] + self.weights[1:, 0]
        if len(weights) <= HIDDEN or hidden.shape[1] == 1:
            every = (weights @ hidden.flatten(1)).unflatten(1, hidden.shape[1:]).transpose(0, 1)
            effects = every.take_along_dim(batch.target[..., None], 1) if len(weights) > 1 else every
        else:
            effects = weights[batch.target] @ hidden.transpose(0, 1)
        seen = ~batch.past.isnan()
        return effects - (effects[..., :length] * seen).sum(-1, keepdim=True) / seen.sum(-1, keepdim=True).clamp(min=1)
