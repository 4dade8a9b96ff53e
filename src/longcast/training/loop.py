"""The training loop."""

import math
import time
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longcast.errors import Finding, LongcastError
from longcast.training.checkpoint import Checkpoint
from longcast.training.diagnosis import diagnose, diverged
from longcast.training.progress import Show, progress_bar
from longcast.training.sampling import Sampler
from longcast.training.settings import Training
from longcast.training.state import HISTORY
from longcast.training.step import Stepper
from longcast.training.team import TEAM
from longcast.training.validation import CHECKS, STEP_TOKENS

MOST_STEPS_BETWEEN_CHECKS = 250
USUAL, PATIENCE = {"loss": "quantile", "learning_rate": 1e-3, "weight_decay": 0.3}, 6


def usual_steps(values: int, *, timed: bool = False) -> int:
    return int(np.clip(6 * math.sqrt(values), 300, None if timed else 1500))


def complete(training: Training, defaults: dict[str, object], sampler: Sampler) -> Training:
    """Fill in what the user left open, from the network's own defaults and then from the amount of data."""
    general = {
        "steps": usual_steps(sampler.problem.values, timed=training.time_limit is not None),
        "batch_size": min(max(32 // sampler.variables, 4), -(-STEP_TOKENS // (sampler.tokens * sampler.variables))),
        "patience": PATIENCE if training.steps is None else None,  # a stated number of steps all run
    }
    chosen: dict[str, Any] = USUAL | general | defaults
    if team := TEAM.get():
        chosen["batch_size"] *= team.size
    return training.filled(chosen)


class Trainer:
    """Runs the steps of one fit, with its validation, early stopping and checkpoints."""

    def __init__(self, stepper: Stepper, checkpoint: Checkpoint | None = None) -> None:
        self.stepper = stepper
        self.checkpoint = checkpoint
        self.training = stepper.training
        self.state = stepper.state
        self.steps, self.rate = stepper.steps, stepper.rate
        self.movement = math.nan  # of the best weights' forecasts
        self.every = int(np.clip(self.steps // CHECKS, 10, MOST_STEPS_BETWEEN_CHECKS))

    def run(self, started: float) -> tuple[pd.DataFrame, list[Finding]]:
        """Train, and leave the best weights in the network. The time limit counts from `started`."""
        if self.checkpoint:
            self.checkpoint.resume(self.state)
        with progress_bar(self.training.progress) as show, self.stepper.running():
            self._loop(started, show)
        self.state.finish()
        history = pd.DataFrame(self.state.history, columns=HISTORY)
        return history, diagnose(history, movement=self.movement)

    def _loop(self, started: float, show: Show) -> None:
        step = len(self.state.history)
        begun = time.perf_counter()
        earlier = self.state.history[-1, -1] if step else 0.0
        budget = (self.training.time_limit or math.inf) - (begun - started)
        check_cost = 0.0
        resumed_at = checked_at = done = step / max(self.steps, 1)
        pending: list[tuple[Tensor, float, float]] = []
        while step < self.steps and done < 1 and (pending or not self._out_of_patience()):
            step += 1
            # Whichever runs out first, steps or time, drives the schedule, so a hurried fit still cools down.
            spent = min((time.perf_counter() - begun) / max(budget - 3 * check_cost, 1e-9), 1)
            done = max(step / self.steps, resumed_at + (1 - resumed_at) * spent)
            pending.append((*self.stepper.take(step, done), earlier + time.perf_counter() - begun))
            losses, overdue = None, done >= min(1, checked_at + 2 / CHECKS + self.every / self.steps)
            if step == 1 or step % self.every == 0 or overdue:
                before = time.perf_counter()
                losses = self._check(pending)
                pending, checked_at, check_cost = [], done, time.perf_counter() - before
            show(done, losses)

    def _check(self, pending: list[tuple[Tensor, float, float]]) -> str:
        """Record the latest steps, validate, keep the weights if they are the best so far, and save."""
        state = self.state
        measures, rates, seconds = zip(*pending, strict=True)
        loss, norm = torch.stack(measures).cpu().numpy().T
        if not (finite := np.isfinite(loss) & np.isfinite(norm)).all():
            step = len(state.history) + int(finite.argmin()) + 1
            raise LongcastError(diverged(self.rate, f"the loss stopped being a number at step {step}"))
        validation, movement = self.stepper.score()
        if validation == math.inf:
            raise LongcastError(diverged(self.rate, "the validation loss stopped being a number"))
        if not validation >= np.nanmin(state.history[:, 1], initial=np.inf):  # with no validation, the latest
            state.keep_best()
            self.movement = movement
        rows = np.stack([loss, np.full(len(loss), np.nan), norm, rates, seconds], axis=1)
        rows[-1, 1] = validation
        state.history = np.concatenate([state.history, rows])
        if self.checkpoint:
            self.checkpoint.save(state)
        return f"loss {loss.mean():.4f}" + ("" if math.isnan(validation) else f"  validation {validation:.4f}")

    def _out_of_patience(self) -> bool:
        checks = self.state.history[:, 1]
        checks = checks[~np.isnan(checks)]
        return bool(len(checks) and len(checks) - 1 - checks.argmin() >= (self.training.patience or math.inf))
