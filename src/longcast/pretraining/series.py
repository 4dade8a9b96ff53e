"""Whole generated series: a movement, seen through a way of measuring it, with the faults of real tables."""

import torch
from torch import Tensor

from longcast.pretraining import movements
from longcast.pretraining.dice import Dice, standard
from longcast.pretraining.seasons import dimmed, seasonal, shape

CODES = (-9999.0, -999.0, 9999.0, -1.0, 99999.0, -200.0)


def generate(dice: Dice) -> Tensor:
    """`[B, steps]`, with NaN where a reading is missing."""
    slow = max(dice.seasons, default=1) <= 12  # yearly, quarterly and monthly figures are mostly totals that grow
    kinds = {_growing: 0.45 if slow else 0.06, _plain: 0.08, _walk: 0.04}
    series = dice.one_of(torch.zeros(dice.count, dice.steps), kinds | {_mixed: 1.0})
    measures = {_amount: 0.36, _count: 0.14, _lumpy: 0.03, _floored: 0.08, _share: 0.04, _reading: 1.0}
    series = dice.one_of(standard(series), measures)
    faults = {_spiked: 0.22, _rounded: 0.06, _dropped_to_zero: 0.08, _launched: 0.03, _stuck: 0.02, _coded: 0.03}
    for fault, odds in (faults | {_scattered_gaps: 0.1, _long_gaps: 0.1, _closed: 0.05}).items():
        series = dice.changed(series, odds, fault)
    return series


def _mixed(dice: Dice, _: Tensor) -> Tensor:
    wave, noise = seasonal(dice), movements.shocks(dice) * dice.spread(0.01 if dice.is_hourly else 0.04, 1.2)
    rest = movements.background(dice) + noise
    # Where the season is high, the rest often moves more too.
    rest = rest * (standard(wave).clamp(-2, 2) * dice.chance(0.4) * dice.uniform(0, 0.6)).exp()
    trend = dice.one_of(torch.zeros_like(wave), {_line: 0.22, _bend: 0.16})
    return wave + rest + trend * dice.spread(0.5, 12)


def _line(dice: Dice, _: Tensor) -> Tensor:
    return movements.straight_line(dice)


def _bend(dice: Dice, _: Tensor) -> Tensor:
    return movements.bending_line(dice)


def _growing(dice: Dice, _: Tensor) -> Tensor:
    noise = movements.shocks(dice) * dice.spread(0.05, 3)
    return movements.economy(dice) + noise + seasonal(dice) * dice.spread(0.7, 3)


def _plain(dice: Dice, _: Tensor) -> Tensor:
    """A fixed season, a straight line and white noise, with at most a shift."""
    series = dice.noise() * dice.spread(0.03, 1)
    series += dice.chance(0.45) * dice.normal() * dice.spread(0.002, 0.5) * dice.time
    for length in dice.seasons[:2]:
        odds = 0.75 if length == dice.seasons[0] else 0.25
        series += dice.chance(odds) * dice.tiled(shape(dice, length))
    return series + dice.sometimes(0.4, movements.level_shifts) * dice.spread(1, 20)


def _walk(dice: Dice, _: Tensor) -> Tensor:
    return movements.shocks(dice).cumsum(1)


def _reading(dice: Dice, x: Tensor) -> Tensor:
    return x + torch.where(dice.chance(0.7) > 0, dice.spread(2, 40), dice.normal() * 2)


def _amount(dice: Dice, x: Tensor) -> Tensor:
    """Its parts multiply, and it may collapse."""
    amount = (x * dice.spread(0.04, 1.1)).clamp(-8, 8).exp()
    return amount * dice.sometimes(0.3 if 12 in dice.seasons else 0.12, movements.collapse, 1)


def _count(dice: Dice, x: Tensor) -> Tensor:
    rate = _amount(dice, x) * dice.spread(0.03, 100) * (dice.noise() * dice.chance(0.5) * dice.uniform(0, 0.6)).exp()
    return torch.poisson(rate, dice.generator)


def _lumpy(dice: Dice, x: Tensor) -> Tensor:
    """Orders that come seldom and vary in size, or rain."""
    wet = (x * dice.uniform(0, 1.5) + dice.noise() > dice.uniform(0, 2)).float()
    return wet * ((dice.noise() * dice.uniform(0.2, 1.2)).exp() * dice.spread(1, 30)).ceil()


def _floored(dice: Dice, x: Tensor) -> Tensor:
    """Zero for part of the time, as sunshine is."""
    floored = (x + dice.uniform(-1, 2)).relu()
    for length, odds in zip(dice.seasons, (0.4, 0.25) if dice.is_hourly else (0.2,), strict=False):
        floored = torch.where(dice.chance(odds) > 0, dimmed(dice, length) * (x * dice.spread(0.01, 0.4)).exp(), floored)
    return floored


def _share(dice: Dice, x: Tensor) -> Tensor:
    return ((x * dice.uniform(0.7, 3) + dice.normal()).sigmoid() * dice.uniform(1, 1.2)).clamp(max=1) * 100


def _spiked(dice: Dice, x: Tensor) -> Tensor:
    often = dice.spread(0.002, 0.04)
    size = (dice.noise() * 0.6).exp() * dice.spread(3, 60) * x.diff(dim=1).abs().mean(1, keepdim=True)
    spiked = x + dice.events(often) * size * (dice.noise() * 0.5 + dice.normal() + 0.7).sign()
    return spiked.where(x.amin(1, keepdim=True) < 0, spiked.relu())


def _rounded(dice: Dice, x: Tensor) -> Tensor:
    step = x.std(1, keepdim=True) * dice.spread(0.05, 1) + 1e-6
    return (x / step).round() * step


def _dropped_to_zero(dice: Dice, x: Tensor) -> Tensor:
    """Days that were not booked, and outages."""
    life = dice.spread(0.3, 8).ceil()
    return x * (dice.filtered(dice.events(dice.spread(0.003, 0.04) / life), (dice.time < life).float()) < 0.5)


def _launched(dice: Dice, x: Tensor) -> Tensor:
    """It starts late, or it dies."""
    since = (dice.time - dice.uniform(0.05, 0.9) * dice.steps) * (dice.uniform() - 0.25).sign()
    return x * (since.ceil() / dice.spread(0.2, 6)).clamp(0, 1)


def _stuck(dice: Dice, x: Tensor) -> Tensor:
    moving = dice.wandering(dice.spread(3, 100)) < dice.uniform(0.7, 2)
    return x.gather(1, (dice.time * moving).cummax(1).values.long())


def _coded(dice: Dice, x: Tensor) -> Tensor:
    code = torch.tensor(CODES)[dice.uniform(0, len(CODES) - 0.01).long()]
    return code.where(dice.events(dice.spread(0.003, 0.04)) > 0, x * dice.spread(1, 100))


def _scattered_gaps(dice: Dice, x: Tensor) -> Tensor:
    return x.masked_fill(dice.events(dice.spread(0.005, 0.4)) > 0, torch.nan)


def _long_gaps(dice: Dice, x: Tensor) -> Tensor:
    return x.masked_fill(dice.wandering(dice.spread(2, 100), 1) > dice.uniform(0.8, 2.2), torch.nan)


def _closed(dice: Dice, x: Tensor) -> Tensor:
    """At one part of each season there is no row, or a zero."""
    length = min(dice.seasons, default=1)
    closed = (dice.time + dice.uniform(0, length)) % length < (dice.uniform(0, 0.4) * length).ceil() * (length > 4)
    return torch.where(closed, torch.where(dice.chance(0.6) > 0, 0, torch.nan), x)
