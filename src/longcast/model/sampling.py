"""Sample paths of a forecast: scores that go together as its errors do, put through its margins.

Axes: O origins, G groups, H steps ahead, N targets, P paths.
"""

from collections.abc import Callable, Iterator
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

FEWEST_PATHS, MOST_JOINT_PATHS, MOST_PATHS = 512, 2048, 4096  # behind a total
VALUES_TO_DRAW, VALUES_TO_KEEP = 2**26, 2**22
COUNTED_STEPS = 128  # a target is a count if all its readings in so many are whole
FINENESS = 32  # where only sums are wanted, values are looked up in a table with so many to a unit of score
TABULATED = tuple((np.arange(-FURTHEST * FINENESS, FURTHEST * FINENESS + 1) / FINENESS).tolist())
Draw = Callable[[slice, int], Tensor]  # `[member, H, P]` values of some members of the groups, for one target


class Sampler:
    def __init__(
        self, panel: Panel, origins: Origins, margins: Margins, residuals: Residuals | None, columns: pd.DataFrame
    ) -> None:
        """`columns` has the ids and static columns of the panel's series."""
        self.panel, self.origins, self.margins = panel, origins, margins
        self.residuals, self.columns = residuals, columns
        self._learnt: dict[int, Dependence] = {}
        self._kept: list[Tensor] | None = None

    def paths(self, count: int, seed: int) -> np.ndarray:
        """`[O, H, N, P]`."""
        origins, horizon, targets, _ = self.margins.knots.shape
        draws = Draws(self._dependence(horizon), targets, count, seed)
        paths = np.empty((origins, horizon, targets, count))
        for block in scratch.blocks(origins, horizon * targets * count):
            values = self.margins.take(block).at_each(draws(self.origins.series[block]).double())
            paths[block] = _rounded(values, self.is_count[block, None, :, None])
        return paths

    def sums(self, groups: Groups, counted: np.ndarray) -> Iterator[tuple[int, slice, np.ndarray]]:
        """For each target and a few groups at a time: `[G, H, P]` sums of the `[member, H, N]` steps that count."""
        (_, horizon, targets), edges = counted.shape, groups.edges
        # Where no series are summed, it does not matter how they go together, and all take the same scores.
        is_alone = len(groups) == len(counted)
        count = _affordable(counted.size, MOST_PATHS if is_alone else MOST_JOINT_PATHS)
        draw = self._alone(groups, count) if is_alone else self._jointly(groups, horizon, count)

        def values(which: slice, target: int) -> Tensor:
            drawn, left_out = draw(which, target), torch.from_numpy(~counted[which, :, target])
            return drawn.masked_fill_(left_out[..., None], 0) if left_out.any() else drawn

        for target in range(targets):
            for block in scratch.blocks(len(groups), horizon * count):
                if is_alone:
                    yield target, block, values(block, target).numpy()
                    continue
                sums = torch.zeros(block.stop - block.start, horizon, count, dtype=torch.float64)
                for part in scratch.blocks(edges[block.stop] - edges[block.start], horizon * count):
                    which = slice(edges[block.start] + part.start, edges[block.start] + part.stop)
                    sums.index_add_(0, torch.from_numpy(groups.group[which] - block.start), values(which, target))
                yield target, block, sums.numpy()

    def _alone(self, groups: Groups, count: int) -> Draw:
        places = _places(self._dependence(self.margins.knots.shape[1]).alone(count))
        return lambda which, target: self._looked_up(groups.members[which], target, places)

    def _jointly(self, groups: Groups, horizon: int, count: int) -> Draw:
        """The paths of a small forecast are kept, since each further question would draw them again."""
        if self.margins.knots[..., 0].size * count <= VALUES_TO_KEEP and not groups.waits.any():
            if self._kept is None:
                every = Groups.each(self.panel.timeline, self.origins, np.arange(len(self.origins.step)))
                draw, blocks = self._afresh(every, horizon, count), list(scratch.blocks(len(every), horizon * count))
                targets = range(self.margins.knots.shape[2])
                self._kept = [torch.cat([draw(block, target) for block in blocks]) for target in targets]
            kept = self._kept
            return lambda which, target: kept[target].index_select(0, torch.from_numpy(groups.members[which]))
        return self._afresh(groups, horizon, count)

    def _afresh(self, groups: Groups, horizon: int, count: int) -> Draw:
        """Each path comes with its mirror image, which halves the work and steadies the middle."""
        draws = Draws(self._dependence(horizon), 1, count // 2, seed=0)

        def draw(which: slice, target: int) -> Tensor:
            members = groups.members[which]
            places = _places(draws(self.origins.series[members])[:, :, 0])
            places = torch.cat([places, len(TABULATED) - 1 - places], -1)
            return self._looked_up(members, target, places, groups.aligned(self.margins.knots[:, :, target], which))

        return draw

    def _looked_up(self, members: np.ndarray, target: int, places: Tensor, knots: np.ndarray | None = None) -> Tensor:
        margins = self.margins.with_knots(self.margins.knots[members, :, target] if knots is None else knots)
        table = _rounded(margins.at(TABULATED), self.is_count[members, target, None, None])
        return table.gather(-1, places.expand(len(members), -1, -1))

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
        if horizon not in self._learnt:
            self._learnt[horizon] = self._learn(horizon)
        return self._learnt[horizon]

    def _learn(self, horizon: int) -> Dependence:
        timeline, levels = self.panel.timeline, np.array(self.margins.levels)
        numbers, first = np.unique(self.origins.series, return_index=True)  # a backtest's later forecasts would leak
        low, high = (int(np.abs(levels - level).argmin()) for level in (0.1, 0.9))
        widths = np.nan_to_num(self.margins.knots[first, ..., high] - self.margins.knots[first, ..., low])
        sizes = np.bincount(numbers, widths.mean((1, 2)), len(timeline.first))
        some = widths[:: len(widths) // 1024 + 1]
        logs = np.ma.log(some)
        by_step = (logs - logs.mean(1, keepdims=True)).mean((0, 2)).filled(np.nan)
        by_step = np.append(by_step, np.full(horizon - len(by_step), np.nan))
        codes = [pd.factorize(column, use_na_sentinel=False)[0] for _, column in self.columns.items()]
        series = Series(timeline.hashes(), np.reshape(codes, (-1, len(sizes))), sizes)
        return Dependence.learn(self.residuals, series, by_step, timeline.grid.seasons)


def _affordable(cells: int, most: int) -> int:
    """A number of paths."""
    return int(np.clip(2 ** np.floor(np.log2(VALUES_TO_DRAW / max(cells, 1))), FEWEST_PATHS, most))


def _places(scores: Tensor) -> Tensor:
    return scores.clamp_(-FURTHEST, FURTHEST).mul_(FINENESS).add_(FURTHEST * FINENESS + 0.5).long()


def _rounded(values: Tensor, is_count: np.ndarray) -> Tensor:
    if not is_count.any():
        return values
    return values.round_().add_(0) if is_count.all() else values.round().add_(0).where(torch.tensor(is_count), values)
