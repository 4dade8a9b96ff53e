"""All that the network is told of a history: a description of each patch, and the parts that forecasts are made of.

Nothing here is learnt, and a token's description reads no step after its patch. All is measured from the token's own
level and in its own scale, so units do not matter.

Axes: B series, L steps of history, T tokens, K profiles, J smoothers, S steps ahead, F features.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.networks.zero.profiles import PROFILES, STEADY, Readings, Season, lagged

PATCH, TOKENS, SEASONS = 16, 32, 3
MEMORIES = (0.2, 1, 2, 4, 8, 16, 40, 100, 300, 2000)  # of the exponential smoothers, in steps
LEAD_SCALES = (1, 4, 16, 64, 256)
LONGEST_LEAD = 720  # that pretraining showed
FENCE = 1.5  # a reading is wild this many ranges beyond the 10% to 90% range of its patch and the one before
FARTHEST = 300.0  # scales, for a reading that a forecast may copy
FAST, SLOW = 0.5, 0.96  # decays for each patch of age
FURTHER_LAGS = (2, 3, 14, 120, 350)

ALL_PROFILES = 1 + SEASONS * len(PROFILES)  # the first is flat
ANCHORS = 3 + 2 * SEASONS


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


class Summary:
    def __init__(self, series: Tensor, zero: Tensor, seasons: Sequence[int]) -> None:
        """`series` is `[B, L]` in whole patches, and `zero` is `[B, 1]`: where the user's 0 lies in its units."""
        self.readings = readings = tamed(series)
        self.patches = series.shape[1] // PATCH
        self.tokens = min(self.patches, TOKENS)
        patches = torch.arange(self.patches, device=series.device)
        self.origins = patches[-self.tokens :] * PATCH + PATCH - 1
        self.age = patches[-self.tokens :, None] - patches  # [T, patch]

        self.lengths = sorted(seasons)[:SEASONS]
        self.seasons: list[Season] = []
        flat = torch.zeros_like(series[:, None])
        foreseen, fitted = [flat], [flat]
        for length in (length for length in self.lengths if length <= series.shape[1]):
            # A longer season holds only what the shortest leaves over.
            before, shorter = (x[1][:, STEADY, None] if self.seasons else flat for x in (foreseen, fitted))
            self.seasons.append(Season.of(readings, length, shorter[:, 0]))
            earlier, own = self.seasons[-1].fitted()
            foreseen.append(before + earlier)
            fitted.append(shorter + own)
        self.foreseen, self.fitted = torch.cat(foreseen, 1), torch.cat(fitted, 1)  # [B, K, L]
        over = [season.is_over(self.origins)[..., None].expand(-1, -1, len(PROFILES)) for season in self.seasons]
        self.usable = torch.cat([torch.ones_like(flat[:, 0, : self.tokens, None], dtype=torch.bool), *over], -1)

        self.count = _by_patch(readings.seen).cumsum(-1)[:, -self.tokens :]
        self._smooth()
        self.centre = self.levels[..., MEMORIES.index(8)]  # [B, T]
        self.scale = self._movement() + 1e-12
        self.is_flat = self.scale < 1e-9
        extremes = torch.stack([-series, series]).nan_to_num(-1e30).unflatten(-1, (-1, PATCH)).amax(-1)
        least, most = extremes.cummax(-1).values[..., -self.tokens :]
        self.bounds = self._scaled(torch.stack([zero.expand_as(least), -least, most], -1))  # [B, T, 3]
        self.zeros = self._decayed(_by_patch((series == zero).float()), _by_patch(readings.seen), SLOW)
        self.rests_on_zero = -least == zero  # [B, T] it has been 0, and never less

    def described(self) -> Tensor:
        """`[B, T, F]`: each token's patch, and how the history up to it has behaved."""
        raw, values, seen, _ = self.readings
        steady = slice(1 + STEADY, None, len(PROFILES))
        patch = raw[:, -self.tokens * PATCH :].unflatten(1, (-1, PATCH))
        waves = self.foreseen[:, steady, -self.tokens * PATCH :].unflatten(2, (-1, PATCH)).transpose(1, 2)
        levels = self._scaled(self.levels)
        own_levels = levels[:, :, None] - self.offsets[:, :, steady] / self.scale[..., None, None]
        own_patches = (patch[:, :, None] - waves - self.centre[..., None, None]) / self.scale[..., None, None]
        seasonal = squash(torch.cat([own_patches, own_levels], -1)) * self.usable[..., steady, None]

        # How much is left to move at each lag, once each profile is taken out, says which to trust and how far.
        left = values[:, None] - self.foreseen
        near, middle = (_changes(left, seen[:, None], lag) for lag in (1, 6))
        counts = _by_patch(seen)[:, None]
        far = _changes(_by_patch(left * seen[:, None]) / counts.clamp(min=1), counts.clamp(max=1), 3, 1)
        errors = [(*near, SLOW), (*middle, SLOW), (*middle, FAST), (*far, SLOW)]
        misses = self._logarithm(torch.stack([self._decayed(*error).mT for error in errors], -1))  # [B, T, K, 4]
        gains = 2 * (misses[:, :, 1:] - misses[:, :, :1]).clamp(-3, 3) * self.usable[..., 1:, None]
        some = torch.cat([left[:, :1], left[:, steady]], 1)
        further = [self._decayed(*_changes(some, seen[:, None], lag), SLOW).mT for lag in FURTHER_LAGS]
        variogram = self._logarithm(torch.stack(further, -1)) * self.usable[..., :: len(PROFILES), None]

        lengths = self.count.new_tensor(self.lengths)
        lengths = torch.stack(torch.broadcast_tensors(lengths.log() / 4, (self.count[..., None] / lengths).log1p()), -1)
        growth = (self.scale / (lagged(self.scale, 1) + 1e-12)).log().clamp(-1, 1) * (lagged(self.count, 1) > 0)
        others = [self.count.log1p() / 4, 3 * self.zeros, self.rests_on_zero.float(), 3 * growth]
        return torch.cat(
            [
                squash(self._scaled(patch)),
                patch.isnan().float(),
                squash(levels),
                squash(self.bounds) / 2,
                torch.stack(others, -1),
                misses[:, :, 0],
                _padded(seasonal, SEASONS, -2).flatten(2),
                _padded(gains, ALL_PROFILES - 1, -2).flatten(2),
                _padded(variogram, SEASONS + 1, -2).flatten(2),
                _padded(lengths, SEASONS, -2).flatten(2),
            ],
            -1,
        ).nan_to_num()

    def parts(self, leads: Tensor) -> Parts:
        """For the last tokens, at their `[T, S]` steps ahead."""
        last = slice(-len(leads), None)
        centre, scale = self.centre[:, last, None, None], self.scale[:, last, None, None]
        shape = (len(centre), *leads.shape, -1)
        bounds = self.bounds[:, last, None].expand(shape)
        shown = leads.clamp(max=LONGEST_LEAD)[..., None].float()
        nearness = torch.cat([shown.log() / 3, (-shown / shown.new_tensor(LEAD_SCALES)).exp()], -1).expand(shape)

        profiles, anchors, seasonal = [torch.zeros_like(bounds[..., :1])], [bounds], []
        for season in self.seasons:
            ahead, over = season.ahead(self.origins[last], leads), season.is_over(self.origins[last])[..., None, None]
            own = (ahead.profiles.movedim(1, -1) / scale).clamp(-FARTHEST, FARTHEST) * over
            readings = ((ahead.readings.movedim(1, -1) - centre) / scale).clamp(-FARTHEST, FARTHEST)
            is_read = ~readings[..., :2].isnan()
            readings = readings.nan_to_num()
            profiles.append(own + profiles[1][..., STEADY, None] if len(profiles) > 1 else own)
            anchors.append(readings[..., :2].where(is_read, profiles[-1][..., STEADY, None]) * over)
            spread = (ahead.spread[..., None] / scale + 0.01).log() / 2
            phase = (2 * math.pi / season.length * leads).cos()[..., None].expand(shape)
            # Where a season multiplies, it has grown as the level has.
            then = (ahead.level[..., None] - centre) / scale - bounds[..., :1]
            growth = ((bounds[..., :1].abs() + 0.3) / (then.abs() + 0.3)).log().clamp(-2, 2) * 2
            count = ahead.seen[..., None].log1p() / 2
            facts = [squash(own), squash(readings), spread, growth, count, is_read[..., :1], phase]
            seasonal.append(torch.cat(facts, -1) * over)
        features = torch.cat([nearness, *seasonal], -1)

        levels = self._scaled(self.levels)[:, last, None]
        return Parts(
            profiles=_padded(torch.cat(profiles, -1), ALL_PROFILES),
            anchors=_padded(torch.cat(anchors, -1), ANCHORS).clamp(-FARTHEST, FARTHEST),
            usable=_padded(self.usable[:, last, None].float(), ALL_PROFILES) > 0,
            levels=levels,
            offsets=_padded(self.offsets[:, last] * self.usable[:, last, :, None] / scale, ALL_PROFILES, -2),
            ages=self.ages[:, last, None],
            last=(self._scaled(self.newest)[:, last, None] - levels[..., :1]).clamp(-FARTHEST, FARTHEST),
            features=_padded(features, 1 + len(LEAD_SCALES) + SEASONS * (len(PROFILES) + 9)),
        )

    def _smooth(self) -> None:
        """Exponential smoothing up to each token, of the readings, of their ages and of each profile."""
        raw, values, seen, _ = self.readings
        rates = 1 / raw.new_tensor(MEMORIES)
        within = _fading(torch.arange(PATCH - 1, -1, -1, device=raw.device)[:, None], rates)  # [step, J]
        across = _fading(self.age.clamp(min=0)[..., None] * PATCH, rates) * (self.age >= 0)[..., None]

        def smoothed(x: Tensor, weights: Tensor, smoothers: int) -> Tensor:
            both = torch.cat([weights[:, None], x * weights[:, None]], 1).unflatten(2, (-1, PATCH))
            sums = torch.einsum("bkpj,tpj->btkj", both @ within[:, :smoothers], across[..., :smoothers])
            return sums[:, :, 1:] / (sums[:, :, :1] + 1e-36)

        before_end = torch.arange(raw.shape[1] - 1, -1, -1, device=raw.device).expand_as(raw)
        means = smoothed(torch.cat([values[:, None], before_end[:, None], self.fitted], 1), seen, len(MEMORIES))
        self.levels, self.offsets = means[:, :, 0], means[:, :, 2:]
        self.ages = (means[:, :, 1] - (raw.shape[1] - 1 - self.origins)[:, None]).clamp(min=0)
        self.newest = smoothed(raw.nan_to_num()[:, None], (~raw.isnan()).float(), 1)[:, :, 0]

    def _movement(self) -> Tensor:
        """`[B, T]`: the recent mean distance of a reading from its patch's mean, and of that from the last patch's."""
        _, values, seen, _ = self.readings
        counts = _by_patch(seen)
        means = _by_patch(values) / counts.clamp(min=1)
        within = ((values - means.repeat_interleave(PATCH, 1)) * seen).abs()
        between, _ = _changes(means, counts.clamp(max=1), 1, 1)
        return self._decayed(_by_patch(within) + between * counts / 2, counts, SLOW)

    def _decayed(self, totals: Tensor, counts: Tensor, decay: float) -> Tensor:
        """`[..., T]` from `[..., patch]`: the mean up to each token, in which older patches count for less."""
        weights = (_fading(self.age.clamp(min=0), -math.log(decay)) * (self.age >= 0)).T
        return totals @ weights / (counts @ weights + 1e-36)

    def _scaled(self, x: Tensor) -> Tensor:
        return (x - self.centre[..., None]) / self.scale[..., None]

    def _logarithm(self, sizes: Tensor) -> Tensor:
        """Of `[B, T, :, :]` sizes in their tokens' scales; and 0 where there was nothing to measure."""
        return (sizes / self.scale[..., None, None] + 0.003).log().clamp(max=5) * (sizes > 0)


