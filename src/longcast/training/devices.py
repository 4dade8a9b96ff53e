"""Choosing the device and the precision."""

import torch

from longcast.errors import LongcastError
from longcast.layers.recurrent import cpu_has_bf16

# On a processor, casting costs more than bf16 saves until the matrices are large.
CPU_BF16_PARAMETERS = 1_000_000


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name == "cpu" or (kind == "cuda" and (index or "0") in map(str, range(torch.cuda.device_count()))):
        return torch.device(name)
    raise LongcastError(
        f"device={name!r} is not available: this machine has {torch.cuda.device_count()} CUDA devices. "
        "Use 'auto', 'cpu', or 'cuda' where there is one."
    )


def use_bf16(precision: str, device: torch.device, parameters: int) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return parameters >= CPU_BF16_PARAMETERS and cpu_has_bf16()
