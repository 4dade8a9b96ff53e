"""What the history says about each step ahead: the lag features that the step head weighs. Nothing here is learnt.

A token ends at step t and forecasts the step s = t + h. For a season p, k is the fewest whole seasons that take s back
into the history, and a = s - k is the step that matches s. mean(x, t) is two features: the means of the readings of x
in a short and in a long stretch up to t. usual(x, a) is the mean of x at a, a - p, a - 2p and so on.

No feature reads past t, except those of known inputs, which read up to s. One that lacks a reading is NaN.

Axes: L steps of history, F features, T tokens, S steps ahead, N targets, C input channels, B windows.
`ends` is `[T, 1]` and holds t. `leads` is `[T, S]` and holds h.
"""

import math

import torch
from torch import Tensor

from longcast.data.batch import Batch
from longcast.data.problem import Problem
from longcast.layers.history import Trailing, carried_forward, delayed, pick, present, seasonal_mean

# These were tuned, not derived.
REPEATS_OF_SHORTEST = 7  # earlier seasons that are read; seven, since the shortest is often a day
REPEATS_OF_OTHERS = 4
LONG_WITHOUT_SEASON = 12  # steps in the long stretch, which is otherwise the shortest season
VOLATILITY_STRETCHES = 7  # long stretches, in the slower measure of volatility


def whole_seasons(leads: Tensor, season: int) -> Tensor:
    """k: the fewest steps, in whole seasons, that take a step ahead back into the history."""
    return (leads + season - 1) // season * season


class LagFeatures:
    """The lag features of a problem's seasons, for passes of `horizon` steps."""

    def __init__(self, problem: Problem, horizon: int) -> None:
        self.horizon = horizon
        self.seasons = sorted(season for season in problem.seasons if 1 < season < problem.lookback)
        self.repeats = [
            min(REPEATS_OF_OTHERS if rank else REPEATS_OF_SHORTEST, math.ceil(problem.lookback / season))
            for rank, season in enumerate(self.seasons)
        ]
        self.long = max(min(self.seasons, default=LONG_WITHOUT_SEASON), 6)
        self.stretches = (max(self.long // 6, 3), self.long)

    def __call__(self, batch: Batch, ends: Tensor, leads: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """The lags as `[F, T, S or 1, N or 1, B]` pieces, `missing` and `volatility`, in each token's units."""
        y, level, spread = (x.permute(2, 1, 0).contiguous() for x in (batch.past, batch.level, batch.spread))
        level, spread = level[-len(leads) :, None], spread[-len(leads) :, None]
        lags = [piece / spread for piece in self.of_target(y, level, ends, leads)]
        for features_of, inputs in ((self.of_known, batch.known), (self.of_observed, batch.observed)):
            if inputs.shape[-1]:
                features = features_of(inputs.permute(1, 2, 0).contiguous(), ends, leads)
                lags += [channel[..., None, :] for channel in features.unbind(3)]
        return lags, self.missing(y, ends, leads), self.volatility(y, ends) / spread

    def counts(self, n_known: int, n_observed: int) -> tuple[int, int, int]:
        """How many features each of those three has. They are counted by making them, from a history of one step."""
        x = torch.zeros(2, 1, 1, device="cpu")
        ends = torch.zeros(1, 1, dtype=torch.long, device="cpu")
        leads = ends + 1
        n_lags = sum(len(piece) for piece in self.of_target(x, x[0], ends, leads))
        n_lags += n_known * len(self.of_known(x, ends, leads))
        n_lags += n_observed * len(self.of_observed(x, ends, leads))
        return n_lags, len(self.missing(x, ends, leads)), len(self.volatility(x, ends))

    def of_target(self, y: Tensor, level: Tensor, ends: Tensor, leads: Tensor) -> list[Tensor]:
        """`[F, T, S or 1, N, B]` pieces, from `y` as `[L, N, B]`. Each is a difference, so zero is neutral."""
        t = ends.expand_as(leads)
        latest = carried_forward(y)
        trailing = Trailing(y)
        last = pick(latest, ends)
        means = trailing.means(self.stretches, ends)
        pieces = [
            torch.cat([last[None], means]) - level,  # latest[t] and mean(y, t), from the token's level
            last - pick(latest, torch.stack([ends - 1, ends - 2])),  # the change over one step, and two
            last - pick(latest, t - leads)[None],  # the change over h steps
            means[1] - trailing.means((self.long,), t - leads),  # the same for the long mean
        ]
        for p, repeats in zip(self.seasons, self.repeats, strict=True):
            back = t - whole_seasons(leads, p)  # t - k
            a = back + leads
            usual = seasonal_mean(y, p)
            surprise = y - delayed(usual, p)
            like_s = [*(a - p * j for j in range(repeats)), a - 1, torch.minimum(a + 1, t)]
            usual_at_a = pick(usual, a)[None]
            pieces += [
                usual_at_a - level,
                pick(y, torch.stack(like_s)) - usual_at_a,  # the same point of earlier seasons, and a's neighbours
                pick(y, ends) - pick(y, back)[None],  # y[t] - y[t - k]
                means - trailing.means(self.stretches, back),  # mean(y, t) - mean(y, t - k)
                Trailing(surprise).means((1, self.long), ends),  # how far y is from usual: at t, and of late
            ]
        return pieces

    def of_known(self, x: Tensor, ends: Tensor, leads: Tensor) -> Tensor:
        """`[F, T, S, C, B]`: x[s], and x[s] less each of x[t], x[s - 1], x[a], mean(x, s) and usual(x, a)."""
        t = ends.expand_as(leads)
        s = ends + leads
        matches = [s - whole_seasons(leads, p) for p in self.seasons]
        others = [pick(x, torch.stack([t, s - 1, *matches])), Trailing(x).means(self.stretches, s)]
        others += [pick(seasonal_mean(x, p), a)[None] for p, a in zip(self.seasons, matches, strict=True)]
        value = pick(x, s)[None]
        return torch.cat([value, value - torch.cat(others)])

    def of_observed(self, x: Tensor, ends: Tensor, leads: Tensor) -> Tensor:
        """`[F, T, S, C, B]`: x[t], x[t] - mean(x, t), and x[s - horizon]."""
        value = pick(x, ends)[None]
        recent = torch.cat([value, value - Trailing(x).means(self.stretches, ends)])
        return torch.cat([recent.expand(-1, *leads.shape, -1, -1), pick(x, ends + leads - self.horizon)[None]])

    def missing(self, y: Tensor, ends: Tensor, leads: Tensor) -> Tensor:
        """`[F, T, S, N, B]`: 1 where y[t] is missing, and likewise for each season's y[a]."""
        steps = [ends + leads - whole_seasons(leads, p) for p in (1, *self.seasons)]
        return 1 - pick(present(y), torch.stack(steps), 0)

    def volatility(self, y: Tensor, ends: Tensor) -> Tensor:
        """`[F, T, 1, N, B]`: the mean absolute change over a step and over each season, in two stretches up to t."""
        changes = torch.stack([y - delayed(y, lag) for lag in (1, *self.seasons)], 1).abs_()
        stretches = (self.long, VOLATILITY_STRETCHES * self.long)
        return Trailing(changes).means(stretches, ends).movedim(3, 0).flatten(0, 1)
