"""Public holidays, from the `holidays` package."""

from collections import defaultdict
from functools import lru_cache

import numpy as np

from longcast.data.calendar import step_days
from longcast.data.grid import DAY, Grid
from longcast.errors import LongcastError, listing

FLAGS = ("holiday", "make-up working day")
MOST_NAMED, YEARS_BEFORE, YEARS_AFTER = 32, 5, 25
DISTANCES = ("days to a holiday", "days since a holiday")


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


@lru_cache(maxsize=512)
def _year(country: str, year: int) -> tuple[np.ndarray, np.ndarray]:
    """The year's holidays, and the weekend days that are worked in exchange for them, as days since 1970."""
    from holidays import country_holidays

    code, _, part = country.partition("-")
    calendar = country_holidays(code, subdiv=part or None, years=year)
    free, worked = (np.array(sorted(days), "M8[D]").view(np.int64) for days in (calendar, calendar.weekend_workdays))
    return free, worked


def named_holidays(country: str, first: int, last: int) -> dict[str, list[int]]:
    """The day on which each holiday begins, since 1970, in the years around the days from `first` to `last`.

    Only those that come in most years are named, which leaves out the days given in lieu.
    """
    from holidays import country_holidays

    code, _, part = country.partition("-")
    begin, end = np.array([first, last], "M8[D]").astype("M8[Y]").view(np.int64) + 1970
    years = range(max(begin - YEARS_BEFORE, end - 100, 1), min(end + YEARS_AFTER, 9999))
    calendar, days = country_holidays(code, subdiv=part or None, years=years), defaultdict(set)
    for date in calendar:
        for name in calendar.get_list(date):
            days[name.removesuffix(" (estimated)")].add(int(np.datetime64(date, "D").astype(np.int64)))
    starts = {name: sorted(day for day in own if day - 1 not in own) for name, own in sorted(days.items())}
    covered = len({date.year for date in calendar})
    return dict([(name, own) for name, own in starts.items() if 0.4 * covered < len(own) < 2 * covered][:MOST_NAMED])


def holiday_features(country: str, grid: Grid, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`[tick, 2]` twice: `FLAGS`, which count the days in a longer step, and `DISTANCES`, from 1 on the day to 0."""
    day, end = step_days(grid, ticks)
    first, last = np.array([day.min(), end.max()], "M8[D]").astype("M8[Y]").view(np.int64) + 1970
    years = [_year(country, year) for year in range(max(first - 1, 1), min(last + 2, 9999))]
    free, worked = (np.unique(np.concatenate(days)) for days in zip(*years, strict=True))
    flags = [np.searchsorted(days, end) - np.searchsorted(days, day) for days in (free, worked)]

    padded = np.concatenate([[-np.inf], free, [np.inf]])
    until, since = padded[np.searchsorted(padded, day)] - day, day - padded[np.searchsorted(padded, day, "right") - 1]
    reach = max(grid.duration / DAY, 1)  # nearness, because the eve of a holiday differs more than day 20 from day 21
    return np.stack(flags, 1).astype(np.float32), (reach / (reach + np.stack([until, since], 1))).astype(np.float32)
