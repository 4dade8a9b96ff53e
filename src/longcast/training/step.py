"""One update of the weights, whatever they learn from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from longcast.training.allocator import expect_large_arrays, reusing_memory
from longcast.training.settings import Training
from longcast.training.state import State

EMA_SPAN, SLOWEST_EMA = 0.15, 0.002  # the EMA remembers this share of the steps so far, and at most 500; tuned
Losses = Callable[[nn.Module, int], Iterable[tuple[Tensor, Tensor]]]  # of a step: summed losses, and their weights


def schedule(done: float, warmup: float) -> float:
    """The share of the peak rate: a linear rise, then half a cosine down to nearly nothing."""
    if done < warmup:
        return done / warmup
    return 0.01 + 0.99 * (1 + math.cos(math.pi * min((done - warmup) / (1 - warmup), 1))) / 2


class Stepper(ABC):
    """What the training loop drives: it takes a step, and scores the weights."""

    def __init__(self, state: State, training: Training) -> None:
        """`training` must be complete."""
        assert training.steps is not None and training.learning_rate
        self.steps, self.rate = training.steps, training.learning_rate
        self.state = state
        self.training = training
        self.device = state.weights[0].device

    @abstractmethod
    def take(self, step: int, done: float) -> tuple[Tensor, float]:
        """The loss and the gradient's norm, as a tensor so that a GPU is not made to wait; and the rate."""

    @abstractmethod
    def score(self) -> tuple[float, float]:
        """The EMA's validation loss, and how much its forecasts move as a share of the truth. NaN where unknown."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around the steps of a fit."""
        expect_large_arrays()
        allocator = reusing_memory() if self.training.reuse_memory else nullcontext()
        with allocator, torch.cuda.device(self.device if self.device.type == "cuda" else -1):
            yield

    def _rates(self, step: int, done: float) -> tuple[float, float]:
        """Of learning, and of the EMA."""
        rate = self.rate * schedule(done - 0.5 / self.steps, self.training.warmup)
        return rate, min(1, max(1 / (EMA_SPAN * step), SLOWEST_EMA))

    def _descend(self, sums: Tensor, rate: float | Tensor, ema_rate: float | Tensor) -> Tensor:
        """Follow the gradients of the summed loss `sums[0]`, whose labels weigh `sums[1]` in all."""
        gradients = [weight.grad for weight in self.state.weights if weight.grad is not None]
        total = sums[1].clamp(min=1e-30)
        norm = torch.stack(torch._foreach_norm(gradients)).norm() / total
        # One pass over the gradients both averages and clips them.
        torch._foreach_mul_(gradients, (self.training.clip / (norm + 1e-6)).clamp(max=1) / total)
        self.state.update(rate, self.training.weight_decay or 0.0, ema_rate)
        return torch.stack([sums[0] / total, norm])


class LossStepper(Stepper):
    """For a network that brings its own examples and loss. It runs in one process."""

    def __init__(self, state: State, training: Training, losses: Losses, score: Callable[[nn.Module], float]) -> None:
        super().__init__(state, training)
        self._losses = losses
        self._score = score

    def take(self, step: int, done: float) -> tuple[Tensor, float]:
        sums = torch.zeros(2, device=self.device)
        for loss, weight in self._losses(self.state.network, step):
            loss.backward()
            sums += torch.stack([loss.detach(), weight])
        rate, ema_rate = self._rates(step, done)
        return self._descend(sums, rate, ema_rate), rate

    @torch.no_grad()
    def score(self) -> tuple[float, float]:
        return self._score(self.state.ema), math.nan
