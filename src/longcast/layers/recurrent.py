"""An LSTM that runs under mixed precision on any processor."""

from typing import Any

import torch
from torch import Tensor, nn


def cpu_has_bf16() -> bool:
    """An older torch cannot say, and then full precision is the safe choice."""
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16"))


class MixedLSTM(nn.LSTM):
    """torch hands a bfloat16 LSTM to oneDNN even where that has none. There it runs in full precision."""

    def forward(self, input: Any, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        if not (input.is_cpu and torch.is_autocast_enabled("cpu")) or cpu_has_bf16():
            return super().forward(input, hx)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float(), hx and (hx[0].float(), hx[1].float()))
