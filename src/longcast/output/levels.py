"""The levels that a predictor works at, and moving between sets of levels."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from longcast.layers.quantiles import normal_quantiles

Levels = tuple[float, ...]
USUAL = (0.1, 0.5, 0.9)
WHOLE = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # enough for a mean and for paths
GRID = tuple(sorted((*WHOLE, 0.005, 0.025, 0.975, 0.995)))
MOST_LEVELS = len(GRID) + 2
MANY_ZEROS = 0.25


def thinned(wanted: Levels) -> Levels:
    """A few levels stay as they are. Of many, only the outermost do, with the grid between them."""
    if len(wanted) <= MOST_LEVELS:
        return wanted
    return (wanted[0], *(level for level in GRID if wanted[0] < level < wanted[-1]), wanted[-1])


def inner_levels(wanted: Levels, *, whole: bool = False) -> Levels:
    """Those that a predictor works at: enough for the `whole` distribution, or at least one on each side."""
    sides = {USUAL[end] for end in (0, -1) if wanted[end] == 0.5}
    return tuple(sorted({*thinned(wanted), *(WHOLE if whole else sides)}))


def interpolated(quantiles: Tensor, given: Levels, wanted: Levels) -> Tensor:
    """`[..., wanted]` from `[..., given]`.

    A level lies on the line through its neighbours on the normal scale, which also extends the tails.
    """
    if given == wanted:
        return quantiles
    if set(wanted) <= set(given):
        return quantiles.index_select(-1, torch.tensor(list(map(given.index, wanted)), device=quantiles.device))
    below, share = _places(given, wanted)
    index = torch.tensor(below, device=quantiles.device)
    low, high = quantiles.index_select(-1, index), quantiles.index_select(-1, index + 1)
    between = low + (high - low) * quantiles.new_tensor(share)
    # Rounding must not carry a level past its upper neighbour, or the next level could lie below it.
    inside = torch.tensor([part <= 1 for part in share], device=quantiles.device)
    return torch.where(inside, between.minimum(high), between)


def neighbours(levels: Levels, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each normal score: the level below it, and how far it lies towards the next."""
    known = np.array(normal_quantiles(levels))
    below = np.searchsorted(known[1:-1], scores, side="right")
    return below, (scores - known[below]) / np.append(np.diff(known), np.inf)[below]


@lru_cache(maxsize=16)
def _places(given: Levels, wanted: Levels) -> tuple[list[int], list[float]]:
    below, share = neighbours(given, np.array(normal_quantiles(wanted)))
    return below.tolist(), share.tolist()


def is_intermittent(targets: np.ndarray) -> bool:
    """Whether a `[row, target]` column is so often zero that a few quantiles would say little of its mean."""
    return any(np.count_nonzero(column == 0) > MANY_ZEROS * np.count_nonzero(column == column) for column in targets.T)
