"""Estimates of a season's shape, from the latest season alone to a smoothed mean of them all.

The network chooses among these, and so need not learn to copy a season of any length. Each is held as a series whose
step u has the estimate for u's point of the season, made from the readings up to u.

Axes: B series, L steps of history, K profiles, T tokens, S steps ahead.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

PROFILES = ("last", "second last", "median of 3", "median of 7", "recent mean", "steady mean", "smoothed", "smoothest")
STEADY = PROFILES.index("steady mean")
RECENT_DECAY, STEADY_DECAY = 0.72, 0.95  # for each season of age
SMOOTHING = (24, 6)  # the smoothed profiles average over one part in so many of the season
RANKED = 7  # seasons


class Readings(NamedTuple):
    """Series in a form that sums can take: a value is 0 where its weight is."""

    raw: Tensor  # [B, L] NaN where missing
    values: Tensor  # [B, L] without the wild readings
    seen: Tensor  # [B, L] 1 where `values` holds a reading
    first: Tensor  # [B, 1] the step of the first reading


class Ahead(NamedTuple):
    """What earlier seasons say of the steps ahead."""

    profiles: Tensor  # [B, K, T, S] about the level
    readings: Tensor  # [B, 4, T, S] at that point of the season: the last, and the median, least and most of a few
    spread: Tensor  # [B, T, S] of the readings at that point about the steady mean
    seen: Tensor  # [B, T, S] the number of those readings
    level: Tensor  # [B, T, S] about which they lay


@dataclass(frozen=True)
class Season:
    length: int
    profiles: list[Tensor]  # [B, L] each
    shifts: list[int]  # a smoothed profile trails by this many steps
    facts: Tensor  # [B, 7, L] the fields of `Ahead` after its profiles
    first: Tensor  # [B, 1]

    @classmethod
    def of(cls, readings: Readings, length: int, shorter: Tensor | float = 0.0) -> Self:
        """`shorter` is the `[B, L]` part of the readings that a shorter season explains."""
        raw, values, seen, first = readings
        steps = torch.arange(raw.shape[1], device=raw.device)
        # The first season has no season before it, so all of it is measured from its own mean.
        whole = steps.maximum(first + length - 1).clamp(max=len(steps) - 1)
        level = trailing_mean((values - shorter) * seen, seen, length).gather(1, whole)
        wave = (values - shorter - level) * seen

        # A season in which the level moved far, as in a collapse or a recovery, says little of the usual shape.
        size = (wave.abs().cumsum(1) / seen.cumsum(1).clamp(min=1)).gather(1, whole)
        moved = (level - lagged(level, length)).where(steps >= first + length, 0) / (size + 1e-20)
        calm = seen / (1 + moved.clamp(-30, 30).square()).square()
        steady = _seasonal_mean(wave, calm, length, STEADY_DECAY)
        recent = _seasonal_mean(wave, seen, length, RECENT_DECAY)
        count = by_season(seen, length).cumsum(1).flatten(1)[:, : len(steps)]
        known = count.clamp(max=1)
        widths = [max(length // part, 2) // 2 * 2 + 1 for part in SMOOTHING]
        smoothed = [trailing_mean((recent + steady) / 2, known, width) for width in widths]

        # Wild readings stay in these, since a spike that comes back each season is no fault.
        waves = _earlier(raw - shorter - level, length)
        copies = [waves[0], waves[1], _ranked(waves[:3])[0], _ranked(waves)[0]]
        copies = [copy.where(~copy.isnan(), steady) for copy in copies]
        misses = (wave - lagged(steady, length)).abs()
        spread = _seasonal_mean(misses, seen * lagged(known, length), length, STEADY_DECAY)
        usual = _seasonal_mean(level, calm, length, STEADY_DECAY)
        facts = torch.stack([raw, *_ranked(_earlier(raw, length)), spread, count, usual], 1)
        shifts = [0] * 6 + [min(width // 2, length - 1) for width in widths]
        return cls(length, [*copies, recent, steady, *smoothed], shifts, facts, first)

    def fitted(self) -> tuple[Tensor, Tensor]:
        """`[B, K, L]` twice: each step's profile as it stood a season earlier, and 0 in the first season; and the
        same with the first season's own, which may be read only once that season is over.
        """
        pairs = list(zip(self.profiles, self.shifts, strict=True))
        earlier = torch.stack([lagged(profile, self.length - shift) for profile, shift in pairs], 1)
        own = torch.stack([lagged(profile, -shift) for profile, shift in pairs], 1)
        steps = torch.arange(own.shape[2], device=own.device)
        again = steps + steps.new_tensor(self.shifts)[:, None] >= self.first[..., None] + self.length
        return earlier * (steps >= self.first[..., None] + self.length), earlier.where(again, own)

    def is_over(self, origins: Tensor) -> Tensor:
        """`[B, T]`: whether a whole season lies behind each origin."""
        return origins >= self.first + self.length - 1

    def ahead(self, origins: Tensor, leads: Tensor) -> Ahead:
        """For `[T]` origins and their `[T, S]` steps ahead."""

        def latest(series: Tensor, shift: int) -> Tensor:
            steps = origins[:, None] - -(leads + shift) % self.length
            return series.index_select(-1, steps.clamp(min=0).flatten()).unflatten(-1, leads.shape)

        profiles = torch.stack(list(map(latest, self.profiles, self.shifts)), 1)
        facts = latest(self.facts, 0)
        return Ahead(profiles, facts[:, :4], *facts[:, 4:].unbind(1))


def lagged(x: Tensor, steps: int, fill: float = 0.0) -> Tensor:
    """Along the last axis; negative steps look ahead."""
    steps = max(min(steps, x.shape[-1]), -x.shape[-1])
    kept = x[..., : x.shape[-1] - steps] if steps >= 0 else x[..., -steps:]
    return F.pad(kept, (max(steps, 0), max(-steps, 0)), value=fill)


def _earlier(x: Tensor, season: int) -> list[Tensor]:
    """The series as it is, and as it was in each of the seasons before."""
    seasons = min(RANKED, max(-(-x.shape[1] // season), 2))
    return [lagged(x, back * season, torch.nan) for back in range(seasons)]


def _ranked(series: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """The median, the least and the most of the readings at each step, or NaN. Swapping neighbours is many times
    quicker than sorting so short an axis.
    """
    count = torch.stack([~x.isnan() for x in series]).sum(0, keepdim=True)
    rows = [x.nan_to_num(1e30) for x in series]
    for sweep in range(len(rows)):
        for low in range(sweep % 2, len(rows) - 1, 2):
            rows[low], rows[low + 1] = rows[low].minimum(rows[low + 1]), rows[low].maximum(rows[low + 1])
    last = (count - 1).clamp(min=0)
    found = torch.stack(rows).gather(0, torch.cat([last // 2, count // 2, 0 * last, last]))
    lower, upper, least, most = found.masked_fill(count == 0, torch.nan)
    return (lower + upper) / 2, least, most


def by_season(x: Tensor, season: int) -> Tensor:
    """With a row for each season."""
    return F.pad(x, (0, -x.shape[-1] % season)).unflatten(-1, (-1, season))


def _seasonal_mean(values: Tensor, weights: Tensor, season: int, decay: float) -> Tensor:
    """The weighted mean so far at each point of the season, or 0."""
    rows = torch.arange(-(-values.shape[1] // season), device=values.device)
    ageing = (decay ** (rows[:, None] - rows).clamp(0, 60)).tril()  # older ones still count, a little
    total, weight = by_season(torch.stack([values * weights, weights]), season).mT.contiguous() @ ageing.T
    return (total / (weight + 1e-20)).mT.flatten(1)[:, : values.shape[1]]


def trailing_mean(values: Tensor, weights: Tensor, width: int) -> Tensor:
    totals = torch.stack([values, weights]).double().cumsum(-1)
    total, count = (totals - lagged(totals, width)).float()
    return total / count.clamp(min=1)
