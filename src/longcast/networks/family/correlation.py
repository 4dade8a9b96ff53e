"""What Autoformer has in place of attention."""

import math

import torch
from torch import Tensor

from longcast.layers.kinds.base import AttentionKind

FACTOR = 3  # the paper's c: c ln T lags are kept


class AutoCorrelation(AttentionKind):
    """Wu et al., 2021: the values, rolled by the lags at which the queries are most like the keys.

    Each window chooses its own lags, in training too. Keys are cut to the newest, or padded, to match the queries.
    """

    def forward(self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor) -> Tensor:
        tokens = q.shape[2]
        keep = 1 - padding
        k, v = ((x * keep)[:, :, -tokens:] for x in (k, v))
        q_spectrum, k_spectrum, v_spectrum = (torch.fft.rfft(x.mT.float(), tokens) for x in (q, k, v))
        cross_spectrum = torch.view_as_real(q_spectrum * k_spectrum.conj()).mean((1, 2))  # over heads and channels
        correlation = torch.fft.irfft(torch.view_as_complex(cross_spectrum), tokens)
        best, lags = correlation.topk(min(max(int(FACTOR * math.log(tokens)), 1), tokens))
        weights = torch.zeros_like(correlation).scatter(1, lags, best.softmax(-1))
        return torch.fft.irfft(v_spectrum * torch.fft.rfft(weights[:, None, None]).conj(), tokens).mT
