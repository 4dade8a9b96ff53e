"""Whether weekly rows are labelled by their first day or their last, which decides the week of each holiday."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from longcast.data.grid import DAY, MONDAY
from longcast.ingest.holidays import Holidays, holiday_features
from longcast.ingest.rows import Rows

HEADINGS = {r"end(?:ing|ed|date)?|w/?e|ende": True, r"start(?:ing|date)?|begin\w*|commencing|w/?c": False}
FRIDAY, FEWEST_WEEKS, MOST_ROWS = 4, 52, 2**18
CLEARLY = 3  # standard errors of a correlation


def labelled_by_ends(rows: Rows, country: str | None, target: Callable[[], np.ndarray]) -> bool:
    """The heading may say. Or else the weeks that stand out may follow the holidays; and failing that, the weekday."""
    timeline = rows.timeline
    words = re.findall(r"[a-z/]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(timeline.like.name)).lower())
    for pattern, ending in HEADINGS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return ending
    if country and abs(lead := _lead_of_ends(rows, country, target())) > CLEARLY:
        return lead > 0
    return bool((timeline.first[0] - MONDAY) // DAY % 7 >= FRIDAY)


def _lead_of_ends(rows: Rows, country: str, values: np.ndarray) -> float:
    """How much better the holidays match the unusual weeks if labels are ends, in standard errors."""
    some = np.flatnonzero(rows.series % (len(values) // MOST_ROWS + 1) == 0)
    series, grid = rows.series[some], rows.timeline.grid
    table = pd.Series(values[some], [rows.timeline.ticks(series, rows.step[some]), series]).unstack()
    odd = (table - table.rolling(7, center=True, min_periods=4).median()).abs()
    odd = (odd / odd.mean()).mean(axis=1).dropna()
    if len(odd) < FEWEST_WEEKS or not odd.std():
        return 0
    ticks = odd.index.to_numpy()
    calendar = Holidays.around(country, ticks[0] // DAY, ticks[-1] // DAY)
    starts, ends = (holiday_features(calendar, grid.replace(ending=end), ticks)[0][:, 0] for end in (False, True))
    if not (starts.std() and ends.std()):
        return 0
    return float(np.diff(np.corrcoef([odd, starts, ends])[0, 1:])[0] * np.sqrt(len(odd)))
