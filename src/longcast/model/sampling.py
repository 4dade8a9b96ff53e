"""Sample paths of a forecast: scores that go together as its errors do, put through its margins.

Axes: O origins, G groups, H steps ahead, N targets, P paths.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longcast.data.panel import Origins, Panel
from longcast.disk import scratch
from longcast.model.grouping import Groups
from longcast.output.dependence import Dependence, Draws, Series
from longcast.output.margins import FURTHEST, Margins
from longcast.output.residuals import Residuals

FEWEST_PATHS, MOST_PATHS, VALUES_TO_DRAW = 512, 4096, 2**26  # behind a total
COUNTED_STEPS = 128  # a target is a count if all its readings in so many are whole
FINENESS = 32  # where only sums are wanted, values are looked up in a table with so many to a unit of score
TABULATED = tuple((np.arange(-FURTHEST * FINENESS, FURTHEST * FINENESS + 1) / FINENESS).tolist())


class Sampler:
    def __init__(
        self, panel: Panel, origins: Origins, margins: Margins, residuals: Residuals | None, columns: pd.DataFrame
    ) -> None:
        """`columns` has the ids and static columns of the panel's series."""
        self.panel, self.origins, self.margins = panel, origins, margins
        self.residuals, self.columns = residuals, columns

    def paths(self, members: np.ndarray, count: int, seed: int) -> np.ndarray:
        """`[member, H, N, P]`."""
        _, horizon, targets, _ = self.margins.knots.shape
        draws = Draws(self._dependence(horizon), targets, count, seed)
        paths = np.empty((len(members), horizon, targets, count))
        for block in scratch.blocks(len(members), horizon * targets * count):
            own = members[block]
            values = self.margins.take(own).at_each(draws(self.origins.series[own]).double())
            paths[block] = _rounded(values, self.is_count[own, None, :, None])
        return paths

    def sums(self, groups: Groups, counted: np.ndarray) -> Iterator[tuple[int, slice, np.ndarray]]:
        """For each target and a few groups at a time: `[G, H, P]` sums of the `[member, H, N]` steps that count."""
        _, horizon, targets = counted.shape
        count = int(np.clip(2 ** np.floor(np.log2(VALUES_TO_DRAW / counted.size)), FEWEST_PATHS, MOST_PATHS))
        dependence, edges = self._dependence(horizon), groups.edges
        # Where no series are summed, it does not matter how they go together, and all take the same scores.
        alone = _places(dependence.alone(count)) if len(groups) == len(counted) else None
        draws = Draws(dependence, 1, count, seed=0) if alone is None else None

        def values(which: slice, target: int) -> Tensor:
            members = groups.members[which]
            knots = groups.aligned(self.margins.knots[:, :, target], which)
            knots[~counted[which, :, target]] = 0
            table = self.margins.with_knots(knots).at(TABULATED)
            table = _rounded(table, self.is_count[members, target, None, None])
            places = _places(draws(self.origins.series[members])[:, :, 0]) if draws else alone
            assert places is not None
            return table.gather(-1, places.expand(len(members), -1, -1))

        for target in range(targets):
            for block in scratch.blocks(len(groups), horizon * count):
                if alone is not None:
                    yield target, block, values(block, target).numpy()
                    continue
                sums, first = torch.zeros(block.stop - block.start, horizon, count).double(), edges[block.start]
                for part in scratch.blocks(edges[block.stop] - first, horizon * count):
                    which = slice(first + part.start, first + part.stop)
                    sums.index_add_(0, torch.from_numpy(groups.group[which] - block.start), values(which, target))
                yield target, block, sums.numpy()

    @cached_property
    def is_count(self) -> np.ndarray:
        """`[O, N]`. A series with no readings is as the others are."""
        whole, read = np.empty((2, *self.margins.knots[:, 0, :, 0].shape), bool)
        for block in scratch.blocks(len(whole), COUNTED_STEPS * whole.shape[1]):
            past = self.panel.before(self.origins.take(block), COUNTED_STEPS)
            numbers = np.concatenate([past, *np.moveaxis(self.margins.knots[block, ..., -2:], -1, 0)], axis=1)
            whole[block], read[block] = ~(numbers > np.floor(numbers)).any(axis=1), (past == past).any(axis=1)
        return np.where(read, whole, whole.all(axis=0) & read.any(axis=0))

    def _dependence(self, horizon: int) -> Dependence:
        timeline, knots, levels = self.panel.timeline, self.margins.knots, np.array(self.margins.levels)
        low, high = (int(np.abs(levels - level).argmin()) for level in (0.1, 0.9))
        widths = np.nan_to_num(knots[..., high] - knots[..., low])  # [O, H, N]
        sizes = np.bincount(self.origins.series, widths.mean((1, 2)), len(timeline.first))
        some = widths[:: len(widths) // 1024 + 1]
        logs = np.ma.log(some)
        by_step = (logs - logs.mean(1, keepdims=True)).mean((0, 2)).filled(np.nan)
        by_step = np.append(by_step, np.full(horizon - len(by_step), np.nan))
        codes = [pd.factorize(column, use_na_sentinel=False)[0] for _, column in self.columns.items()]
        series = Series(timeline.hashes(), np.reshape(codes, (-1, len(sizes))), sizes)
        return Dependence.learn(self.residuals, series, by_step, timeline.grid.seasons)


def _places(scores: Tensor) -> Tensor:
    return scores.clamp_(-FURTHEST, FURTHEST).mul_(FINENESS).add_(FURTHEST * FINENESS + 0.5).long()


def _rounded(values: Tensor, is_count: np.ndarray) -> Tensor:
    if not is_count.any():
        return values
    return values.round_().add_(0) if is_count.all() else values.round().add_(0).where(torch.tensor(is_count), values)
