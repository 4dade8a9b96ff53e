"""The training loop."""

import math
import time

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from longcast.errors import LongcastError
from longcast.networks.base import Network
from longcast.training.aids import Aids
from longcast.training.checkpoint import Checkpoint
from longcast.training.devices import reusing_memory, use_bf16
from longcast.training.diagnosis import Finding, diagnose, diverged
from longcast.training.memory import windows_a_pass
from longcast.training.progress import log, progress_bar
from longcast.training.sampling import Examples, Sampler
from longcast.training.settings import Training
from longcast.training.state import HISTORY, State
from longcast.training.validation import Validation, outputs, summed_loss

CHECKS, MOST_STEPS_BETWEEN_CHECKS = 20, 250
STEP_TOKENS = 4096  # a long window teaches at every token, so a step needs fewer of them


def complete(training: Training, defaults: dict[str, object], sampler: Sampler) -> Training:
    """Fill in what the user left open, from the network's own defaults and then from the amount of data."""
    general = {
        "steps": int(np.clip(6 * math.sqrt(sampler.problem.values), 300, None if training.time_limit else 1500)),
        "batch_size": min(max(32 // sampler.variables, 4), -(-STEP_TOKENS // (sampler.tokens * sampler.variables))),
        "loss": "quantile",
        "learning_rate": 1e-3,
        "weight_decay": 0.3,
        "patience": 6 if training.steps is None else None,  # a stated number of steps all run
    }
    return training.replace(**{k: v for k, v in (general | defaults).items() if getattr(training, k) is None})


def schedule(done: float, warmup: float) -> float:
    """The share of the peak rate: a linear rise, then half a cosine down to nearly nothing."""
    if done < warmup:
        return done / warmup
    return 0.01 + 0.99 * (1 + math.cos(math.pi * min((done - warmup) / (1 - warmup), 1))) / 2


class Trainer:
    def __init__(self, network: Network, sampler: Sampler, training: Training, checkpoint: Checkpoint | None) -> None:
        """`training` must be complete."""
        assert training.steps is not None and training.batch_size and training.learning_rate and training.loss
        self.steps, self.batch_size, self.rate = training.steps, training.batch_size, training.learning_rate
        self.loss: str = training.loss
        self.sampler, self.training, self.checkpoint = sampler, training, checkpoint
        self.device = sampler.windows.device
        self.state = State(network, self.device, training.seed)
        self.bf16 = use_bf16(training.precision, self.device, sum(weight.numel() for weight in self.state.weights))
        # Validation must not outweigh the training between two checks. A window with many tokens trains for dearer.
        between_checks = self.steps * self.batch_size * training.accumulate // CHECKS
        fewest = min(256, 32 * STEP_TOKENS // sampler.shape.all_tokens(sampler.windows.length, sampler.variables))
        most = max(between_checks // (1 if sampler.tokens > 1 else 3), fewest)
        self.validation, self.pass_size = Validation(sampler, most, self.loss), self._windows_a_pass()
        self.movement = math.nan  # of the best weights' forecasts
        self.every = int(np.clip(self.steps // CHECKS, 10, MOST_STEPS_BETWEEN_CHECKS))

    def run(self, started: float) -> tuple[pd.DataFrame, list[Finding]]:
        """Train, and leave the best weights in the network. The time limit counts from `started`."""
        state, limit = self.state, self.training.time_limit or math.inf
        if self.checkpoint:
            self.checkpoint.resume(state)
        step, begun = len(state.history), time.perf_counter()
        earlier = state.history[-1, -1] if step else 0.0
        budget, check_cost = limit - (begun - started), 0.0
        resumed_at = checked_at = step / max(self.steps, 1)
        pending: list[tuple[Tensor, float, float]] = []
        with progress_bar(self.training.progress) as show, reusing_memory():
            while step < self.steps and not self._out_of_patience():
                step += 1
                # Whichever runs out first, steps or time, drives the schedule, so a hurried fit still cools down.
                spent = min((time.perf_counter() - begun) / max(budget - 3 * check_cost, 1e-9), 1)
                done = max(step / self.steps, resumed_at + (1 - resumed_at) * spent)
                rate = self.rate * schedule(done - 0.5 / self.steps, self.training.warmup)
                aids = Aids(self.sampler, self.training, step, done)
                measures = self._step(aids, rate, follow=min(1, max(1 / (0.15 * step), 0.002)))
                pending.append((measures, rate, earlier + time.perf_counter() - begun))
                losses = None
                if (
                    step == 1
                    or step % self.every == 0
                    or done >= min(1, checked_at + 2 / CHECKS + self.every / self.steps)
                ):
                    before = time.perf_counter()
                    losses = self._check(pending)
                    pending, checked_at, check_cost = [], done, time.perf_counter() - before
                show(done, losses)
                if done >= 1:
                    break
        state.finish()
        history = pd.DataFrame(state.history, columns=HISTORY)
        return history, diagnose(history, movement=self.movement)

    def _step(self, aids: Aids, rate: float, follow: float) -> Tensor:
        """One update. Returns the loss and the gradient's norm as a tensor, so that a GPU is not made to wait."""
        state = self.state
        picks, leads = aids.sampler.draw(self.batch_size * self.training.accumulate, state.generator)
        sums = torch.zeros(2, device=self.device)
        for part in picks.split(self.pass_size):
            examples = aids.examples(part, leads, state)
            loss = self._loss(examples, leads)
            loss.backward()
            sums += torch.stack([loss.detach(), examples.weight.sum()])
        total = sums[1].clamp(min=1e-30)
        torch._foreach_div_([weight.grad for weight in state.weights if weight.grad is not None], total)
        norm = torch.nn.utils.clip_grad_norm_(state.weights, self.training.clip, foreach=True)
        state.update(rate, self.training.weight_decay or 0.0, follow)
        return torch.stack([sums[0] / total, norm])

    def _loss(self, examples: Examples, leads: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            raw = outputs(self.state.network, examples, leads)
        return summed_loss(raw, examples, self.sampler.problem.levels, self.loss)

    def _windows_a_pass(self) -> int:
        """As many as memory allows. A step that has more accumulates its gradient over several passes."""
        state, before = self.state, self.state.generator.get_state()
        picks, leads = self.sampler.draw(1, state.generator)
        examples = self.sampler.examples(picks, leads, self.sampler.train_ends, state.generator)
        most = windows_a_pass(lambda: self._loss(examples, leads), state.weights, self.training.memory)
        state.generator.set_state(before)
        if most < self.batch_size:
            log.info("To fit in memory, each step runs in passes of %d windows.", most)
        return min(most, self.batch_size)

    def _check(self, pending: list[tuple[Tensor, float, float]]) -> str:
        """Record the latest steps, validate, keep the weights if they are the best so far, and save."""
        state = self.state
        measures, rates, seconds = zip(*pending, strict=True)
        loss, norm = torch.stack(measures).cpu().numpy().T
        if not (finite := np.isfinite(loss) & np.isfinite(norm)).all():
            step = len(state.history) + int(finite.argmin()) + 1
            raise LongcastError(diverged(self.rate, f"the loss stopped being a number at step {step}"))
        validation, movement = self.validation.score(state.average)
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
