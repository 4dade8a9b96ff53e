"""Choosing the device and the precision."""

import logging
from functools import cache

import torch

from longcast.errors import LongcastError
from longcast.layers.recurrent import cpu_has_bf16

log = logging.getLogger("longcast")
# On a processor, casting costs more than bf16 saves until the matrices are large.
CPU_BF16_PARAMETERS = 1_000_000


def pick_device(name: str, *, needs_float64: bool = True) -> torch.device:
    """Windows are cut and scaled in float64 beside the network. Apple's GPU has no such numbers."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "mps" and torch.backends.mps.is_available():
        return _instead_of_mps() if needs_float64 else torch.device("mps")
    kind, _, index = name.partition(":")
    if name == "cpu" or (kind == "cuda" and (index or "0") in map(str, range(torch.cuda.device_count()))):
        return torch.device(name)
    apple = "an" if torch.backends.mps.is_available() else "no"
    raise LongcastError(
        f"device={name!r} is not available: this machine has {torch.cuda.device_count()} CUDA devices, and {apple} "
        "Apple GPU that torch can use. Use 'auto', 'cpu', or 'cuda' or 'mps' where there is one."
    )


def use_bf16(precision: str, device: torch.device, parameters: int) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and parameters >= CPU_BF16_PARAMETERS and cpu_has_bf16()


@cache  # so that it is said once
def _instead_of_mps() -> torch.device:
    log.info("Apple's GPU runs only Chronos models. Any others run on the processor.")
    return torch.device("cpu")
