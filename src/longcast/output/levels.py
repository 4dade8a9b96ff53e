"""The levels that a predictor works at, and moving between sets of levels."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from longcast.layers.quantiles import normal_quantiles

Levels = tuple[float, ...]
GRID = (0.005, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99, 0.995)
MOST_LEVELS = len(GRID) + 2


def inner_levels(wanted: Levels) -> Levels:
    """A few levels are learnt as they are. Of many, only the outermost are, with the grid between them."""
    if len(wanted) <= MOST_LEVELS:
        return wanted
    return (wanted[0], *(level for level in GRID if wanted[0] < level < wanted[-1]), wanted[-1])


def interpolated(quantiles: Tensor, given: Levels, wanted: Levels) -> Tensor:
    """`[..., wanted]` from `[..., given]`.

    A level lies on the line through its neighbours on the normal scale, which also extends the tails.
    """
    if given == wanted:
        return quantiles
    below, share = _places(given, wanted)
    index = torch.tensor(below, device=quantiles.device)
    low, high = quantiles.index_select(-1, index), quantiles.index_select(-1, index + 1)
    between = low + (high - low) * quantiles.new_tensor(share)
    # Rounding must not carry a level past its upper neighbour, or the next level could lie below it.
    inside = torch.tensor([part <= 1 for part in share], device=quantiles.device)
    return torch.where(inside, between.minimum(high), between)


@lru_cache(maxsize=16)
def _places(given: Levels, wanted: Levels) -> tuple[list[int], list[float]]:
    """For each wanted level: its lower neighbour, and how far it lies towards the next."""
    known, asked = np.array(normal_quantiles(given)), np.array(normal_quantiles(wanted))
    below = np.searchsorted(known, asked, side="right").clip(1, len(known) - 1) - 1
    return below.tolist(), ((asked - known[below]) / np.diff(known)[below]).tolist()
