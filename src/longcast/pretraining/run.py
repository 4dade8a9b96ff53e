"""The run that makes the weights of `timer-xl-zero`."""

import time
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from longcast.disk.files import PathLike, check_writable
from longcast.disk.fingerprints import fingerprint
from longcast.networks.zero.loss import Lesson, lesson_loss
from longcast.networks.zero.model import ZeroNetwork
from longcast.networks.zero.weights import write_weights
from longcast.pretraining.lessons import LESSONS_A_TERM, draw_term
from longcast.training.checkpoint import Checkpoint
from longcast.training.devices import pick_device
from longcast.training.loop import Trainer
from longcast.training.muon import MuonState
from longcast.training.settings import OF_THE_RUN, Training
from longcast.training.step import LossStepper

# The shipped weights were made with these. The batch counts lessons; the rate was tuned on short runs.
RECIPE = Training(steps=12_000, batch_size=2, learning_rate=8e-3, weight_decay=0.03, warmup=0.02, clip=0.2)
VALIDATION_SEED, VALIDATION_LESSONS = 2**63, 24  # no run can have that seed


def pretrain(out: PathLike, **changes: Any) -> pd.DataFrame:
    """Train from nothing on generated series, write the weights to `out`, and return the history.

    `changes` are settings of `Training` that differ from the recipe, such as `steps`, `device` and `checkpoint`.
    """
    started = time.perf_counter()
    training = RECIPE.replace(**changes)
    check_writable(out)
    device, batch = pick_device(training.device), training.batch_size or 1
    term = lru_cache(maxsize=1)(partial(draw_term, training.seed))
    held_out = [lesson.to(device) for lesson in draw_term(VALIDATION_SEED, 0)[:VALIDATION_LESSONS]]

    def losses(network: Any, step: int) -> Iterator[tuple[Tensor, Tensor]]:
        for lesson in range((step - 1) * batch, step * batch):
            number, place = divmod(lesson, LESSONS_A_TERM)
            yield lesson_loss(network, term(number)[place].to(device), relative=True)

    network = ZeroNetwork.seeded(training.seed)
    stepper = LossStepper(MuonState(network, device, training.seed), training, losses, partial(_score, held_out))
    identity = {"pretraining": fingerprint(training, {*OF_THE_RUN, "time_limit"}) + device.type}
    history, _ = Trainer(stepper, Checkpoint(training.checkpoint, identity) if training.checkpoint else None).run(
        started
    )
    write_weights(out, network)
    return history


def _score(lessons: list[Lesson], network: Any) -> float:
    """A geometric mean, so that no kind of series outweighs the others."""
    losses = [torch.div(*lesson_loss(network, lesson, relative=False)) for lesson in lessons]
    return float(torch.stack(losses).log().mean().exp())
