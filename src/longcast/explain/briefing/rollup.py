"""The ways in which a page groups series: each alone, by some of their columns, and all together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from longcast.data.timeline import label
from longcast.model.grouping import numbered


@dataclass(frozen=True)
class Rollup:
    keys: pd.DataFrame  # one row for each group, of the columns that are kept
    member: np.ndarray  # [series] its group

    @classmethod
    def by(cls, keys: pd.DataFrame, columns: list[str]) -> Self:
        member = numbered(keys[columns])
        return cls(keys[columns].take(np.unique(member, return_index=True)[1]).reset_index(drop=True), member)

    @property
    def are_series(self) -> bool:
        return len(self.keys) == len(self.member)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.member)

    @cached_property
    def ids(self) -> list[list[str]]:
        return [["(none)" if pd.isna(value) else label(value) for value in row] for row in self.keys.to_numpy(object)]

    def summed(self, values: np.ndarray) -> np.ndarray:
        """Over the first axis. NaN counts as nothing, unless there is nothing else."""
        values = values * 1  # flags are counted
        order, starts = np.argsort(self.member, kind="stable"), np.cumsum(self.sizes) - self.sizes
        present = np.logical_or.reduceat(~np.isnan(values)[order], starts)
        return np.where(present, np.add.reduceat(np.nan_to_num(values)[order], starts), np.nan)

    def places(self, table: pd.DataFrame) -> np.ndarray:
        """The group of each row of a table that has the kept columns."""
        both = numbered(pd.concat([self.keys, table[list(self.keys)]], ignore_index=True))
        return pd.Index(both[: len(self.keys)]).get_indexer(both[len(self.keys) :])
