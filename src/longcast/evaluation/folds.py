"""The cutoffs of a backtest, and which fit may forecast from each."""

import logging
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from longcast.data.panel import Origins, spread_out
from longcast.data.problem import Horizon
from longcast.data.source import Source
from longcast.errors import LongcastError, LongcastWarning
from longcast.fitted import Fitted
from longcast.settings import Settings

log = logging.getLogger("longcast")


class Plan(Settings):
    horizon: Horizon
    windows: PositiveInt = 1
    stride: PositiveInt | None = None
    refit: bool = False
    in_sample: bool = False


class Fold(NamedTuple):
    fitted: Fitted
    origins: Origins


def folds(source: Source, plan: Plan, fitted: Fitted | None, fit: Callable[[np.ndarray], Fitted]) -> Iterator[Fold]:
    """Oldest first. `fit` makes a model from so many steps of each series; `fitted` serves instead where it may."""
    if plan.refit and plan.in_sample:
        raise LongcastError("refit and in_sample contradict each other. Leave one of them out.")
    starts, ends = (span.max(axis=0) for span in source.target_spans())
    stride = plan.stride or plan.horizon
    counts = np.clip((ends - 1 - plan.horizon - starts) // stride + 1, 0, plan.windows)
    _check_lengths(source, plan, stride, counts, ends - starts)
    series, place = spread_out(counts)
    later = counts[series] - 1 - place  # how many windows follow each
    origins = Origins(series, ends[series] - 1 - plan.horizon - later * stride)

    if plan.refit:
        for back in reversed(range(plan.windows)):
            log.info("Fitting on the data before cutoff %d of %d.", plan.windows - back, plan.windows)
            yield Fold(fit(ends - plan.horizon - back * stride), origins.take(later == back))
    elif fitted is None or (not plan.in_sample and fitted.has_read(source.rows.timeline, origins).any()):
        log.info("Fitting on the data before the first cutoff, so that the scores are honest.")
        yield Fold(fit(ends - plan.horizon - (plan.windows - 1) * stride), origins)
    else:
        yield Fold(fitted, origins)


def _check_lengths(source: Source, plan: Plan, stride: int, counts: np.ndarray, lengths: np.ndarray) -> None:
    if counts.max() < plan.windows:
        needed = plan.horizon + (plan.windows - 1) * stride + 1
        raise LongcastError(
            f"{plan.windows:,} windows of {plan.horizon} steps, {stride} apart, need {needed:,} steps, and the "
            f"longest series has {max(lengths.max(), 0):,}. Ask for fewer windows or a shorter stride."
        )
    if (short := counts == 0).any():
        warnings.warn(
            f"{short.sum():,} series, such as {source.rows.timeline.name(int(short.argmax()))}, have no more than "
            f"{plan.horizon} steps and so are not in the backtest.",
            LongcastWarning,
            stacklevel=4,
        )
