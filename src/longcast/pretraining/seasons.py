"""The seasons of a generated series: days, weeks and years, with their holidays.

Each function gives `[B, steps]`, with a size near 1.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.pretraining.dice import Dice, standard

YEAR = 365.25


def shape(dice: Dice, length: int) -> Tensor:
    """`[B, length]`: a smooth or rough wave, opening hours or a few humps, perhaps with spikes."""
    harmonics = torch.arange(1, length // 2 + 1).float()
    roughness = dice.uniform(0, 2.4) if length < 20 else dice.uniform(0.7, 2.8)
    waves = torch.complex(dice.normal(len(harmonics)), dice.normal(len(harmonics))) * harmonics**-roughness
    wave = standard(torch.fft.irfft(F.pad(waves, (1, 0)), length))
    if length >= 5:
        phase = (2 * math.pi * (torch.arange(length) / length + dice.uniform())).cos() + dice.uniform(-0.6, 0.7)
        opening = torch.where(dice.chance(0.5) > 0, (phase * dice.spread(2, 30)).sigmoid(), phase.relu())
        opening = standard(opening * (1 + wave * dice.spread(0.02, 0.4)))
        wave = torch.where(dice.chance(0.35 if length not in (12, 52) else 0.12) > 0, opening, wave)
    spikes = dice.chance(dice.uniform(1, 3) / length * (1 + length / 150), length)
    return wave + dice.chance(0.25) * spikes * (dice.normal(length) + 0.7) * dice.spread(1, 5)


def repeating(dice: Dice, length: int) -> Tensor:
    """A shape whose size varies from one season to the next, and which itself changes."""

    def tiled(dice: Dice) -> Tensor:
        return dice.tiled(shape(dice, length))

    def swelling(dice: Dice) -> Tensor:
        return (dice.wandering(dice.spread(0.2, 30) * length, 1) * dice.uniform(0.05, 0.5)).exp()

    def changing(dice: Dice) -> Tensor:
        return tiled(dice) * dice.wandering(dice.spread(0.7, 40) * length, 1) * dice.spread(0.05, 0.7)

    def echoing(dice: Dice) -> Tensor:
        """A seasonal autoregression: what happened last season partly happens again."""
        response = dice.fading(dice.spread(0.7, 15) * length) * (dice.time % length == 0)
        ripples = dice.wandering(dice.spread(0.2, max(length / 8, 0.3)))
        return dice.filtered(ripples, response / response.norm(dim=1, keepdim=True)) * dice.spread(0.08, 0.7)

    wave = tiled(dice) * dice.sometimes(0.55, swelling, 1)
    return wave + dice.sometimes(0.45, changing) + dice.sometimes(0.25, changing) + dice.sometimes(0.3, echoing)


def dimmed(dice: Dice, length: int) -> Tensor:
    """From a fixed floor, such as the night, to a height that varies with each season, as clouds make it."""
    wave = dice.tiled(shape(dice, length))
    wave = (wave - wave.amin(1, keepdim=True) - dice.uniform(-0.5, 1.5).relu()).relu()
    sky = dice.wandering(dice.spread(0.3, 5) * length) + dice.wandering(dice.spread(0.02, 0.3) * length) * dice.uniform(
        0, 0.7
    )
    sky = sky * dice.spread(0.2, 2)
    return wave * torch.where(dice.chance(0.6) > 0, (sky + dice.uniform(0, 1.5)).sigmoid() * 1.4, (sky / 3).exp())


def working_weeks(dice: Dice) -> Tensor:
    """Days of one shape from Monday to Friday, and of another at weekends and on holidays."""
    length, week = dice.seasons[0], dice.seasons[1] // dice.seasons[0]
    day = ((dice.time + dice.uniform(0, week * length)) / length).long()
    weekday, days = day % week, int(day.max()) + 1
    holiday = (dice.chance(dice.uniform(0, 0.04), days)).gather(1, day)
    weekend = (weekday >= week - 1 - dice.chance(0.8)).float()
    free = (weekend * dice.uniform(0.6, 1, week).gather(1, weekday)).maximum(holiday)
    usual = repeating(dice, length)
    quiet = usual * dice.uniform(0, 1) + repeating(dice, length) * dice.spread(0.05, 0.7) - dice.uniform(-0.3, 1.5)
    own = dice.normal(week).gather(1, weekday) * dice.spread(0.01, 0.25)
    return torch.lerp(usual, quiet, free) * (1 + own)


def daily_years(dice: Dice) -> Tensor:
    """The year's wave, which keeps to the date and not to the weekday."""
    waves = shape(dice, 73)
    waves = torch.where(dice.chance(0.5) > 0, (2 * math.pi * torch.arange(73) / 73).sin() * 1.4 + waves * 0.15, waves)
    place = (dice.time / YEAR + dice.uniform()) % 1 * 73
    wave = torch.lerp(waves.gather(1, place.long() % 73), waves.gather(1, (place.long() + 1) % 73), place % 1)
    return wave * (dice.wandering(dice.spread(100, 2000), 1) * dice.uniform(0, 0.3)).exp()


