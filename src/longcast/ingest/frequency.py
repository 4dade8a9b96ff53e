"""Finding the grid that a table's times lie on, gaps and all."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd
from pandas.tseries import offsets

from longcast.data.grid import DAY, MINUTE, MONDAY, RARE, WEEK, Grid, distinct, zone_name
from longcast.disk import scratch
from longcast.errors import LongcastError
from longcast.ingest.cycles import likely_cycles

# Spellings that pandas has dropped and people still type.
_OLD_ALIASES = {"H": "h", "T": "min", "S": "s", "L": "ms", "M": "ME", "Q": "QE", "Y": "YE", "A": "YE", "AS": "YS"}
_OLD_ALIASES |= {"Min": "min", "MIN": "min", "m": "minutes or months"}  # pandas 2 takes "5m" for months
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12}
SAMPLE_ROWS, FEWEST_SERIES = 2**18, 64
FEWEST_DATES, MOST_DATES = 6, 20_000  # in which to look for a cycle
GOOD_FIT = 0.6


def infer_grid(times: pd.Index, series: np.ndarray) -> Grid:
    """The grid that fits most of the times. The caller names the ones that it does not fit."""
    if len(times) <= SAMPLE_ROWS:
        return _grid_of(times, series)
    # Some series show the step, by a stretch from each part of the table.
    every = min(len(times) // SAMPLE_ROWS + 1, int(series.max()) // FEWEST_SERIES + 1)
    most = max(SAMPLE_ROWS * scratch.BLOCK // len(times), FEWEST_SERIES**2)
    rows = np.concatenate([b.start + np.flatnonzero(series[b] % every == 0)[:most] for b in scratch.blocks(len(times))])
    some, owners = times[rows], series[rows] // every
    if (grid := _grid_of(some, owners)).duration < MINUTE:
        return grid
    # Only all the times show which are never used. Each joins as a series of its own, and so adds no gap.
    used = distinct(times)
    return _grid_of(some.append(used), np.append(owners, owners.max() + 1 + np.arange(len(used))))


def _grid_of(times: pd.Index, series: np.ndarray) -> Grid:
    if not isinstance(times, pd.DatetimeIndex):
        return Grid(clock="steps", stride=_stride(_gaps(times.to_numpy(), series)))
    days = Grid(clock="days", zone=zone_name(times))
    clock = days.local(times)
    gaps = _gaps(clock, series)
    if len(gaps) and np.median(gaps) >= 26 * DAY:
        months, share = _best_months(times, days.zone)
        if share == 1 or (share > 0.7 and (gaps % WEEK).any()):  # four-weekly dates can pass for months a while
            months = months.replace(stride=_stride(_gaps(months.ticks(times)[0] // DAY, series)) * DAY)
            return months if share == 1 else _likeliest([months], times)
    if len(gaps) and (stride := _stride(gaps)) % DAY == 0:
        grid = days.replace(stride=stride)
    else:
        grid = days.replace(clock="elapsed")
        gaps = _gaps(grid.ticks(times)[0], series)
        grid = grid.replace(stride=_stride(gaps))
    if not (gaps % grid.stride).any():
        return _without_closed_slots(grid, times, clock)
    opening = _without_closed_slots(grid.replace(stride=int(np.gcd.reduce(gaps))), times, clock)
    return _likeliest([grid, *[opening] * bool(opening.slots)], times)


def _likeliest(grids: list[Grid], times: pd.Index) -> Grid:
    """For times with unequal gaps: whichever of these grids or of the cycles fits best. Ties go to the earlier."""
    times = distinct(times).sort_values()
    best, best_fit = grids[0], GOOD_FIT
    for grid in chain(grids, _cycle_grids(times)):
        if (fit := _fit(grid, times)) > best_fit + 0.5 / len(times):  # a more intricate one must fit one more date
            best, best_fit = grid, fit
        if best_fit == 1:
            break
    return best


def _cycle_grids(times: pd.Index) -> Iterator[Grid]:
    grid = Grid(clock="cycle", zone=zone_name(times), stride=DAY)
    dates = np.unique(grid.local(times) // DAY)
    if FEWEST_DATES <= len(dates) == len(times) <= MOST_DATES and np.median(np.diff(dates)) > 1:
        yield from (grid.replace(cycle=cycle) for cycle in likely_cycles(dates))


def _fit(grid: Grid, times: pd.Index) -> float:
    """The share of the sorted times that lie on the grid, less a little for each step that it leaves empty."""
    ticks, off_calendar = grid.ticks(times)
    phases = ticks % grid.stride if off_calendar is None else np.where(off_calendar, -1, ticks % grid.stride)
    on_grid = np.unique(phases[phases >= 0], return_counts=True)[1].max(initial=0)
    steps = (ticks[-1] - ticks[0]) // grid.stride + 1
    return float(on_grid / len(times) * min(len(times) / steps, 1) ** 0.5)


def irregular_grid(times: pd.Index, series: np.ndarray) -> Grid:
    dated = isinstance(times, pd.DatetimeIndex)
    grid = Grid(clock="elapsed" if dated else "steps", zone=zone_name(times) if dated else None, irregular=True)
    gaps = _gaps(grid.ticks(times)[0], series)
    return grid.replace(stride=int(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else _stride(gaps))


def stated_grid(freq: str | int, times: pd.Index) -> Grid:
    """The grid that `freq` names. The day and time that steps fall on still come from the data."""
    if not isinstance(times, pd.DatetimeIndex):
        if not str(freq).isdecimal() or int(freq) < 1:
            raise LongcastError(f"Column {times.name!r} holds integers, so freq must be a whole number, not {freq!r}.")
        return Grid(clock="steps", stride=int(freq))
    offset, zone = parse_freq(freq), zone_name(times)
    if months := months_in(offset):
        return _best_months(times, zone)[0].replace(stride=months * DAY)
    if isinstance(offset, offsets.BusinessDay):
        time_of_day = int(Grid(clock="days", zone=zone).local(times[:1])[0] % DAY)
        return Grid(clock="slots", zone=zone, slots=[day * DAY + time_of_day for day in range(5)])
    if isinstance(offset, offsets.Day | offsets.Week):
        return Grid(clock="days", zone=zone, stride=offset.n * (DAY if isinstance(offset, offsets.Day) else WEEK))
    return Grid(clock="elapsed", zone=zone, stride=offset.nanos)


def parse_freq(freq: str | int) -> pd.DateOffset:
    spelled = re.sub(r"^(\d*)([A-Za-z]+)", lambda match: match[1] + _OLD_ALIASES.get(match[2], match[2]), str(freq))
    try:
        offset = pd.tseries.frequencies.to_offset(spelled)
    except (ValueError, OverflowError):
        offset = None
    fixed = isinstance(offset, offsets.Tick | offsets.Day | offsets.Week)
    if offset is None or offset.n < 1 or not (fixed or months_in(offset) or offset == offsets.BusinessDay()):
        raise LongcastError(
            f"freq={freq!r} is not a step that longcast knows. "
            "Use one such as '100ms', '15min', 'h', 'D', 'B', 'W', 'MS', 'ME', 'QS' or 'YS'; or, without aggregate=, "
            "'irregular'."
        )
    return offset


def months_in(offset: pd.DateOffset) -> int:
    """The months in a monthly, quarterly or yearly step; 0 for any other."""
    match = re.match(r"B?([MQY])[SE]", offset.rule_code)
    return _MONTHS_IN[match[1]] * offset.n if match else 0


def _gaps(ticks: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The distances between each series' successive times."""
    within = series[1:] == series[:-1]
    gaps = np.diff(ticks)[within]
    if (gaps < 0).any() or (~within).sum() > series.max():  # not yet in order, series by series
        order = np.lexsort((ticks, series))
        gaps = np.diff(ticks[order])[np.diff(series[order]) == 0]
    return gaps[gaps > 0]


