"""Windows as plain arrays, as other libraries take them.

Axes: B windows, N targets, L steps of history, H steps ahead, Q quantile levels.
"""

from typing import NamedTuple

import numpy as np

from longcast.data.problem import Problem
from longcast.data.scaling import measure
from longcast.data.windows import Window

# Single precision swallows a movement on a level of over so many deviations, and cannot square a far larger number.
HIGHEST_LEVEL, LARGEST = 1e3, 1e12


class Context(NamedTuple):
    """All that one forecast of one series may read, in float32. NaN marks the missing, and a category is its code."""

    targets: np.ndarray  # [N, L]
    observed: np.ndarray  # [input, L]
    known: np.ndarray  # [input, L + H]


class Units(NamedTuple):
    """`[B, N, 1]` twice: what takes a context's targets to the user's. Nearly always it changes nothing."""

    offset: np.ndarray
    unit: np.ndarray

    def restore(self, quantiles: np.ndarray) -> np.ndarray:
        """`[B, H, N, Q]`."""
        return self.offset[:, None] + self.unit[:, None] * quantiles


def contexts_of(window: Window, problem: Problem) -> tuple[list[Context], Units]:
    """Each starts at its own first step. Targets keep their units if they can, since a model may look for counts."""
    length = window.past.shape[-1]
    scale = measure(window, problem.replace(one_scale=False, centre="mean"), length)
    mean, deviation, flat = scale.centre.numpy(), scale.deviation.numpy(), scale.flat.numpy()
    offset = np.where(flat, mean, mean - mean.clip(-HIGHEST_LEVEL * deviation, HIGHEST_LEVEL * deviation))
    unit = np.where(flat | (deviation > LARGEST) | (deviation < 1 / LARGEST), deviation, 1)
    targets = ((window.past.numpy() - offset) / unit * ~flat).astype(np.float32)
    observed, known = (_informative(inputs.mT.numpy(), length) for inputs in (window.observed, window.known))
    starts = np.isnan(np.concatenate([targets, observed, known[..., :length]], 1)).all(1).argmin(1)
    whole = zip(targets, observed, known, strict=True)
    contexts = [Context(*(part[:, start:] for part in parts)) for start, parts in zip(starts, whole, strict=True)]
    return contexts, Units(offset, unit * ~flat)


def _informative(inputs: np.ndarray, length: int) -> np.ndarray:
    """An input that never moved in the history is all zero. Scaled by that history, a later change would be vast."""
    history = inputs[..., :length]
    still = np.fmin.reduce(history, -1, keepdims=True) == np.fmax.reduce(history, -1, keepdims=True)
    return inputs * ~still
