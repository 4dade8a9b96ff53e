"""The columns that the effects of known inputs are made of. The more history there is, the more shapes they can take.

Axes: R series, W steps of history and ahead, C inputs, F columns.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from longcast.networks.zero.profiles import lagged, trailing_mean

MOST_COLUMNS, STEPS_A_COLUMN, MOST_CATEGORIES = 128, 8, 128
KNOTS = (-1.0, 0.0, 1.0)  # in deviations
BEYOND = 0.5  # deviations past its range in the history, from where a number's effect grows no more
JOINT_COLUMNS = 32


class Groups(NamedTuple):
    """Columns of one kind, in G groups of K. The coefficients of a group stand or fall together."""

    columns: Tensor  # [R, G, K, W]
    owners: Sequence[int]  # [G] the input that each comes from, or -1 for several or none
    rare: bool = False  # whether they are events, whose effect differs from one time to the next


class Inputs(NamedTuple):
    """How to read the inputs' values."""

    slots: Sequence[int]  # [C] 0 for a number, or how many codes a category has
    flags: Sequence[int]  # the numbers that have only two values


def design(values: Tensor, inputs: Inputs, history: int, season: int, usual_history: int) -> list[Groups]:
    """From `[R, C, W]` values, of which the first `history` steps are past."""
    numbers = [c for c, count in enumerate(inputs.slots) if not count and c not in inputs.flags]
    switches = [c for c in range(len(inputs.slots)) if c not in numbers]
    z = (_scores(values[:, numbers], history) if numbers else values[:, :0])[:, :, None]
    # A category's commonest value, code 1, is the usual one. The others have one effect in common, and one each.
    on = (values[:, switches] > values.new_tensor([min(inputs.slots[c], 1) for c in switches])[:, None]).float()
    on = on[:, :, None]
    found = [Groups(z, numbers), Groups(on, switches)]
    for c in (c for c in switches if inputs.slots[c] > 3):
        codes = torch.arange(2, min(inputs.slots[c], MOST_CATEGORIES), device=values.device)
        found.append(Groups((values[:, c, None] == codes[:, None]).float()[:, :, None], [c] * len(codes), rare=True))

    phase = 2 * math.pi / season * torch.arange(-history, values.shape[-1] - history, device=values.device)
    waves = torch.stack([wave(k * phase) for k in (1, 2) for wave in (torch.sin, torch.cos)]) * (season > 4)
    day = season if season >= 24 else 1
    seasonal = numbers + switches if season > 4 else []

    @cache
    def trailing() -> Tensor:
        return torch.cat([_trailing(z, span) for span in (max(season // 8, 2), max(season, 4))], 1)

    tiers: list[tuple[list[int], int, Callable[[], Tensor]]] = [  # owners, and the columns in each one's group
        (2 * switches, 1, lambda: torch.cat([lagged(on, day), lagged(on, -day)], 1)),
        (numbers, len(KNOTS), lambda: _curved(z)),
        (2 * numbers, 1, trailing),
        (seasonal, len(waves), lambda: torch.cat([z, on], 1) * waves),
        ([-1] if numbers else [], JOINT_COLUMNS, lambda: _joint(z[:, :, 0], waves[:2])),
        (2 * numbers, len(KNOTS), lambda: _curved(trailing())),
    ]
    room = min(MOST_COLUMNS, usual_history // STEPS_A_COLUMN) - len(inputs.slots)
    for owners, size, columns in tiers:
        room -= len(owners) * size
        if owners and room >= 0:
            found.append(Groups(columns(), owners))
    return [groups for groups in found if groups.owners]


def _scores(values: Tensor, history: int) -> Tensor:
    """Standard scores. A missing one falls from the latest to 0, as fast as the input usually forgets."""
    seen = ~values.isnan()
    count = seen[..., :history].sum(-1, keepdim=True).clamp(min=1)
    x = (values - values[..., :history].nan_to_num().sum(-1, keepdim=True) / count).nan_to_num()
    deviation = (x[..., :history].square().sum(-1, keepdim=True) / count).sqrt()
    z = x / deviation.clamp(min=1e-4) * (deviation > 1e-4)
    past = z[..., :history]
    z = z.maximum(past.amin(-1, keepdim=True) - BEYOND).minimum(past.amax(-1, keepdim=True) + BEYOND).clamp(-8, 8)

    pairs = seen[..., :history] * lagged(seen[..., :history].float(), 1)
    changes = ((past - lagged(past, 1)).square() * pairs).sum(-1, keepdim=True)
    memory = 1 - changes / (2 * pairs.sum(-1, keepdim=True) + 1e-9)
    steps = torch.arange(z.shape[-1], device=z.device)
    latest = (steps * seen).cummax(-1).values
    return z.gather(-1, latest) * (memory.clamp(1e-3, 1.0).log() * (steps - latest)).clamp(min=-30).exp()


def _trailing(z: Tensor, span: int) -> Tensor:
    """Before the first step, the input is taken to have been at its mean."""
    padded = F.pad(z, (span, 0))
    return trailing_mean(padded, torch.ones_like(padded), span)[..., span:]


def _curved(z: Tensor) -> Tensor:
    return (z - z.new_tensor(KNOTS)[:, None]).abs()


def _joint(z: Tensor, waves: Tensor) -> Tensor:
    """Hinges in directions that mix the inputs and the point of the season. Irrational steps spread them evenly."""
    both = torch.cat([z, waves.expand(len(z), -1, -1)], 1)
    steps = torch.arange(2, both.shape[1] + 3, dtype=torch.float64) ** 0.5 * math.pi
    points = (torch.arange(1, JOINT_COLUMNS + 1)[:, None] * steps % 1 * 2 - 1).to(z)
    return (F.normalize(points[:, 1:], dim=1) @ both + 1.2 * points[:, :1]).abs()[:, None]