def squash(x: Tensor) -> Tensor:
    """Linear near 0 and logarithmic far from it."""
    return x.abs().clamp(max=1e4).log1p() * x.sign()


def tamed(series: Tensor) -> Readings:
    """Sets aside the few readings that lie far from all their neighbours, so that no mean is ruined by them."""
    patches = series.unflatten(1, (-1, PATCH))
    pairs = torch.cat([lagged(series, PATCH, torch.nan).view_as(patches), patches], -1)
    count = (~pairs.isnan()).sum(-1, keepdim=True)
    ranks = torch.cat([count // 9, (count - 1 - count // 9).clamp(min=0)], -1)
    low, high = pairs.nan_to_num(1e30).sort(-1).values.gather(-1, ranks).split(1, -1)
    wild = ((patches - (low + high) / 2).abs() > (FENCE + 0.5) * (high - low)) & (high > low)
    seen = ~(patches.isnan() | wild).flatten(1)
    first = (seen.cumsum(1) == 0).sum(1, keepdim=True)
    return Readings(series, series.where(seen, 0), seen.float(), first)


def _fading(age: Tensor, rate: Tensor | float) -> Tensor:
    """Exponential, but with a faint long tail, so that a mean over a long gap falls back on the readings before it."""
    return (-age * rate).clamp(min=-32).exp() * (age * rate < 32) + 1e-7 / (1.0 + age) ** 3


def _by_patch(x: Tensor, patch: int = PATCH) -> Tensor:
    return x.unflatten(-1, (-1, patch)).sum(-1)


def _changes(values: Tensor, seen: Tensor, lag: int, patch: int = PATCH) -> tuple[Tensor, Tensor]:
    """For each patch, the total size of the changes over `lag` steps, and how many there are."""
    pairs = seen * lagged(seen, lag)
    return _by_patch((values - lagged(values, lag)).abs() * pairs, patch), _by_patch(pairs, patch)


def _padded(x: Tensor, size: int, dim: int = -1) -> Tensor:
    """With zeros for the seasons that a series lacks."""
    return F.pad(x, (0, 0) * (-1 - dim) + (0, size - x.shape[dim]))
