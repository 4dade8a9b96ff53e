"""What the history says about each step ahead: the terms that the step head weighs. Nothing here is learnt.

Axes: L steps of history, F terms, T tokens, S steps ahead, N targets, C input channels, B windows.
Token t ends at step `ends[t, 0]` and forecasts the steps `leads[t]` after that. No term reads past its token's end,
except for known inputs, which are read up to the step itself.
"""

import torch
from torch import Tensor

from longcast.data.problem import Problem
from longcast.data.scaling import Batch
from longcast.layers.history import Trailing, carried_forward, delayed, pick, present, seasonal_mean


def whole_seasons(leads: Tensor, season: int) -> Tensor:
    """The fewest steps, in whole seasons, that take a step ahead back into the history."""
    return (leads + season - 1) // season * season


class Terms:
    def __init__(self, problem: Problem, horizon: int) -> None:
        self.horizon = horizon
        self.seasons = sorted(season for season in problem.seasons if 1 < season < problem.lookback)
        most = [7] + [4] * len(self.seasons)  # seven of the shortest, which is often a day
        self.repeats = [min(n, -(-problem.lookback // season)) for n, season in zip(most, self.seasons, strict=False)]
        far = max(self.seasons[0] if self.seasons else 12, 6)
        self.widths = (max(3, far // 6), far)

        self.target_terms = 7 + sum(repeats + 8 for repeats in self.repeats)
        self.known_terms = 5 + 2 * len(self.seasons)
        self.observed_terms = 4
        self.noise_terms = 2 * (1 + len(self.seasons))

    def of_batch(self, batch: Batch, ends: Tensor, leads: Tensor) -> tuple[list[Tensor], Tensor]:
        """In each token's units: `[F, T, S or 1, N or 1, B]` pieces, of which the gaps are last; and the noise."""
        past, level, spread = (x.permute(2, 1, 0).contiguous() for x in (batch.past, batch.level, batch.spread))
        level, spread = level[-len(leads) :, None], spread[-len(leads) :, None]
        pieces = [term / spread for term in self.of_target(past, level, ends, leads)]
        for look_up, inputs in ((self.of_known, batch.known), (self.of_observed, batch.observed)):
            if inputs.shape[-1]:
                terms = look_up(inputs.permute(1, 2, 0).contiguous(), ends, leads)
                pieces += [channel[..., None, :] for channel in terms.unbind(3)]
        return [*pieces, self.of_gaps(past, ends, leads)], self.of_noise(past, ends) / spread

    def of_target(self, past: Tensor, level: Tensor, ends: Tensor, leads: Tensor) -> list[Tensor]:
        """`[F, T, S or 1, N, B]` pieces, from `past` as `[L, N, B]`. Each is a difference, so zero is neutral."""
        latest, trailing, now = carried_forward(past), Trailing(past), ends.expand_as(leads)
        last, means = pick(latest, ends), trailing.means(self.widths, ends)
        terms = [
            torch.cat([last[None], means]) - level,
            last - pick(latest, torch.stack([ends - 1, ends - 2])),
            last - pick(latest, now - leads)[None],
            means[1] - trailing.means(self.widths[1:], now - leads),
        ]
        for season, repeats in zip(self.seasons, self.repeats, strict=True):
            back = now - whole_seasons(leads, season)
            then = back + leads
            usual = seasonal_mean(past, season)
            surprise = past - delayed(usual, season)
            same_point = [*(then - season * k for k in range(repeats)), then - 1, torch.minimum(then + 1, now)]
            usual_then = pick(usual, then)[None]
            terms += [
                usual_then - level,
                pick(past, torch.stack(same_point)) - usual_then,
                pick(past, ends) - pick(past, back)[None],
                means - trailing.means(self.widths, back),
                Trailing(surprise).means((1, self.widths[1]), ends),
            ]
        return terms

    def of_gaps(self, past: Tensor, ends: Tensor, leads: Tensor) -> Tensor:
        """`[1 + seasons, T, S, N, B]`: 1 where the last reading, or the step's match a season back, is missing."""
        steps = [ends + leads - whole_seasons(leads, season) for season in (1, *self.seasons)]
        return 1 - pick(present(past), torch.stack(steps), 0)

    def of_noise(self, past: Tensor, ends: Tensor) -> Tensor:
        """`[F, T, 1, N, B]`: how large the changes over a step and over each season have lately been."""
        widths = (self.widths[1], 7 * self.widths[1])
        changes = torch.stack([past - delayed(past, lag) for lag in (1, *self.seasons)], 1).abs_()
        return Trailing(changes).means(widths, ends).movedim(3, 0).flatten(0, 1)

    def of_known(self, known: Tensor, ends: Tensor, leads: Tensor) -> Tensor:
        """`[F, T, S, C, B]`: each channel at the step, and how that differs from where the target's terms are from."""
        now, step = ends.expand_as(leads), ends + leads
        thens = [step - whole_seasons(leads, season) for season in self.seasons]
        others = [pick(known, torch.stack([now, step - 1, *thens])), Trailing(known).means(self.widths, step)]
        others += [pick(seasonal_mean(known, s), then)[None] for s, then in zip(self.seasons, thens, strict=True)]
        value = pick(known, step)[None]
        return torch.cat([value, value - torch.cat(others)])

    def of_observed(self, observed: Tensor, ends: Tensor, leads: Tensor) -> Tensor:
        """`[F, T, S, C, B]`: each channel now, how it has lately moved, and its value one horizon before the step."""
        value = pick(observed, ends)[None]
        recent = torch.cat([value, value - Trailing(observed).means(self.widths, ends)])
        return torch.cat([recent.expand(-1, *leads.shape, -1, -1), pick(observed, ends + leads - self.horizon)[None]])
