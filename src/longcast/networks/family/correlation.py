"""What Autoformer has in place of attention."""

import math

import torch
from torch import Tensor

from longcast.layers.kinds.base import Kind

FACTOR = 3


class AutoCorrelation(Kind):
    """Wu et al., 2021: the values, rolled by the lags at which the queries are most like the keys.

    Each window chooses its own lags, in training too. Keys are cut to the newest, or padded, to match the queries.
    """

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        tokens, keep = q.shape[2], 1 - padding
        k, v = ((x * keep)[:, :, -tokens:] for x in (k, v))
        asks, offers, values = (torch.fft.rfft(x.mT.float(), tokens) for x in (q, k, v))
        likeness = torch.fft.irfft(torch.view_as_complex(torch.view_as_real(asks * offers.conj()).mean((1, 2))), tokens)
        best, lags = likeness.topk(min(max(int(FACTOR * math.log(tokens)), 1), tokens))
        weights = torch.zeros_like(likeness).scatter(1, lags, best.softmax(-1))
        return torch.fft.irfft(values * torch.fft.rfft(weights[:, None, None]).conj(), tokens).mT
