"""A head that is shared over the steps ahead, and builds each from the steps of history most like it.

The paper's linear head sees only the token, so it must squeeze a whole season through the model's width, and cannot
use known inputs. This one weighs the lag features f of `lags.py`, and a small network chooses the weights. For a token
with the state z, and the step h after its end:

    g      = SiLU(from_step [f, missing, calendar, lead] + from_token [z + context, volatility])
    e      = g + SiLU(mix g)
    output = quantiles e
    output[median] += LAG_GAIN * (weigh e) · f + DIRECT_GAIN * direct[h] · z

Axes: B windows, N targets, T tokens, S steps ahead, F features, D width, Q quantile levels.
Features come first and windows last, which keeps every copy and product contiguous.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.batch import Batch
from longcast.data.problem import Problem
from longcast.layers.dropout import Dropout, Noise
from longcast.layers.positions import CalendarChannels
from longcast.networks.timer_xl.lags import LagFeatures

# These were tuned, not derived. A gain sets how fast its part of the median is learnt.
LAG_GAIN = 0.1
DIRECT_GAIN = 0.3
LARGEST_FEATURE = 6  # as `from_step` reads it; what is weighed is not clipped
USUAL_VOLATILITY = 0.5  # stands in where the history is too short to have one
LEAST_VOLATILITY = 0.003  # keeps the logarithm finite on a flat series


class StepHead(nn.Module):
    """Timer-XL's default head. `n_known` and `n_observed` count the channels of those inputs."""

    def __init__(
        self, problem: Problem, horizon: int, width: int, dropout: float, noise: float, *, n_known: int, n_observed: int
    ) -> None:
        super().__init__()
        self.horizon = horizon
        self.median = problem.median
        self.lags = LagFeatures(problem, horizon)
        self.calendar = CalendarChannels(problem)
        self.n_lags, n_missing, n_volatilities = self.lags.counts(n_known, n_observed)
        n_lead = len(lead_features(torch.ones(1, device="cpu"), horizon))

        self.from_step = nn.Linear(self.n_lags + n_missing + self.calendar.size + n_lead, width, bias=False)
        self.from_token = nn.Linear(width + n_volatilities, width)
        self.mix = nn.Linear(width, width)
        self.weigh = nn.Linear(width, self.n_lags)
        self.quantiles = nn.Linear(width, problem.outputs)
        self.direct = nn.Embedding(horizon, width)  # the paper's linear head, for patterns that no season explains
        self.token_dropout = Dropout(1 - (1 - dropout) ** 2, whole_rows=True)  # the lags must work alone too
        self.blur = Noise(noise)  # of what chooses the weights, and not of the lags that they weigh
        with torch.no_grad():
            for parameter in (*self.weigh.parameters(), *self.quantiles.parameters(), self.direct.weight):
                parameter.zero_()
            self.from_step.weight[:, self.n_lags : self.n_lags + n_missing] = 0  # stays zero unless training has gaps

    def forward(self, states: Tensor, context: Tensor, batch: Batch, ends: Tensor, leads: Tensor) -> Tensor:
        """`[B, N, T, S, Q]`. Token t ends at step `ends[t]` and forecasts the steps `leads[t]` after it.

        `batch` holds its inputs as channels. `context` says which series and target the tokens belong to.
        """
        with torch.autocast(leads.device.type, enabled=False):
            features, volatility = self._features(batch, ends[:, None], leads)
        grid = features.shape[1:]  # [T, S, N, B], which the layers see as one row of columns
        blurred = self.blur(features.clamp(-LARGEST_FEATURE, LARGEST_FEATURE)).flatten(1)
        z = self.token_dropout(states)

        by_token = self.from_token(torch.cat([z + context, volatility], -1)).permute(3, 2, 1, 0).contiguous()
        g = F.silu(((self.from_step.weight @ blurred).view(-1, *grid) + by_token[:, :, None]).flatten(1))
        e = g + F.silu(_on_columns(self.mix, g))

        from_lags = (_on_columns(self.weigh, e) * features[: self.n_lags].flatten(1)).sum(0).view(grid)
        from_state = torch.einsum("bntd,tsd->tsnb", z, self.direct(leads - 1))
        output = _on_columns(self.quantiles, e).float().view(-1, *grid)
        output[self.median] += LAG_GAIN * from_lags + DIRECT_GAIN * from_state
        return output.permute(4, 3, 1, 2, 0)

    def _features(self, batch: Batch, ends: Tensor, leads: Tensor) -> tuple[Tensor, Tensor]:
        """`[F, T, S, N, B]` of each step, with the lags first and 0 for NaN; and each token's `[B, N, T, F]`."""
        lags, missing, volatility = self.lags(batch, ends, leads)
        calendar = self.calendar(batch.calendar[:, ends + leads].permute(3, 1, 2, 0))[..., None, :]
        lead = lead_features(leads, self.horizon)[..., None, None]
        grid = (*leads.shape, *volatility.shape[3:])
        features = torch.cat([piece.nan_to_num().expand(-1, *grid) for piece in (*lags, missing, calendar, lead)])

        logarithm = volatility.nan_to_num_(USUAL_VOLATILITY).add_(LEAST_VOLATILITY).log_() / 2 + 0.5  # near 0 as a rule
        return features, logarithm[:, :, 0].permute(3, 2, 1, 0)


def lead_features(leads: Tensor, horizon: int) -> Tensor:
    """`[F, ...]`: how far ahead a step is, at several scales."""
    share = leads / horizon
    slow = [share, (math.pi * share).cos(), leads.log() / 3]
    fading = [1 / leads, (-leads / 4).exp(), (-leads / 16).exp()]
    return torch.stack(slow + fading)


def _on_columns(layer: nn.Linear, x: Tensor) -> Tensor:
    """A linear layer applied to each column."""
    return torch.addmm(layer.bias[:, None], layer.weight, x)
