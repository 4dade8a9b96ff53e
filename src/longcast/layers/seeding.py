"""Building a network from a seed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_BUILDING = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """torch initialises layers from its global generator. It is borrowed, by one thread at a time, and put back."""
    with _BUILDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
