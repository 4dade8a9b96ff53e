"""The ids and times of a panel's series."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from longcast.data.grid import Grid


@dataclass(frozen=True)
class Timeline:
    """Turns series numbers and steps back into the user's ids and times."""

    keys: pd.DataFrame  # one row of id values for each series, sorted; no columns for a table without ids
    grid: Grid
    first: np.ndarray  # [series] the tick of step 0
    like: pd.Index  # empty, with the name, unit and zone of the user's time column

    def ticks(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self.first[series] + steps * self.grid.stride

    def instants(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Integers that order these steps and, unlike ticks, are the same whatever exceptions a table brings."""
        ticks = self.ticks(series, steps)
        return self.grid.clock_at(ticks) if self.grid.slots else ticks

    def clock(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Integers that rise by one with each regular step, and are the same for a time in every table."""
        exceptions = np.searchsorted(self.grid.exceptions, self.instants(series, steps)) if self.grid.exceptions else 0
        return self.ticks(series, steps) // self.grid.stride - exceptions

    def times(self, series: np.ndarray, steps: np.ndarray) -> pd.Index:
        return self.grid.times(self.ticks(series, steps), self.like)

    def columns(self, series: np.ndarray, steps: np.ndarray) -> dict[str, Any]:
        """The id and time columns of these steps."""
        ids = {name: column.array.take(series) for name, column in self.keys.items()}
        return {**ids, self.like.name: self.times(series, steps)}

    def frame(self, series: np.ndarray, steps: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.columns(series, steps))

    def labels(self) -> pd.Index:
        return labels(self.keys)

    def hashes(self) -> np.ndarray:
        return hashes(self.keys)

    def starting_at(self, steps: np.ndarray) -> Self:
        return replace(self, first=self.first + steps * self.grid.stride)

    def take(self, series: np.ndarray) -> Self:
        return replace(self, keys=self.keys.take(series).reset_index(drop=True), first=self.first[series])

    def steps_before(self, tick: int) -> np.ndarray:
        """`[series]`, and negative for one that starts later."""
        return -((self.first - tick) // self.grid.stride)

    def name(self, series: int) -> str:
        return series_name(self.keys, series)

    def title(self, series: int) -> str:
        """A series, as a picture names it."""
        return " · ".join(label(values.iloc[series]) for _, values in self.keys.items())

    def when(self, series: int, step: int) -> str:
        return show_time(self.times(np.array([series]), np.array([step]))[0])


def label(value: object) -> str:
    """An id or category as text, so that 7, 7.0 and "7" from different files are the same one."""
    return str(int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value)


def series_name(keys: pd.DataFrame, series: int) -> str:
    """A series, as a message names it."""
    ids = ", ".join(f"{column}={label(values.iloc[series])!r}" for column, values in keys.items())
    return f"series {ids}" if ids else "the series"


def joined(ids: Iterable[object]) -> str:
    return "\x1f".join(map(label, ids))


def labels(keys: pd.DataFrame) -> pd.Index:
    """One text for each series, equal wherever its ids are, whatever type they were stored as."""
    rows = keys.to_numpy(object).tolist()
    return pd.Index([ids[0] if len(ids) == 1 and type(ids[0]) is str else joined(ids) for ids in rows], dtype=object)


def hashes(keys: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_array(labels(keys).to_numpy(), categorize=False)  # no label repeats


def series_label(ids: object) -> str:
    """Of a series that a user names by its id, or by a tuple of its ids."""
    return joined(ids if isinstance(ids, tuple | list) else [ids])


def show_time(time: object) -> str:
    return str(time).removesuffix(" 00:00:00")
