"""A head that is shared over the steps ahead, and builds each from the steps of history most like it.

A linear head sees only the token, so it must squeeze a whole season through the model's width, and cannot use known
inputs. This one looks up terms for each step (the latest readings, the same point of earlier seasons, how the known
inputs differ from then) and lets a small network, which also reads the token, choose their weights.

Axes: B windows, N targets, T tokens, S steps ahead, F features, D width, Q quantile levels.
Features come first and windows last, which keeps every copy and product contiguous.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from longcast.data.problem import Problem
from longcast.data.scaling import Batch
from longcast.layers.dropout import Dropout, Noise
from longcast.layers.positions import CalendarChannels
from longcast.networks.timer_xl.lags import Terms

LEAD_FEATURES = 6


class StepHead(nn.Module):
    def __init__(
        self, problem: Problem, horizon: int, width: int, dropout: float, noise: float, *, known: int, observed: int
    ) -> None:
        """`known` and `observed` count the channels of those inputs."""
        super().__init__()
        self.terms = terms = Terms(problem, horizon)
        self.horizon, self.median = horizon, problem.median
        self.calendar = CalendarChannels(problem)
        self.count = terms.target_terms + known * terms.known_terms + observed * terms.observed_terms
        gaps = 1 + len(terms.seasons)
        self.from_step = nn.Linear(self.count + gaps + self.calendar.size + LEAD_FEATURES, width, bias=False)
        self.from_token = nn.Linear(width + terms.noise_terms, width)
        self.mix = nn.Linear(width, width)
        self.weigh = nn.Linear(width, self.count)
        self.quantiles = nn.Linear(width, len(problem.levels))
        self.direct = nn.Embedding(horizon, width)  # Timer-XL's linear head, for patterns that no season explains
        self.token_dropout = Dropout(1 - (1 - dropout) ** 2, whole_rows=True)  # the terms must work alone too
        self.blur = Noise(noise)  # of what chooses the weights, and not of the terms that they weigh
        with torch.no_grad():
            for parameter in (*self.weigh.parameters(), *self.quantiles.parameters(), self.direct.weight):
                parameter.zero_()
            self.from_step.weight[:, self.count : self.count + gaps] = 0  # idle unless training has gaps

    def forward(self, tokens: Tensor, context: Tensor, batch: Batch, ends: Tensor, leads: Tensor) -> Tensor:
        """`[B, N, T, S, Q]`. Token t ends at step `ends[t]` and forecasts the steps `leads[t]` after it.

        `batch` holds its inputs as channels. `context` says which series and target the tokens belong to.
        """
        with torch.autocast(leads.device.type, enabled=False):
            features, noise = self._features(batch, ends[:, None], leads)
        shape, blurred = features.shape[1:], self.blur(features.clamp(-6, 6)).flatten(1)
        tokens = self.token_dropout(tokens)
        state = self.from_token(torch.cat([tokens + context, noise], -1)).permute(3, 2, 1, 0).contiguous()
        hidden = (self.from_step.weight @ blurred).view(-1, *shape) + state[:, :, None]
        hidden = F.silu(hidden.flatten(1))
        hidden = hidden + F.silu(_columns(self.mix, hidden))

        centre = 0.1 * (_columns(self.weigh, hidden) * features[: self.count].flatten(1)).sum(0).view(shape)
        centre = centre + 0.3 * torch.einsum("bntd,tsd->tsnb", tokens, self.direct(leads - 1))
        raw = _columns(self.quantiles, hidden).float().view(-1, *shape)
        raw[self.median] += centre
        return raw.permute(4, 3, 1, 2, 0)

    def _features(self, batch: Batch, ends: Tensor, leads: Tensor) -> tuple[Tensor, Tensor]:
        """`[F, T, S, N, B]` with the terms first, in each token's units; and `[B, N, T, F]` on the noise."""
        pieces, noise = self.terms.of_batch(batch, ends, leads)
        pieces.append(self.calendar(batch.calendar[:, ends + leads].permute(3, 1, 2, 0))[..., None, :])
        share = leads / self.horizon
        lead = [share, (math.pi * share).cos(), leads.log() / 3, 1 / leads, (-leads / 4).exp(), (-leads / 16).exp()]
        pieces.append(torch.stack(lead)[..., None, None])
        features = torch.cat([piece.nan_to_num().expand(-1, *leads.shape, *noise.shape[3:]) for piece in pieces])

        noise = noise.nan_to_num_(0.5).add_(0.003).log_() / 2 + 0.5
        return features, noise[:, :, 0].permute(3, 2, 1, 0)


def _columns(layer: nn.Linear, x: Tensor) -> Tensor:
    """A linear layer applied to each column."""
    return torch.addmm(layer.bias[:, None], layer.weight, x)
