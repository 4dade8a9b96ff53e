"""Everything that a fit carries from one step to the next, and so everything that a checkpoint holds."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from longcast.layers.dropout import Random
from longcast.layers.weight_decay import decaying

HISTORY = ("loss", "validation_loss", "gradient_norm", "learning_rate", "seconds")


class State:
    """The weights, their EMA, the best of those so far, AdamW's moments, the generator and the history."""

    def __init__(self, network: nn.Module, device: torch.device, seed: int) -> None:
        self.network = network.to(device).train()
        # Validation and forecasts use an exponential moving average (EMA) of the weights, steadier than any step's.
        self.ema = copy.deepcopy(network).to(device).eval().requires_grad_(False)  # `to` packs an LSTM for cuDNN
        self.generator = torch.Generator(device).manual_seed(seed)
        self._lend(self.generator)

        self.weights: list[Tensor] = list(network.parameters())
        self.decays = decaying(network)
        self.ema_weights: list[Tensor] = list(self.ema.parameters())
        self.best = [weight.clone() for weight in self.ema_weights]
        self.means, self.squares = ([torch.zeros_like(weight) for weight in self.weights] for _ in range(2))
        self.counts = [torch.zeros((), device=device) for _ in self.weights]
        self.history = np.empty((0, len(HISTORY)))  # one row a step

    def update(self, rate: float | Tensor, decay: float, ema_rate: float | Tensor) -> None:
        """One fused AdamW step, after which the EMA moves the share `ema_rate` of the way to the weights.

        The functional form spares each process the second or so that `torch.optim.AdamW` spends on imports.
        """
        with torch.no_grad():
            for decays in (True, False):
                group = [i for i, w in enumerate(self.weights) if w.grad is not None and self.decays[i] == decays]
                lists: list[Any] = [self.weights, [w.grad for w in self.weights], self.means, self.squares, self.counts]
                weights, gradients, means, squares, counts = ([tensors[i] for i in group] for tensors in lists)
                adamw(
                    *(weights, gradients, means, squares, [], counts),
                    fused=True,
                    capturable=isinstance(rate, Tensor),
                    amsgrad=False,
                    maximize=False,
                    beta1=0.9,
                    beta2=0.95,
                    eps=1e-8,
                    lr=rate,
                    weight_decay=decay * decays,
                )
            if isinstance(ema_rate, Tensor):  # which `lerp` would take one weight at a time
                moves = torch._foreach_sub(self.weights, self.ema_weights)
                torch._foreach_mul_(moves, ema_rate)
                torch._foreach_add_(self.ema_weights, moves)
            else:
                torch._foreach_lerp_(self.ema_weights, self.weights, ema_rate)
        self.network.zero_grad()

    def keep_best(self) -> None:
        torch._foreach_copy_(self.best, self.ema_weights)

    def finish(self) -> None:
        """Leave the best weights in the network."""
        with torch.no_grad():
            torch._foreach_copy_(self.weights, self.best)
        self.network.eval()
        self._lend(None)

    def state_dict(self) -> dict[str, np.ndarray]:
        tensors = {name: tensor.detach().cpu().numpy() for name, tensor in self._tensors().items()}
        return {**tensors, "generator": self.generator.get_state().numpy(), "history": self.history}

    def load_state_dict(self, arrays: dict[str, np.ndarray]) -> None:
        with torch.no_grad():
            for name, tensor in self._tensors().items():
                tensor.copy_(torch.from_numpy(arrays[name]).view(tensor.shape))
        self.generator.set_state(torch.from_numpy(arrays["generator"]))
        self.history = arrays["history"]

    def _lend(self, generator: torch.Generator | None) -> None:
        for module in self.network.modules():
            if isinstance(module, Random):
                module.generator = generator

    def _tensors(self) -> dict[str, Tensor]:
        groups = {  # under the names that checkpoints have them
            "weights": self.weights,
            "averaged": self.ema_weights,
            "best": self.best,
            "means": self.means,
            "squares": self.squares,
            "counts": self.counts,
        }
        return {f"{name}.{i}": tensor for name, group in groups.items() for i, tensor in enumerate(group)}
