"""The steps at which a target is sure to be zero: a shop is shut, or the sun is down.

Axes: O origins, H steps ahead, N targets.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np

from longcast.data.closures import CHANCE, FOR_ZEROS, Look, zero_times
from longcast.data.panel import Origins, Panel, in_blocks
from longcast.data.problem import Problem
from longcast.settings import Settings

FEWEST_ROWS, FEWEST_SPELLS = 3, 3


class Zeros(Settings):
    switches: tuple[tuple[int, float, int], ...] = ()  # a known input, a code of it, and the target that it shuts off
    looks: tuple[Look, ...] = ()  # the cycles in which some series has had such times

    @classmethod
    def learn(cls, panel: Panel, problem: Problem) -> Self:
        targets = [target for target, column in enumerate(panel.targets.T) if (column == 0).any()]
        if not targets:
            return cls()
        origins, step = panel.last_origins, panel.timeline.grid.duration
        return cls(
            switches=[
                (column, code, target)
                for target in targets
                for column, slots in enumerate(problem.known)
                for code in _switches(panel, column, target, category=slots > 0)
            ],
            looks=[look for look in FOR_ZEROS if step and zero_times(panel, origins, _turn(look, step), [look]).any()],
        )

    def __bool__(self) -> bool:
        return bool(self.switches or self.looks)

    def at(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """`[O, H, N]`."""
        zero = zero_times(panel, origins, horizon, self.looks)
        for column, code, target in self.switches:
            zero[..., target] |= panel.ahead(origins, horizon, column) == np.float32(code)
        return zero


def _turn(look: Look, step: float) -> int:
    """Enough steps ahead to meet every phase of the cycle."""
    return int(min(look[0] // step, 4096))


def _switches(panel: Panel, column: int, target: int, *, category: bool) -> Iterator[float]:
    """The codes of a known input under which the target has always been zero, and more often than by luck."""
    codes, values = panel.known[:, column], panel.targets[:, target]
    low, high = np.fmin.reduce(codes), np.fmax.reduce(codes)
    busy = np.unique(codes[np.abs(values) > 0]) if category else None
    offered = np.unique(codes[values == 0]) if category else np.array([low, high])
    is_flag = not ((codes > low) & (codes < high)).any()
    for code in offered if busy is None else np.setdiff1d(offered, busy):
        under = codes == code
        if not (np.abs(values[under]) > 0).any() and _is_plain(panel, under, values, 1 if is_flag else FEWEST_SPELLS):
            yield float(code)


def _is_plain(panel: Panel, under: np.ndarray, values: np.ndarray, spells: int) -> bool:
    """A code such as "January" may have met one idle stretch by accident, so it must have come in several `spells`."""
    inside, begun, zeros, others = np.zeros((4, len(panel.ends)))
    starts = under & ~np.roll(under, 1)
    for rows, series, _ in in_blocks(np.diff(panel.offsets)):
        own, zero = under[rows], values[rows] == 0
        masks = own & zero, starts[rows], ~own & zero, ~own & ~np.isnan(values[rows])
        for total, mask in zip((inside, begun, zeros, others), masks, strict=True):
            total += np.bincount(series[mask], minlength=len(total))
    luck = inside @ np.log((zeros + 1) / (others + 1))
    return bool(inside.sum() >= FEWEST_ROWS and begun.max() >= spells and luck < np.log(CHANCE))
