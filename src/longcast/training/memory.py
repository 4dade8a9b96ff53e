"""How many windows one pass can take, found by watching what a single window keeps for its gradients."""

import math
from collections.abc import Callable
from pathlib import Path

import psutil
import torch
from torch import Tensor

from longcast.errors import LongcastError

GB = 2**30
PEAK_OVER_KEPT = 2  # the backward pass, and what lives only for a moment
CPU_PASS = 2 * GB  # a larger pass is no quicker on a processor, and so most machines split a step alike
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_for_training(device: torch.device) -> float:
    """Half of what the device has, in bytes. The data, and other programs, need some too."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory / 2
    limits = [path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if path.is_file()]
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdecimal, limits))]) / 2


def windows_a_pass(one_window: Callable[[], object], weights: list[Tensor], gigabytes: float | None) -> int:
    """Refuses as soon as the one window has passed the limit, before it has taken the machine's memory."""
    device = weights[0].device
    limit = gigabytes * GB if gigabytes else memory_for_training(device)
    seen, kept = {weight.untyped_storage().data_ptr() for weight in weights}, []
    room, needed = limit - 6 * sum(weight.nbytes for weight in weights), 0  # with gradients, moments and copies

    def keep(tensor: Tensor) -> None:
        nonlocal needed
        if (storage := tensor.untyped_storage()).data_ptr() not in seen:
            seen.add(storage.data_ptr())
            kept.append(storage)  # so that its address is not used again
            needed += PEAK_OVER_KEPT * storage.nbytes()
        if needed > room:
            raise LongcastError(
                f"Training on even one window needs more than the {limit / GB:.3g} GB that it may use. Lower lookback, "
                "width or layers, raise patch, set variables='grouped' for many targets, or raise memory=."
            )

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
        one_window()
    wanted = min(room, CPU_PASS if device.type == "cpu" and not gigabytes else math.inf)
    return max(int(wanted // max(needed, 1)), 1)
