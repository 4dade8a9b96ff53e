"""The times of the day or week at which a series is idle cycle after cycle: it has no rows there, or only zeros.

Axes: O origins, W steps of history, H steps ahead, N targets, P phases of a cycle.
"""

from collections.abc import Callable, Sequence

import numpy as np

from longcast.data.grid import DAY, MONDAY, WEEK, Grid
from longcast.data.panel import Origins, Panel
from longcast.disk import scratch

Look = tuple[int, int]  # a cycle in microseconds, and how many of them to look back over
# A short look follows a change of opening times, and a long one sees past a few holidays.
FOR_ROWS: tuple[Look, ...] = ((DAY, 7), (WEEK, 4), (WEEK, 16))
FOR_ZEROS: tuple[Look, ...] = ((DAY, 21), (WEEK, 8))
MOST_STEPS, FEWEST_CYCLES = 8192, 2
CHANCE = 1e-4  # a pattern that luck would make more often than this is not believed
MOST_IDLE = 1 / 3  # of the other times; a series that is idle more often is intermittent


def reach(grid: Grid, looks: Sequence[Look]) -> int:
    """The steps of history that these looks read."""
    return max((_width(grid, look) for look in looks), default=0)


def closed_times(panel: Panel, origins: Origins, horizon: int) -> np.ndarray:
    """`[O, H]`: the steps ahead at whose time of the day or week a series has had no rows."""
    if (absent := panel.absent) is None:
        return np.zeros((len(origins.series), horizon), bool)
    return _idle(panel, origins, horizon, FOR_ROWS, lambda own, width: panel.before(own, width, absent), 1)[..., 0]


def zero_times(panel: Panel, origins: Origins, horizon: int, looks: Sequence[Look]) -> np.ndarray:
    """`[O, H, N]`: those at whose time a target has been nothing but zero."""

    def zero(own: Origins, width: int) -> np.ndarray:
        return 1 - np.sign(np.abs(panel.before(own, width)))

    return _idle(panel, origins, horizon, looks, zero, panel.targets.shape[1])


def _idle(
    panel: Panel,
    origins: Origins,
    horizon: int,
    looks: Sequence[Look],
    history: Callable[[Origins, int], np.ndarray],
    columns: int,
) -> np.ndarray:
    """`history` gives `[O, W, columns]`: 1 where idle, 0 where busy, and NaN where nothing is known."""
    timeline, grid = panel.timeline, panel.timeline.grid
    result = np.zeros((len(origins.series), horizon, columns), bool)
    for look in looks:
        width, cycle = _width(grid, look), look[0]
        for block in scratch.blocks(len(result), (width + horizon) * columns) if width else ():
            idle = history(own := origins.take(block), width)
            if not (some := np.flatnonzero((idle == 1).any(axis=(1, 2)))).size:
                continue
            ticks = timeline.ticks(own.series[some, None], own.step[some, None] + np.arange(1 - width, horizon + 1))
            phase = (grid.clock_at(ticks.ravel()).reshape(ticks.shape) - MONDAY) % cycle // int(grid.duration)
            always = _always_idle(idle[some], phase[:, :width], cycle // int(grid.duration))
            result[block.start + some] |= np.take_along_axis(always, phase[:, width:, None], axis=1)
    return result


def _always_idle(idle: np.ndarray, phase: np.ndarray, phases: int) -> np.ndarray:
    """`[O, P, N]` from `[O, W, N]`, and the `[O, W]` phase of each step."""
    count, _, columns = idle.shape
    cell = (np.arange(count)[:, None] * phases + phase)[..., None] * columns + np.arange(columns)
    off, on = (
        np.bincount(cell[idle == state], minlength=count * phases * columns).reshape(count, phases, columns)
        for state in (1, 0)
    )
    always = (on == 0) & (off >= FEWEST_CYCLES)
    stray = (off * ~always).sum(1)
    rate = (stray + 1) / (stray + on.sum(1) + 1)
    # Luck may put a stretch anywhere in the cycle, so each stretch must be paid for.
    stretches = (always & ~np.roll(always, 1, axis=1)).sum(1)
    plain = (off * always).sum(1) * np.log(rate) < stretches * np.log(CHANCE)
    return always & (plain & (rate < MOST_IDLE))[:, None]


def _width(grid: Grid, look: Look) -> int:
    """The steps of a look; or 0, where the grid does not resolve its cycle."""
    (cycle, repeats), step = look, int(grid.duration)
    if grid.irregular or not step or cycle % step or cycle < 2 * step:
        return 0
    steps = len(grid.slots) * cycle * repeats // WEEK if grid.slots else cycle * repeats // step
    return min(steps, MOST_STEPS) if FEWEST_CYCLES * steps <= MOST_STEPS * repeats else 0
