"""The whole distribution of a forecast at each step, and not only the levels that were asked for.

A value is a function of a normal score: a line between the predictor's levels, continued past the outermost, and then
the inverse transform and the bounds. So it agrees with every published quantile, and a path is a row of scores.

Axes: O origins, H steps ahead, N targets, Q quantile levels, M scores.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor

from longcast.disk import scratch
from longcast.layers.quantiles import normal_quantiles
from longcast.output.bounds import Bounds
from longcast.output.levels import Levels, neighbours

LARGEST_LOG = 700  # whose exponential float64 still holds
FURTHEST = 4.0  # score: one value in 30,000 lies beyond it
SCORES = tuple(np.linspace(-FURTHEST, FURTHEST, 41).tolist())  # at which a distribution is integrated
MASSES = torch.tensor(SCORES, dtype=torch.float64).square().mul(-0.5).softmax(0)


@dataclass(frozen=True)
class Margins:
    knots: np.ndarray  # [O, H, N, Q + 2] quantiles in the predictor's units, then the two bounds in the user's
    levels: Levels
    log1p: bool = False

    @classmethod
    def of(cls, quantiles: Tensor, bounds: Bounds, levels: Levels, log1p: bool = False) -> Self:
        ends = (bound[..., None].expand(*quantiles.shape[:-1], 1) for bound in bounds)
        return cls(torch.cat([quantiles, *ends], -1).numpy(), levels, log1p)

    @classmethod
    def through(cls, values: np.ndarray, levels: Levels) -> Self:
        """From published quantiles alone. Where none of them is negative, no other is."""
        quantiles = torch.from_numpy(values)
        lower = torch.where((quantiles < 0).any(-1).any(1, keepdim=True), -torch.inf, 0.0).double()
        return cls.of(quantiles, Bounds(lower, lower.new_tensor(torch.inf)), levels)

    @property
    def bounds(self) -> Bounds:
        return Bounds(*torch.from_numpy(self.knots[..., -2:]).unbind(-1))

    def take(self, which: slice | np.ndarray | tuple[np.ndarray, ...]) -> Self:
        return self.with_knots(self.knots[which])

    def with_knots(self, knots: np.ndarray) -> Self:
        return replace(self, knots=knots)

    def at(self, scores: tuple[float, ...]) -> Tensor:
        """`[..., M]`: the values at the same scores everywhere."""
        return self._published(torch.from_numpy(self.knots[..., :-2]) @ _weights(self.levels, scores))

    def at_each(self, scores: Tensor) -> Tensor:
        """`[..., M]`: the values at scores of that shape."""
        below, share = map(torch.from_numpy, neighbours(self.levels, scores.clamp(-FURTHEST, FURTHEST).numpy()))
        knots, last = torch.from_numpy(self.knots), len(self.levels) - 1
        return self._published(knots.gather(-1, below).lerp(knots.gather(-1, (below + 1).clamp(max=last)), share))

    def quantiles(self, levels: Levels) -> np.ndarray:
        """`[O, H, N, Q]`."""
        values = scratch.empty((*self.knots.shape[:-1], len(levels)))
        for block in scratch.blocks(len(values), values[:1].size):
            values[block] = self.take(block).at(tuple(normal_quantiles(levels))).cummax(-1).values.numpy()
        return values

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """`[O, H, N]` twice: the mean and the variance."""
        cells = self.with_knots(self.knots.reshape(-1, self.knots.shape[-1]))
        mean, variance = moments = np.empty((2, len(cells.knots)))
        for block in scratch.blocks(len(mean), len(SCORES)):
            values = cells.take(block).at(SCORES)
            median = values[:, len(SCORES) // 2].clone()
            shift = values.sub_(median[:, None]) @ MASSES  # from the median, so that a constant stays exact
            mean[block], variance[block] = median + shift, values.square_() @ MASSES - shift.square()
        return tuple(moments.reshape(2, *self.knots.shape[:-1]))

    def like(self, other: Self) -> Self:
        """At the other's levels and in its units, so that the two can be joined."""
        if (self.levels, self.log1p) == (other.levels, other.log1p):
            return self
        values = self.at(tuple(normal_quantiles(other.levels)))
        return self.of(values.log1p() if other.log1p else values, self.bounds, other.levels, other.log1p)

    def _published(self, values: Tensor) -> Tensor:
        lower, upper = (bound[..., None] for bound in self.bounds)
        if self.log1p:
            values.clamp_(max=LARGEST_LOG).expm1_()
        return values.clamp_(lower, upper.maximum(lower))


@lru_cache(maxsize=16)
def _weights(levels: Levels, scores: tuple[float, ...]) -> Tensor:
    """`[Q, M]`. Shares are rounded to few binary digits, so that a line between equal values stays exactly level."""
    below, share = neighbours(levels, np.array(scores))
    share, knots = np.round(share * 2**30) / 2**30, np.eye(len(levels))
    return torch.from_numpy(knots[:, below] * (1 - share) + knots.take(below + 1, axis=1, mode="clip") * share)
