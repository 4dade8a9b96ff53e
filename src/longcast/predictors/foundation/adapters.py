"""Low-rank adaptation (Hu et al., 2022): fine-tuning that leaves a model's own weights alone, and is small to save."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

RANK, GAIN = 8, 2.0


class Adapters(nn.Module):
    """A product of two thin matrices for each of a model's linear layers whose name has one of these `endings`."""

    def __init__(self, model: nn.Module, endings: Sequence[str], seed: int = 0) -> None:
        super().__init__()
        layers = {name: layer for name, layer in model.named_modules() if name.endswith(tuple(endings))}
        shapes = [layer.get_parameter("weight").shape for layer in layers.values()]
        generator = torch.Generator().manual_seed(seed)
        self.names = list(layers)
        self.down = nn.ParameterList(torch.randn(n, RANK, generator=generator) / (3 * n) ** 0.5 for _, n in shapes)
        self.up = nn.ParameterList(torch.zeros(RANK, n) for n, _ in shapes)  # so that at first nothing changes

    def applied_to(self, model: nn.Module) -> nn.Module:
        """A copy of the model that shares its weights, and adds these."""
        twin = deepcopy(model, {id(weight): weight for weight in model.parameters()})
        for index, name in enumerate(self.names):
            twin.get_submodule(name).register_forward_hook(partial(self._added, index))
        return twin

    def _added(self, index: int, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + GAIN * (inputs[0] @ self.down[index] @ self.up[index])
