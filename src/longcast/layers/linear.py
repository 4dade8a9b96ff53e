"""A linear layer that takes the quickest route on a processor.

torch multiplies float32 matrices with MKL, which on AMD chips does not use the widest instructions. oneDNN, which it
also ships, is twice as fast there, once a product repays a few microseconds of set-up.
"""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Where one route overtakes another. These were tuned for speed.
MANY_PRODUCTS = 2**21
MANY_ROWS = 1024
WIDE = 64


def _by_onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


@cache
def _has_onednn() -> bool:
    """Whether the operator exists and is right. It is private to torch, so any release may drop or change it."""
    x = torch.arange(6, dtype=torch.float32, device="cpu").view(2, 3)
    bias = x.new_ones(2)
    try:
        return torch.equal(_by_onednn(x, x, bias), F.linear(x, x, bias))
    except (AttributeError, RuntimeError, TypeError):
        return False


class _Product(torch.autograd.Function):
    """A linear map of `[row, in]` by oneDNN's operator, with the gradient that the operator lacks."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _by_onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        of_x, of_weight, of_bias = ctx.needs_input_grad
        return (
            _by_onednn(gradient, weight.T) if of_x else None,
            _by_onednn(gradient.T, x.T) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


class FastLinear(nn.Linear):
    """`nn.Linear`, by the quickest route for the size of its input."""

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        values = input.numel()
        if not input.is_cpu or values * self.out_features < MANY_PRODUCTS or not torch.backends.mkldnn.enabled:
            return F.linear(input, weight, bias)
        direct = input.dtype == torch.float32 and _is_eager_float32() and _has_onednn()
        if direct and not torch.is_grad_enabled():
            return _by_onednn(input, weight, bias)
        if values >= MANY_ROWS * self.in_features:  # as a 1 by 1 convolution, whose gradient suits a tall input best
            image = input.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
            # A dilation changes nothing in such a kernel, but without one torch passes oneDNN over on a single thread.
            mapped = F.conv2d(image, weight[..., None, None], bias, dilation=2)
            return mapped.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)
        if direct and min(weight.shape) >= WIDE:
            return _Product.apply(input.flatten(0, -2), weight, bias).view(*input.shape[:-1], -1)
        return F.linear(input, weight, bias)


def _is_eager_float32() -> bool:
    """The operator follows neither autocast nor an export."""
    return not (torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling())


def output_layer(inputs: int, outputs: int) -> FastLinear:
    """A linear layer that starts at zero, since a short fit would never unlearn all the noise of a random start."""
    layer = FastLinear(inputs, outputs)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
