"""The units that the network works in, and its loss.

Axes: B series, L steps of history, T tokens, S steps ahead, Q quantile levels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from longcast.networks.zero.model import LEVELS, ZeroNetwork
from longcast.networks.zero.summary import PATCH

LEADS_A_TOKEN = 8
LINEAR_WIDTHS = 2.0  # errors of more than so many 80% intervals count by their logarithm


class Lesson(NamedTuple):
    """Series to learn from, with a forecast from each of their last T tokens."""

    series: Tensor  # [B, L] in whole patches
    actual: Tensor  # [B, T, S] NaN where there is no label
    weight: Tensor  # [B, T, S], or a shape that spreads to it
    leads: Tensor  # [T, S]
    seasons: Sequence[int]

    def to(self, device: torch.device) -> "Lesson":
        series, actual, weight, leads = (x.to(device) for x in self[:4])
        return Lesson(series, actual, weight, leads, self.seasons)


def draw_leads(tokens: int, furthest: int, generator: torch.Generator) -> Tensor:
    """`[T, S]` steps ahead, spread evenly over a scale that favours the near ones."""
    jitter = torch.rand(tokens, LEADS_A_TOKEN, generator=generator, device=generator.device)
    share = (torch.arange(LEADS_A_TOKEN, device=generator.device) + jitter) / LEADS_A_TOKEN
    return (3 * (1 + furthest / 3) ** share - 2).long().clamp(1, furthest)


def token_ends(length: int, tokens: int, device: torch.device) -> Tensor:
    return torch.arange(length - 1 - (tokens - 1) * PATCH, length, PATCH, device=device)


def standardised(series: Tensor) -> tuple[Tensor, Tensor]:
    """`[B, 1]` twice: a centre and a unit in which float32 keeps the series' movement, whatever its level."""
    count = (~series.isnan()).sum(1, keepdim=True)
    centre = series.nan_to_num(torch.inf).sort(1).values.gather(1, count // 2).where(count > 0, 0)
    unit = (series - centre).abs().nan_to_num().sum(1, keepdim=True) / count.clamp(min=1)
    return centre, unit.where(unit > 0, 1)


def lesson_loss(network: ZeroNetwork, lesson: Lesson, *, relative: bool) -> tuple[Tensor, Tensor]:
    """The summed quantile loss, and the total weight.

    If `relative`, errors count against the forecast's own interval, so that a series that is easy to forecast teaches
    as much as a hard one. That unit does not depend on the outcome, so the best forecast is still the true quantiles.
    """
    centre, unit = standardised(lesson.series)
    series, zero, actual = (((x - centre) / unit).float() for x in (lesson.series, 0, lesson.actual.flatten(1)))
    quantiles, summary = network(series, zero, lesson.seasons, lesson.leads)
    last = slice(-len(lesson.leads), None)
    actual = actual.view_as(lesson.actual)
    weight = lesson.weight * (~actual.isnan() & ~summary.is_flat[:, last, None])
    # A series that rests on zero is floored there, so a quantile below it is right when the reading is zero.
    floored = (summary.rests_on_zero[:, last, None] & (actual == zero[..., None]))[..., None]
    actual = ((actual - summary.centre[:, last, None]) / summary.scale[:, last, None]).nan_to_num()[..., None]

    middle, width = torch.zeros_like(actual), torch.ones_like(actual)
    if relative:
        low, middle, high = (quantiles[..., LEVELS.index(level), None].detach() for level in (0.1, 0.5, 0.9))
        width = (high - low) / 2 + (high - low).mean(2, keepdim=True) / 2 + 0.03
    quantiles = quantiles.maximum(actual).where(floored, quantiles)
    misses = _tamed((actual - middle) / width) - _tamed((quantiles - middle) / width)
    pinball = (misses * (misses.new_tensor(LEVELS) - 1) + misses.relu()).mean(-1) * 2
    return (pinball * weight).sum(), weight.sum()


def _tamed(x: Tensor) -> Tensor:
    """Rising, so that quantiles stay quantiles; and with a slope of 1 at 0, which `abs` would lose."""
    inside = x.clamp(-LINEAR_WIDTHS, LINEAR_WIDTHS)
    return inside * (x.abs().clamp(min=LINEAR_WIDTHS) / LINEAR_WIDTHS).log().add(1)
