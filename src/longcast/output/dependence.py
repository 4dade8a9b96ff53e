"""How forecasts err together, as a Gaussian copula that is learnt from held-out errors.

A series' score has a shared part and a part of its own, and each part persists over the steps in its own way. The
shared part comes from a few factors that stand out in the errors, from one shock to all series, and from one for each
value of an id or static column. So nothing is as large as the series squared, and a new series has its place too.

Axes: S series, V of them that were held out, D dates, F factors, H steps ahead, L of them, N targets, P paths.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longcast.output.persistence import Persistence, nonnegative
from longcast.output.residuals import Residuals

MOST_LEADS, MOST_SERIES, MOST_VALUES, MOST_FACTORS = 96, 512, 2**21, 12  # to learn from
MANY_GROUPS, SMALL_GROUP = 2048, 4  # so many groups of so few series are not worth their memory
USUAL_SHARE = 0.1  # of the variance that series share, where no errors can tell
MOST_SHARED = 0.999
DOUBT, DOUBT_OF_SHARED = 6, 1  # the held-out horizons at which a persistence is half believed


class Series(NamedTuple):
    """What is known of the series whose paths are wanted."""

    hashes: np.ndarray  # [S]
    groups: np.ndarray  # [column, S] codes from 0
    sizes: np.ndarray  # [S] the widths of their intervals, which is how much each counts in a sum


@dataclass(frozen=True)
class Dependence:
    own: np.ndarray  # [H, H] correlations
    shared: np.ndarray
    loadings: np.ndarray  # [S, F]
    groups: np.ndarray  # [column, S]; the first puts all series in one
    shares: np.ndarray  # [column] of the variance
    targets: np.ndarray  # [N, F] loadings

    @classmethod
    def learn(cls, residuals: Residuals | None, series: Series, widths: np.ndarray, seasons: tuple[int, ...]) -> Self:
        """`widths` is `[H]`: the logarithm of the intervals' typical width at each step."""
        count, horizon = len(series.hashes), len(widths)
        useful = [codes for codes in series.groups if 0 < codes.max() < min(count - 1, _most_groups(count))]
        groups = np.stack([np.zeros(count, np.int64), *useful])
        reach = min(residuals.errors.shape[1], horizon) if residuals else 0
        leads = np.sort(np.random.default_rng(0).permutation(reach)[:MOST_LEADS])
        persistence = Persistence(horizon, seasons, leads)
        own = shared = persistence.from_widening(widths)
        loadings, shares, targets = np.zeros((count, 0)), USUAL_SHARE * np.eye(len(groups))[0], np.zeros((0, 0))
        if residuals and np.nansum(np.square(residuals.errors[:, leads])):
            errors = Errors(residuals, leads)
            own = shared = _between(own, persistence.from_errors(*errors.over_steps), errors.horizons, DOUBT)
            targets = errors.target_loadings()
            if pairs := Pairs.of(errors, series):
                loadings, shares = pairs.structure(groups)
                own, shared = pairs.persistences(persistence, own, loadings, groups, shares)
        own, shared = persistence.correlation(np.stack([own, shared]))
        return cls(own, shared, loadings, groups, shares, targets)

    @cached_property
    def common(self) -> np.ndarray:
        """`[S]`: the share of each series' variance that is not its own."""
        return np.square(self.loadings).sum(1) + self.shares.sum()

    def alone(self, paths: int) -> Tensor:
        """`[H, P]` scores that serve any one series. They are spread evenly, which makes few go far."""
        share = float(self.common.mean().clip(max=1))
        evenly = torch.quasirandom.SobolEngine(len(self.own), scramble=True, seed=0).draw(paths)
        return _root((1 - share) * self.own + share * self.shared) @ torch.special.ndtri(evenly.clamp(1e-6, 1 - 1e-6)).T


