"""Calendars whose steps differ in length: a cycle that repeats, and the days of it on which steps fall."""

from typing import Literal

import numpy as np

from longcast.settings import Settings

Roll = Literal["preceding", "following", "modifiedfollowing"]
MONTH_DAYS, MONTH_END = 365.25 / 12, 30
THURSDAY, FRIDAY, SATURDAY = 3, 4, 5


class Cycle(Settings):
    """Dates are days since 1970, and steps are numbered from the first cycle after that.

    | Calendar                   | `length`, `unit` | `offsets`     | Also                                     |
    | the 15th and the last day  | 1 month          | 14, 30        | `roll`, for pay days                     |
    | 16 days, anew each year    | 12 months        | 0, 16, .. 352 |                                          |
    | 4-4-5                      | 91 days          | 0, 28, 56     |                                          |
    | 4-4-5 with 53-week years   | 12 months        | 0, 28, .. 329 | `month`, `shift` and `weekday`           |
    | the third Friday           | 1 month          | 0             | `shift` 14 and `weekday` 4               |
    """

    length: int
    unit: Literal["day", "month"]
    offsets: tuple[int, ...] = (0,)  # days from the cycle's start; one past its end means its last day
    month: int = 0  # in which some cycle starts, from 0 for January
    shift: int = 0  # days from the first of that month to the earliest start
    weekday: int | None = None  # that a start waits for, from 0 for Monday
    roll: Roll | None = None  # where a step goes from a weekend

    def dates(self, steps: np.ndarray) -> np.ndarray:
        cycle, place = np.divmod(steps, len(self.offsets))
        dates = np.minimum(self.starts(cycle) + np.asarray(self.offsets)[place], self.starts(cycle + 1) - 1)
        return np.busday_offset(dates.view("M8[D]"), 0, roll=self.roll).view(np.int64) if self.roll else dates

    def steps(self, dates: np.ndarray) -> np.ndarray:
        """The first step on or after each date."""
        if not len(dates):
            return dates
        first, last = self.cycles(np.array([dates.min(), dates.max()]))
        steps = np.arange((first - 1) * len(self.offsets), (last + 2) * len(self.offsets))
        return steps[0] + np.searchsorted(self.dates(steps), dates)

    def starts(self, cycles: np.ndarray) -> np.ndarray:
        if self.unit == "day":
            return cycles * self.length
        days = (cycles * self.length + self.month).view("M8[M]").astype("M8[D]").view(np.int64) + self.shift
        return days if self.weekday is None else days + (self.weekday - weekday(days)) % 7

    def cycles(self, dates: np.ndarray) -> np.ndarray:
        """The cycle that each date lies in."""
        near = np.arange(dates.min() // self.days - 2, dates.max() // self.days + 3).astype(np.int64)
        return near[0] + np.searchsorted(self.starts(near), dates, "right") - 1

    @property
    def days(self) -> float:
        """The mean length of a cycle."""
        return self.length * (MONTH_DAYS if self.unit == "month" else 1)

    @property
    def seasons(self) -> tuple[int, ...]:
        """The year, in steps. A cycle too short to follow the months comes first, and one that no year holds alone."""
        repeats, rest = divmod(12 if self.unit == "month" else 364, self.length)
        own, year = len(self.offsets), repeats * len(self.offsets)
        return (own,) if rest else (own, year) if self.days < 28 else (year,)

    @property
    def closes_periods(self) -> bool:
        """Whether a date is the last day of its period, as a month's end or a retailer's Saturday is."""
        if self.unit == "month" and self.weekday is None:
            return self.offsets[-1] >= int(self.days) - 1
        return bool(weekday(self.dates(np.arange(1)))[0] in (FRIDAY, SATURDAY))

    def __str__(self) -> str:
        count = len(self.offsets)
        cycle = {"1 months": "month", "12 months": "year"}.get(span := f"{self.length} {self.unit}s", span)
        return f"{count} step{'s' * (count > 1)} every {cycle}, of unequal length"


def weekday(dates: np.ndarray) -> np.ndarray:
    return (dates + THURSDAY) % 7  # 1970 began on one
