"""How long a known flag, such as a promotion, has been on, and how long it has left."""

import torch
from torch import Tensor

AGES = ("steps since {} began", "steps until {} ends")


def flag_ages(on: Tensor, off: Tensor) -> Tensor:
    """`[B, step, 2 · flag]` from `[B, step, flag]` masks: 1 / (1 + steps) since the latest start and until the end.

    The first keeps counting after the flag is off again. Both are 0 where the window does not show the event.
    """
    steps = torch.arange(on.shape[1], device=on.device)[:, None].float()
    nothing = torch.zeros_like(on[:, :1])
    began, ends = on & torch.cat([nothing, off[:, :-1]], 1), on & torch.cat([off[:, 1:], nothing], 1)
    since = steps - torch.where(began, steps, -torch.inf).cummax(1).values
    until = torch.where(ends, steps, torch.inf).flip(1).cummin(1).values.flip(1) - steps
    return torch.stack([1 / (1 + since), on / (1 + until)], -1).flatten(2)