class Draws:
    """The shocks that series share, drawn once, so that the series can be drawn a few at a time."""

    def __init__(self, dependence: Dependence, targets: int, paths: int, seed: int) -> None:
        self.generator, self.shape = torch.Generator().manual_seed(seed), (targets, len(dependence.own), paths)
        self.targets, self.root = torch.from_numpy(dependence.targets).float(), _root(dependence.own)
        scale = np.minimum(MOST_SHARED / (dependence.common + 1e-12), 1)
        self.scale, self.rest, self.loadings = (
            torch.from_numpy(x).float()
            for x in (scale**0.5, (1 - scale * dependence.common) ** 0.5, dependence.loadings)
        )
        shared = _root(dependence.shared)
        self.factors = self._noise(self.loadings.shape[1], shared)
        self.shocks = [
            (torch.from_numpy(codes), self._noise(codes.max() + 1, shared * share**0.5))
            for codes, share in zip(dependence.groups, dependence.shares.tolist(), strict=True)
            if share
        ]

    def __call__(self, series: np.ndarray) -> Tensor:
        """`[S, H, N, P]` scores."""
        scores = self._noise(len(series), self.root).mul_(self.rest[series, None])
        scale = self.scale[series, None]
        scores.addmm_(self.loadings[series] * scale, self.factors)
        for codes, shocks in self.shocks:
            scores.addcmul_(shocks[codes[series]] if len(shocks) > 1 else shocks, scale)
        return scores.view(-1, *self.shape).transpose(1, 2)

    def _noise(self, count: int, root: Tensor) -> Tensor:
        """`[count, N * H * P]` that goes together over targets and steps."""
        noise = torch.randn((count, *self.shape), generator=self.generator)
        if self.targets.numel() and self.shape[0] > 1:
            factors = torch.randn((count, self.targets.shape[1], *self.shape[1:]), generator=self.generator)
            rest = (1 - self.targets.square().sum(1)).sqrt()
            noise = noise * rest[:, None, None] + torch.einsum("nf,cfhp->cnhp", self.targets, factors)
        return (root @ noise).flatten(1)


class Errors:
    """Held-out scores at some leads, with 0 where there is none, and scaled to the variance that they should have."""

    def __init__(self, residuals: Residuals, leads: np.ndarray) -> None:
        self.residuals, errors = residuals, residuals.errors[:, leads].astype(float)
        self.clarity = ~np.isnan(errors) * residuals.clarity.astype(float)  # [O, L, N]
        self.scores = np.nan_to_num(errors) * np.sqrt(self.clarity.sum() / np.nansum(errors**2))
        horizon, is_first = residuals.errors.shape[1], np.diff(residuals.series, prepend=residuals.series[0] + 1) != 0
        new_steps = np.where(is_first, horizon, np.diff(residuals.step, prepend=0).clip(1, horizon))
        self.horizons = new_steps.sum() / horizon  # that would cover the same steps without overlap
        self.steps = new_steps.sum() / is_first.sum()  # of one series

    @cached_property
    def over_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """`[L, L]` twice: sums of products, and how much each sum holds."""
        return _gram(self.scores, 1), _gram(self.clarity, 1)

    @cached_property
    def samples(self) -> float:
        """How many independent steps one series' errors are worth, in learning what they go together with."""
        products, counts = self.over_steps
        correlation = (products / (counts + 1e-300)).clip(-1, 1)
        return float(self.steps / max(np.square(correlation).mean() * self.residuals.errors.shape[1], 1))

    def target_loadings(self) -> np.ndarray:
        if not 1 < self.scores.shape[2] <= 2 * MOST_SERIES:
            return np.zeros((0, 0))
        return _factors(_gram(self.scores, 2), self.samples * self.horizons * self.scores.shape[1] / self.steps)


