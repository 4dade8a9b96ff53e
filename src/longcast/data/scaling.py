"""Reversible instance normalisation (Kim et al., ICLR 2022), with running statistics for causal training.

Axes: B windows, N targets, L steps of history, H steps ahead, T blocks of history.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from longcast.data.batch import Batch
from longcast.data.flags import flag_ages
from longcast.data.panel import COMMONEST
from longcast.data.problem import Problem
from longcast.data.windows import Window, WindowSpec

FLAT = 1e-13  # a deviation below this share of the level is rounding, not movement
TINY = 1e-150
DOUBT_READINGS, SURE_READINGS = 3.0, 150  # doubt that a series is constant falls by e with so many, and stops falling


@dataclass(frozen=True)
class Scale:
    """What undoes the normalisation: `[B, N, T]`, from the start of the window to the end of each block."""

    centre: Tensor  # the mean, or the last reading
    deviation: Tensor
    count: Tensor
    flat: Tensor

    def restore(self, quantiles: Tensor, median: int) -> Tensor:
        """`[B, H, N, Q]` in the user's units. A history that never moved is forecast to stay where it is."""
        centre, deviation, flat = (x[:, None, :, -1:] for x in (self.centre, self.deviation, self.flat))
        return centre + deviation * (quantiles - quantiles[..., median, None] * flat)


def measure(window: Window, problem: Problem, block: int) -> Scale:
    past = window.past
    seen = ~past.isnan()
    # Sums are taken about the first reading, so that a large level does not swallow a small movement.
    anchor = past.gather(-1, seen.view(torch.uint8).argmax(-1, keepdim=True)).nan_to_num()
    centred = (past - anchor).nan_to_num_()

    def so_far(x: Tensor) -> Tensor:
        sums = x.unflatten(-1, (-1, block)).sum(-1)
        return sums.cumsum(-1) if sums.shape[-1] > 1 else sums

    readings = (count := so_far(seen)).clamp(min=1)
    shift = so_far(centred) / readings
    variance = so_far(centred.square_()) / readings - shift.square()
    mean, deviation = anchor + shift, variance.clamp(min=0).sqrt()

    # The floor is relative, so units do not matter. A few equal readings borrow the variation that training
    # found typical; the more of them there are, the surer it is that the series is constant.
    flat = deviation <= FLAT * mean.abs() + TINY
    usual, relative = past.new_tensor([problem.deviation, problem.variation])[:, window.target, None]
    doubt = torch.exp((1 - count.clamp(1, SURE_READINGS)) / DOUBT_READINGS)
    prior = torch.where(mean == 0, usual, relative * mean.abs()) * doubt
    if problem.one_scale:
        deviation = usual.clamp(deviation / 2, deviation * 2)
    if problem.centre == "last":
        latest = (torch.arange(past.shape[-1], device=past.device) * seen).unflatten(-1, (-1, block)).amax(-1)
        mean = torch.where(count > 0, past.gather(-1, latest.cummax(-1).values), mean)
    return Scale(mean, torch.where(flat, prior + TINY, deviation), count, flat)


def normalise(window: Window, problem: Problem, spec: WindowSpec) -> tuple[Batch, Scale]:
    scale = measure(window, problem, spec.block)
    centre, deviation = scale.centre[..., -1:], scale.deviation[..., -1:]
    known, calendar = (x[:, : window.past.shape[-1] + spec.horizon] for x in (window.known, window.calendar))
    if problem.flags:
        # A number's higher value has a positive score; a category's rarer value has the higher code.
        threshold = known.new_tensor([COMMONEST + 0.5 if problem.known[column] else 0 for column in problem.flags])
        flags = known[..., list(problem.flags)]
        calendar = torch.cat([calendar, flag_ages(flags > threshold, flags < threshold)], -1)
    # The padding takes the statistics of the first block with a reading, so that nothing seems to change there.
    level, spread = torch.zeros_like(centre, dtype=torch.float32), torch.ones_like(centre, dtype=torch.float32)
    if (count := scale.count.shape[-1]) > 1:
        blocks = torch.arange(count, device=centre.device).maximum((scale.count[..., :-1] == 0).sum(-1, keepdim=True))
        level = ((scale.centre.gather(-1, blocks) - centre) / deviation).float()
        spread = (scale.deviation.gather(-1, blocks) / deviation).float().clamp_(1e-5, 1e5)
    batch = Batch(
        past=((window.past - centre) / deviation).float(),
        level=level,
        spread=spread,
        target=window.target,
        known=known,
        observed=window.observed,
        static=window.static,
        calendar=calendar,
    )
    return batch, scale
