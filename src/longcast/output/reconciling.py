"""Moving the forecasts of series towards those that were made of their sums.

It is weighted least squares, as in MinT (Wickramasuriya, Athanasopoulos and Hyndman, 2019), with two changes. The means
keep within their bounds. And a level's weight is how far its own forecasts proved better than its series' added up,
because variances cannot tell that: both share the same noise. The sums are then added up from the series again.

Axes: L levels, O origins of series, G origins of sums, H steps ahead, N targets, Q quantile levels.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

SHARES = np.linspace(0.025, 0.925, 19)  # that a level's own forecast may have, against the sum of its series'
MOST_SWEEPS, CLOSE_ENOUGH = 100, 1e-3  # of the first sweep's change


class Rivals(NamedTuple):
    """Forecasts of series, and of their sums."""

    mean: np.ndarray  # [O, H, N] 0 at a step that adds nothing to a sum
    direct: np.ndarray  # [G, H, N]
    place: np.ndarray  # [L, O] the sum that each series is in

    def added_up(self, array: np.ndarray) -> np.ndarray:
        """`[G, H, N]` from `[O, H, N]`."""
        terms, count = torch.from_numpy(array), len(self.direct)
        return np.sum([_summed(terms, own, count).numpy() for own in torch.from_numpy(self.place)], axis=0)

    def trust(self, actual: np.ndarray, horizons: float) -> np.ndarray:
        """`[L]`: the share that each level's own forecasts deserve, by the `[G, H, N]` truth of so many `horizons`.

        It is the mean of the `SHARES` under a Laplace likelihood, so little evidence leaves it near a half.
        """
        bottom_up, trust = self.added_up(self.mean), []
        size = np.nansum(np.abs(actual), axis=(0, 1)) + 1e-300  # targets count alike
        for own in map(np.unique, self.place):
            miss, pull = (actual - bottom_up)[own] / size, (self.direct - bottom_up)[own] / size
            losses = np.array([np.nansum(np.abs(miss - share * pull)) for share in SHARES]) + 1e-300
            samples = horizons * np.sqrt(np.count_nonzero(miss == miss) / max(horizons, 1))  # errors go together
            trust.append(np.average(SHARES, weights=(losses.min() / losses) ** samples))
        return np.array(trust)

    def reconciled(self, trust: np.ndarray, freedom: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """`[O, H, N]` means. Each takes a part of a sum's correction in proportion to its `freedom`.

        It is dual ascent, a level at a time. A level's sums share no series, so each step needs no matrix.
        """
        room = self.added_up(freedom)
        pace = torch.from_numpy(np.divide(1, room, out=np.zeros_like(room), where=room > 0))
        free, direct, weight, low, high = map(torch.from_numpy, (self.mean.copy(), self.direct, freedom, lower, upper))
        pulls, first = torch.zeros_like(direct), 0.0
        for _ in range(MOST_SWEEPS):
            moved = 0.0
            for own, share in zip(map(torch.from_numpy, self.place), trust.tolist(), strict=True):
                gap = (direct - _summed(free.clamp(low, high), own, len(direct))) * pace
                step = share * gap - (1 - share) * pulls
                change = step[own]
                pulls[own] += change
                moved += float(change.mul_(weight).abs().sum())
                free += change
            if moved <= CLOSE_ENOUGH * (first := first or moved):
                break
        return free.clamp(low, high).numpy()


def moved(values: np.ndarray, old: np.ndarray, new: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """`[O, H, N, Q]` of a distribution whose mean goes from `old` to `new`: stretched from a floor, or shifted."""
    stretches = np.isfinite(floor) & (old > floor)
    floor = np.where(stretches, floor, 0)
    factor = np.divide(new - floor, old - floor, out=np.ones_like(old), where=stretches)
    return values * factor[..., None] + np.where(stretches, floor * (1 - factor), new - old)[..., None]


def _summed(array: Tensor, place: Tensor, count: int) -> Tensor:
    return array.new_zeros((count, *array.shape[1:])).index_add_(0, place, array)
