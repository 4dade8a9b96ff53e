"""A trained network as a predictor."""

import threading
import time
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.scaling import Scale, normalise
from longcast.data.windows import Window
from longcast.errors import LongcastError
from longcast.layers.quantiles import ordered
from longcast.layers.seeding import seeded
from longcast.networks.base import DenseNetwork, Internals, Network, NetworkConfig
from longcast.predictors.base import FEWEST_WINDOWS, Outcome, StateDict
from longcast.predictors.cache import Cache
from longcast.predictors.rolling import RollingPredictor
from longcast.training.checkpoint import Checkpoint, begun_in_version_1
from longcast.training.devices import pick_device
from longcast.training.loop import Trainer, complete
from longcast.training.sampling import Sampler
from longcast.training.settings import Training
from longcast.training.team import TEAM
from longcast.training.window_step import WindowStepper

MOST_WEIGHTS, HOLDOUT_TOKENS, CACHE_BYTES = 250_000_000, 2**19, 2**28


class NeuralPredictor(RollingPredictor[NetworkConfig]):
    """Scales a network's windows, trains it and orders its quantiles."""

    iterative = True
    network: Network
    caches: dict[tuple[int, int], Cache] | None = None  # by chunk of windows and phase

    def __init__(self, config: NetworkConfig, problem: Problem) -> None:
        super().__init__(config.resolved(problem), problem)
        self.spec = self.config.window_spec(problem)

    @property
    def affordable_windows(self) -> int:
        tokens = self.spec.all_tokens(self.problem.lookback, self.problem.targets)
        return min(super().affordable_windows, max(HOLDOUT_TOKENS // max(tokens, 1), FEWEST_WINDOWS))

    def fit(self, panel: Panel, train_ends: np.ndarray, training: Training) -> Outcome:
        started = time.perf_counter()
        loss = training.loss or self.config.training_defaults(self.problem).get("loss")
        self.problem = self.problem.replace(learns_mean=loss == "mse" and not begun_in_version_1(training.checkpoint))
        self._build(training.seed, training.device)
        self.network.survey(panel, train_ends)
        sampler = Sampler(panel, train_ends, self.problem, self.spec, self.device)
        training = complete(training, self.config.training_defaults(self.problem), sampler)
        checkpoint = Checkpoint.of(training.checkpoint, self.config, sampler, training) if training.checkpoint else None
        history, findings = Trainer(WindowStepper(self.network, sampler, training, TEAM.get()), checkpoint).run(started)
        return Outcome(history, findings)

    def one_pass(self, window: Window) -> Tensor:
        batch, scale = normalise(window, self.problem, self.spec)
        return self._quantiles(self.network(batch), scale)

    def forecast(self, window: Window, horizon: int) -> Tensor:
        if self.spec.jump == 1 or window.span is None or not isinstance(self.network, DenseNetwork):
            return super().forecast(window, horizon)
        caches = {} if self.caches is None else self.caches
        # Patches end at the origin, so each of their phases makes other tokens, and has a cache of its own.
        key = window.number, int(window.span.steps[0]) % self.spec.block
        first, cache = self._cached_pass(window, caches.pop(key, None))
        if cache.bytes * (len(caches) + 1) <= CACHE_BYTES:
            caches[key] = cache
        if horizon > self.spec.horizon:
            cache = cache.repeated(self._copies(horizon))

        def next_pass(paths: Window) -> Tensor:
            nonlocal cache
            quantiles, cache = self._cached_pass(paths, cache)
            return quantiles

        return self._rolled(window, first, next_pass, horizon)

    def with_cache(self) -> Self:
        twin = copy(self)
        twin.caches = {}
        return twin

    def finetuned(self, panel: Panel, training: Training) -> Self:
        twin = self._frozen_copy()
        for layer in twin.network.last_layers():
            layer.requires_grad_()
        sampler = Sampler(panel, panel.ends, self.problem, self.spec, self.device)
        training = complete(training, self.config.training_defaults(self.problem), sampler)
        training = training.replace(learning_rate=(training.learning_rate or 0) / 2)
        Trainer(WindowStepper(twin.network, sampler, training, TEAM.get())).run(time.perf_counter())
        return twin

    def traceable(self) -> Callable[[Window], Tensor]:
        twin = self._frozen_copy()
        twin.network.cpu()
        twin.device = torch.device("cpu")
        twin.spec = replace(self.spec, jump=1)  # a graph has no cache
        return partial(twin.forecast, horizon=self.problem.horizon)

    def internals(self, panel: Panel, origins: Origins) -> Iterator[Internals]:
        for window in self.windows(panel, origins, self.spec.horizon):
            with torch.inference_mode():
                internals = self.network.internals(normalise(window, self.problem, self.spec)[0])
            if internals is None:
                return
            yield internals

    def state_dict(self) -> StateDict:
        return {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}

    def load_state_dict(self, state: StateDict, device: str) -> None:
        self._build(0, device, most_weights=sum(array.size for array in state.values()))
        self.network.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})

    def _cached_pass(self, window: Window, earlier: Cache | None) -> tuple[Tensor, Cache]:
        batch, scale = normalise(window, self.problem, self.spec)
        cache = Cache.of(window, batch, self.spec.block, earlier)
        return self._quantiles(self.network(batch, cache.layers), scale), cache

    def _quantiles(self, raw: Tensor, scale: Scale) -> Tensor:
        return scale.restore(ordered(raw, self.problem.levels), self.problem.median)

    def _frozen_copy(self) -> Self:
        twin = copy(self)
        twin.network = deepcopy(self.network).requires_grad_(False)
        return twin

    def _build(self, seed: int, device: str, most_weights: int = MOST_WEIGHTS) -> None:
        self.device = pick_device(device)
        thread = threading.get_ident()
        count = 0

        def count_weights(module: nn.Module, name: str, weight: nn.Parameter) -> None:
            """Runs before a layer's memory is filled, so that an absurd size costs nothing."""
            nonlocal count
            count += weight.numel() * (threading.get_ident() == thread)
            if count > most_weights:
                raise LongcastError(
                    f"The network would have more than {most_weights:,} weights. Lower width, layers or feedforward."
                )

        with seeded(seed), register_module_parameter_registration_hook(count_weights):
            self.network = self.config.build(self.problem).to(self.device).eval()
