"""Times as people write them: months as months, and hours within a day."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from longcast.data.grid import DAY, HOUR, MINUTE, MONDAY, SECOND, WEEK, Grid, local_clock
from longcast.report.wording import counted

LENGTHS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
# The spacings that an axis may have, finest first: lengths on the clock, and then counts of months.
CLOCK_SPACINGS = (
    *(count * SECOND for count in (1, 5, 15, 30)),
    *(count * MINUTE for count in (1, 5, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 7, 14)),
)
MONTH_SPACINGS = (1, 2, 3, 6, *(12 * years for years in (1, 2, 5, 10, 20, 50, 100, 1000)))


class Dates:
    """Words for the times of one grid."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.grain = grid, _grain(grid)

    def label(self, time: Any) -> str:
        """For a table's row: "Sep 2017", "Fri 3 May 2024" or "Sun 31 Aug 14:15"."""
        match self.grain:
            case "month":
                return f"{time:%b} {time.year}"
            case "week":
                return f"{time.day} {time:%b} {time.year}"
            case "day":
                return f"{time:%a} {time.day} {time:%b} {time.year}"
            case "minute" | "second":
                return f"{time:%a} {time.day} {time:%b} {self._hour(time)}"
        return self.name(time)

    def name(self, time: Any) -> str:
        """In full: "September 2017", "3 May 2024" or "31 August 2014, 14:15"."""
        match self.grain:
            case "step":
                return f"step {time:,}"
            case "year":
                return str(time.year)
            case "quarter":
                return f"Q{time.quarter} {time.year}"
            case "month":
                return f"{time:%B} {time.year}"
            case "week" | "day":
                return _day(time)
        return f"{_day(time)}, {self._hour(time)}"

    def during(self, time: Any) -> str:
        """To end a sentence with: "in September 2017", or "on Friday 3 May 2024"."""
        match self.grain:
            case "step":
                return f"at {self.name(time)}"
            case "week":
                return f"in the week {'to' if self.grid.ending else 'of'} {_day(time)}"
            case "day":
                return f"on {time:%A} {_day(time)}"
            case "minute" | "second":
                return f"at {self._hour(time)} on {time:%A} {_day(time)}"
        return f"in {self.name(time)}"

    def span(self, first: Any, last: Any) -> str:
        """With what the two ends share said once: "July to December 2017", or "3 to 30 May 2024"."""
        start, end = self.name(first), self.name(last)
        if start == end:
            return start
        if self.grain == "step":
            return f"steps {first:,} to {last:,}"
        if self.grain in ("minute", "second"):
            return f"{start} to {self._hour(last) if first.date() == last.date() else end}"
        if first.year == last.year:
            start = start.removesuffix(f" {first.year}").removesuffix(f" {last:%B}")
        return f"{start} to {end}"

    def length(self, steps: int) -> str:
        """In the largest unit that fits: "6 months", "1 day" or "28 business days"."""
        grid = self.grid
        if grid.clock == "months":
            years, months = divmod(steps * grid.stride // DAY, 12)
            return counted(steps, self.step) if months else counted(years, "year")
        if grid.slots and steps % len(grid.slots) == 0:
            return counted(steps // len(grid.slots), "week")
        if grid.clock in ("days", "elapsed") and not grid.irregular:
            for unit, size in LENGTHS.items():
                if steps * grid.duration % size == 0:
                    return counted(steps * grid.duration / size, unit)
        return counted(steps, self.step)

    def ago(self, steps: int) -> str:
        """Such as "a year" or "2 weeks", to go before "earlier"."""
        length = self.length(steps)
        return {"52 weeks": "a year", "1 hour": "an hour"}.get(
            length, f"a {length[2:]}" if length[:2] == "1 " else length
        )

    @property
    def step(self) -> str:
        """What one step is called: "month", "quarter-hour" or "reading"."""
        grid = self.grid
        if grid.irregular:
            return "reading"
        if grid.clock == "months":
            return {1: "month", 3: "quarter", 12: "year"}.get(grid.stride // DAY, "period")
        if str(grid) == "business days":
            return "business day"
        named = {size: unit for unit, size in LENGTHS.items()} | {30 * MINUTE: "half-hour", 15 * MINUTE: "quarter-hour"}
        return named.get(int(grid.duration), "period" if grid.cycle else "step")

    def _hour(self, time: Any) -> str:
        if self.grain == "minute":
            return f"{time:%H:%M}"
        return f"{time:%H:%M:%S.%f}".rstrip("0").removesuffix(".") if time.microsecond else f"{time:%H:%M:%S}"


def ticks(times: pd.Index, most: int) -> tuple[np.ndarray, list[str]]:
    """The places of up to `most` round times among these, and their labels. A second line gives the day or year."""
    if not isinstance(times, pd.DatetimeIndex):
        spacings = (count * 10**power for power in range(19) for count in (1, 2, 5))
        places = next(own for size in spacings if len(own := _starts(times.to_numpy(), size)) <= most)
        return places, [f"{time:,}" for time in times[places]]
    places, first, second = next(choice for choice in _choices(times) if 0 < len(choice[0]) <= most)
    labels, context = [], ""
    for time in times[places]:
        top, bottom = (pattern.format(time) for pattern in (first, second))
        labels.append(top if bottom == context else f"{top}\n{bottom}")
        context = bottom
    return places, labels


def _choices(times: pd.DatetimeIndex) -> Iterator[tuple[np.ndarray, str, str]]:
    """Ever fewer places, each with the patterns of its labels' two lines."""
    clock = local_clock(times)
    step = np.median(np.diff(clock)) if len(clock) > 1 else DAY
    for size in CLOCK_SPACINGS:
        if size >= step and size >= DAY:
            yield _starts(clock - MONDAY, size), "{0.day} {0:%b}", "{0.year}"
        elif size >= step:
            yield _starts(clock, size), "{:%H:%M:%S}" if size < MINUTE else "{:%H:%M}", "{0:%a} {0.day} {0:%b}"
    months = (12 * times.year + times.month - 1).to_numpy()
    opens_month = step >= 28 * DAY or times[0].day == 1
    for count in MONTH_SPACINGS:
        places = _starts(months, count)
        places = places if opens_month else places[places > 0]
        yield (places, "{0.year}", "") if count >= 12 or step > 360 * DAY else (places, "{:%b}", "{0.year}")
    yield np.array([0]), "{0.day} {0:%b}", "{0.year}"


def _starts(values: np.ndarray, size: int) -> np.ndarray:
    """The places at which a new multiple of `size` has been reached."""
    return np.flatnonzero(np.diff(values // size, prepend=(values[0] - 1) // size))


def _grain(grid: Grid) -> str:
    if grid.clock == "steps":
        return "step"
    if grid.clock == "months":
        return {12: "year", 3: "quarter"}.get(grid.stride // DAY, "month")
    if grid.clock == "days" and grid.stride == WEEK and not grid.irregular:
        return "week"
    if grid.duration >= DAY and grid.clock != "elapsed":
        return "day"
    return "minute" if grid.duration >= MINUTE else "second"


def _day(time: Any) -> str:
    return f"{time.day} {time:%B} {time.year}"
