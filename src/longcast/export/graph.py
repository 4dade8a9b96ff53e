"""The function that an exported file computes, and its inputs.

Axes: B windows, N targets, L steps of history, H steps ahead, Q quantile levels.
"""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from longcast.data.panel import Panel
from longcast.data.windows import Span, Window
from longcast.errors import LongcastError
from longcast.model.fitted import Fitted
from longcast.predictors.neural import NeuralPredictor

MOST_PASSES = 8  # each is a copy of the graph
INPUTS = ("past", "known", "observed", "static", "calendar")


def exportable(fitted: Fitted) -> NeuralPredictor:
    predictor, horizon = fitted.predictor, fitted.problem.horizon
    if not isinstance(predictor, NeuralPredictor):
        raise LongcastError(
            f"Only a single network can be exported, and {fitted.model.name!r} is not one. Fit one such as 'timer-xl'."
        )
    if (passes := -(-horizon // predictor.shape.horizon)) > (MOST_PASSES if predictor.shape.jump == 1 else 1):
        raise LongcastError(f"This model rolls in {passes} passes, too many to export. Fit it with output={horizon}.")
    return predictor


def onnx_inputs(fitted: Fitted, panel: Panel) -> dict[str, np.ndarray]:
    """Those of a window's fields that the model has any columns of. The targets keep the user's units."""
    predictor = exportable(fitted)
    windows = list(predictor.windows(panel, panel.last_origins, predictor.steps_ahead(fitted.problem.horizon)))
    fields = {name: torch.cat([getattr(window, name) for window in windows]).cpu().numpy() for name in INPUTS}
    return {name: array for name, array in fields.items() if array.size}


class Graph(nn.Module):
    """`Fitted.forecast` for one window, in tensors alone."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__()
        self.fitted, self.predictor, problem = fitted, copy.copy(exportable(fitted)), fitted.problem
        self.network = self.predictor.network = copy.deepcopy(self.predictor.network).cpu().requires_grad_(False)
        self.predictor.device, self.predictor.shape = torch.device("cpu"), replace(self.predictor.shape, jump=1)
        block, ahead = self.predictor.shape.block, self.predictor.steps_ahead(problem.horizon)
        length = -(-problem.lookback // block) * block
        self.shapes = {
            "past": (problem.targets, length),
            "known": (length + ahead, len(problem.known)),
            "observed": (length, len(problem.observed)),
            "static": (len(problem.static),),
            "calendar": (length + ahead, len(problem.cycles) + problem.markers),
        }
        self.names = [name for name, shape in self.shapes.items() if all(shape)]

    def example(self) -> tuple[Tensor, ...]:
        past, *others = (torch.zeros(self.shapes[name]) for name in self.names)
        return past.double(), *others

    def forward(self, *given: Tensor) -> Tensor:
        """`[H, N, Q]`."""
        problem, request, median = self.fitted.problem, self.fitted.request, self.fitted.problem.median
        fields = {name: torch.zeros(shape) for name, shape in self.shapes.items()} | dict(
            zip(self.names, given, strict=True)
        )
        past, known, observed, static, calendar = (fields[name][None] for name in INPUTS)
        target, span = torch.arange(problem.targets)[None], Span(problem.lookback, 1, torch.zeros(1).long())
        window = Window(past.log1p() if request.log1p else past, target, known, observed, static, calendar, span)
        values = self.predictor.forecast(window, problem.horizon)[0]

        if (factors := self.predictor.factors) is not None:
            gaps = list(((values - values[..., median, None]) * torch.tensor(factors)).unbind(-1))
            for level in range(median + 1, len(gaps)):
                gaps[level] = gaps[level].maximum(gaps[level - 1])
            for level in reversed(range(median)):
                gaps[level] = gaps[level].minimum(gaps[level + 1])
            values = values[..., median, None] + torch.stack(gaps, -1)
        values = values.clamp(max=700).expm1() if request.log1p else values
        if request.lower_bound != "auto":
            return values if request.lower_bound is None else values.maximum(values.new_tensor(request.lower_bound))
        bounded = torch.tensor(self.fitted.positive) & ~(past[0] < 0).any(-1)
        return torch.where(bounded[:, None], values.clamp(min=0), values)
