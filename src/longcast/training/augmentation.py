"""Changes to the training windows: shorter lookbacks, cutout and scheduled sampling.

Axes: B windows, N targets, L steps of history.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from longcast.data.scaling import normalise
from longcast.errors import LongcastError
from longcast.training.sampling import Examples, Picks, Sampler
from longcast.training.settings import Training
from longcast.training.state import State

FIRST_SHARE, GROWN_BY = 1 / 8, 0.5  # a growing lookback starts at this share, and is whole that far into the fit
MOST_ROLLS = 4


class Augmentation:
    """What one training step does to its windows."""

    def __init__(self, sampler: Sampler, training: Training, step: int, done: float) -> None:
        """For one step of a fit, of which the share `done` has run."""
        for aid in ("random_lookback", "growing_lookback"):
            if getattr(training, aid) and not sampler.spec.patch:
                raise LongcastError(f"{aid} needs a model that reads any length, such as 'timer-xl'. Turn it off.")
        self.training = training
        self.rolls = 1
        share = 1.0
        if training.growing_lookback:
            share *= FIRST_SHARE ** max(1 - done / GROWN_BY, 0)
        if training.random_lookback or training.scheduled_sampling:
            random = np.random.default_rng([training.seed, step])
            share *= random.uniform(0.5, 1) if training.random_lookback else 1
            self.rolls += int(random.integers(np.clip((sampler.problem.horizon - 1) // sampler.horizon, 1, MOST_ROLLS)))
        self.sampler = sampler if share == 1 else sampler.shortened(math.ceil(share * sampler.tokens))
        self.odds = training.scheduled_sampling * done

    @staticmethod
    def vary(training: Training) -> bool:
        """Whether steps differ in more than their numbers."""
        return training.random_lookback or training.growing_lookback or training.scheduled_sampling > 0

    def examples(self, picks: Picks, leads: Tensor, state: State) -> Examples:
        own = self._own_forecasts(picks, state) if self.odds else None
        examples = self.sampler.examples(picks, leads, self.sampler.train_ends, state.generator, own)
        if not self.training.cutout:
            return examples
        past = cut_out(examples.batch.past, self.training.cutout, state.generator)
        return replace(examples, batch=replace(examples.batch, past=past))

    @torch.no_grad()
    def _own_forecasts(self, picks: Picks, state: State) -> Tensor:
        """`[B, N, steps]`: a rolled forecast of each window's last steps, or NaN for a window that keeps the truth."""
        sampler, problem, passes = self.sampler, self.sampler.problem, []
        origin = picks.step - self.rolls * sampler.horizon
        window = sampler.windows.cut(picks.series, origin, picks.target, self.rolls * sampler.horizon)
        chosen = torch.rand(len(origin), generator=state.generator, device=origin.device) < self.odds
        chosen = chosen[:, None, None] & ~window.past.isnan().all(-1, keepdim=True)
        for _ in range(self.rolls):
            batch, scale = normalise(window, problem, sampler.spec)
            passes.append(scale.restore(state.ema(batch), problem.median)[..., problem.median].mT)
            window = window.advanced(passes[-1])
        return torch.cat(passes, -1)[..., -sampler.windows.lookback :].masked_fill(~chosen, torch.nan)


def cut_out(past: Tensor, steps: int, generator: torch.Generator) -> Tensor:
    """`[B, N, L]` with a random run of steps masked in each window. At least half of the window is left."""
    length = past.shape[-1]
    steps = min(steps, length // 2)
    start = torch.randint(length - steps + 1, (len(past), 1, 1), generator=generator, device=past.device)
    place = torch.arange(length, device=past.device) - start
    return past.masked_fill((place >= 0) & (place < steps), torch.nan)
