"""The Temporal Fusion Transformer (Lim et al., 2021).

Names follow the paper's symbols, and a number in brackets is one of its equations.
Attention and all that follows it run for the steps ahead alone, which changes no output.

Axes: B windows, N targets, L steps of history, H steps ahead, V variables, D width, Q quantile levels.
"""

import math
from typing import Annotated, ClassVar, Self, cast

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from longcast.data.batch import Batch
from longcast.data.config import LookbackRule
from longcast.data.problem import Problem
from longcast.data.windows import WindowSpec
from longcast.layers.recurrent import MixedLSTM
from longcast.networks.base import HeadCount, Internals, Network, NetworkConfig, Share, Width, check_heads
from longcast.networks.tft.attention import InterpretableAttention
from longcast.networks.tft.gating import GRN, GateAddNorm, Record
from longcast.networks.tft.selection import VariableSelection, VariableType
from longcast.networks.tft.tabulated import TabulatedSelection


class TFT(NetworkConfig):
    """The Temporal Fusion Transformer. Settings left as None are chosen from the data. `layers` counts the LSTM's."""

    name: ClassVar[str] = "tft"
    # The LSTM pays for every step.
    lookback_rule = LookbackRule(steps=28, horizons=4, seasons=1, most=336)

    width: Width | None = None
    heads: HeadCount = 4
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

    def window_spec(self, problem: Problem) -> WindowSpec:
        tokens = 2 * (problem.lookback + problem.horizon)  # in effect: a step costs about as much as two
        return WindowSpec(problem.horizon, block=problem.lookback, joint=True, tokens=tokens)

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
        # The numbers were tuned, not derived.
        batch_size = min(max(8192 // (problem.lookback + problem.horizon), 16), 128)
        return {
            "batch_size": batch_size,
            "learning_rate": 6e-3 * min(1, 32 / (self.width or 32)) ** 0.5,
            "weight_decay": 0.1,
        }


class TemporalFusion(Network):
    """The network of the paper's figure 2."""

    def __init__(self, config: TFT, problem: Problem) -> None:
        super().__init__()
        assert config.width, "resolve the config first"
        width, dropout = config.width, config.dropout
        self.horizon = problem.horizon
        self.n_outputs = problem.outputs

        self.select = nn.ModuleDict()
        for role, variables in config.selected(problem).items():
            if variables:
                over_time = role != "static"  # a static input has one value a window, which no table would repay
                selection = TabulatedSelection if over_time and config.tabulate else VariableSelection
                types = [_type_of(problem, field, column) for field, column in variables]
                self.select[role] = selection(types, width, dropout, context=over_time)
        self.no_static = nn.Parameter(torch.randn(width))  # stands in where there are no static inputs
        self.no_future = nn.Parameter(torch.randn(width))  # and where nothing is known of the steps ahead
        self.contexts = nn.ModuleList(GRN(width, dropout) for _ in ("c_s", "c_e", "c_h", "c_c"))
        self.encoder = MixedLSTM(width, width, config.layers, batch_first=True)
        self.decoder = MixedLSTM(width, width, config.layers, batch_first=True)
        self.after_lstm = GateAddNorm(width, width, dropout)
        self.enrich = GRN(width, dropout, context=True)
        self.attention = InterpretableAttention(width, config.heads)
        self.after_attention = GateAddNorm(width, width, dropout)
        self.feedforward = GRN(width, dropout)
        self.final = GateAddNorm(width, width, 0.0)
        self.head = nn.Linear(width, problem.targets * self.n_outputs)

    def forward(self, batch: Batch, record: Record = None) -> Tensor:
        static, past, future = self._inputs(batch)
        ahead = slice(past.shape[1], None)

        # Static contexts: for selection, for enrichment, and for the LSTM's first hidden and cell states.
        zeta = self._select_static(static, record)
        c_s, c_e, c_h, c_c = (grn(zeta) for grn in self.contexts)

        xi_past = self.select["past"](past, c_s, record)  # (6) to (8)
        xi_future = self._select_future(future, c_s, record)
        phi = self._lstm(xi_past, xi_future, c_h, c_c)
        phi_tilde = self.after_lstm(phi, torch.cat([xi_past, xi_future], 1), record)  # (17)
        theta = self.enrich(phi_tilde, c_e, record)  # (18)

        mask = self._mask(batch)
        if record is not None:
            record[self.attention] = self.attention.weights(theta, mask)
        beta = self.attention(theta, mask)  # (19)
        delta = self.after_attention(beta, theta[:, ahead], record)  # (20)
        psi = self.feedforward(delta, None, record)  # (21)
        psi_tilde = self.final(psi, phi_tilde[:, ahead], record)  # (22)
        return self.head(psi_tilde).unflatten(-1, (-1, self.n_outputs))  # (23)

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
        return Internals(
            attention=record[self.attention][:, None],
            queries=steps[-self.horizon :],
            keys=steps,
            forecasting=self.horizon,
            selection=selection,
            gates={name: record[cast(nn.Module, gate)] for name, gate in gates.items()},
        )

    def _inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """`[B, 1, V]`, `[B, L, V]` and `[B, H, V]`, in the order of `TFT.selected`."""
        length = batch.past.shape[-1]
        known = torch.cat([batch.known, batch.calendar], -1)
        past = torch.cat([batch.past.transpose(1, 2), batch.observed, known[:, :length]], -1)
        return batch.static[:, None], past, known[:, length:]

    def _select_static(self, static: Tensor, record: Record) -> Tensor:
        """`[B, D]`."""
        if "static" not in self.select:
            return self.no_static.expand(len(static), -1)
        return self.select["static"](static, None, record)[:, 0]

    def _select_future(self, future: Tensor, c_s: Tensor, record: Record) -> Tensor:
        """`[B, H, D]`."""
        if "future" not in self.select:
            return self.no_future.expand(len(future), self.horizon, -1)
        return self.select["future"](future, c_s, record)

    def _lstm(self, xi_past: Tensor, xi_future: Tensor, c_h: Tensor, c_c: Tensor) -> Tensor:
        """`[B, L + H, D]`: the encoder's outputs, and then those of the decoder, which starts where it ends."""
        start = tuple(c.expand(self.encoder.num_layers, -1, -1).contiguous() for c in (c_h, c_c))
        encoded, end = self.encoder(xi_past, start)
        decoded, _ = self.decoder(xi_future, end)
        return torch.cat([encoded, decoded], 1)

    def _mask(self, batch: Batch) -> Tensor:
        """`[B, 1, H, L + H]`: a step ahead reads the steps up to itself, but not the padding."""
        length = batch.past.shape[-1]
        causal = torch.ones(self.horizon, length + self.horizon, dtype=torch.bool, device=batch.past.device)
        started = F.pad(batch.started.any(1), (0, self.horizon), value=True)
        return causal.tril(length) & started[:, None, None]


def _type_of(problem: Problem, field: str, column: int) -> VariableType:
    if field == "calendar" and column < len(problem.cycles):
        return problem.cycles[column]
    return getattr(problem, field)[column] if field in ("known", "observed", "static") else 0
