"""The loss of each forecast step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from longcast.layers.quantiles import around_centre


def step_loss(raw: Tensor, actual: Tensor, unit: Tensor, levels: Sequence[float], kind: str) -> Tensor:
    """`raw` is a network's `[..., Q]` output. Errors are multiplied by `unit` before they are scored.

    MSE and MAE train the centre alone. The quantiles around it still learn by pinball loss, but cannot move it.
    """
    raw = raw.float()
    error = actual - raw[..., levels.index(0.5)]
    misses = (error if kind == "quantile" else error.detach())[..., None] - around_centre(raw, levels)
    pinball = 2 * (misses * (raw.new_tensor(levels) - 1) + misses.relu()).mean(-1) * unit
    if kind == "quantile":
        return pinball
    return pinball + ((error * unit).square() if kind == "mse" else torch.abs(error * unit))
