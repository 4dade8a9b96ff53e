"""How the errors of one forecast go together over its steps.

The error h steps ahead is a weighted sum of the h surprises since the origin (Box and Jenkins' psi weights). A
correlation matrix is a mixture of those that a few dozen simple weightings give, so it is smooth, and reaches any
horizon. Held-out errors choose the mixture. Where they are few, the way that the intervals widen does.

Axes: K weightings, H steps ahead, L of them at which errors are compared.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

CARRIED = (0.04, 0.1, 0.2, 0.35, 0.6, 1.0)  # of a surprise, into the next step
KEPT = (0.0, 0.5, 0.75, 0.9, 0.97, 1.0)  # of that, from each step to the next
ROUGHNESS = 0.05  # of the logarithm of an interval's width, which no weighting is expected to explain


class Persistence:
    def __init__(self, horizon: int, seasons: Sequence[int], leads: np.ndarray) -> None:
        lag = np.arange(horizon)
        fading = [carried * kept ** (lag - 1).clip(0) for carried, kept in product(CARRIED, KEPT)]
        seasonal = [share * (lag % season == 0) for season in seasons if season < horizon for share in (0.3, 1)]
        trending, rebounding = (1 + 0.3 * lag, 1.0 + lag), (-0.5 * (lag == 1), (-0.6) ** lag)
        self.weights = np.stack([0 * lag, *fading, *seasonal, *trending, *rebounding])  # [K - 1, H]
        self.weights[:, 0] = 1
        self.deviations = np.sqrt(np.square(self.weights).cumsum(1))
        self.leads = leads
        rows = [row[:, leads] for lead, row in enumerate(self._rows()) if lead in leads]
        self.kernels = np.stack(rows, 1) if rows else np.empty((len(self.weights) + 1, 0, 0))  # [K, L, L]

    def from_widening(self, widths: np.ndarray) -> np.ndarray:
        """`[K]` shares: how well each weighting explains these logarithms of the intervals' widths."""
        seen = ~np.isnan(widths)
        misfit = np.var(widths[seen] - np.log(self.deviations[:, seen]), axis=1) if seen.any() else np.zeros(1)
        likelihood = np.exp(-2 * (misfit - misfit.min()) / (misfit.min() + ROUGHNESS**2))
        likelihood = likelihood * (self.weights >= 0).all(axis=1)  # widths cannot show a sign, and rebounds are rare
        return np.append(likelihood / likelihood.sum(), 0)

    def from_errors(self, products: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """`[K]` shares, from `[L, L]` sums of products of scores, and how much each sum holds."""
        apart = ~np.eye(len(self.leads), dtype=bool)
        kernels, total = self.kernels[:, apart], counts[apart].sum() + 1e-300
        # A heavy further equation makes the shares add up to one.
        shares = nonnegative((kernels * counts[apart]) @ kernels.T / total + 10, kernels @ products[apart] / total + 10)
        return shares / shares.sum()

    def correlation(self, shares: np.ndarray) -> np.ndarray:
        """`[..., H, H]` from `[..., K]` shares."""
        return np.stack([(shares @ row).astype(np.float32) for row in self._rows()], -2)

    def _rows(self) -> Iterator[np.ndarray]:
        """`[K, H]`: the correlations of each step in turn. The last kind is one error for all steps."""
        covariance, ones = np.zeros_like(self.weights), np.ones_like(self.weights[:1])
        for lead in range(self.weights.shape[1]):
            covariance[:, 1:], covariance[:, 0] = covariance[:, :-1].copy(), 0
            covariance += self.weights[:, lead, None] * self.weights
            yield np.concatenate([covariance / (self.deviations[:, lead, None] * self.deviations), ones])


def nonnegative(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The least squares solution with no negative part, from the normal equations (Lawson and Hanson)."""
    solution, active = np.zeros(len(moments)), np.zeros(len(moments), bool)
    gram = gram + 1e-9 * np.eye(len(gram))
    for _ in range(3 * len(moments)):
        gain = np.where(active, 0, moments - gram @ solution)
        if gain.max() <= 1e-9:
            break
        active[gain.argmax()] = True
        while True:
            trial = np.zeros(len(moments))
            trial[active] = np.linalg.solve(gram[active][:, active], moments[active])
            if not (blocked := np.flatnonzero(trial < 0)).size:
                break
            reach = solution[blocked] / (solution - trial)[blocked]
            solution = (solution + reach.min() * (trial - solution)).clip(0)
            active[blocked[reach.argmin()]] = False
        solution = trial
    return solution
