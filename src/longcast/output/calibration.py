"""Split conformal calibration: the factor on each quantile's distance from the median that held-out errors ask for.

An error's score is the factor at which a quantile would just have reached it. Levels such as 0.1 and 0.9 pool their
scores and share a factor, because which way a short stretch happened to err says little of the next.

Axes: O origins, H steps ahead, N targets, Q quantile levels, E ends of an interval.
"""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from longcast.errors import Finding
from longcast.output.holdout import Holdout

HORIZONS_PER_GROUP = 30  # of held-out data, for each group of steps that gets a factor of its own
ISSUED_HORIZONS_PER_GROUP = 3  # an issue's error grows with its age, which only calibration can see
PINNED = 0.05  # a quantile this near its median, beside other steps or other series, sits on a bound or a tie
NARROWEST, WIDEST = 0.1, 100.0
WIDEST_IF_ISSUED = 10_000.0  # a model that takes its inputs for true may claim almost no doubt
DOUBT_OF_WIDENING, DOUBT_OF_NARROWING = 1, 6  # the horizons of evidence at which half a factor is believed; tuned


def calibrate(
    holdout: Holdout, forecast: np.ndarray, confidence: float = 0, wanted: tuple[float, ...] | None = None
) -> tuple[np.ndarray, list[Finding]]:
    """`[H, N, Q]` factors from `[O, H, N, Q]` forecasts, and a finding if the errors are too few for a `wanted` level.

    `confidence` is how many horizons of evidence the forecast's own intervals are worth. They are worth none where
    they take issued inputs for true.
    """
    confidence = 0 if holdout.issued else confidence
    factors = np.ones(forecast.shape[1:])
    errors = int(np.count_nonzero(~np.isnan(holdout.actual)))
    if not errors:
        return factors, []
    findings: list[Finding] = []
    tails = np.round([min(level, 1 - level) for level in holdout.levels], 6)
    centre = holdout.median(forecast)[..., None]
    factor = np.ones(forecast.shape[1:3])  # a level with too few errors takes that of the one inside it
    for tail in np.unique(tails[tails < 0.5])[::-1]:
        ends = forecast[..., tails == tail]
        needed = math.ceil(1 / (tail * ends.shape[-1]) - 1 - 1e-9)
        if errors >= needed:
            room = ends - centre
            free = _has_room(np.abs(room), holdout.weight[..., None]) & (ends > holdout.floor[..., None])
            scores = (holdout.actual[..., None] - centre) / np.where(free, room, np.nan)
            factor = _factors(scores, tail, holdout) ** (holdout.evidence / (holdout.evidence + confidence))
        elif not findings and np.isin(holdout.levels, wanted or holdout.levels)[tails == tail].any():
            findings.append(_too_few(errors, needed, tail))
        factors[..., tails == tail] = factor[..., None]
    return factors, findings


def calibrated(forecast: Tensor, factors: np.ndarray, median: int) -> Tensor:
    """`[O, H, N, Q]`, still in order. Steps past the calibrated ones take the last factor."""
    by_step = torch.from_numpy(factors.take(np.arange(forecast.shape[1]), axis=0, mode="clip"))
    centre = forecast[..., median, None]
    quantiles = list((centre + (forecast - centre) * by_step).unbind(-1))
    for level in range(median + 1, len(quantiles)):
        quantiles[level] = quantiles[level].maximum(quantiles[level - 1])
    for level in reversed(range(median)):
        quantiles[level] = quantiles[level].minimum(quantiles[level + 1])
    return torch.stack(quantiles, -1)


def _has_room(room: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """`[O, H, N, E]`. No factor can mend a forecast with next to no width, such as that of an item which has never
    sold. The factor that it asks for would blow up all the others.
    """
    scaled = room * weight
    return (room > PINNED * room.mean((1, 3), keepdims=True)) & (scaled > PINNED * scaled.mean((0, 3), keepdims=True))


def _factors(scores: np.ndarray, tail: float, holdout: Holdout) -> np.ndarray:
    """`[H, N]` from `[O, H, N, E]`: by groups of steps over all targets, and then by target over all steps."""
    scores, horizons = scores[:, holdout.gap :], holdout.horizons
    _, steps, targets, ends = scores.shape
    per_group = ISSUED_HORIZONS_PER_GROUP if holdout.issued else HORIZONS_PER_GROUP
    groups = int(np.clip(horizons // per_group, 1, steps))
    conformal = partial(_conformal, tail=tail, ends=ends, issued=holdout.issued)
    # Errors change fastest over the first steps, so those get the smallest groups.
    edges = np.unique((np.arange(groups + 1) + (steps - groups) * np.linspace(0, 1, groups + 1) ** 2).round())
    parts = np.split(scores, edges[1:-1].astype(int), axis=1)
    by_group = [conformal(part.reshape(1, -1), horizons)[0] for part in parts]
    by_step = np.interp(np.arange(-holdout.gap, steps), (edges[:-1] + edges[1:] - 1) / 2, by_group)[:, None]
    if targets == 1:
        return by_step
    rest = (scores / by_step[holdout.gap :, :, None]).swapaxes(0, 2).reshape(targets, -1)
    return by_step * conformal(rest, horizons / 4)


def _conformal(scores: np.ndarray, horizons: float, *, tail: float, ends: int, issued: bool) -> np.ndarray:
    """For each row, the score of finite-sample rank. It is drawn towards 1 where the errors are of few horizons,
    since the steps of one forecast err together; and more so if it narrows, which is the dearer mistake.
    With `issued` inputs a widening is believed in full, since the model's own interval leaves out their errors.
    """
    count = np.count_nonzero(~np.isnan(scores), axis=1)
    from_top = np.floor((count + ends) * tail + 1e-9).astype(int)
    ranked = np.sort(scores, axis=1)[np.arange(len(scores)), np.clip(count - from_top, 0, scores.shape[1] - 1)]
    factor = np.where(from_top > 0, ranked, 1).clip(NARROWEST, WIDEST_IF_ISSUED if issued else WIDEST)
    doubt = np.where(factor > 1, 0 if issued else DOUBT_OF_WIDENING, DOUBT_OF_NARROWING)
    return factor ** (horizons / (horizons + doubt))


def _too_few(errors: int, needed: int, tail: float) -> Finding:
    return Finding(
        "few errors",
        f"{errors} held-out errors are too few to calibrate the {100 * (1 - 2 * tail):.4g}% interval, which needs "
        f"{needed}, so it may not hold. Add history, hold out more with validation=, or ask for a narrower interval.",
    )
