"""Weighted ridge regression with many outputs, in closed form."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Design(NamedTuple):
    """A regression's rows."""

    target: Tensor  # [row] which target column it is about
    x: Tensor  # [row, feature]
    y: Tensor  # [row, output]
    weight: Tensor  # [row, output]

    def of(self, targets: Tensor) -> "Design":
        rows = torch.isin(self.target, targets)
        return self if rows.all() else Design(*(field[rows] for field in self))

    def errors(self, weights: Tensor) -> Tensor:
        return self.y - self.x @ weights


def ridge(design: Design, penalties: Sequence[float]) -> Tensor:
    """`[penalty, feature, output]`, minimising the weighted mean of squared errors plus penalty · |coefficients|².

    Outputs whose weights are the same share one system of equations, and the
    others correct it by only the rows where they differ, so a few missing labels cost little.
    """
    _, x, y, weight = design
    usual = weight.amax(1)
    gram, moments = x.T @ (x * usual[:, None]), x.T @ (y * weight)
    shortfalls, group = (usual[:, None] - weight).unique(dim=1, return_inverse=True)
    solution = x.new_empty(len(penalties), x.shape[1], y.shape[1])
    for index, shortfall in enumerate(shortfalls.T):
        rows, outputs = shortfall > 0, group == index
        own = gram - x[rows].T @ (x[rows] * shortfall[rows, None])
        total = (usual - shortfall).sum() + 1e-6 * usual.sum() + 1e-30
        for slot, penalty in enumerate(penalties):
            system = own + torch.eye(len(own), dtype=own.dtype) * (penalty * total)
            solution[slot][:, outputs] = torch.cholesky_solve(moments[:, outputs], torch.linalg.cholesky(system))
    return solution
