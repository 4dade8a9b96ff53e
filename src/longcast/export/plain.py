"""Plain forms of the operations that ONNX, or onnxruntime at the precision that we need, does not have."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

NEWTON_ROUNDS = 36


class Running(NamedTuple):
    values: Tensor


def _cummax(x: Tensor, dim: int) -> Running:
    """By doubling the distance that has been looked back."""
    for power in range(math.ceil(math.log2(x.shape[dim]))):
        head, tail = x.split([2**power, x.shape[dim] - 2**power], dim)
        x = torch.cat([head, tail.maximum(x.narrow(dim, 0, tail.shape[dim]))], dim)
    return Running(x)


def _means(length: int, count: int) -> Tensor:
    """`[length, count]`: adaptive pooling as a matrix."""
    steps, runs = torch.arange(length)[:, None], torch.arange(count)
    inside = ((steps >= runs * length // count) & (steps * count < (runs + 1) * length)).float()
    return inside / inside.sum(0)


def _nan_to_num(x: Tensor, nan: float = 0.0) -> Tensor:
    return torch.where(x != x, nan, x)


def _copysign(size: Tensor, sign: Tensor) -> Tensor:
    return size * sign.sign()


def _bag(rows: Tensor, table: Tensor, per_sample_weights: Tensor, **others: object) -> Tensor:
    return (F.embedding(rows, table) * per_sample_weights[..., None]).sum(1)


def _inverse(matrix: Tensor) -> tuple[Tensor]:
    """Of a positive definite matrix, by Newton's iteration. Each round halves the condition number."""
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype)
    scale = 1 / (matrix * identity).sum(-1, keepdim=True).sqrt()
    matrix, guess = matrix * scale * scale.mT, identity / matrix.shape[-1]
    for _ in range(NEWTON_ROUNDS):
        guess = guess @ (2 * identity - matrix @ guess)
    return (guess * scale * scale.mT,)


PLAIN: dict[str, Callable[..., Any]] = {
    "cummax": _cummax,
    "cummin": lambda x, dim: Running(-_cummax(-x, dim).values),
    "copysign_": _copysign,
    "hypot": lambda a, b: (a * a + b * b).sqrt(),
    "nan_to_num": _nan_to_num,
    "nan_to_num_": _nan_to_num,
    "linalg_inv_ex": _inverse,
    "embedding_bag": _bag,
    "adaptive_avg_pool1d": lambda x, count: x @ _means(x.shape[-1], count),
    "adaptive_avg_pool2d": lambda x, counts: _means(x.shape[-2], counts[0]).T @ x,
    "view": lambda x, *shape: x.to(shape[0]) if isinstance(shape[0], torch.dtype) else x.reshape(*shape),
}


class _Swap(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return PLAIN.get(getattr(func, "__name__", ""), func)(*args, **kwargs or {})


class Plain(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *given: Tensor) -> Tensor:
        with _Swap():
            return self.module(*given)
