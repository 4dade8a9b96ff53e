"""A filter that is learnt as a gain and a phase for each frequency, and applied causally."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

TAPS = 32


class SpectralFilter(nn.Module):
    """A causal convolution along the tokens, whose `TAPS` weights are the impulse response of a learnt spectrum.

    A product of spectra would be circular, and would show each token its own target.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Parameter(torch.zeros(width, TAPS // 2 + 1, 2))  # from a filter that passes everything

    def forward(self, x: Tensor) -> Tensor:
        """`[..., T, D]`."""
        response = torch.fft.irfft(1 + torch.view_as_complex(self.change), TAPS)
        padded = F.pad(x.flatten(0, -3).mT, (TAPS - 1, 0))
        return F.conv1d(padded, response.flip(-1)[:, None], groups=len(response)).mT.reshape(x.shape)