def holidays(dice: Dice) -> Tensor:
    """A few each year, some with a run-up. They keep their date or their weekday, or move by weeks as Easter does."""
    daily = len(dice.seasons) > 1
    year = YEAR if daily else dice.seasons[0]
    week = 7 if daily else year / 52
    years = torch.arange(-1, int(dice.steps / year) + 2)
    series, lean = torch.zeros(dice.count, dice.steps), dice.normal()
    for _ in range(5):
        when = (years + dice.uniform()) * year
        when = torch.where(dice.chance(0.25 * daily) > 0, when // 7 * 7, when)
        when = (when + dice.chance(0.2) * dice.uniform(-2, 2, len(years)) * week).round()
        nearest = ((dice.time - when[:, :1]) / year).round().long().clamp(0, len(years) - 1)
        since = dice.time - when.gather(1, nearest)
        run_up = (since / (dice.spread(0.3, 2.5) * week)).clamp(-20, 0).exp() * (since < 0) * dice.chance(0.5)
        after = (-since / (dice.spread(0.2, 1.5) * week)).clamp(-20, 0).exp() * (since > 0) * dice.chance(0.3)
        effect = (since == 0) * (lean + dice.normal()) + run_up * (dice.normal() * 0.5 + 0.6) - after * dice.uniform()
        again = 1 + dice.normal(len(years)).gather(1, nearest) * dice.uniform(0, 0.25)
        series += effect * again * dice.chance(0.65)
    return series


def pay_days(dice: Dice) -> Tensor:
    place = ((dice.time / (YEAR / 12) + dice.uniform()) % 1 * 30).long()
    return shape(dice, 30).gather(1, place.clamp(max=29))


def seasonal(dice: Dice) -> Tensor:
    """Whichever of its calendar's seasons each series follows. Many follow none."""
    if not dice.seasons:
        return torch.zeros(dice.count, dice.steps)
    short, *longer = dice.seasons

    def plain(dice: Dice, _: Tensor) -> Tensor:
        return repeating(dice, short)

    def weekly(dice: Dice, _: Tensor) -> Tensor:
        return working_weeks(dice)

    def cloudy(dice: Dice, _: Tensor) -> Tensor:
        return dimmed(dice, short) * (dice.uniform() - 0.3).sign()

    odds = {plain: 0.27, weekly: 0.36, cloudy: 0.22} if dice.is_hourly else {plain: 0.68, cloudy: 0.04}
    wave = dice.one_of(torch.zeros(dice.count, dice.steps), odds)
    wave *= dice.spread(0.25, 8) if dice.is_hourly else dice.spread(0.15, 5)
    if len(longer) == 2:
        wave += dice.sometimes(0.55, daily_years) * dice.spread(0.15, 4)
        wave += dice.sometimes(0.12, pay_days) * dice.spread(0.1, 0.7)
    elif longer:
        wave += dice.sometimes(0.25, lambda d: repeating(d, longer[0])) * dice.spread(0.1, 8)
    if len(longer) == 2 or dice.seasons in ((52,), (12,)):
        wave += dice.sometimes(0.15 if short == 12 else 0.45, holidays) * dice.spread(0.7, 8)
    return wave
