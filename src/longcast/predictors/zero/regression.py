"""A Bayesian regression in which each group of columns must earn its place (MacKay's relevance determination).

Axes: R regressions, W rows, F columns, G groups.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from longcast.networks.zero.profiles import lagged

ROUNDS = 6
DOUBT = 2.0  # a lone column stays if its coefficient is about three standard errors from 0; tuned
HUBER = 2.0  # an error counts for at most so many mean errors; tuned


class Fit(NamedTuple):
    coefficients: Tensor  # [R, F, 1]
    covariance: Tensor  # [R, F, F]
    evidence: Tensor  # [R, F] each column's part of what is explained, in units of the noise's variance


def regress(x: Tensor, y: Tensor, weight: Tensor, members: Tensor) -> Fit:
    """Of `[R, 1, W]` outcomes on `[R, F, W]` columns, both about their means.

    `members` is `[F, G]`, with a 1 for the group of each column.
    """
    rows = weight.sum(-1, keepdim=True) + 1e-9
    unit = (y.abs() * weight).sum(-1, keepdim=True) / rows + 1e-20
    y = y / unit
    identity = torch.eye(x.shape[1], device=x.device, dtype=torch.float64)
    weighted = x * weight
    gram = (weighted @ x.mT).double()

    # A first, loose fit finds the rows that nothing explains, and how far neighbouring rows only repeat each other.
    loose = _inverse(gram + (0.1 + 1e-5 * rows) * identity)
    errors = y - (loose @ (weighted @ y.mT).double()).float().mT @ x
    limit = HUBER * ((errors.abs() * weight).sum(-1, keepdim=True) / rows + 1e-4)
    tamed = errors.minimum(limit).maximum(-limit)
    power = (tamed.square() * weight).sum(-1, keepdim=True) + 1e-6 * rows
    echo = ((tamed * lagged(tamed, 1) * weight).sum(-1, keepdim=True) / power).clamp(0.0, 0.95)
    free = (rows - (loose * gram).sum((1, 2), keepdim=True)).maximum(rows / 4)
    noise = 1.3 * power / free * (1 + echo) / (1 - echo)  # taming takes about a quarter off a normal variance

    moments = (weighted @ (y - errors + tamed).mT).double() / noise
    variance = torch.full_like(moments, 25)
    for _ in range(ROUNDS):
        covariance = _inverse(gram / noise + identity * (1 / variance + 1e-6 * rows / noise))
        coefficients = covariance @ moments
        determined = 1 - (covariance * identity).sum(-1, keepdim=True) / variance
        variance = members @ (members.T @ coefficients.square() / (members.T @ determined + DOUBT)) + 1e-9
    evidence = (coefficients * moments)[..., 0]
    return Fit(coefficients.float() * unit, covariance.float() * unit.square(), evidence.float())


def _inverse(matrix: Tensor) -> Tensor:
    return torch.linalg.inv_ex(matrix)[0]
