"""Guessing the part that each column plays. Only `inspect` guesses, and it shows its guesses to the user."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from longcast.ingest.roles import is_number

TARGET_WORDS = "target|y|sales|sold|demand|load|close|volume|quantity|qty|cnt|count|rentals|value|销量|销售额|收盘|负荷"
KNOWN_WORDS = "forecast|holiday|promo|promotion|discount|event|workingday|weekday|planned|节假日|促销"
USUAL_CODES = (-99, -999, -9999, -99999, -999.9, -99.9, -99.99, 9999, 99999, 999999)
INDEX_WORDS = "no|id|index|instant|unnamed|year|yr|quarter|month|mnth|week|day|hour|hr|minute"
MOST_ID_COLUMNS = 4


def named_like(name: str, words: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return re.search(rf"(?<![a-z])({words})(?![a-z])", spaced) is not None


def is_index(name: str) -> bool:
    """Whether a column only numbers the rows or repeats a part of the date."""
    return re.fullmatch(rf"({INDEX_WORDS})\W*\d*", name.strip().casefold()) is not None


def guess_ids(frame: pd.DataFrame, times: pd.Index) -> list[str]:
    """The few columns that tell apart the rows of each time, or come nearest to it, and whose series are long."""
    key, distinct = pd.factorize(times)
    series, count = np.zeros(len(frame), np.int64), len(distinct)
    ids: list[str] = []
    codes = {
        name: pd.factorize(column)[0]
        for name, column in frame.items()
        if column.dtype.kind not in "fMb" and column.notna().all() and not named_like(name, TARGET_WORDS)
    }

    def joined(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return pd.factorize(left * (right.max() + 1) + right)[0]

    while count < len(frame) and len(ids) < MOST_ID_COLUMNS:
        gains = {}
        for name, code in codes.items():
            rows, owners = joined(key, code).max() + 1, joined(series, code).max() + 1
            if rows > 1.2 * count and rows >= 0.2 * owners * len(distinct):  # a measurement makes many sparse series
                gains[name] = (not is_number(frame[name]), rows / owners**0.5)
        if not gains:
            break
        ids.append(best := max(gains, key=gains.__getitem__))
        key, series = joined(key, codes[best]), joined(series, codes[best])
        count = key.max() + 1
    # A group of series, such as a region, may have been taken before the id that makes it needless.
    for name in list(ids):
        if len(frame[[other for other in ids if other != name]].assign(**{"\0": times}).drop_duplicates()) == count:
            ids.remove(name)
    return [name for name in frame.columns if name in ids]


def guess_target(frame: pd.DataFrame) -> str | None:
    numbers = [name for name, column in frame.items() if is_number(column) and column.nunique() > 1]
    measured = [name for name in numbers if not (named_like(name, KNOWN_WORDS) or is_index(name))] or numbers
    for words in (*TARGET_WORDS.split("|"), None):
        for name in measured:
            if named_like(name, words) if words else frame[name].nunique() > 12:
                return name
    return measured[0] if measured else None


def suspicious_code(values: np.ndarray) -> float | None:
    """An extreme value that recurs, far from all the others: the way that a code for "missing" looks."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) < 6:
        return None
    for edge, neighbour, rest in ((0, 1, distinct[1:]), (-1, -2, distinct[:-1])):
        code, gap = distinct[edge], abs(distinct[edge] - distinct[neighbour])
        apart = gap > np.ptp(rest) or (code < 0 <= rest[0] and counts[edge] > 0.01 * counts.sum())
        recurs = counts[edge] >= 3 and code == round(code) != 0
        if (apart and recurs) or (code in USUAL_CODES and gap > rest.std()):
            return float(code)
    return None


def guess_remedies(times: pd.Index, series: np.ndarray) -> Iterator[dict[str, str]]:
    """For rows that fit no grid, the likeliest first. None turns a time without a record into a zero."""
    order = np.lexsort((times, series))
    gaps = pd.Series(times[order]).diff()[1:][np.diff(series[order]) == 0]
    if not len(gaps):
        return
    if not isinstance(times, pd.DatetimeIndex):
        if (gaps == 0).mean() > 0.3 and times.nunique() == times.max() - times.min() + 1:
            yield {"freq": "1", "aggregate": "sum"}
    elif pace := _steady_pace(gaps):
        yield {"freq": pd.tseries.frequencies.to_offset(pace).freqstr, "aggregate": "mean"}
    elif _rows_a_day(times, series) >= 1.5:  # transactions
        periods = {"D": "D", "W": "W", "MS": "M"}
        yield from ({"freq": freq, "aggregate": "sum"} for freq, each in periods.items() if _skips_none(each, times))
    yield {"freq": "irregular"}


def _steady_pace(gaps: pd.Series) -> pd.Timedelta | None:
    """The gap of readings that keep it round the clock, but for some jitter or a few repeats."""
    pace = gaps.median()
    pace = pace.round(next((unit for unit in ("D", "h", "min", "s") if pace >= 0.9 * pd.Timedelta(1, unit)), "ms"))
    steady = ((gaps - pace).abs() <= pace / 10).mean() > 0.7 and gaps.mean() < 1.2 * pace
    return pace if steady and pd.Timedelta(0) < pace <= pd.Timedelta(days=1) else None


def _rows_a_day(times: pd.Index, series: np.ndarray) -> float:
    return len(times) / len(pd.MultiIndex.from_arrays([series, times.tz_localize(None).normalize()]).unique())


def _skips_none(period: str, times: pd.Index) -> bool:
    periods = times.tz_localize(None).to_period(period).asi8
    return bool(len(np.unique(periods)) == np.ptp(periods) + 1 > 3)
