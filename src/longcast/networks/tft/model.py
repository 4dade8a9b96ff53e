"""The Temporal Fusion Transformer (Lim et al., 2021).

Attention and all that follows it run for the steps ahead alone, which changes no output.

Axes: B windows, N targets, L steps of history, H steps ahead, D width, Q quantile levels.
"""

import math
from typing import Annotated, ClassVar, Self, cast

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from longcast.data.problem import Problem
from longcast.data.scaling import Batch
from longcast.data.windows import Shape
from longcast.networks.base import Heads, Internals, Network, NetworkConfig, Share, Width, check_heads
from longcast.networks.tft.attention import InterpretableAttention
from longcast.networks.tft.gating import GRN, Gate, Record
from longcast.networks.tft.selection import VariableSelection
from longcast.networks.tft.tabulated import Kind
from longcast.settings import Reach


class TFT(NetworkConfig):
    """Settings left as None are chosen from the data. `layers` counts the LSTM's."""

    name: ClassVar[str] = "tft"
    reach: ClassVar[Reach] = Reach(steps=28, horizons=4, seasons=1, most=336)  # the LSTM pays for every step

    width: Width | None = None
    heads: Heads = 4
    layers: Annotated[int, Field(ge=1, le=8)] = 1
    dropout: Share = 0.1
    tabulate: bool = True  # off, each variable's GRN runs at every step, as in the paper

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        check_heads(self.width, self.heads)
        return self

    def resolved(self, problem: Problem) -> Self:
        return self.replace(width=self.width or self.heads * math.ceil(32 / self.heads))

    def build(self, problem: Problem) -> Network:
        return TemporalFusion(self, problem)

    def shape(self, problem: Problem) -> Shape:
        return Shape(
            problem.horizon, block=problem.lookback, joint=True, tokens=2 * (problem.lookback + problem.horizon)
        )

    def selected(self, problem: Problem) -> dict[str, list[tuple[str, int]]]:
        def columns(field: str, count: int) -> list[tuple[str, int]]:
            return [(field, column) for column in range(count)]

        known = columns("known", len(problem.known)) + columns("calendar", problem.calendar_columns)
        return {
            "static": columns("static", len(problem.static)),
            "past": columns("past", problem.targets) + columns("observed", len(problem.observed)) + known,
            "future": known,
        }

    def training_defaults(self, problem: Problem) -> dict[str, object]:
        # A window gives one forecast, not one a token, so a step takes more windows where they are short.
        batch_size = min(max(8192 // (problem.lookback + problem.horizon), 16), 128)
        return {
            "batch_size": batch_size,
            "learning_rate": 6e-3 * min(1, 32 / (self.width or 32)) ** 0.5,
            "weight_decay": 0.1,
        }


class TemporalFusion(Network):
    def __init__(self, config: TFT, problem: Problem) -> None:
        super().__init__()
        assert config.width, "resolve the config first"
        width, dropout = config.width, config.dropout
        self.horizon, self.levels = problem.horizon, len(problem.levels)

        def kind(field: str, column: int) -> Kind:
            if field == "calendar" and column < len(problem.cycles):
                return problem.cycles[column]
            return getattr(problem, field)[column] if field in ("known", "observed", "static") else 0

        self.select = nn.ModuleDict()
        for role, variables in config.selected(problem).items():
            if variables:
                over_time = role != "static"  # a static input has one value a window, which no table would repay
                kinds, tabulate = [kind(*variable) for variable in variables], over_time and config.tabulate
                self.select[role] = VariableSelection(kinds, width, dropout, context=over_time, tabulate=tabulate)
        # What stands in for the static inputs, or for those of the steps ahead, where there are none.
        self.no_static, self.no_future = nn.Parameter(torch.randn(width)), nn.Parameter(torch.randn(width))
        self.contexts = nn.ModuleList(GRN(width, dropout) for _ in ("selection", "enrichment", "hidden", "cell"))
        self.encoder, self.decoder = (nn.LSTM(width, width, config.layers, batch_first=True) for _ in range(2))
        self.after_lstm = Gate(width, width, dropout)
        self.enrich = GRN(width, dropout, context=True)
        self.attention = InterpretableAttention(width, config.heads)
        self.after_attention = Gate(width, width, dropout)
        self.feedforward = GRN(width, dropout)
        self.final = Gate(width, width, 0.0)
        self.head = nn.Linear(width, problem.targets * self.levels)

    def forward(self, batch: Batch, record: Record = None) -> Tensor:
        static, past, future = self._inputs(batch)
        windows, length = past.shape[:2]
        identity = (
            self.select["static"](static, None, record)[:, 0]
            if static.shape[-1]
            else self.no_static.expand(windows, -1)
        )
        selection, enrichment, *state = (context(identity) for context in self.contexts)

        past = self.select["past"](past, selection, record)
        if future.shape[-1]:
            future = self.select["future"](future, selection, record)
        else:
            future = self.no_future.expand(windows, self.horizon, -1)
        start = tuple(part.expand(self.encoder.num_layers, -1, -1).contiguous() for part in state)
        encoded, end = self.encoder(past, start)
        decoded, _ = self.decoder(future, end)
        local = self.after_lstm(torch.cat([encoded, decoded], 1), torch.cat([past, future], 1), record)
        enriched = self.enrich(local, enrichment, record)

        causal = torch.ones(self.horizon, length + self.horizon, dtype=torch.bool, device=past.device).tril(length)
        mask = causal & F.pad(batch.started.any(1), (0, self.horizon), value=True)[:, None, None]
        if record is not None:
            record[self.attention] = self.attention.weights(enriched, mask)
        attended = self.after_attention(self.attention(enriched, mask), enriched[:, length:], record)
        final = self.final(self.feedforward(attended, None, record), local[:, length:], record)
        return self.head(final).unflatten(-1, (-1, self.levels))

    def last_layers(self) -> list[nn.Module]:
        return [self.enrich, self.attention, self.after_attention, self.feedforward, self.final, self.head]

    def internals(self, batch: Batch) -> Internals:
        record: dict[nn.Module, Tensor] = {}
        self(batch, record)
        selection = {role: record[layer] for role, layer in self.select.items()}
        selection["past"] = selection["past"].masked_fill(~batch.started.any(1)[..., None], torch.nan)
        gates = {f"{role} selection": layer.gate for role, layer in self.select.items()} | {
            "LSTM": self.after_lstm,
            "static enrichment": self.enrich.gate,
            "attention": self.after_attention,
            "feed-forward": self.feedforward.gate,
            "output": self.final,
        }
        steps = torch.arange(1 - batch.past.shape[-1], self.horizon + 1)
        activity = {name: record[cast(nn.Module, gate)] for name, gate in gates.items()}
        return Internals(
            record[self.attention][:, None], steps[-self.horizon :], steps, self.horizon, selection, activity
        )

    def _inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """`[B, 1, V]`, `[B, L, V]` and `[B, H, V]`, in the order of `TFT.selected`."""
        targets, known = batch.past.transpose(1, 2), torch.cat([batch.known, batch.calendar], -1)
        length = targets.shape[1]
        return batch.static[:, None], torch.cat([targets, batch.observed, known[:, :length]], -1), known[:, length:]
