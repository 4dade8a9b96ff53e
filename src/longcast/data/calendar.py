"""Calendar features: where in the hour, day, week, month and year each step falls, by the local clock."""

from typing import Literal

import numpy as np

from longcast.data.grid import DAY, HOUR, MONDAY, WEEK, Grid

Cycle = Literal["hour", "day", "week", "month", "year"]
LENGTHS: dict[Cycle, float] = {"hour": HOUR, "day": DAY, "week": WEEK, "month": 30.44 * DAY, "year": 365.25 * DAY}
# Sine and cosine pairs for each cycle. Three pairs can tell all seven weekdays apart.
HARMONICS: dict[Cycle, int] = {"hour": 2, "day": 4, "week": 3, "month": 2, "year": 2}
MONTH_EDGES = ("month start", "month end", "quarter end")


def learnable_cycles(grid: Grid, first: int, last: int) -> tuple[Cycle, ...]:
    """The cycles that the grid resolves and the ticks from `first` to `last` repeat. One seen once is only a date."""
    if grid.clock == "steps":
        return ()
    span = float(np.ptp(grid.clock_at(np.array([first, last])))) + grid.duration
    relevant = {"hour": grid.duration < HOUR / 6, "month": grid.duration >= DAY}
    return tuple(
        cycle
        for cycle, length in LENGTHS.items()
        if 2 * grid.duration <= length <= span / 2 and relevant.get(cycle, True)
    )


def phases(grid: Grid, ticks: np.ndarray, cycles: tuple[Cycle, ...]) -> np.ndarray:
    """`[tick, cycle]`: the share of each cycle that has passed, from 0 to 1."""
    out = np.empty((len(ticks), len(cycles)), np.float32)
    clock = grid.clock_at(ticks)
    for column, cycle in enumerate(cycles):
        if cycle in ("month", "year"):
            unit: Literal["M", "Y"] = "M" if cycle == "month" else "Y"
            start = clock.view("M8[us]").astype(f"M8[{unit}]")
            begin, end = (edge.astype("M8[us]").view(np.int64) for edge in (start, start + np.timedelta64(1, unit)))
            out[:, column] = (clock - begin) / (end - begin)
        else:
            out[:, column] = (clock - MONDAY) % int(LENGTHS[cycle]) / LENGTHS[cycle]
    return out


def step_days(grid: Grid, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first day of each step and the day after its last, by the local clock and counted from 1970."""
    day = grid.clock_at(ticks) // DAY
    if grid.cycle and grid.cycle.closes_periods:
        return grid.clock_at(ticks - grid.stride) // DAY + 1, day + 1
    if grid.cycle:
        return day, grid.clock_at(ticks + grid.stride) // DAY
    if grid.ending:
        return day + 1 - grid.stride // DAY, day + 1
    if grid.clock != "months":
        return day, day + (1 if grid.slots else max(int(grid.duration // DAY), 1))
    months = grid.stride // DAY
    month = day.view("M8[D]").astype("M8[M]").view(np.int64) - (grid.day > 15) * (months - 1)
    first, end = ((month + ahead).view("M8[M]").astype("M8[D]").view(np.int64) for ahead in (0, months))
    return first, end


def has_month_edges(grid: Grid, cycles: tuple[Cycle, ...], country: str | None) -> bool:
    """Pay days and closings move daily business. Finer steps get them with `country`, which says that people matter."""
    return grid.duration <= DAY if country else grid.duration == DAY and "month" in cycles


def month_edges(grid: Grid, ticks: np.ndarray) -> np.ndarray:
    """`[tick, 3]`: `MONTH_EDGES`. On a daily grid they are its first and last step in the month, such as a Friday."""
    clock = grid.clock_at(ticks)
    if grid.duration == DAY:
        clocks = grid.clock_at(ticks - grid.stride), clock, grid.clock_at(ticks + grid.stride)
    else:
        clocks = clock - DAY, clock, clock + DAY
    before, month, after = (c.view("M8[us]").astype("M8[M]").view(np.int64) for c in clocks)
    return np.stack([before < month, month < after, month // 3 < after // 3], 1).astype(np.float32)
