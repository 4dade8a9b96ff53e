"""Training the pretrained network further, on a panel.

Axes: B series, L steps of history, H steps ahead, T tokens.
"""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longcast.data.config import ModelConfig
from longcast.data.panel import Panel
from longcast.data.problem import Problem
from longcast.data.windows import WindowSpec, look_up
from longcast.networks.zero.loss import Lesson, draw_leads, lesson_loss, standardised, token_ends
from longcast.networks.zero.model import ZeroNetwork
from longcast.networks.zero.summary import PATCH, TOKENS
from longcast.predictors.base import Outcome
from longcast.predictors.zero.views import View, pedestal, views
from longcast.training.checkpoint import Checkpoint
from longcast.training.loop import Trainer
from longcast.training.muon import MuonState
from longcast.training.sampling import Sampler
from longcast.training.settings import Training
from longcast.training.step import LossStepper

# Tuned, on the history before the benchmarks' first cutoffs.
RATE, TOKENS_A_STEP = 6e-3, 384
STEPS_A_ROOT, FEWEST_STEPS, MOST_STEPS = 0.35, 10, 120  # the steps grow with the square root of the values


def finetune(
    network: ZeroNetwork, config: ModelConfig, panel: Panel, ends: np.ndarray, problem: Problem, training: Training
) -> Outcome:
    """In place, on each series' first `ends` steps. Nothing validates: the caller judges the result."""
    started, device = time.perf_counter(), next(network.parameters()).device
    steps = int(np.clip(STEPS_A_ROOT * math.sqrt(problem.values), FEWEST_STEPS, MOST_STEPS))
    training = training.filled({"steps": steps, "learning_rate": RATE})
    state = MuonState(network, device, training.seed)
    samplers = {view: _sampler(view, panel, ends, problem, device) for view in views(problem.seasons)}

    def losses(network: Any, step: int) -> Iterator[tuple[Tensor, Tensor]]:
        view = list(samplers)[step % len(samplers)]
        lesson = _lesson(view, samplers[view], training.batch_size, state.generator)
        yield lesson_loss(network, lesson, relative=True)

    path = training.checkpoint
    checkpoint = Checkpoint.of(path, config, next(iter(samplers.values())), training) if path else None
    history, _ = Trainer(LossStepper(state, training, losses, lambda _: math.nan), checkpoint).run(started)
    return Outcome(history)


def _sampler(view: View, panel: Panel, ends: np.ndarray, problem: Problem, device: torch.device) -> Sampler:
    block = PATCH * view.stride
    lookback = min(view.steps, problem.lookback, int(ends.max()))
    spec = WindowSpec(math.ceil(problem.horizon / view.stride) * view.stride, block, patch=block)
    return Sampler(panel, ends, problem.replace(lookback=lookback), spec, device)


def _lesson(view: View, sampler: Sampler, batch: int | None, generator: torch.Generator) -> Lesson:
    windows, tokens = sampler.windows, min(sampler.tokens, TOKENS)
    (series, step, target, _), _ = sampler.draw(batch or TOKENS_A_STEP // tokens, generator)
    rows, outside = windows.rows(series, step, sampler.horizon, sampler.train_ends[series])
    values = view.means(windows.values(rows, outside, target)[:, 0])
    weights = torch.ones_like(values) if sampler.weights is None else view.means(look_up(sampler.weights, rows))

    length = windows.length // view.stride
    values = values - pedestal(values[:, :length], standardised(values[:, :length])[1])
    leads = draw_leads(tokens, sampler.horizon // view.stride, generator)
    labels = token_ends(length, tokens, values.device)[:, None] + leads
    return Lesson(values[:, :length], values[:, labels], weights[:, labels].float(), leads, view.seasons)
