"""Public holidays. They come from the `holidays` package, and a model keeps those that it was fitted with."""

import warnings
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from pydantic import Field

from longcast.data.calendar import step_days
from longcast.data.grid import DAY, Grid
from longcast.errors import LongcastError, LongcastWarning, listing
from longcast.settings import Settings

FLAGS = ("holiday", "make-up working day")
MOST_NAMED, YEARS_BEFORE, YEARS_AFTER, MOST_YEARS = 32, 5, 25, 125
DISTANCES = ("days to a holiday", "days since a holiday")
Days = tuple[int, ...]  # since 1970


def check_country(country: str) -> str:
    """The code in its usual spelling: "DE", or "DE-BY" with a subdivision."""
    from holidays import list_supported_countries

    countries = list_supported_countries(include_aliases=True)
    code, _, part = country.strip().upper().partition("-")
    if code not in countries:
        codes = list_supported_countries(include_aliases=False)
        raise LongcastError(f"There are no holidays for country={country!r}. Use an ISO code: {' '.join(codes)}.")
    parts = {name.upper(): name for name in countries[code]}
    if part and part not in parts:
        hint = f"Choose from {listing(parts, 60)}." if parts else f"Use country={code!r}."
        raise LongcastError(f"{code} has no subdivision {part!r}. {hint}")
    return f"{code}-{parts[part]}" if part else code


class Holidays(Settings):
    """A country's calendar over some years. For any other year, the installed package is asked."""

    country: str
    regional: bool = False  # whether the days that most regions keep count too
    years: tuple[int, int] = (0, 0)  # the first, and the one after the last
    free: dict[str, Days] = Field(default={}, repr=False)
    worked: Days = Field(default=(), repr=False)  # weekend days, in exchange for holidays

    @classmethod
    def around(cls, country: str, first: int, last: int) -> Self:
        """For the years around these days."""
        begin, end = _years(np.array([first, last])).tolist()
        end = min(end + YEARS_AFTER, 9999)
        years = max(begin - YEARS_BEFORE, end - MOST_YEARS, 1), end
        free, worked = _looked_up(country, *years, regional=True)
        return cls(country=country, regional=True, years=years, free=free, worked=worked)

    def days(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """The holidays and the make-up working days, at least of the years from `first` to `last`."""
        free, worked = self._held
        begin, end = self.years
        for start, stop in ((first, min(last + 1, begin)), (max(first, end), last + 1)):
            if start < stop:
                more, more_worked = _looked_up(self.country, start, stop, regional=self.regional)
                free, worked = np.union1d(free, _merged(more)), np.union1d(worked, np.array(more_worked, np.int64))
        return free, worked

    @cached_property
    def _held(self) -> tuple[np.ndarray, np.ndarray]:
        return _merged(self.free), np.array(self.worked, np.int64)

    def warn_if_lacking(self, grid: Grid, ticks: np.ndarray) -> None:
        """The package's data ends in some year, and sooner for holidays that follow the moon."""
        first, last = _years(step_days(grid, np.array([ticks.min(), ticks.max()]))[0]).tolist()
        years, counts = np.unique(_years(self.days(first, last)[0]), return_counts=True)
        covered = years[counts >= 0.5 * np.quantile(counts, 0.75)] if len(years) else years
        if len(lacking := np.setdiff1d(np.arange(first, last + 1), covered)):
            warnings.warn(
                f"The holidays of {self.country} in {lacking[0]} are wholly or largely unknown, so those days count as "
                "ordinary. Upgrade the holidays package and fit again, or give them as a known input.",
                LongcastWarning,
                stacklevel=4,
            )


def _years(days: np.ndarray) -> np.ndarray:
    return days.astype("M8[D]").astype("M8[Y]").view(np.int64) + 1970


def _merged(free: dict[str, Days]) -> np.ndarray:
    return np.unique(np.array([day for days in free.values() for day in days], np.int64))


@lru_cache(maxsize=64)
def _looked_up(country: str, start: int, stop: int, *, regional: bool) -> tuple[dict[str, Days], Days]:
    """The holidays of these years by name, and the make-up working days."""
    from holidays import country_holidays

    code, _, part = country.partition("-")
    with warnings.catch_warnings(action="ignore"):  # of years that it lacks, which matter only if a table has them
        nation = country_holidays(code, subdiv=part or None, years=range(start, stop))
        parts = nation.subdivisions if regional and not part else ()
        regions = [country_holidays(code, subdiv=name, years=range(start, stop)) for name in parts]
    keeping = defaultdict(list)
    for region in regions:
        for date in region:
            keeping[date].append(region)
    calendars = {date: own[0] for date, own in keeping.items() if 2 * len(own) > len(regions)}
    free = defaultdict(list)
    for date, calendar in sorted((calendars | dict.fromkeys(nation, nation)).items()):
        for name in calendar.get_list(date):
            free[name.removesuffix(" (estimated)")].append(int(np.datetime64(date, "D").astype(np.int64)))
    worked = np.array(sorted(nation.weekend_workdays), "M8[D]").view(np.int64)
    return {name: tuple(days) for name, days in sorted(free.items())}, tuple(worked.tolist())


def named_holidays(calendar: Holidays) -> dict[str, list[int]]:
    """The day on which each holiday begins, since 1970.

    Only those that come in most years are named, which leaves out the days given in lieu.
    """
    starts = {name: sorted(set(days) - {day + 1 for day in days}) for name, days in calendar.free.items()}
    covered = len(np.unique(_years(_merged(calendar.free))))
    return dict([(name, own) for name, own in starts.items() if 0.4 * covered < len(own) < 2 * covered][:MOST_NAMED])


def holiday_features(calendar: Holidays, grid: Grid, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`[tick, 2]` twice: `FLAGS`, which count the days in a longer step, and `DISTANCES`, from 1 on the day to 0."""
    day, end = step_days(grid, ticks)
    first, last = _years(np.array([day.min(), end.max()])).tolist()
    free, worked = calendar.days(max(first - 1, 1), min(last + 1, 9998))
    flags = [np.searchsorted(days, end) - np.searchsorted(days, day) for days in (free, worked)]

    padded = np.concatenate([[-np.inf], free, [np.inf]])
    until, since = padded[np.searchsorted(padded, day)] - day, day - padded[np.searchsorted(padded, day, "right") - 1]
    reach = max(grid.duration / DAY, 1)  # nearness, because the eve of a holiday differs more than day 20 from day 21
    return np.stack(flags, 1).astype(np.float32), (reach / (reach + np.stack([until, since], 1))).astype(np.float32)
