"""The function that an exported file computes, and its inputs.

Axes: B windows, N targets, L steps of history, H steps ahead, Q quantile levels.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from longcast.data.windows import Span, Window, WindowCutter
from longcast.errors import LongcastError
from longcast.ingest.future import Outlook
from longcast.model.fitted import Fitted
from longcast.output.bounds import Bounds
from longcast.predictors.protocols import Dated, Exportable, date_names

MOST_PASSES = 8  # each is a copy of the graph
INPUTS = ("past", "known", "observed", "static", "calendar")


def exportable(fitted: Fitted) -> Exportable:
    predictor, horizon = fitted.predictor, fitted.problem.horizon
    if fitted.reconciler:
        raise LongcastError("An exported file cannot reconcile series. Fit it without hierarchy=.")
    if fitted.request.gap or isinstance(fitted.request.horizon, str):
        raise LongcastError(
            "An exported file forecasts a fixed number of steps from the cutoff, so it takes neither a gap nor a "
            f"period. Fit with gap=0 and horizon={horizon}, and keep the steps that you want."
        )
    if not isinstance(predictor, Exportable):
        raise LongcastError(
            f"Only a single network can be exported, and {fitted.model.name!r} is not one. Fit one such as 'timer-xl'."
        )
    passes = math.ceil(horizon / predictor.spec.horizon)
    if passes > (MOST_PASSES if predictor.spec.jump == 1 else 1):
        raise LongcastError(f"This model rolls in {passes} passes, too many to export. Fit it with output={horizon}.")
    return predictor


def onnx_inputs(fitted: Fitted, outlook: Outlook) -> dict[str, np.ndarray]:
    """Those of a window's fields that the model has any columns of. The targets keep the user's units."""
    if (late := outlook.panel.silence(outlook.origins)).any():
        name = outlook.panel.timeline.name(outlook.origins.series[late.argmax()])
        raise LongcastError(
            f"An exported file cannot bridge a late series, and {name} "
            f"lacks its last {late.max():,} readings. Leave it out, fit with as_of='own', or call predict."
        )
    spec, panel, origins, problem = exportable(fitted).spec, outlook.panel, outlook.origins, fitted.problem
    dated = fitted.predictor.dated(panel) if isinstance(fitted.predictor, Dated) else panel
    cutter = WindowCutter(dated, fitted.problem.lookback, spec.block)
    window = cutter.at(origins, fitted.predictor.steps_ahead(fitted.problem.horizon), spec.jump)
    fields = {name: getattr(window, name).contiguous().numpy() for name in INPUTS}
    if takes_bounds(fitted):
        shape = len(origins.series), problem.horizon, problem.targets
        bounds = fitted.output.bounds(panel, origins, problem.lookback, problem.horizon)
        fields |= {name: bound.expand(shape).contiguous().numpy() for name, bound in bounds._asdict().items()}
    return {name: array for name, array in fields.items() if array.size}


def takes_bounds(fitted: Fitted) -> bool:
    """Bounds that follow a series' ids or its clock cannot be worked out from a window, so they are inputs."""
    return fitted.output.ceiling.varies or bool(fitted.output.zeros)


class Graph(nn.Module):
    """`Fitted.forecast` for one window, in tensors alone."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__()
        predictor = exportable(fitted)
        self.problem = problem = fitted.problem
        self.predict = predictor.traceable()
        self.output = fitted.output
        ahead = fitted.predictor.steps_ahead(problem.horizon)
        length = math.ceil(problem.lookback / predictor.spec.block) * predictor.spec.block
        self.shapes = {
            "past": (problem.targets, length),
            "known": (length + ahead, len(problem.known)),
            "observed": (length, len(problem.observed)),
            "static": (len(problem.static),),
            "calendar": (length + ahead, len(problem.cycles) + problem.markers + len(date_names(fitted.predictor))),
        }
        self.names = [name for name, shape in self.shapes.items() if all(shape)]

    def example(self) -> tuple[Tensor, ...]:
        past, *others = (torch.zeros(self.shapes[name]) for name in self.names)
        return past.double(), *others

    def forward(self, *given: Tensor) -> Tensor:
        """`[H, N, Q]`."""
        fields = {name: torch.zeros(shape) for name, shape in self.shapes.items()}
        fields |= dict(zip(self.names, given, strict=True))
        past, known, observed, static, calendar = (fields[name][None] for name in INPUTS)
        target = torch.arange(self.problem.targets)[None]
        span = Span(self.problem.lookback, 1, torch.zeros(1).long())
        window = Window(past.log1p() if self.output.log1p else past, target, known, observed, static, calendar, span)
        bounds = Bounds(self.output.floor((past < 0).any(-1)), past.new_tensor([self.output.ceiling.constant]))
        return self.output(self.predict(window), bounds)[0]
