"""A look at some rows of a grid: which cells hold numbers, times or words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from longcast.tables.cells import Cells, Mask, is_blank, matches, plain, take_rows
from longcast.tables.dates import looks_like_time
from longcast.tables.numbers import NUMBER

HEAD_ROWS = 1000


@dataclass
class Survey:
    """What some rows of a grid hold. Each mask is [row, column], over the first and last columns of a wide grid."""

    cells: Cells  # column after column
    places: list[int]
    filled: Mask
    number: Mask
    time: Mask
    across: bool = False  # whether some row holds times as headings

    @classmethod
    def of(cls, grid: pa.Table, rows: np.ndarray | None = None) -> Self:
        places = [place for place in range(grid.num_columns) if place < 50 or place >= grid.num_columns - 10]
        part = grid.select(places)[:HEAD_ROWS] if rows is None else take_rows(grid.select(places), rows)
        cells = pa.chunked_array([chunk for column in part.columns for chunk in column.chunks], pa.string())
        cells = cells.combine_chunks()
        masks = (~is_blank(cells), matches(plain(cells), NUMBER), looks_like_time(cells))
        filled, number, time = (mask.reshape(len(places), len(part)).T for mask in masks)
        return cls(cells, places, filled, number, time)

    def where(self, pattern: str) -> Mask:
        return matches(plain(self.cells), pattern).reshape(self.filled.T.shape).T

    def key_like(self, pattern: str) -> Mask:
        return self.where(pattern)[:, self.key]

    @property
    def dated(self) -> bool:
        """Whether times run down a column, rather than turning up in a title."""
        return bool(self.time.any() and 2 * self.time.sum(0).max() >= self.number.sum(0).max())

    @property
    def is_series(self) -> bool:
        return (self.across or (self.dated and self.time.sum(0).max() >= 3)) and self.number.sum() >= 3

    @property
    def key(self) -> int:
        """The column that tells data from prose: the first that is full of times, else of numbers."""
        counts = (self.time if self.dated else self.number).sum(0)
        return int((counts >= 0.65 * counts.max()).argmax())
