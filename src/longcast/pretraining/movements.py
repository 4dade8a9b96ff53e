"""How a generated series moves apart from its seasons: noise, wandering, trends, shifts and shocks.

Each gives `[B, steps]`, with a size near 1.
"""

import math

import torch
from torch import Tensor

from longcast.pretraining.dice import Dice, standard


def shocks(dice: Dice) -> Tensor:
    """White, but perhaps with heavy tails, a skew, and calm and wild spells."""
    noise = dice.noise()
    noise = dice.changed(noise, 0.45, lambda d, x: x * (d.noise() * d.uniform(0.1, 0.8)).exp() / 1.2)
    noise = dice.changed(noise, 0.2, lambda d, x: x + d.normal() * 0.25 * (x.abs() - 0.8) * 2)
    return dice.changed(noise, 0.4, lambda d, x: x * (d.wandering(d.spread(3, 300)) * d.uniform(0.1, 0.6)).exp())


def short_memory(dice: Dice) -> Tensor:
    memory = dice.duration(0.5, 20)
    response = dice.fading(memory) * (dice.time * dice.chance(0.15) * dice.uniform(0.2, 2.5)).cos()
    return dice.filtered(shocks(dice), response / response.norm(dim=1, keepdim=True))


def long_memory(dice: Dice) -> Tensor:
    return dice.wandering(dice.duration(4, 400), dice.chance(0.3), shocks(dice))


def weather(dice: Dice) -> Tensor:
    """Smooth from one step to the next, and forgetful over many."""
    gusts = dice.wandering(dice.duration(0.5, 5), shocks=shocks(dice))
    return standard(dice.wandering(dice.duration(4, 80), shocks=gusts))


def fractal(dice: Dice) -> Tensor:
    """It moves at every time scale, as weather and traffic do."""
    response = (1 + dice.time) ** -dice.uniform(0.15, 0.9) * dice.fading(dice.spread(30, 3000))
    return dice.filtered(shocks(dice), response / response.norm(dim=1, keepdim=True))


def random_walk(dice: Dice) -> Tensor:
    steps = dice.changed(shocks(dice), 0.25, lambda d, x: d.wandering(d.spread(0.5, 5), shocks=x))
    return steps.cumsum(1) / 8


def straight_line(dice: Dice) -> Tensor:
    return (dice.normal() + 0.7) * dice.time / dice.steps


def bending_line(dice: Dice) -> Tensor:
    """Its slope wanders, or changes at a few points."""
    slope = dice.wandering(dice.spread(0.05, 1) * dice.steps)
    slope = dice.changed(slope, 0.4, lambda d, _: (d.events(d.spread(1, 5) / d.steps) * d.noise()).cumsum(1) * 0.7)
    return (slope + dice.normal() * 0.7 + 0.5).cumsum(1) / dice.steps


def level_shifts(dice: Dice) -> Tensor:
    often = dice.spread(0.5, 8) / min(dice.steps, 1000)
    return (dice.events(often) * dice.noise() * (dice.noise() * 0.7).exp()).cumsum(1)


def passing_shocks(dice: Dice) -> Tensor:
    """They fade, or last a while and end at once. Those of one series tend to point the same way."""
    life = dice.duration(1, 25)
    response = torch.where(dice.chance(0.5) > 0, (dice.time < life).float(), dice.fading(life))
    starts = dice.events((dice.spread(1, 20) / dice.steps).maximum(dice.spread(0.003, 0.1) / life))
    return dice.filtered(starts * (dice.noise() * 0.6 + dice.normal()), response)


def regimes(dice: Dice) -> Tensor:
    """A machine that is on or off, or a setting that is changed now and then."""
    spell = dice.events(1 / dice.duration(4, 300)).cumsum(1).long()
    levels = dice.noise()
    two = (levels > dice.uniform(-1, 1.3)) * 2 + levels * dice.spread(0.01, 0.4)
    return torch.where(dice.chance(0.6) > 0, two, levels).gather(1, spell.clamp(max=dice.steps - 1))


def sawtooth(dice: Dice) -> Tensor:
    """Something that fills up and is emptied."""
    period = torch.where(dice.chance(0.6) > 0, max(dice.seasons[:2], default=30), dice.duration(10, 500)).round()
    filled = (dice.wandering(period / 10) * dice.uniform(0, 1.5)).exp().cumsum(1) / period
    emptied = dice.time - (dice.time + (dice.uniform() * period).floor()) % period
    return (filled - filled.gather(1, emptied.long().clamp(min=0))) * 2 * (dice.uniform() - 0.25).sign()


def cycle(dice: Dice) -> Tensor:
    """A wave whose period is not a season, and drifts."""
    period = dice.spread(6, 400)
    drift = dice.noise().cumsum(1) * dice.spread(0.02, 1.5) / period.sqrt()
    return (2 * math.pi * (dice.time / period + dice.uniform()) + drift).sin()


def collapse(dice: Dice) -> Tensor:
    """From 0 to 1: the share that is left through a sudden fall, and a recovery to the old path."""
    year = max(dice.seasons, default=12)
    since = (dice.time - dice.uniform(0.15, 0.85) * dice.steps) / year
    bottom, recovery = dice.spread(0.1, 2), dice.spread(0.2, 1.5)
    fall = (since * year / dice.spread(0.5, max(year / 8, 1))).clamp(0, 1)
    back = ((since - bottom) / recovery).clamp(0, 1)
    back = torch.lerp(back, back * back * (3 - 2 * back), dice.uniform())
    return 1 - dice.uniform(0.3, 1.4).clamp(max=0.99) * fall * (1 - back)


def background(dice: Dice) -> Tensor:
    """All that is not noise, trend or season. In a calm series, such as a settled shop's sales, there is little."""
    parts = {  # how often each takes part, and the range of its size
        short_memory: (0.5, 0.1, 1.2),
        long_memory: (0.45, 0.1, 2.0),
        weather: (0.45 if dice.is_hourly else 0.1, 0.3, 3.0),
        fractal: (0.35, 0.2, 2.0),
        random_walk: (0.22, 0.1, 2.5),
        level_shifts: (0.22, 0.3, 6.0),
        passing_shocks: (0.27, 0.4, 3.0),
        regimes: (0.07, 0.4, 4.0),
        sawtooth: (0.025, 1.0, 20.0),
        cycle: (0.08, 0.2, 3.0),
    }
    sizes = [dice.sometimes(odds, part) * dice.spread(low, high) for part, (odds, low, high) in parts.items()]
    return torch.stack(sizes).sum(0) * dice.spread(0.05, 0.5) ** dice.chance(0.25)


def economy(dice: Dice) -> Tensor:
    """A total that grows: a walk with a drift, and the drift itself changes slowly."""
    drift = (dice.normal() * 0.8 + 0.6) * dice.spread(0.1, 1.5) / math.sqrt(min(dice.seasons, default=1))
    changing = dice.wandering(dice.spread(2, 60)) * dice.spread(0.05, 0.8) / math.sqrt(min(dice.seasons, default=1))
    recession = dice.sometimes(0.4, lambda d: standard(passing_shocks(d))) * dice.spread(0.3, 2)
    return (drift + changing + shocks(dice) * dice.spread(0.15, 1)).cumsum(1) + recession
