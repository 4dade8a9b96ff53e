"""Known inputs in every version in which they were issued, so that a forecast can read the one that it had."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Issues:
    """A cell is one time of one series of the future table. It has an entry for each issue that covers it."""

    keys: np.ndarray  # [entry] ascending: its cell times `count`, plus its issue's place in the order of issuing
    values: np.ndarray  # [entry, input]
    count: int  # of issues; a table without `issued` is one issue, which has always been known
    columns: np.ndarray  # [input] which of the panel's known inputs they are
    cell: np.ndarray  # [row] of the panel; -1 where the future table has none
    issued: np.ndarray  # [row] how many of the issues had come out by then
    dated: bool  # whether they have times, so that the panel's own values, which came later, cannot stand in

    def latest(self, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """The entry for each of these rows that was the latest at the row `origins`, or -1."""
        first = self.cell[rows] * self.count
        entry = np.searchsorted(self.keys, first + self.issued[origins]) - 1
        return np.where((entry >= 0) & (self.keys[entry] >= first), entry, -1)

    def known_at(self, known: np.ndarray, rows: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """`[..., input]`: these rows of the panel's `known`, as they stood at the row `origins`."""
        entry, values = self.latest(rows, origins), known[rows]
        otherwise = np.nan if self.dated else values[..., self.columns]
        values[..., self.columns] = np.where(entry[..., None] >= 0, self.values[entry], otherwise)
        return values
