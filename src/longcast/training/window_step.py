"""A step on a panel's windows, which every worker takes together."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from longcast.errors import LongcastError
from longcast.networks.base import Network
from longcast.training.augmentation import Augmentation
from longcast.training.cuda_graph import CudaGraphStep
from longcast.training.devices import pick_device, use_bf16
from longcast.training.memory import windows_a_pass
from longcast.training.progress import log
from longcast.training.sampling import Examples, Picks, Sampler
from longcast.training.settings import Training
from longcast.training.state import State
from longcast.training.step import Stepper
from longcast.training.team import Team
from longcast.training.validation import CHECKS, STEP_TOKENS, Validator, outputs, summed_loss

PLAIN_STEPS, PLAIN_TEAM_STEPS = 2, 11  # before a step can be captured; DistributedDataParallel times its first ten


class Loss(nn.Module):
    """A network with its loss, as the one module that DistributedDataParallel wraps."""

    def __init__(self, network: Network, levels: tuple[float, ...], kind: str, bf16: bool) -> None:
        super().__init__()
        self.network, self.levels, self.kind, self.bf16 = network, levels, kind, bf16

    def forward(self, examples: Examples, leads: Tensor) -> Tensor:
        with torch.autocast(leads.device.type, torch.bfloat16, enabled=self.bf16):
            raw = outputs(self.network, examples, leads)
        return summed_loss(raw, examples, self.levels, self.kind)


class WindowStepper(Stepper):
    """Takes the training steps: draws windows, runs them in passes that fit in memory, and updates the state."""

    def __init__(self, network: Network, sampler: Sampler, training: Training, team: Team | None) -> None:
        """`training` must be complete."""
        assert training.batch_size and training.loss
        super().__init__(State(network, sampler.windows.device, training.seed), training)
        self.sampler = sampler
        self.team = team
        bf16 = use_bf16(training.precision, self.device, sum(weight.numel() for weight in self.state.weights))
        self.loss: nn.Module = Loss(network, sampler.problem.levels, training.loss, bf16)
        self.workers, self.rank = (team.size, team.rank) if team else (1, 0)
        self.share = -(-training.batch_size * training.accumulate // self.workers)  # equal, so generators stay in step

        most = windows_a_pass(self._one_window, self.state.weights, training.memory)
        self.pass_size = min(most, -(-training.batch_size // self.workers))
        if most * self.workers < training.batch_size:
            log.info("To fit in memory, each step runs in passes of %d windows.", most)
        self.graph_step: CudaGraphStep | None = None
        self.earlier: torch.cuda.Event | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around the steps of a fit. A leader first sends its team all that they need to take them too."""
        state, team, sampler, plain_loss = self.state, self.team, self.sampler, self.loss
        if team and not team.rank:
            team.check(self.device)
            network, trained = deepcopy(state.ema).cpu(), [weight.requires_grad for weight in state.weights]
            training = self.training.replace(device=self.device.type)
            team.broadcast((network, trained, training, self.pass_size, state.state_dict()))
            team.broadcast((sampler.train_ends.cpu().numpy(), sampler.problem, sampler.spec))
            team.shared(sampler.windows.panel)
        steady = self.training.cuda_graph and sampler.windows.resident and not Augmentation.vary(self.training)
        if self.device.type == "cuda" and steady:
            self.graph_step = CudaGraphStep(state.generator, PLAIN_TEAM_STEPS if team else PLAIN_STEPS)
        if team:
            with self.graph_step.aside() if self.graph_step else nullcontext():
                self.loss = self._parallel(team)
        try:
            with super().running():
                yield
        except LongcastError:  # raised between steps, where the others can still be told
            self._dismiss()
            raise
        else:
            self._dismiss()
        finally:
            self.graph_step = None  # NCCL cannot shut down while a graph holds on to it
            self.loss = plain_loss

    @classmethod
    def assist(cls, team: Team) -> None:
        """Take the steps of each fit that the leader starts, until it has no more."""
        while job := team.broadcast():
            network, trained, training, pass_size, arrays = job
            for weight, wanted in zip(network.parameters(), trained, strict=True):
                weight.requires_grad_(wanted)
            train_ends, problem, spec = team.broadcast()
            sampler = Sampler(team.shared(), train_ends, problem, spec, pick_device(training.device))
            stepper = cls(network, sampler, training, team)
            stepper.pass_size = pass_size
            stepper.state.load_state_dict(arrays)
            with stepper.running():
                while (call := team.next_step())[0]:
                    stepper.take(*call)

    def take(self, step: int, done: float) -> tuple[Tensor, float]:
        augmentation = Augmentation(self.sampler, self.training, step, done)
        if self.team and not self.rank:
            self.team.next_step(step, done)
        rate, ema_rate = self._rates(step, done)
        update = partial(self._update, augmentation)
        measures = self.graph_step(update, rate, ema_rate) if self.graph_step else update(rate, ema_rate)
        if self.device.type == "cuda":  # at most one step ahead of the GPU, or the clock would mean nothing
            earlier, self.earlier = self.earlier, torch.cuda.current_stream().record_event()
            if earlier:
                earlier.synchronize()
        return measures, rate

    def score(self) -> tuple[float, float]:
        return self._validator.score(self.state.ema)

    @cached_property
    def _validator(self) -> Validator:
        """Validation must not outweigh the training between two checks. A window with many tokens trains for dearer."""
        sampler = self.sampler
        between_checks = self.steps * self.share // CHECKS
        fewest = min(256, 32 * STEP_TOKENS // sampler.spec.all_tokens(sampler.windows.length, sampler.variables))
        most = max(between_checks // (1 if sampler.tokens > 1 else 3), fewest)
        return Validator(sampler, most, str(self.training.loss))

    def _dismiss(self) -> None:
        if self.team and not self.rank:
            self.team.next_step(0)

    def _update(self, augmentation: Augmentation, rate: float | Tensor, ema_rate: float | Tensor) -> Tensor:
        state, first = self.state, self.rank * self.share
        picks, leads = augmentation.sampler.draw(self.workers * self.share, state.generator)
        parts = Picks(*(field[first : first + self.share] for field in picks)).split(self.pass_size)
        sums = torch.zeros(2, device=self.device)
        for part in parts:
            examples = augmentation.examples(part, leads, state)
            with nullcontext() if part is parts[-1] else getattr(self.loss, "no_sync", nullcontext)():
                loss = self.loss(examples, leads)
                loss.backward()
            sums += torch.stack([loss.detach(), examples.weight.sum()])
        if self.team:  # as the gradients have been averaged
            torch.distributed.all_reduce(sums.div_(self.workers), group=self.team.group(self.device))
        return self._descend(sums, rate, ema_rate)

    def _one_window(self) -> Tensor:
        """The loss of one random window. The generator is left as it was."""
        sampler, generator = self.sampler, self.state.generator
        before = generator.get_state()
        picks, leads = sampler.draw(1, generator)
        loss = self.loss(sampler.examples(picks, leads, sampler.train_ends, generator), leads)
        generator.set_state(before)
        return loss

    def _parallel(self, team: Team) -> nn.Module:
        """Weights that this data gives no part to are frozen, or the workers would wait for their gradients."""
        self._one_window().backward()
        for weight in self.state.weights:
            weight.requires_grad_(weight.grad is not None)
        self.loss.zero_grad()
        group = team.group(self.device)
        return nn.parallel.DistributedDataParallel(self.loss, process_group=group, broadcast_buffers=False)
