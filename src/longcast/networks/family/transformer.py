"""The encoder-decoder Transformer (Vaswani et al., 2017), and Informer (Zhou et al., 2021), which adds to it.

The decoder reads a label window, which is the end of the history, and then a placeholder for each step ahead. It is
never shown the answer, and one pass gives the whole horizon.

Axes: R sequences, T tokens, D width.
"""

import math
from typing import Annotated, Any, ClassVar, Self

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from longcast.data.config import LookbackRule
from longcast.data.problem import Lookback, Problem
from longcast.layers.attention import Places, Trace
from longcast.layers.block import Block
from longcast.layers.dropout import Dropout
from longcast.layers.kinds import KINDS, KindName
from longcast.layers.kinds.base import Full
from longcast.layers.linear import output_layer
from longcast.layers.positions import PositionsName
from longcast.networks.base import LayerCount, Network
from longcast.networks.family.base import AttendingConfig, FamilyNetwork, VariableMode, patch_for
from longcast.networks.family.tokens import Steps

TOKENS = 48  # in a default window; tuned
FEWEST_STEPS = 3  # a token of one step reads three, as the papers' convolution does


class Transformer(AttendingConfig):
    """The Transformer. `layers` counts the encoder's. `label` is in steps, and half of the lookback by default."""

    name: ClassVar[str] = "transformer"
    lookback_rule = LookbackRule(steps=56, horizons=2, seasons=2, most=1024)
    post_norm: ClassVar[bool] = False
    paper: ClassVar[dict[str, Any]] = {
        "width": 512,
        "heads": 8,
        "feedforward": 2048,
        "dropout": 0.05,
        "patch": 1,
        "label": 48,
        "variables": "joint",
    }

    decoder_layers: LayerCount = 1
    patch: Lookback | None = None
    label: Annotated[int, Field(ge=0)] | None = None
    positions: PositionsName = "sinusoidal"
    distil: bool = False
    variables: VariableMode = "independent"

    def resolved(self, problem: Problem) -> Self:
        patch = patch_for(problem, self.patch, TOKENS)
        label = problem.lookback // 2 if self.label is None else min(self.label, problem.lookback)
        return self.replace(patch=patch, label=label // patch * patch)

    def tokens(self, problem: Problem) -> int:
        return math.ceil((problem.lookback + (self.label or 0) + problem.horizon) / (self.patch or 1))

    def build(self, problem: Problem) -> Network:
        return EncoderDecoder(self, problem)


class Informer(Transformer):
    """Informer: ProbSparse attention in the encoder, which halves its tokens after each layer."""

    name: ClassVar[str] = "informer"
    post_norm: ClassVar[bool] = True

    attention: KindName = "probsparse"
    distil: bool = True


class Distilling(nn.Module):
    """A convolution over three tokens, a norm, ELU, and the largest of each three at every second token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolve = nn.Conv2d(width, width, (3, 1), padding=(1, 0))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, places: Places) -> tuple[Tensor, Places]:
        if x.is_cpu:
            x = self.convolve(x[:, :, None].permute(0, 3, 1, 2))[..., 0].mT  # as an image with its channels last
        else:  # cuDNN's gradient differs from run to run, and a product's does not
            threes = F.pad(x, (0, 0, 1, 1)).unfold(1, 3, 1).flatten(2)
            x = F.linear(threes, self.convolve.weight.flatten(1), self.convolve.bias)
        image = F.elu(self.norm(x))[:, :, None].permute(0, 3, 1, 2)
        odd = x.shape[1] % 2
        pooled = F.max_pool2d(image, (3, 1), (2, 1), (odd, 0), ceil_mode=True)  # the newest token is a centre
        return pooled[..., 0].mT, places.take(slice(1 - odd, None, 2))


class DecoderLayer(nn.Module):
    """Causal self-attention, and then a block that attends to the encoder's output."""

    def __init__(self, config: Transformer, tokens: int) -> None:
        super().__init__()
        self.post_norm = config.post_norm
        kind = config.attention if KINDS[config.attention].can_be_causal else "full"
        self.attention = config.attention_layer(tokens, kind, causal=True)
        self.norm = nn.LayerNorm(config.width)
        self.dropout = Dropout(config.dropout)
        across = config.attention_layer(tokens, "full")
        self.across = Block(across, config.width, config.hidden, config.dropout, post_norm=config.post_norm)

    def forward(
        self, x: Tensor, places: Places, memory: tuple[Tensor, Places], kept: slice, trace: Trace | None
    ) -> Tensor:
        """Only the `kept` tokens go on to read the memory."""
        read = x if self.post_norm else self.norm(x)
        if isinstance(self.attention.kind, Full):  # the other kinds know a query by its place, so they need them all
            attended = self.attention(read[:, kept], places.take(kept), None, (read, places))
        else:
            attended = self.attention(read, places)[:, kept]
        x = x[:, kept] + self.dropout(attended)
        return self.across(self.norm(x) if self.post_norm else x, places.take(kept), trace, memory)


class EncoderDecoder(FamilyNetwork):
    """The network of the Transformer and Informer."""

    def __init__(self, config: Transformer, problem: Problem) -> None:
        super().__init__(config, problem)
        assert config.patch and config.label is not None, "resolve the config first"
        patch = config.patch
        size = max(config.patch, FEWEST_STEPS)
        self.label = config.label
        self.label_tokens = config.label // patch
        self.ahead = math.ceil(problem.horizon / patch) * patch
        self.embed_past = self.tokens(problem.lookback, size, patch, config.positions)
        self.embed_ahead = self.tokens(self.label + self.ahead, size, patch, config.positions)
        shrink = 2 if config.distil else 1
        lengths = [math.ceil(self.embed_past.count / shrink**layer) for layer in range(config.layers)]
        self.encoder = nn.ModuleList(config.block(tokens, post_norm=config.post_norm) for tokens in lengths)
        self.distil = nn.ModuleList(Distilling(config.width) for _ in lengths[1:] if config.distil)
        self.decoder = nn.ModuleList(DecoderLayer(config, self.embed_ahead.count) for _ in range(config.decoder_layers))
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder_norm = nn.LayerNorm(config.width)
        self.head = output_layer(config.width, patch * self.outputs)

    def forecast(self, steps: Steps, trace: Trace | None) -> Tensor:
        x, places = self.embed_past(steps)
        for layer, block in enumerate(self.encoder):
            x = block(x, places)
            if layer < len(self.distil):
                x, places = self.distil[layer](x, places)
        memory = self.encoder_norm(x), places

        y, places = self.embed_ahead(steps.ahead(self.label, self.ahead))
        *earlier, last = self.decoder
        for decode in earlier:
            y = decode(y, places, memory, slice(None), None)
        y = last(y, places, memory, slice(self.label_tokens, None), trace)
        return self.head(self.decoder_norm(y)).reshape(-1, self.ahead, self.outputs)
