"""Muon (Jordan et al., 2024): momentum, with each matrix's update made orthogonal so that no direction dominates."""

import torch
from torch import Tensor

from longcast.training.state import State

MOMENTUM = 0.95
ROUNDS, POLYNOMIAL = 5, (3.4445, -4.775, 2.0315)  # of the Newton-Schulz iteration
ADAM_SIZE = 0.2  # the typical size of AdamW's update, so that one rate serves both (Liu et al., 2025)


class MuonState(State):
    """Matrices learn by Muon, and the other weights by AdamW. torch's own Muon multiplies in bfloat16, which most
    processors can only emulate.
    """

    def update(self, rate: float | Tensor, decay: float, ema_rate: float | Tensor) -> None:
        with torch.no_grad():
            for weight, mean in zip(self.weights, self.means, strict=True):
                if weight.ndim == 2 and weight.grad is not None:
                    mean.lerp_(weight.grad, 1 - MOMENTUM)
                    direction = orthogonalised(weight.grad.lerp(mean, MOMENTUM))
                    weight.mul_(1 - rate * decay).sub_(direction * (rate * ADAM_SIZE * max(weight.shape) ** 0.5))
                    weight.grad = None
        super().update(rate, decay, ema_rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = POLYNOMIAL
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(ROUNDS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
