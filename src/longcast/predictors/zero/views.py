"""Running the network on series in the user's units, at one or two resolutions.

Its tokens reach back 512 steps, which is less than two days of five-minute readings. So a series that is finer than
hourly is also forecast from its hourly means, and that view takes over as the steps go on.

Axes: R series, L steps of history, H steps ahead, Q the network's levels.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.layers.attention import Trace
from longcast.networks.zero.loss import standardised
from longcast.networks.zero.model import MEDIAN, ZeroNetwork
from longcast.networks.zero.summary import PATCH, SEASONS
from longcast.predictors.zero.config import seasons_read

HOURS, MOST_STEPS, VALUES_AT_ONCE = 24, 8192, 2**20
FURTHEST_ZERO = 15.0  # mean deviations below the least reading; tuned
COARSE_SHARE, COARSE_AFTER = 0.85, 2  # its share far ahead, and the coarse steps after which it has half that; tuned


class View(NamedTuple):
    """The series as means of `stride` steps."""

    stride: int
    seasons: tuple[int, ...]

    @property
    def steps(self) -> int:
        """Of the series as it is, that the view reads."""
        return math.ceil(min(seasons_read(self.seasons), MOST_STEPS) / PATCH) * PATCH * self.stride

    def of(self, series: Tensor) -> Tensor:
        """`[R, whole patches]`, ending where the series does."""
        series = series[:, -self.steps :]
        series = F.pad(series, (-series.shape[1] % (PATCH * self.stride), 0), value=torch.nan)
        return self.means(series)

    def means(self, series: Tensor) -> Tensor:
        if self.stride == 1:
            return series
        blocks = series.unflatten(1, (-1, self.stride))
        return blocks[..., -1].nan_to_num() + (blocks - blocks[..., -1:].nan_to_num()).nanmean(-1)


def views(seasons: tuple[int, ...]) -> list[View]:
    seasons = tuple(sorted({season for season in seasons if season > 1}))
    if seasons[-1:] == (364,) and seasons[0] <= 7:  # some days of the year keep their weekday, and some their date
        seasons += (365,)
    fine = View(1, seasons[-SEASONS:] if len(seasons) <= SEASONS else (seasons[0], *seasons[1 - SEASONS :]))
    stride = seasons[0] // HOURS if seasons and not seasons[0] % HOURS else 1
    return [fine] if stride == 1 else [fine, View(stride, tuple(round(season / stride) for season in fine.seasons))]


def forecast(network: ZeroNetwork, series: Tensor, seasons: tuple[int, ...], horizon: int) -> Tensor:
    """`[R, H, Q]`. A series that never moved is forecast to stay where it is, with no spread."""
    size = max(VALUES_AT_ONCE // (min(series.shape[1], MOST_STEPS) + 16 * horizon), 1)
    if len(series) > size:  # as one window of thousands of targets may be
        return torch.cat([forecast(network, part, seasons, horizon) for part in series.split(size)])
    fine, *others = views(seasons)
    quantiles = one_view(network, fine, series, horizon)
    lead = torch.arange(1, horizon + 1, device=series.device)
    for view in others:
        coarse = one_view(network, view, series, horizon // view.stride + 2)
        place = ((lead - (view.stride + 1) / 2) / view.stride).clamp(min=0)  # among the middles of the coarse steps
        coarse = torch.lerp(coarse[:, place.long()], coarse[:, place.long() + 1], (place % 1)[:, None].double())
        # A mean lacks the noise of single readings, which the first step's spread shows.
        coarse = widened(coarse, quantiles[:, :1] - quantiles[:, :1, MEDIAN, None])
        share = COARSE_SHARE * lead / (lead + COARSE_AFTER * view.stride)
        quantiles = quantiles + (coarse - quantiles) * share[:, None]
    return quantiles


def one_view(network: ZeroNetwork, view: View, series: Tensor, horizon: int, trace: Trace | None = None) -> Tensor:
    series = view.of(series)
    centre, unit = standardised(series)
    zero = (pedestal(series, unit) - centre) / unit
    leads = torch.arange(1, horizon + 1, device=series.device)[None]
    raw, summary = network(((series - centre) / unit).float(), zero.float(), view.seasons, leads, trace)
    moves = raw[:, 0] * (summary.scale * ~summary.is_flat)[:, -1, None, None]
    return centre[..., None] + unit[..., None] * (summary.centre[:, -1, None, None].double() + moves)


def pedestal(series: Tensor, unit: Tensor) -> Tensor:
    """`[R, 1]`: what to call zero. No generated series lay much further from it, as air pressure or a meter does."""
    least = series.nan_to_num(torch.inf).amin(1, keepdim=True)
    return (least - FURTHEST_ZERO * unit).clamp(min=0).where(least.isfinite(), 0)


def widened(quantiles: Tensor, gaps: Tensor) -> Tensor:
    """With an independent error added, whose quantiles lie `gaps` from its median."""
    median = quantiles[..., MEDIAN, None]
    side = (torch.arange(quantiles.shape[-1], device=quantiles.device) - MEDIAN).sign()
    return median + side * torch.hypot(quantiles - median, gaps)
