"""What `timer-xl-zero` takes from the calendar: where each holiday lies, and the weeks that make a year too long.

Axes: B windows, R series, W steps of history and ahead, L steps of history, H steps ahead.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longcast.data.calendar import step_days
from longcast.data.grid import Grid
from longcast.data.problem import Problem
from longcast.predictors.zero.design import Groups

# The stretches that have an effect of their own, as days from the holiday: its run-up, itself and the days after it.
SINGLE_DAYS, LONGER_STEPS = (-21, -14, -7, -3, -2, -1, 0, 1, 2, 8), (-21, -7, 0, 1, 8)
FAR = 400.0  # days


def date_names(problem: Problem) -> tuple[str, ...]:
    """The columns that it adds to a panel's calendar."""
    holidays = ("days in the step", *(f"days until {name}" for name in problem.holidays)) if problem.holidays else ()
    return (*(["is week 53"] if counts_weeks(problem) else []), *holidays)


def counts_weeks(problem: Problem) -> bool:
    return problem.step_days == 7 and 52 in problem.seasons


def date_columns(problem: Problem, grid: Grid, ticks: np.ndarray) -> np.ndarray:
    """`[tick, column]`. The days until a holiday count from the step's first day, and are negative after it."""
    first, end = step_days(grid, ticks)
    columns = []
    if counts_weeks(problem):
        columns.append(pd.DatetimeIndex(grid.clock_at(ticks).view("M8[us]")).isocalendar().week.to_numpy(int) == 53)
    if problem.holidays:
        columns.append(end - first)
    for days in problem.holidays.values():
        padded = np.concatenate([[-np.inf], days, [np.inf]])
        columns.append((padded[np.searchsorted(padded, first + SINGLE_DAYS[0])] - first).clip(max=FAR))
    return np.stack(columns, 1).astype(np.float32)


def holiday_groups(columns: Tensor, step_days: float) -> Groups:
    """From `[B, 1 + holiday, W]` columns: for each stretch around each holiday, how much of it lies in each step."""
    span, until = columns[:, :1, None].nan_to_num(1), columns[:, 1:, None].nan_to_num(FAR)
    edges = columns.new_tensor(SINGLE_DAYS if step_days <= 1 else LONGER_STEPS)[:, None]
    inside = (until + edges).clamp(min=0).minimum(span)
    shares = inside.diff(dim=2) / edges.diff(dim=0).minimum(span)
    return Groups(shares.flatten(1, 2)[:, :, None], [-1] * shares.shape[1] * shares.shape[2], rare=True)


def without_leap_weeks(series: Tensor, leap: Tensor) -> tuple[Tensor, Tensor]:
    """`[R, L]` series in which every year has 52 weeks; and `[R, H]`, the place of each step ahead in a forecast of
    them. `leap` is `[R, L + H]`, with 1 in each week 53, which is forecast as the week after it.
    """
    length = series.shape[1]
    past, ahead = leap[:, :length] * (torch.arange(length, device=leap.device) < length - 1), leap[:, length:]
    # The very last reading stays even in week 53, in the place of the week before it.
    past = past.maximum(torch.nn.functional.pad(leap[:, length - 1 : length], (length - 2, 1))) if length > 1 else past
    order = (torch.arange(length, device=leap.device) - length * past).argsort(1)
    places = torch.arange(ahead.shape[1], device=leap.device) - (ahead.cumsum(1) - ahead).long()
    return series.masked_fill(past > 0, torch.nan).gather(1, order), places
