"""The file that holds pretrained weights."""

from pathlib import Path

import numpy as np
import torch

from longcast.disk.archive import read_archive, write_archive
from longcast.disk.files import PathLike
from longcast.networks.zero.model import ZeroNetwork

SHIPPED = Path(__file__).with_name("timer-xl-zero.safetensors")


def write_weights(path: PathLike, network: ZeroNetwork) -> None:
    write_archive(path, "weights", {}, arrays_of(network))


def read_weights(path: PathLike) -> dict[str, np.ndarray]:
    return read_archive(path, "weights")[1]


def arrays_of(network: ZeroNetwork) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def network_of(arrays: dict[str, np.ndarray], device: torch.device) -> ZeroNetwork:
    network = ZeroNetwork.seeded(0)
    network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return network.to(device).eval()
