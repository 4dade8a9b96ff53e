"""Dropout and noise from a private generator, so that a fit neither reads nor moves the global random state."""

import math

import torch
from torch import Tensor, nn


class Random(nn.Module):
    """A layer that draws from the generator of the fit that trains it."""

    generator: torch.Generator | None = None  # set by the training loop


class Noise(Random):
    """Gaussian noise of a given deviation, added in training."""

    def __init__(self, size: float) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        """`[feature, token, step, ...]`. A token's steps share one draw, as they share the errors of their inputs."""
        if not self.training or not self.size:
            return x
        return x.add(torch.randn(x[:, :, :1].shape, generator=self.generator, device=x.device), alpha=self.size)


class Dropout(Random):
    """Dropout. With `whole_rows`, each vector along the last axis is kept or dropped as one, and is not rescaled."""

    def __init__(self, rate: float, *, whole_rows: bool = False) -> None:
        super().__init__()
        self.rate = rate
        self.whole_rows = whole_rows

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        shape = (*x.shape[:-1], 1) if self.whole_rows else x.shape
        # Drawing random bits is the dear part, so each 64-bit draw serves four values.
        count = math.prod(shape)
        bits = torch.empty(math.ceil(count / 4), dtype=torch.int64, device=x.device)
        noise = bits.random_(-(2**63), None, generator=self.generator).view(torch.int16)[:count]
        keep = noise.view(shape).float().ge_((self.rate - 0.5) * 2**16)
        return x * (keep if self.whole_rows else keep.div_(1 - self.rate)).to(x.dtype)
