"""A linear layer for inputs with many rows."""

import torch.nn.functional as F
from torch import Tensor, nn

MANY_ROWS = 1024


class Linear(nn.Linear):
    """The same function as torch's. On a processor a tall product runs as a 1 by 1 convolution, which torch hands
    to oneDNN: twice as fast on AMD chips, where its usual library does not use the widest instructions.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu or input.numel() < MANY_ROWS * self.in_features:
            return super().forward(input)
        image = input.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        return (
            F.conv2d(image, self.weight[..., None, None], self.bias).permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)
        )


def output_layer(inputs: int, outputs: int) -> Linear:
    """It starts at zero. A fit that stops early would never unlearn all the noise of a random start."""
    layer = Linear(inputs, outputs)
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer
