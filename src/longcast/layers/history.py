"""Causal summaries of `[step, ...]` tensors. Step t reads nothing after t, and NaN marks the missing.

Time comes first so that looking up a step copies one contiguous row for the whole batch.
"""

from collections.abc import Callable

import torch
from torch import Tensor

SHORT_SCAN = 48  # steps; tuned for speed on a GPU


def delayed(x: Tensor, steps: int, fill: float = torch.nan) -> Tensor:
    """The value so many steps earlier."""
    return torch.cat([torch.full_like(x[:steps], fill), x[: max(len(x) - steps, 0)]])


def present(x: Tensor) -> Tensor:
    """1 at a reading and 0 at NaN. Arithmetic does this several times faster than a boolean mask."""
    return (x.detach() * 0).add_(1).nan_to_num_()


def scanned(scan: Callable[[Tensor, int], Tensor], x: Tensor, dim: int = 0) -> Tensor:
    """A running sum or maximum. On a GPU, a long one runs along the last axis and a short one along the first."""
    if x.is_cpu:
        return scan(x, dim)
    place = -1 if x.shape[dim] > SHORT_SCAN else 0
    return scan(x.movedim(dim, place), place).movedim(place, dim)


def first_reading(seen: Tensor) -> Tensor:
    """`[..., 1]` from `[..., step]` ones and zeros: the first one, or the number of steps if there is none."""
    found, step = seen.max(-1, keepdim=True)
    return step.masked_fill(found == 0, seen.shape[-1])


def carried_forward(x: Tensor) -> Tensor:
    """The latest reading at each step: a forward fill."""
    steps = torch.arange(len(x), device=x.device).view(-1, *[1] * (x.ndim - 1))
    return x.gather(0, scanned(lambda y, dim: y.cummax(dim).values, steps * present(x)).long())


def _mean(total: Tensor, count: Tensor) -> Tensor:
    """NaN where the count is zero. Dividing by that would put NaN in the gradient too, so it is added afterwards."""
    nan_if_empty = count * 0 / count  # 0 / 0 is NaN, and arithmetic is quicker than a mask
    return total / count.clamp(min=1) + nan_if_empty


class Trailing:
    """Running totals, from which the mean over any stretch is two look-ups."""

    def __init__(self, x: Tensor) -> None:
        both = torch.stack([x.nan_to_num(), present(x)], 1)
        self.totals = scanned(torch.cumsum, torch.cat([torch.zeros_like(both[:1]), both]))

    def means(self, widths: tuple[int, ...], at: Tensor) -> Tensor:
        """`[width, *at.shape, ...]`: the mean of the readings among that many steps up to each of the steps `at`."""
        # Row i of the totals sums the steps before i. The first edge is the end, and the others are the starts.
        edges = (at - at.new_tensor([-1, *(width - 1 for width in widths)]).view(-1, *[1] * at.ndim)).clamp_(min=0)
        found = self.totals.index_select(0, edges.flatten()).unflatten(0, edges.shape)
        return _mean(*(found[0] - found[1:]).unbind(edges.ndim))


def seasonal_mean(x: Tensor, season: int) -> Tensor:
    """The mean of all readings so far at the same point of the season."""
    seasons = torch.cat([x, x.new_full((-len(x) % season, *x.shape[1:]), torch.nan)]).unflatten(0, (-1, season))
    return _mean(seasons.nan_to_num().cumsum(0), present(seasons).cumsum(0)).flatten(0, 1)[: len(x)]


def filled(x: Tensor, season: int) -> Tensor:
    """With each gap filled by the usual value at that point of the season, or else the latest reading, or else 0."""
    if not x.isnan().any():
        return x
    if season > 1:
        x = torch.where(x.isnan(), seasonal_mean(x, season), x)
    return carried_forward(x).nan_to_num()


def pick(x: Tensor, steps: Tensor, before: float = torch.nan) -> Tensor:
    """`[*steps.shape, ...]`: the values at these steps, and `before` at steps before the first."""
    padded = torch.cat([torch.full_like(x[:1], before), x])
    return padded.index_select(0, (steps + 1).clamp_(min=0).flatten()).unflatten(0, steps.shape)