def _stride(gaps: np.ndarray) -> int:
    """The common divisor of the gaps if it is a gap that really occurs, or else the commonest gap."""
    if not len(gaps):
        raise LongcastError(
            "No series has two different times, so the time step is unknown. Check time= and id=, or give freq=."
        )
    shares = pd.Series(gaps).value_counts(normalize=True).sort_index()
    divisor = int(np.gcd.reduce(shares.index.to_numpy()))
    return divisor if shares.get(divisor, 0) >= 0.1 else int(shares.idxmax())


def _best_months(times: pd.Index, zone: str | None) -> tuple[Grid, float]:
    """The monthly grid whose day fits the most times, and the share that it fits."""
    times = distinct(times)
    days = dict.fromkeys([31, 1, int(np.bincount(times.day).argmax())])
    grids = [Grid(clock="months", zone=zone, day=day, business=b) for b in (False, True) for day in days]
    shares = [1 - float(np.mean(np.asarray(grid.ticks(times)[1]))) for grid in grids]
    return grids[int(np.argmax(shares))], max(shares)


def _without_closed_slots(grid: Grid, times: pd.Index, clock: np.ndarray) -> Grid:
    """Leave out the times of the week that are empty cycle after cycle: weekends, or hours when a shop is shut."""
    step = int(grid.duration)
    if step < MINUTE or DAY % step or np.ptp(clock % step):
        return grid
    filled, per_day = pd.unique((clock - MONDAY) // step), DAY // step
    days = pd.unique(filled // per_day)
    weekdays = _open(days, 7, cycles=4)
    if (days % 7 < 5).all() and np.isin(days[days % 7 == 4] + 3, days).sum() >= 2:  # a weekend needs less proof
        weekdays[5:] = False
    is_open = np.outer(weekdays, _open(filled, per_day, cycles=7, skipped=1 - weekdays.mean())).ravel()
    is_open &= _open(filled, 7 * per_day, cycles=4)
    if is_open.all():
        return grid
    slots = Grid(clock="slots", zone=grid.zone, slots=(np.flatnonzero(is_open) * step + clock[0] % step).tolist())
    # Opening hours follow the local clock, which cannot tell apart the two halves of a repeated hour.
    fits = len(filled) == times.nunique() and not np.any(slots.admitting(times).ticks(times)[1])
    lately = times[clock > clock.max() - 4 * WEEK].unique()
    reopened = np.unique((slots.local(lately[slots.ticks(lately)[1]]) - MONDAY) // WEEK).size >= 3
    return slots if fits and not reopened else grid


def _open(filled: np.ndarray, period: int, cycles: int, skipped: float = 0) -> np.ndarray:
    """Which phases of a cycle are open. All are, unless chance cannot explain the empty ones."""
    counts = np.bincount(filled % period, minlength=period)
    used = counts > RARE * counts.max()
    spanned = (np.ptp(filled) + 1) / period * (1 - skipped)
    absent = max(0.0, 1 - counts[used].mean() / spanned)
    return used | (np.median(counts[used]) < cycles) | (period * absent**spanned > 0.01)
