"""One fit on a group of Ray Train's workers, which Ray starts again if it loses one."""

import os
import socket
import sys
import tempfile
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import psutil
import ray
import torch
import torch.distributed as dist
from ray import train
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from longcast.cluster.relay import Relayed, values
from longcast.cluster.resources import Resources
from longcast.cluster.workers import on_workers
from longcast.errors import LongcastError
from longcast.training.checkpoint import AFTER_SAVING

MOST_FAILURES = 3


def trained(work: Callable[[Path], Any], resources: Resources, device: str) -> Any:
    """What `work` returns on the leading worker. It is given a path for checkpoints, which outlive that worker."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    keeper: Any = ray.remote(_Keeper).options(num_cpus=0, scheduling_strategy=here).remote()
    each = {"CPU": resources.cores}
    scaling = train.ScalingConfig(
        num_workers=resources.workers, use_gpu=resources.on_gpus(device), resources_per_worker=each
    )
    with tempfile.TemporaryDirectory() as folder:
        trainer = TorchTrainer(
            _run,
            train_loop_config={"work": [ray.put(work)], "keeper": keeper, "cores": resources.cores},
            torch_config=_OwnGroup(),
            scaling_config=scaling,
            run_config=train.RunConfig(storage_path=folder, failure_config=train.FailureConfig(MOST_FAILURES)),
        )
        try:
            trainer.fit()
        except train.TrainingFailedError as error:
            raise LongcastError(f"The fit failed {MOST_FAILURES + 1} times on Ray. The last: {error}") from error
    return values([deepcopy(ray.get(keeper.kept.remote())["result"])])[0]  # Ray's own arrays are read-only


class _Keeper:
    """It lives beside the caller, so the nodes need no shared folder for what must survive them."""

    def __init__(self) -> None:
        self.things: dict[str, Any] = {}

    def keep(self, name: str, thing: Any) -> None:
        self.things[name] = thing

    def kept(self) -> dict[str, Any]:
        return self.things


class _NoGroup(Backend):  # type: ignore[misc]
    share_cuda_visible_devices = True


class _OwnGroup(TorchConfig):  # type: ignore[misc]
    """Ray's process group would listen on every interface, even for an instance that is bound to loopback."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _NoGroup


def _run(given: dict[str, Any]) -> None:
    keeper = given["keeper"]

    def lead() -> None:
        with tempfile.TemporaryDirectory() as folder:

            def keep(path: Path) -> None:
                if path.parent == Path(folder):
                    ray.get(keeper.keep.remote(path.name, path.read_bytes()))

            for name, content in ray.get(keeper.kept.remote()).items():
                if name != "result":
                    Path(folder, name).write_bytes(content)
            AFTER_SAVING.set(keep)
            work: Any = ray.get(given["work"][0])
            ray.get(keeper.keep.remote("result", Relayed.of(lambda: work(Path(folder, "checkpoint")))))

    torch.set_num_threads(given["cores"])
    _join()
    on_workers(lead)
    dist.destroy_process_group()


def _join() -> None:
    """Form the process group, on the address that Ray itself uses."""
    context, address = train.get_context(), ray.util.get_node_ip_address()
    rank, size = context.get_world_rank(), context.get_world_size()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    door = None if rank else socket.create_server((address, 0), family=socket.getaddrinfo(address, 0)[0][0])
    host, port = broadcast_from_rank_zero(door and door.getsockname()[:2])
    listener, has_libuv = door.detach() if door else None, sys.platform != "win32"  # torch for Windows lacks it
    store = TCPStore(host, port, size, is_master=not rank, master_listen_fd=listener, use_libuv=has_libuv)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
