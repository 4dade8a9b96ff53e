"""How many workers there are, and what each one gets."""

import math
from dataclasses import dataclass
from typing import Self

import ray

from longcast.errors import LongcastError


@dataclass(frozen=True)
class Resources:
    workers: int
    cores: int  # of each
    gpus: int  # of the cluster

    @classmethod
    def of_cluster(cls, workers: int | None) -> Self:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        cores, gpus = [int(node["CPU"]) for node in nodes], sum(int(node.get("GPU", 0)) for node in nodes)
        workers = workers or gpus or max(len(nodes), min(sum(cores), 2), 1)
        if workers > sum(cores):
            raise LongcastError(f"The cluster has {sum(cores)} cores, too few for {workers} workers. Ask for fewer.")
        return cls(workers, max(min(cores) // math.ceil(workers / len(nodes)), 1), gpus)

    def on_gpus(self, device: str) -> bool:
        wanted = device != "cpu" and (self.gpus > 0 or device != "auto")
        if wanted and (self.workers > self.gpus or device not in ("auto", "cuda")):
            raise LongcastError(
                f"The cluster has {self.gpus} GPUs for {self.workers} workers with device={device!r}. Each worker "
                "takes one, which Ray picks: ask for fewer and leave out device=, or give device='cpu'."
            )
        return wanted
