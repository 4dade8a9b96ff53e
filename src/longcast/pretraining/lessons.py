"""Batches of generated series, over the calendars and lengths that people's tables have."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from longcast.networks.zero.loss import Lesson, draw_leads, token_ends
from longcast.networks.zero.parts import LONGEST_LEAD
from longcast.networks.zero.summary import PATCH, TOKENS
from longcast.pretraining.dice import Dice
from longcast.pretraining.series import generate

TOKENS_A_LESSON = 480
DRAWS, LESSONS_A_DRAW = 20, 5  # of a term. Generating many series at once is far quicker than a few
LESSONS_A_TERM = DRAWS * LESSONS_A_DRAW


class Calendar(NamedTuple):
    odds: float
    seasons: tuple[int, ...]
    shortest: int  # steps of history
    longest: int
    lead: int  # the furthest step ahead


CALENDARS = (
    Calendar(5, (), 32, 64, 12),
    Calendar(3, (), 100, 1024, 300),
    Calendar(7, (4,), 32, 112, 16),
    Calendar(14, (12,), 40, 240, 36),
    Calendar(13, (52,), 96, 420, 60),
    Calendar(12, (7, 364, 365), 96, 600, 200),
    Calendar(13, (7, 364, 365), 700, 2192, 400),
    Calendar(2, (5, 260), 128, 1568, 200),
    Calendar(17, (24, 168), 256, 1400, 250),
    Calendar(3, (48, 336), 700, 2016, 400),
    Calendar(3, (96, 672), 1000, 4032, 500),
    Calendar(2, (144, 1008), 1000, 6048, LONGEST_LEAD),
    Calendar(2, (288, 2016), 1500, 8192, LONGEST_LEAD),
)
ANY_SEASON = 5  # the odds of a calendar with one season of any length


def draw_term(seed: int, number: int) -> list[Lesson]:
    """The lessons of a run of steps, shuffled. They depend on nothing else, so a resumed run meets the same ones."""
    generator = torch.Generator().manual_seed(int(np.random.SeedSequence([seed, number]).generate_state(1)[0]))
    season = int(Dice(generator, 1, 1, ()).spread(2, 1500))
    calendars = (*CALENDARS, Calendar(ANY_SEASON, (season,), 2 * season + 32, min(8 * season + 400, 8192), 400))
    # Evenly spaced points give each calendar its share in every term.
    odds = torch.tensor([calendar.odds for calendar in calendars]).cumsum(0)
    points = (torch.arange(DRAWS) + torch.rand(1, generator=generator)) / DRAWS * odds[-1]
    lessons = [
        lesson for index in torch.searchsorted(odds.float(), points) for lesson in _draw(calendars[index], generator)
    ]
    return [lessons[index] for index in torch.randperm(len(lessons), generator=generator)]


def _draw(calendar: Calendar, generator: torch.Generator) -> Iterator[Lesson]:
    length = -(-int(Dice(generator, 1, 1, ()).spread(calendar.shortest, calendar.longest)) // PATCH) * PATCH
    furthest, tokens = min(calendar.lead, length), min(length // PATCH, TOKENS)
    dice = Dice(generator, TOKENS_A_LESSON // tokens * LESSONS_A_DRAW, length + furthest, calendar.seasons)
    series = generate(dice).masked_fill(dice.time < dice.uniform(0, PATCH).floor(), torch.nan)
    for part in series.chunk(LESSONS_A_DRAW):
        leads = draw_leads(tokens, furthest, generator)
        actual = part[:, token_ends(length, tokens, part.device)[:, None] + leads]
        yield Lesson(part[:, :length], actual, torch.ones(()), leads, calendar.seasons)
