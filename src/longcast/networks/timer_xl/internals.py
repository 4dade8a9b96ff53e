"""What Timer-XL's blocks attend to, for an explanation. The fast kernels keep no weights, so this is a second pass."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from longcast.layers.block import Block
from longcast.networks.base import Internals
from longcast.networks.timer_xl.attention import TimeAttention, TokenMask

MOST_SHOWN_QUERIES = 64


def read_internals(
    blocks: Sequence[Block], x: Tensor, mask: TokenMask, patch: int, by_target: Callable[[Tensor], Tensor]
) -> Internals:
    """Attention over time: summed over the variables that are read, and averaged over the targets that read."""
    n_tokens = x.shape[2]
    queries = list(range(n_tokens - 1, -1, -math.ceil(n_tokens / MOST_SHOWN_QUERIES)))[::-1]
    weights, gates, rates, biases = [], [], [], []
    for block in blocks:
        attention = block.attention
        assert isinstance(attention, TimeAttention)
        read = block.attention_input(x)
        weights.append(by_target(attention.weights(read, mask, queries)).mean(1))
        if (gate := attention.gates(read)) is not None:
            gates.append(by_target(gate).mean(1))
        if (rate := attention.distance.rates) is not None:
            rates.append(rate / patch)
        if not attention.distance.is_zero:
            biases.append(attention.distance(n_tokens, x.device).flip(-1))
        x = block(x, mask)
    ends = torch.arange(patch * (1 - n_tokens), 1, patch)
    return Internals(
        torch.stack(weights, 1),
        queries=ends[queries],
        keys=ends,
        rates=torch.stack(rates) if rates else None,
        bias=torch.stack(biases) if biases else None,
        head_gates=torch.stack(gates, 1) if gates else None,
    )
