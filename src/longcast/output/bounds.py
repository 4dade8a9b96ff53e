"""The values between which forecasts lie, and the lower one.

Axes: O origins, H steps ahead, N targets.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from longcast.data.panel import Origins, Panel

LowerBound = float | Literal["auto"] | None


class Bounds(NamedTuple):
    """Each broadcasts to `[O, H, N]`. Where they cross, the lower one holds."""

    lower: Tensor
    upper: Tensor


def never_negative(panel: Panel) -> list[bool]:
    return (np.fmin.reduce(panel.targets, axis=0, initial=0) == 0).tolist()


@dataclass(frozen=True)
class Floor:
    """A stated bound, or "auto": zero for a target that was never negative in training, and is not in the window."""

    bound: LowerBound
    positive: tuple[bool, ...]  # [N] in training

    def __call__(self, negative: Tensor) -> Tensor:
        """`[O, N]`, from whether each window holds a negative value."""
        if self.bound == "auto":
            return torch.where(torch.tensor(self.positive) & ~negative, 0.0, -torch.inf).double()
        bound = -torch.inf if self.bound is None else self.bound
        return torch.tensor(bound, dtype=torch.float64).expand(negative.shape)

    def logarithmic(self) -> Self:
        """The same floor for log(1 + target), which is always above a bound of -1 or less."""
        if self.bound is None or self.bound == "auto":
            return self
        return replace(self, bound=math.log1p(self.bound) if self.bound > -1 else None)

    def at(self, panel: Panel, origins: Origins, lookback: int) -> Tensor:
        """`[O, N]` for the windows at these origins."""
        negative = np.zeros((len(origins.series), len(self.positive)), bool)
        if self.bound == "auto":
            for target in np.flatnonzero(np.greater(self.positive, never_negative(panel))):
                rows = np.flatnonzero(panel.targets[:, target] < 0)
                start = panel.offsets[origins.series]
                edges = start + np.maximum(origins.step + 1 - lookback, 0), start + origins.step + 1
                negative[:, target] = np.less(*np.searchsorted(rows, edges))
        return self(torch.from_numpy(negative))
