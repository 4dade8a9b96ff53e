"""The parts that the head makes a forecast of, and what it is told of each step ahead.

Axes: B series, T tokens, S steps ahead, K profiles, J smoothers, F features.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from longcast.networks.zero.profiles import PROFILES, STEADY, Season
from longcast.networks.zero.summary import ALL_PROFILES, SEASONS, Summary, padded, squash

LEAD_SCALES = (1, 4, 16, 64, 256)
LONGEST_LEAD = 720  # that pretraining showed
FARTHEST = 300.0  # scales, for a reading that a forecast may copy
ANCHORS = 3 + 2 * SEASONS  # zero, the least and the most; and for each season, its last reading and a median
FEATURES = 1 + len(LEAD_SCALES) + SEASONS * (len(PROFILES) + 9)


class Parts(NamedTuple):
    """What the forecasts from the last tokens are made of, in each token's scale."""

    profiles: Tensor  # [B, T, S, K]
    anchors: Tensor  # [B, T, S, anchor] values that a series may return to exactly, such as zero
    usable: Tensor  # [B, T, 1, K] false for a season that has not been seen whole
    levels: Tensor  # [B, T, 1, J] the smoothed readings
    offsets: Tensor  # [B, T, K, J] what each profile contributed to those
    ages: Tensor  # [B, T, 1, J] of the readings in each level, on average
    last: Tensor  # [B, T, 1, 1] how far a wild last reading lies from the first level
    features: Tensor  # [B, T, S, F] of each step ahead


def parts_of(summary: Summary, leads: Tensor) -> Parts:
    """For the last tokens, at their `[T, S]` steps ahead."""
    last = slice(-len(leads), None)
    shape = (len(summary.scale), *leads.shape, -1)
    bounds = summary.bounds[:, last, None].expand(shape)
    shown = leads.clamp(max=LONGEST_LEAD)[..., None].float()
    nearness = torch.cat([shown.log() / 3, (-shown / shown.new_tensor(LEAD_SCALES)).exp()], -1).expand(shape)

    profiles, anchors, features = [torch.zeros_like(bounds[..., :1])], [bounds], [nearness]
    for season in summary.seasons:
        shortest = profiles[1][..., STEADY, None] if len(profiles) > 1 else 0.0
        for found, part in zip(
            (profiles, anchors, features), _of_season(summary, season, leads, shortest), strict=True
        ):
            found.append(part)

    levels = summary.scaled(summary.levels)[:, last, None]
    offsets = summary.offsets[:, last] * summary.usable[:, last, :, None] / summary.scale[:, last, None, None]
    return Parts(
        profiles=padded(torch.cat(profiles, -1), ALL_PROFILES),
        anchors=padded(torch.cat(anchors, -1), ANCHORS).clamp(-FARTHEST, FARTHEST),
        usable=padded(summary.usable[:, last, None].float(), ALL_PROFILES) > 0,
        levels=levels,
        offsets=padded(offsets, ALL_PROFILES, -2),
        ages=summary.ages[:, last, None],
        last=(summary.scaled(summary.newest)[:, last, None] - levels[..., :1]).clamp(-FARTHEST, FARTHEST),
        features=padded(torch.cat(features, -1), FEATURES),
    )


def _of_season(summary: Summary, season: Season, leads: Tensor, shortest: Tensor | float) -> tuple[Tensor, ...]:
    """Its profiles, anchors and features. `shortest` is the steady mean of the shortest season, which it adds to."""
    last = slice(-len(leads), None)
    centre, scale = summary.centre[:, last, None, None], summary.scale[:, last, None, None]
    zero = summary.bounds[:, last, None, :1]
    ahead = season.ahead(summary.origins[last], leads)
    over = season.is_over(summary.origins[last])[..., None, None]

    own = (ahead.profiles.movedim(1, -1) / scale).clamp(-FARTHEST, FARTHEST) * over
    profiles = own + shortest
    readings = ((ahead.readings.movedim(1, -1) - centre) / scale).clamp(-FARTHEST, FARTHEST)
    is_read = ~readings[..., :2].isnan()
    readings = readings.nan_to_num()
    anchors = readings[..., :2].where(is_read, profiles[..., STEADY, None]) * over

    spread = (ahead.spread[..., None] / scale + 0.01).log() / 2
    # Where a season multiplies, it has grown as the level has.
    then = (ahead.level[..., None] - centre) / scale - zero
    growth = ((zero.abs() + 0.3) / (then.abs() + 0.3)).log().clamp(-2, 2) * 2
    count = ahead.seen[..., None].log1p() / 2
    phase = (2 * math.pi / season.length * leads).cos()[..., None].expand_as(count)
    features = [squash(own), squash(readings), spread, growth, count, is_read[..., :1], phase]
    return profiles, anchors, torch.cat(features, -1) * over
