"""What the inputs add to a series, estimated afresh from each window's own history.

The network then forecasts the series without those effects, and they are added back.

Axes: R series, L steps of history, H steps ahead, W both together, C inputs, F columns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.data.problem import Problem
from longcast.networks.zero.loss import standardised
from longcast.networks.zero.profiles import by_season
from longcast.predictors.zero.design import Groups
from longcast.predictors.zero.regression import regress

# All tuned, on the history before the benchmarks' first cutoffs.
HALF_LIFE = 4096  # steps
SPAN, LEAST_SPAN = 3, 30  # the local level is a mean over so many horizons or seasons, and at least so many steps
REPEATS = 6  # a longer season is taken out in place of the shortest if the history holds so many
EVEN_ODDS = 25.0  # the evidence at which the effects count for half
VARIATION = 0.15  # of a rare event's effect, from one time to the next
WILDEST = 30.0  # mean deviations, past which a reading is wild


class Effects(NamedTuple):
    total: Tensor  # [R, W] in the series' units
    doubt: Tensor  # [R, H] its standard error
    trust: Tensor  # [R, H] from 0 to 1: the weight of the forecast with effects, against the one without


def effects(series: Tensor, groups: Sequence[Groups], given: Tensor, problem: Problem) -> Effects:
    """`given` is `[R, C, H]`: whether each input's value is known at each step ahead."""
    length = series.shape[1]
    centre, unit = standardised(series)
    y = ((series - centre) / unit).float()[:, None]
    x = torch.cat([kind.columns.flatten(1, 2) for kind in groups], 1)
    sizes = [kind.columns.shape[2] for kind in groups for _ in kind.owners]
    group = [number for number, size in enumerate(sizes) for _ in range(size)]  # of each column
    seen = _believable(y, x[..., :length])

    steps = min(problem.longest, problem.lookback)
    frequent = [season for season in problem.seasons if REPEATS * season <= steps]
    season = max(frequent, default=min((s for s in problem.seasons if 1.5 * s < steps), default=1))
    span = max(SPAN * problem.horizon, SPAN * min(frequent, default=1), LEAST_SPAN)
    both = _anomalies(torch.cat([y.nan_to_num(), x[..., :length]], 1), seen, season, span)
    recency = 0.5 ** (torch.arange(length - 1, -1, -1, device=x.device) / HALF_LIFE)
    fit = regress(both[:, 1:], both[:, :1], seen * recency, torch.eye(len(sizes)).to(series)[group])

    x = x - _mean(x[..., :length], seen)
    change = x[..., length:] - _mean(x[..., :length][..., -span:], seen[..., -span:])
    rare = x.new_tensor([kind.rare for kind in groups for _ in kind.owners])
    varying = VARIATION * (fit.coefficients.mT * rare[group]) @ change
    doubt = ((fit.covariance @ change * change).sum(1).clamp(min=0) + varying[:, 0].square()).sqrt()

    # Where an input is missing ahead, the forecast without effects takes its share of the weight.
    owners = [owner + 1 for kind in groups for owner in kind.owners]
    known = F.pad(given.float(), (0, 0, 1, 0), value=1)[:, owners][:, group]  # a column of no input is always known
    parts = fit.evidence.clamp(min=0)[:, None]
    evidence = fit.evidence.sum(1, keepdim=True).clamp(min=0)
    trust = evidence / (evidence + EVEN_ODDS) * (parts @ known)[:, 0] / (parts.sum(-1) + 1e-9)
    return Effects((fit.coefficients.mT @ x)[:, 0] * unit, doubt * unit, trust)


def _believable(y: Tensor, x: Tensor) -> Tensor:
    """`[R, 1, L]`: 1 at each reading, unless it is wild and no column that is on there has such readings as a rule."""
    seen, on = (~y.isnan()).float(), (x > 0).float()
    wild = (y.abs() > WILDEST).float()
    times = on @ wild.mT
    explains = ((times >= 2) & (2 * times >= on @ seen.mT)).float()
    return seen - wild * (explains.mT @ on == 0)


def _mean(x: Tensor, seen: Tensor) -> Tensor:
    return (x * seen).sum(-1, keepdim=True) / seen.sum(-1, keepdim=True).clamp(min=1)


def _anomalies(x: Tensor, seen: Tensor, season: int, span: int) -> Tensor:
    """`[R, F, L]` without what the network foresees by itself: the season, and the level around each step."""
    length = x.shape[-1]

    def by_phase(v: Tensor) -> Tensor:
        rows = by_season(v, season)
        return rows.sum(-2, keepdim=True).expand_as(rows).flatten(-2)[..., :length]

    def around(v: Tensor) -> Tensor:
        totals = F.pad(v, (span // 2 + 1, span // 2)).cumsum(-1)
        return totals[..., -length:] - totals[..., :length]

    x = x * seen
    for summed in (by_phase, around):
        x = (x - summed(x) / summed(seen).clamp(min=1)) * seen
    return x
