"""Training on the processes that `torchrun` or Ray Train has started."""

import os
from collections.abc import Callable
from typing import TypeVar

import torch
import torch.distributed as dist

from longcast.errors import LongcastError
from longcast.training.team import TEAM, Team
from longcast.training.window_step import WindowStepper

Result = TypeVar("Result")


def on_workers(work: Callable[[], Result]) -> Result | None:
    """Call this in every process. The first runs `work`, and the others share in its training and then return None.

    In a process that was started alone, it simply runs `work`.
    """
    ours = not dist.is_initialized()
    if ours and "MASTER_ADDR" not in os.environ:
        return work()
    if ours:
        dist.init_process_group("gloo")
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    team = Team()
    try:
        return WindowStepper.assist(team) if team.rank else _lead(team, work)
    finally:
        if ours:
            dist.destroy_process_group()


def _lead(team: Team, work: Callable[[], Result]) -> Result:
    """After any failure but these, the others may be in mid-step. They learn of it when this process ends."""
    token = TEAM.set(team)
    try:
        result = work()
    except (LongcastError, SystemExit):
        team.broadcast(None)
        raise
    finally:
        TEAM.reset(token)
    team.broadcast(None)
    return result
