"""Named arrays, nested by prefixes as a torch `state_dict` is."""

from typing import TypeVar

import numpy as np

Arrays = dict[str, np.ndarray]
Value = TypeVar("Value")


def prefixed(prefix: str, named: dict[str, Value]) -> dict[str, Value]:
    return {prefix + name: value for name, value in named.items()}


def under(prefix: str, named: dict[str, Value]) -> dict[str, Value]:
    """What `prefixed` put there."""
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}
