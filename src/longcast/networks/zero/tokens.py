"""What each token is told: its patch, and how the history up to it has behaved.

All is measured from the token's own centre and in its own scale, so units do not matter. The bare numbers only bring
each feature to a size near 1.

Axes: B series, T tokens, K profiles, F features.
"""

import torch
from torch import Tensor

from longcast.networks.zero.profiles import PROFILES, STEADY, lagged
from longcast.networks.zero.summary import (
    ALL_PROFILES,
    FAST,
    PATCH,
    SEASONS,
    SLOW,
    Summary,
    by_patch,
    changes,
    padded,
    squash,
)

FURTHER_LAGS = (2, 3, 14, 120, 350)
EACH_STEADY = slice(1 + STEADY, None, len(PROFILES))  # among all profiles, each season's steady mean


def describe(summary: Summary) -> Tensor:
    """`[B, T, F]`."""
    patch = summary.readings.raw[:, -summary.tokens * PATCH :].unflatten(1, (-1, PATCH))
    left = summary.readings.values[:, None] - summary.foreseen  # [B, K, step] once each profile is taken out
    misses = _misses(summary, left)
    gains = 2 * (misses[:, :, 1:] - misses[:, :, :1]).clamp(-3, 3) * summary.usable[..., 1:, None]
    features = [
        squash(summary.scaled(patch)),
        patch.isnan().float(),
        squash(summary.scaled(summary.levels)),
        squash(summary.bounds) / 2,
        _overview(summary),
        misses[:, :, 0],
        padded(_without_seasons(summary, patch), SEASONS, -2).flatten(2),
        padded(gains, ALL_PROFILES - 1, -2).flatten(2),
        padded(_variogram(summary, left), SEASONS + 1, -2).flatten(2),
        padded(_season_lengths(summary), SEASONS, -2).flatten(2),
    ]
    return torch.cat(features, -1).nan_to_num()


def _overview(summary: Summary) -> Tensor:
    """`[B, T, 4]`: the history's length, its zeros, and how its scale has just changed."""
    growth = (summary.scale / (lagged(summary.scale, 1) + 1e-12)).log().clamp(-1, 1) * (lagged(summary.count, 1) > 0)
    return torch.stack([summary.count.log1p() / 4, 3 * summary.zeros, summary.rests_on_zero.float(), 3 * growth], -1)


def _without_seasons(summary: Summary, patch: Tensor) -> Tensor:
    """`[B, T, season, F]`: the patch and the levels again, less each season's steady mean."""
    scale = summary.scale[..., None, None]
    waves = summary.foreseen[:, EACH_STEADY, -summary.tokens * PATCH :].unflatten(2, (-1, PATCH)).transpose(1, 2)
    patches = (patch[:, :, None] - waves - summary.centre[..., None, None]) / scale
    levels = summary.scaled(summary.levels)[:, :, None] - summary.offsets[:, :, EACH_STEADY] / scale
    return squash(torch.cat([patches, levels], -1)) * summary.usable[..., EACH_STEADY, None]


def _misses(summary: Summary, left: Tensor) -> Tensor:
    """`[B, T, K, 4]`: how much is left to move over a step, over six, and between patches. The least marks the best."""
    seen = summary.readings.seen[:, None]
    near, middle = (changes(left, seen, lag) for lag in (1, 6))
    counts = by_patch(seen)
    far = changes(by_patch(left * seen) / counts.clamp(min=1), counts.clamp(max=1), lag=3, patch=1)
    errors = [(*near, SLOW), (*middle, SLOW), (*middle, FAST), (*far, SLOW)]
    return _logarithm(summary, [summary.decayed(*error) for error in errors])


def _variogram(summary: Summary, left: Tensor) -> Tensor:
    """`[B, T, 1 + season, lag]`: the same at further lags, which says how fast the doubt grows."""
    some = torch.cat([left[:, :1], left[:, EACH_STEADY]], 1)
    sizes = [summary.decayed(*changes(some, summary.readings.seen[:, None], lag), SLOW) for lag in FURTHER_LAGS]
    return _logarithm(summary, sizes) * summary.usable[..., :: len(PROFILES), None]


def _season_lengths(summary: Summary) -> Tensor:
    """`[B, T, season, 2]`: how long each is, and how many of it the history holds."""
    lengths = summary.count.new_tensor(summary.lengths)
    repeats = (summary.count[..., None] / lengths).log1p()
    return torch.stack([(lengths.log() / 4).expand_as(repeats), repeats], -1)


def _logarithm(summary: Summary, sizes: list[Tensor]) -> Tensor:
    """`[B, T, K, size]` from `[B, K, T]` sizes; and 0 where there was nothing to measure."""
    stacked = torch.stack([size.mT for size in sizes], -1)
    return (stacked / summary.scale[..., None, None] + 0.003).log().clamp(max=5) * (stacked > 0)
