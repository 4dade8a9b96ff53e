"""Quantiles that cannot cross: a median, and positive spacings outward from it."""

from collections.abc import Sequence
from statistics import NormalDist

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.layers.history import scanned


def normal_quantiles(levels: Sequence[float]) -> list[float]:
    return [NormalDist().inv_cdf(level) for level in levels]


def offsets(raw: Tensor, levels: Sequence[float]) -> Tensor:
    """`[..., Q]`: each quantile's distance from the median. Zeros give a normal shape; the median's slot is unread."""
    median = levels.index(0.5)
    normal = normal_quantiles(levels)
    inner = [*normal[1 : median + 1], 0.0, *normal[median:-1]]  # each level's neighbour on the median's side
    spacings = F.softplus(raw) * raw.new_tensor([z - nearer for z, nearer in zip(normal, inner, strict=True)])
    if median <= 1 and len(levels) - median <= 2:  # one level on each side
        return spacings
    below = scanned(torch.cumsum, spacings[..., :median].flip(-1), -1).flip(-1)
    above = scanned(torch.cumsum, spacings[..., median:], -1)
    return torch.cat([below, above], -1)


def ordered(raw: Tensor, levels: Sequence[float]) -> Tensor:
    """A network's `[..., Q]` outputs as quantiles."""
    raw = raw.float()
    return raw[..., levels.index(0.5), None] + offsets(raw, levels)
