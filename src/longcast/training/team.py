"""The processes that train one network together.

The first one leads: it alone reads tables, validates, decides and writes. The others take the steps that it calls, each
on its share of the windows. So they cannot disagree about when to stop, whether the leader is running `auto`, a
backtest or a search.
"""

import os
from contextvars import ContextVar
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from longcast.data.panel import Panel
from longcast.disk import scratch
from longcast.errors import LongcastError

PATIENCE = timedelta(days=7)  # the leader may read or forecast for long; if it dies, the connection says so at once
SHARED_FIELDS = ("targets", "known", "observed", "static", "calendar", "weights")


class Team:
    """All the processes in torch's default group."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.orders: Any = dist.new_group(backend="gloo", timeout=PATIENCE)
        self._nccl: Any = None

    def check(self, device: torch.device) -> None:
        here, devices = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
        if device.type == "cuda" and (here > devices or device.index not in (None, torch.cuda.current_device())):
            raise LongcastError(
                f"Each of this machine's {here} workers takes a GPU of its own, and it has {devices}. "
                "Start no more workers than that and leave out device=, or give device='cpu'."
            )

    def group(self, device: torch.device) -> Any:
        """For the gradients."""
        if device.type == "cuda":
            self._nccl = self._nccl or dist.new_group(backend="nccl")
            return self._nccl
        return self.orders

    def broadcast(self, message: Any = None) -> Any:
        """The leader's message, for everyone."""
        dist.broadcast_object_list(box := [message], group=self.orders, group_src=0)
        return box[0]

    def next_step(self, step: int = 0, done: float = 0) -> tuple[int, float]:
        """The leader's next step, and how far into the fit that is. Step 0 ends the fit."""
        dist.broadcast(call := torch.tensor([step, done], dtype=torch.float64), group=self.orders, group_src=0)
        return int(call[0]), float(call[1])

    def shared(self, panel: Panel | None = None) -> Panel:
        """The leader's panel. It travels in blocks, so it need not fit in memory."""
        arrays = {name: x for name in SHARED_FIELDS if (x := getattr(panel, name, None)) is not None}
        hollow = panel and replace(panel, **{name: x[:0] for name, x in arrays.items()})
        hollow, lengths = self.broadcast((hollow, {name: len(x) for name, x in arrays.items()}))
        for name, length in lengths.items():
            like = getattr(hollow, name)
            array = arrays[name] if panel else scratch.empty((length, *like.shape[1:]), like.dtype)
            arrays[name] = np.ascontiguousarray(array)
            for block in scratch.blocks(array.size):
                dist.broadcast(torch.from_numpy(arrays[name].reshape(-1)[block]), group=self.orders, group_src=0)
        return replace(hollow, **arrays)


TEAM: ContextVar[Team | None] = ContextVar("team", default=None)  # the one that this thread leads
