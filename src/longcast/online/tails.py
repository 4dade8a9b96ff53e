"""How large a score may be before it is as rare as asked for.

Errors are seldom normal, and the rates that people ask for lie beyond what a history shows. So the scores so far are
counted, and their tail is extended (peaks over a threshold, as in Siffer et al., 2017).

Axes: N targets, B bins.
"""

import numpy as np

EDGES = np.geomspace(0.1, 1e4, 128)
FEWEST = 64  # scores; any that are lacking are made up
MADE_UP = np.exp(-EDGES / 0.8)  # the share of those beyond each edge
INNER, OUTER = 32, 8  # so many scores lie beyond the two points that the tail is drawn through
MEMORY = 100  # alarms' worth of scores


def no_counts(targets: int) -> np.ndarray:
    return np.zeros((targets, len(EDGES)), np.float32)


def counted(counts: np.ndarray, scores: np.ndarray, rate: float) -> np.ndarray:
    """`[N, B]` with `[..., N]` further scores, of which NaN is none. Old ones fade."""
    seen = ~np.isnan(scores)
    bins = (np.searchsorted(EDGES, scores[seen], side="right") - 1).clip(0)
    more = np.bincount(np.nonzero(seen)[-1] * len(EDGES) + bins, minlength=counts.size).reshape(counts.shape)
    counts = counts + more
    return counts * np.minimum(1, MEMORY / rate / counts.sum(axis=1, keepdims=True).clip(1))


def limits(counts: np.ndarray, rate: float) -> np.ndarray:
    """`[N]`: the score that is passed at this rate."""
    beyond = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    beyond = beyond + (FEWEST - beyond[:, :1]).clip(0) * MADE_UP
    expected = rate * beyond[:, :1]
    # Roots fall between an exponential tail, which is too light for real errors, and a power law.
    inner, outer, own = (np.sqrt(_passed_by(beyond, count)) for count in (INNER, OUTER, expected))
    # A sensor with few distinct values ties the two points. So no tail is taken to be lighter than a normal one.
    normal = (np.log(beyond[:, 0] / INNER) / np.log(beyond[:, 0] / OUTER)) ** 0.25
    inner = np.minimum(inner, normal * outer)
    further = np.log(OUTER / expected[:, 0]) / np.log(INNER / OUTER)
    return np.where(further > 0, outer + further * (outer - inner), own) ** 2


def _passed_by(beyond: np.ndarray, count: float | np.ndarray) -> np.ndarray:
    """`[N]`: the score that so many pass, between the edges on either side."""
    upper = (beyond > count).sum(axis=1).clip(1, len(EDGES) - 1)
    more, fewer = (beyond[np.arange(len(beyond)), place] for place in (upper - 1, upper))
    share = ((more - np.ravel(count)) / np.maximum(more - fewer, 1e-9)).clip(0, 1)
    return EDGES[upper - 1] + share * (EDGES[upper] - EDGES[upper - 1])
