"""Running statistics of a history, at the end of each of its last patches. `tokens.py` and `parts.py` draw on them.

Nothing here is learnt, and a token's statistics read no step after its patch.

Axes: B series, L steps of history, T tokens, K profiles, J smoothers.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.data.wild import FENCE, TAIL
from longcast.networks.zero.profiles import PROFILES, STEADY, Readings, Season, lagged

PATCH, TOKENS, SEASONS = 16, 32, 3
MEMORIES = (0.2, 1, 2, 4, 8, 16, 40, 100, 300, 2000)  # of the exponential smoothers, in steps
FAST, SLOW = 0.5, 0.96  # decays for each patch of age

ALL_PROFILES = 1 + SEASONS * len(PROFILES)  # the first is flat


class Summary:
    """The levels, seasons and scale of each series, as each token knows them."""

    def __init__(self, series: Tensor, zero: Tensor, seasons: Sequence[int]) -> None:
        """`series` is `[B, L]` in whole patches, and `zero` is `[B, 1]`: where the user's 0 lies in its units."""
        self.readings = readings = tamed(series)
        patches = torch.arange(series.shape[1] // PATCH, device=series.device)
        self.tokens = min(len(patches), TOKENS)
        self.origins = patches[-self.tokens :] * PATCH + PATCH - 1
        self.age = patches[-self.tokens :, None] - patches  # [T, patch]

        self.lengths = sorted(seasons)[:SEASONS]
        self._find_seasons()

        self.count = by_patch(readings.seen).cumsum(-1)[:, -self.tokens :]
        self._smooth()
        self.centre = self.levels[..., MEMORIES.index(8)]  # [B, T]
        self.scale = self._movement() + 1e-12
        self.is_flat = self.scale < 1e-9
        extremes = torch.stack([-series, series]).nan_to_num(-1e30).unflatten(-1, (-1, PATCH)).amax(-1)
        least, most = extremes.cummax(-1).values[..., -self.tokens :]
        self.bounds = self.scaled(torch.stack([zero.expand_as(least), -least, most], -1))  # [B, T, 3]
        self.zeros = self.decayed(by_patch((series == zero).float()), by_patch(readings.seen), SLOW)
        self.rests_on_zero = -least == zero  # [B, T] it has been 0, and never less

    def _find_seasons(self) -> None:
        """Each profile at every step: `foreseen` a season earlier, and `fitted`, which also fills the first season."""
        self.seasons: list[Season] = []
        flat = torch.zeros_like(self.readings.raw[:, None])
        foreseen, fitted = [flat], [flat]
        for length in (length for length in self.lengths if length <= flat.shape[2]):
            # A longer season holds only what the shortest leaves over.
            before, shorter = (x[1][:, STEADY, None] if self.seasons else flat for x in (foreseen, fitted))
            self.seasons.append(Season.of(self.readings, length, shorter[:, 0]))
            earlier, own = self.seasons[-1].fitted()
            foreseen.append(before + earlier)
            fitted.append(shorter + own)
        self.foreseen, self.fitted = torch.cat(foreseen, 1), torch.cat(fitted, 1)  # [B, K, L]
        over = [season.is_over(self.origins)[..., None].expand(-1, -1, len(PROFILES)) for season in self.seasons]
        self.usable = torch.cat([torch.ones_like(flat[:, 0, : self.tokens, None], dtype=torch.bool), *over], -1)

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
        counts = by_patch(seen)
        means = by_patch(values) / counts.clamp(min=1)
        within = ((values - means.repeat_interleave(PATCH, 1)) * seen).abs()
        between, _ = changes(means, counts.clamp(max=1), 1, 1)
        return self.decayed(by_patch(within) + between * counts / 2, counts, SLOW)

    def decayed(self, totals: Tensor, counts: Tensor, decay: float) -> Tensor:
        """`[..., T]` from `[..., patch]`: the mean up to each token, in which older patches count for less."""
        weights = (_fading(self.age.clamp(min=0), -math.log(decay)) * (self.age >= 0)).T
        return totals @ weights / (counts @ weights + 1e-36)

    def scaled(self, x: Tensor) -> Tensor:
        """`[B, T, ...]` readings, from each token's centre and in its scale."""
        return (x - self.centre[..., None]) / self.scale[..., None]


def squash(x: Tensor) -> Tensor:
    """Linear near 0 and logarithmic far from it."""
    return x.abs().clamp(max=1e4).log1p() * x.sign()


def tamed(series: Tensor) -> Readings:
    """Sets aside the few readings that lie far from all their neighbours, so that no mean is ruined by them."""
    patches = series.unflatten(1, (-1, PATCH))
    pairs = torch.cat([lagged(series, PATCH, torch.nan).view_as(patches), patches], -1)
    count = (~pairs.isnan()).sum(-1, keepdim=True)
    ranks = torch.cat([count // TAIL, (count - 1 - count // TAIL).clamp(min=0)], -1)
    low, high = pairs.nan_to_num(1e30).sort(-1).values.gather(-1, ranks).split(1, -1)
    wild = ((patches - (low + high) / 2).abs() > FENCE * (high - low)) & (high > low)
    seen = ~(patches.isnan() | wild).flatten(1)
    first = (seen.cumsum(1) == 0).sum(1, keepdim=True)
    return Readings(series, series.where(seen, 0), seen.float(), first)


def _fading(age: Tensor, rate: Tensor | float) -> Tensor:
    """Exponential, but with a faint long tail, so that a mean over a long gap falls back on the readings before it."""
    return (-age * rate).clamp(min=-32).exp() * (age * rate < 32) + 1e-7 / (1.0 + age) ** 3


def by_patch(x: Tensor, patch: int = PATCH) -> Tensor:
    return x.unflatten(-1, (-1, patch)).sum(-1)


def changes(values: Tensor, seen: Tensor, lag: int, patch: int = PATCH) -> tuple[Tensor, Tensor]:
    """For each patch, the total size of the changes over `lag` steps, and how many there are."""
    pairs = seen * lagged(seen, lag)
    return by_patch((values - lagged(values, lag)).abs() * pairs, patch), by_patch(pairs, patch)


def padded(x: Tensor, size: int, dim: int = -1) -> Tensor:
    """With zeros for the seasons that a series lacks."""
    return F.pad(x, (0, 0) * (-1 - dim) + (0, size - x.shape[dim]))
