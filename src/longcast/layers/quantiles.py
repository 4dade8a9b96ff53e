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


def around_centre(raw: Tensor, levels: Sequence[float]) -> Tensor:
    """`[..., Q]`: each quantile's distance from the value in the median's slot.

    With one more output than levels, that value is the mean, and the last output is the median less the mean.
    """
    if raw.shape[-1] == len(levels):
        return offsets(raw, levels)
    return raw[..., -1:] + offsets(raw[..., :-1], levels)


def ordered(raw: Tensor, levels: Sequence[float]) -> Tensor:
    """A network's outputs as quantiles, followed by the mean if it learns one."""
    raw = raw.float()
    centre = raw[..., levels.index(0.5), None]
    quantiles = centre + around_centre(raw, levels)
    return quantiles if raw.shape[-1] == len(levels) else torch.cat([quantiles, centre], -1)
