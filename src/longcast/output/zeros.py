"""The steps at which a target is sure to be zero: a shop is shut, or the sun is down.

Axes: O origins, B windows, L steps of history, H steps ahead, N targets, Q quantile levels.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from longcast.data.closures import CHANCE, FOR_ZEROS, MOST_STEPS, Look, zero_times
from longcast.data.panel import Origins, Panel, in_blocks
from longcast.data.problem import Problem
from longcast.settings import Settings

FEWEST_ROWS, FEWEST_SPELLS = 3, 3
FEW_CODES = 16  # a category with no more is also judged series by series


class Switch(NamedTuple):
    """A value of a known input under which a target has always been zero."""

    column: int
    code: float
    target: int
    series: tuple[int, ...] | None  # hashes of those that it holds for; None is all


class Zeros(Settings):
    switches: tuple[Switch, ...] = ()
    looks: tuple[Look, ...] = ()  # the cycles in which some series has had such times

    @classmethod
    def learn(cls, panel: Panel, problem: Problem) -> Self:
        targets = [target for target, column in enumerate(panel.targets.T) if (column == 0).any()]
        if not targets:
            return cls()
        step = int(panel.timeline.grid.duration)
        turns = {look: min(look[0] // step, MOST_STEPS) for look in FOR_ZEROS if step}  # of a cycle, in steps
        return cls(
            switches=[switch for target in targets if problem.known for switch in _switches(panel, problem, target)],
            looks=[look for look, turn in turns.items() if zero_times(panel, panel.last_origins, turn, [look]).any()],
        )

    def __bool__(self) -> bool:
        return bool(self.switches or self.looks)

    def at(self, panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
        """`[O, H, N]`."""
        zero = zero_times(panel, origins, horizon, self.looks)
        for column, code, target, series in self.switches:
            under = panel.ahead(origins, horizon, column) == np.float32(code)
            if series is not None and under.any():
                under &= np.isin(panel.timeline.take(origins.series).hashes(), np.array(series, np.uint64))[:, None]
            zero[..., target] |= under
        return zero


def resting(quantiles: Tensor, past: Tensor) -> Tensor:
    """`[B, H, N, Q]`, not below zero where the `[B, N, L]` past rests on it. A count has nothing up to 1 either."""
    past = past.nan_to_num(1)
    rests, counts = (x[:, None, :, None] for x in (past.amin(-1) == 0, (past == past.round()).all(-1)))
    return quantiles.masked_fill(rests & (quantiles < 0.5 * counts), 0)


def _switches(panel: Panel, problem: Problem, target: int) -> Iterator[Switch]:
    """Those that luck cannot explain, given how often each series is zero otherwise."""
    values = panel.targets[:, target]
    every_zero, every_busy, _ = _tally(panel, values, np.ones(len(values), bool))
    for column, slots in enumerate(problem.known):
        codes = panel.known[:, column]
        # A code such as "January" may have met one idle stretch by accident, but a flag is there to mark one.
        fewest_spells = 1 if column in problem.flags else FEWEST_SPELLS
        for code in _suspects(codes, values, slots):
            zero, busy, spells = _tally(panel, values, codes == code)
            luck = zero * np.log((every_zero - zero + 1) / (every_zero - zero + every_busy - busy + 1))
            if not busy.any() and _is_plain(zero.sum(), spells.max() >= fewest_spells, luck.sum()):
                yield Switch(column, code, target, None)
            elif (own := (busy == 0) & _is_plain(zero, spells >= FEWEST_SPELLS, luck)).any():
                yield Switch(column, code, target, panel.timeline.take(np.flatnonzero(own)).hashes().tolist())


def _suspects(codes: np.ndarray, values: np.ndarray, slots: int) -> list[float]:
    """Of the codes that came with a zero: a number's lowest and highest, and a category's that could be switches."""
    seen = codes[values == 0]
    if not slots:
        return [float(end) for end in np.unique([np.fmin.reduce(codes), np.fmax.reduce(codes)]) if (seen == end).any()]
    seen = np.unique(seen[~np.isnan(seen)])
    return (seen if slots <= FEW_CODES else np.setdiff1d(seen, codes[np.abs(values) > 0])).tolist()


def _tally(panel: Panel, values: np.ndarray, under: np.ndarray) -> np.ndarray:
    """`[3, series]`: of the rows `under` a code, the zeros, the other readings, and the spells that they come in."""
    counts, starts = np.zeros((3, len(panel.ends))), under & ~np.roll(under, 1)
    for rows, series, _ in in_blocks(np.diff(panel.offsets)):
        own = values[rows][under[rows]]
        for count, mask in zip(counts, (own == 0, np.abs(own) > 0, starts[rows][under[rows]]), strict=True):
            count += np.bincount(series[under[rows]][mask], minlength=len(count))
    return counts


def _is_plain(rows: np.ndarray, recurs: np.ndarray, log_luck: np.ndarray) -> np.ndarray:
    return (rows >= FEWEST_ROWS) & recurs & (log_luck < np.log(CHANCE))
