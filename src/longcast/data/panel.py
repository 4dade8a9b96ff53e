"""Every series of a table, stored once: flat arrays with one row a step, and the offset at which each series starts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longcast.data.rows import Timeline


@dataclass(frozen=True)
class Panel:
    """NaN marks whatever is missing, a gap included. Inputs are encoded; targets keep the user's units."""

    timeline: Timeline
    offsets: np.ndarray  # [series + 1]
    ends: np.ndarray  # [series] steps of history; any rows after them hold known inputs only
    targets: np.ndarray  # [row, target] in float64, so that a small wave on a large level survives
    known: np.ndarray  # [row, input]
    observed: np.ndarray  # [row, input]
    static: np.ndarray  # [series, input]
    calendar: np.ndarray  # [row, cycle]
    weights: np.ndarray | None = None  # [row]

    def history(self, series: int, end: int) -> np.ndarray:
        """`[step, target]`: the first `end` steps of one series."""
        return self.targets[self.offsets[series] : self.offsets[series] + end]


class Origins(NamedTuple):
    """Where forecasts start from: a series, and the last step of it that the forecast may read."""

    series: np.ndarray
    step: np.ndarray


def spread_out(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end: each element's run, and its place in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]
