"""Scoring a network on the held-out end of the data."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from longcast.networks.base import DenseNetwork
from longcast.training.losses import step_loss
from longcast.training.sampling import Examples, Sampler

CHECKS = 20  # in one fit
STEP_TOKENS = 4096  # a long window teaches at every token, so a step needs fewer of them


def outputs(network: nn.Module, examples: Examples, leads: Tensor) -> Tensor:
    """`[B, N, T, S, Q]`. A network that is not causal has one token: its whole window."""
    if isinstance(network, DenseNetwork):
        return network.dense(examples.batch, leads)
    return network(examples.batch).transpose(1, 2)[:, :, None]


def summed_loss(raw: Tensor, examples: Examples, levels: tuple[float, ...], kind: str) -> Tensor:
    return (step_loss(raw, examples.actual, examples.unit, levels, kind) * examples.weight).sum()


class Validator:
    """The same held-out windows for every check of a fit."""

    def __init__(self, sampler: Sampler, most_windows: int, loss: str) -> None:
        self.sampler, self.picks, self.loss = sampler, sampler.validation(most_windows), loss
        self.levels = sampler.problem.levels

    def score(self, network: nn.Module) -> tuple[float, float]:
        """The loss, and how much the forecasts move as a share of how much the truth does. NaN with no data."""
        sums = torch.zeros(4, dtype=torch.float64, device=self.sampler.windows.device)
        for raw, examples in self._forecasts(network):
            both = torch.stack([raw[..., self.sampler.problem.median], examples.actual]) * examples.unit
            both = both.masked_fill(examples.weight == 0, torch.nan)
            moves = (both - both.nanmean(-1, keepdim=True)).abs().flatten(1).nansum(1)
            loss = summed_loss(raw, examples, self.levels, self.loss).nan_to_num(torch.inf, torch.inf)
            sums += torch.stack([loss, examples.weight.sum(), *moves])
        loss, movement = (sums[::2] / sums[1::2]).tolist()
        return loss, movement

    @torch.no_grad()
    def _forecasts(self, network: nn.Module) -> Iterator[tuple[Tensor, Examples]]:
        sampler = self.sampler
        leads = torch.arange(1, sampler.horizon + 1, device=sampler.windows.device)[None]
        size = sampler.windows.at_once(sampler.spec.cost(sampler.windows.length, sampler.variables, sampler.horizon))
        for picks in self.picks.split(size):
            examples = sampler.examples(picks, leads, sampler.ends)
            yield outputs(network, examples, leads), examples
