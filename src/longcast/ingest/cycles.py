"""The cycles that dates with unequal gaps might follow. Dates are distinct, sorted, and counted in days from 1970."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

import numpy as np

from longcast.data.cycle import MONTH_END, Cycle, Roll, weekday

MOST_PERIODS = 13  # in a fiscal year, and so in a pattern of gaps


def likely_cycles(dates: np.ndarray) -> Iterator[Cycle]:
    """The simplest first. The caller judges how well each fits."""
    for frame in _frames(dates):
        cycles = frame.cycles(dates)
        offsets = dates - frame.starts(cycles)
        if frame.weekday is not None and offsets.min() > 0:  # its cycles start between the dates
            continue
        readings = [offsets]
        if frame == Cycle(length=1, unit="month"):  # the 30th may be just that, or the end of its month
            readings.append(np.where(frame.cycles(dates + 1) > cycles, MONTH_END, offsets))
        rolls = (None, *get_args(Roll)) if set(weekday(dates)) == set(range(5)) else (None,)
        for usual, roll in product(map(_recurring, readings), rolls):
            if usual:
                yield frame.replace(offsets=usual, roll=roll)
    yield _restarting(dates)


def _frames(dates: np.ndarray) -> Iterator[Cycle]:
    """Where cycles might start: with each month, after a fixed number of days, with each year, or on a weekday."""
    yield Cycle(length=1, unit="month")
    one_weekday = np.ptp(weekday(dates)) == 0 and np.median(np.diff(dates)) >= 28
    if one_weekday:
        yield from _on_a_weekday(dates[:1], 1)
    for steps in range(2, min(MOST_PERIODS + 1, len(dates) // 2 + 1)):
        if (length := _commonest(dates[steps:] - dates[:-steps])) % 7 == 0:
            yield Cycle(length=length, unit="day")
    yield Cycle(length=12, unit="month")
    if one_weekday:  # a fiscal year that has a 53rd week now and then
        yield from _on_a_weekday(dates[:MOST_PERIODS], 12)
        yield from _on_a_weekday(dates[:1], 3)


def _on_a_weekday(starts: np.ndarray, months: int) -> Iterator[Cycle]:
    """Every cycle of the kind "the first Sunday from 29 January on" that begins on one of these dates."""
    cycles = []
    for start, wait, ahead in product(starts, range(7), (0, 1)):
        month = (start - wait).astype("M8[D]").astype("M8[M]") + np.timedelta64(ahead, "M")
        shift = int(start - wait - month.astype("M8[D]").astype(int))
        if shift >= -7:
            place = {"month": int(month.astype(int)) % months, "shift": shift, "weekday": int(weekday(start))}
            cycles.append(Cycle(length=months, unit="month", **place))
    # Where several fit so far, "the third", "the last" and "the nearest to the 1st" are what people decree.
    return iter(sorted(cycles, key=lambda cycle: (cycle.shift % 7 != 0, cycle.shift not in (-6, -3, -2))))


def _restarting(dates: np.ndarray) -> Cycle:
    """Equal steps that start afresh each year. These show before any date of the year has come twice."""
    year, stride = Cycle(length=12, unit="month"), _commonest(np.diff(dates))
    first = _commonest((dates - year.starts(year.cycles(dates))) % stride)
    return year.replace(offsets=range(first, 365, stride) or [0])


def _recurring(offsets: np.ndarray) -> list[int]:
    values, counts = np.unique(offsets, return_counts=True)
    return values[counts >= max(counts.max() / 2, 2)].tolist()


def _commonest(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