@dataclass(frozen=True)
class Pairs:
    """The errors of different series on the same dates."""

    errors: Errors
    scores: np.ndarray  # [V, D, L, N]
    clarity: np.ndarray
    place: np.ndarray  # [V] among the series that are wanted, or -1
    weights: np.ndarray  # [V, V] and 0 on the diagonal

    @classmethod
    def of(cls, errors: Errors, series: Series) -> Self | None:
        """Of as many series and dates as are affordable. None if no two series share a date."""
        (row, hashes), date = pd.factorize(errors.residuals.series), pd.factorize(errors.residuals.cutoff)[0]
        count, crowds = min(len(hashes), MOST_SERIES), np.bincount(date)
        row = np.random.default_rng(0).permutation(len(hashes))[row]
        hashes[row] = errors.residuals.series
        date = np.argsort(np.argsort(-crowds, kind="stable"))[date]
        dates = min(np.count_nonzero(crowds > 1), max(MOST_VALUES // (count * errors.scores[0].size), 1))
        used = (row < count) & (date < dates)
        scores, clarity = dense = np.zeros((2, count, dates, *errors.scores.shape[1:]))
        dense[:, row[used], date[used]] = errors.scores[used], errors.clarity[used]
        place = pd.Index(series.hashes).get_indexer(hashes[:count])
        # Large series decide a sum, and they go together more than small ones. The root keeps many in the estimate.
        size = np.sqrt(np.where(place < 0, np.median(series.sizes), series.sizes[place]) + 1e-9 * series.sizes.max())
        size = size / size.max() if size.any() else np.ones(count)
        weights = np.outer(size, size) * (_gram(clarity, 0) > 0) * (1 - np.eye(count))
        return cls(errors, scores, clarity, place, weights) if weights.any() else None

    def structure(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[S, F]` loadings, and each column's share of the variance, which explains what the factors leave."""
        products, counts = _gram(self.scores, 0), _gram(self.clarity, 0)
        # Overlapping forecasts hold their middle steps most often, and those would pass for factors.
        overlap = (self.errors.residuals.errors.shape[1] - 1) / self.errors.steps
        factors = _factors(products, self.errors.samples * (1 - overlap) * self.scores.shape[-1] ** 0.5)
        together = self._together(groups).reshape(len(groups), -1)
        weights, left = (self.weights * counts).ravel(), (self.weights * (products - counts * (factors @ factors.T)))
        shares = nonnegative((together * weights) @ together.T / weights.sum(), together @ left.ravel() / weights.sum())
        loadings = np.tile(factors.mean(0), (groups.shape[1], 1))
        loadings[self.place[self.place >= 0]] = factors[self.place >= 0]
        # The size of a shock to all is itself known only from a few, as with Student's t.
        doubt = 1 + 2 / max(self.errors.samples, 2)
        return loadings * doubt**0.5, shares * doubt

    def persistences(
        self, persistence: Persistence, both: np.ndarray, loadings: np.ndarray, groups: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The shares of the own part and of the shared part, given those of `both` together."""
        theirs = np.where(self.place[:, None] < 0, loadings.mean(0), loadings[self.place])
        covariance = theirs @ theirs.T + np.tensordot(shares, self._together(groups), 1)
        weights = self.weights * covariance

        def across(array: np.ndarray, by: np.ndarray) -> np.ndarray:
            return np.tensordot(array, np.tensordot(by, array, 1), ((0, 1, 3), (0, 1, 3)))

        products, counts = across(self.scores, weights), across(self.clarity, weights * covariance)
        if not np.trace(products) > 0:
            return both, both
        products *= np.trace(counts) / np.trace(products)
        horizons = self.errors.steps / self.errors.residuals.errors.shape[1]
        shared = _between(both, persistence.from_errors(products, counts), horizons, DOUBT_OF_SHARED)
        share = min(float(np.square(theirs).sum(1).mean() + shares.sum()), 0.9)
        left = np.tensordot(both - share * shared, persistence.kernels, 1) / (1 - share)
        return persistence.from_errors(left, np.ones_like(left)), shared

    def _together(self, groups: np.ndarray) -> np.ndarray:
        """`[column, V, V]`: which pairs have the same value."""
        codes = np.where(self.place < 0, -1 - np.arange(len(self.place)), groups[:, self.place])
        codes[0] = 0
        return codes[:, :, None] == codes[:, None]


def _most_groups(series: int) -> int:
    return max(MANY_GROUPS, series // SMALL_GROUP)


def _gram(array: np.ndarray, axis: int) -> np.ndarray:
    rows = np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
    return rows @ rows.T


def _between(prior: np.ndarray, found: np.ndarray, evidence: float, doubt: float) -> np.ndarray:
    return prior + (found - prior) * evidence / (evidence + doubt)


def _factors(products: np.ndarray, samples: float) -> np.ndarray:
    """`[V, F]`: the principal components that stand above what so few samples give by chance (Marchenko and Pastur)."""
    size = np.sqrt(np.diag(products)) + 1e-300
    strengths, directions = (x[..., ::-1] for x in np.linalg.eigh(products / size[:, None] / size))
    chance = (1 + np.sqrt(len(size) / samples)) ** 2

    def by_chance(found: int) -> float:
        """Each factor that is found uses up a sample, which makes the rest look smaller than it is."""
        return chance * strengths[found:].mean() * samples / max(samples - found, 1e-9)

    count = 0
    while count < min(MOST_FACTORS, len(size) - 1) and strengths[count] > max(by_chance(count), 1):
        count += 1
    loadings = directions[:, :count] * np.sqrt((strengths[:count] - by_chance(count)).clip(0))
    return loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True) / MOST_SHARED, 1)


def _root(correlation: np.ndarray) -> Tensor:
    matrix = torch.from_numpy(correlation).double()
    matrix.diagonal().add_(1e-4)  # some kinds have too few surprises for their steps
    return torch.linalg.cholesky(matrix).float()
