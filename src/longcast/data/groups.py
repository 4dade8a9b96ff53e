"""Groups of targets that move together."""

import numpy as np

from longcast.data.panel import Origins, Panel

MOST_VALUES = 2**23


def correlated_groups(panel: Panel, ends: np.ndarray, count: int) -> np.ndarray:
    """`[group, member]`: target columns, in groups of nearly one size, by their correlation in the first `ends` steps.

    The column with the closest partner starts a group, and those most like its members so far fill it. -1 is no one.
    """
    targets = panel.targets.shape[1]
    series, step = Origins.among(0 * ends, ends, max(MOST_VALUES // targets, 1000))
    _, mean, deviation = panel.moments(ends)
    values = panel.targets[panel.offsets[series] + step] - mean[series]
    scores = np.nan_to_num(values / np.where(deviation > 0, deviation, np.inf)[series]).astype(np.float32)
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-30)
    likeness = np.abs(scores.T @ scores)
    np.fill_diagonal(likeness, 0)

    groups, free, closest = np.full((count, -(-targets // count)), -1), np.ones(targets, bool), likeness.max(1)
    for group, places in enumerate(np.array_split(np.arange(targets), count)):
        pull = closest
        for place in range(len(places)):
            groups[group, place] = member = np.where(free, pull, -1).argmax()
            free[member], pull = False, likeness[member] + (pull if place else 0)
    return groups
