"""Cutting windows out of a panel, on the device that will use them.

Axes: B windows, N targets, L steps of history, H steps ahead.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from longcast.data.panel import Origins, Panel

VALUES_AT_ONCE = 2**18  # keeps a chunk's activations near the processor's cache; a GPU takes this for each 2 GB
RESIDENT_SHARE = 0.25  # of a GPU's memory


@dataclass(frozen=True)
class WindowSpec:
    """How a model wants its windows."""

    horizon: int  # the steps of one pass; longer forecasts are rolled
    block: int  # windows come in whole blocks, with running statistics for each
    patch: int | None = None  # a causal model forecasts from the end of every patch, not only the last
    joint: bool = False  # whether a target reads the others, so that they must share a window
    tokens: int = 0  # of a target, or of all joint ones, in a model that has no `patch`
    jump: int = 1  # a window's start moves this many steps at a time; in between it only grows, so a cache stays true

    def cost(self, length: int, targets: int, ahead: int) -> int:
        """Roughly the values that one window's forecast holds at once. A step with its own token counts for many."""
        return targets * (length + 8 * ahead) + 8 * self.all_tokens(length, targets)

    def all_tokens(self, length: int, targets: int) -> int:
        return targets * (length // self.patch) if self.patch else self.tokens * (1 if self.joint else targets)


@dataclass(frozen=True)
class Span:
    """The window rule: a forecast reads `lookback` steps, less up to `jump - 1`, so as to start on a fixed boundary."""

    lookback: int
    jump: int
    clock: Tensor  # [B] the origin's number, on a count that does not depend on where the table starts

    @property
    def steps(self) -> Tensor:
        return self.lookback - (-self.clock) % self.jump


@dataclass(frozen=True)
class Window:
    """All that a forecast may read: no target or observed input from after the origin. NaN marks the missing."""

    past: Tensor  # [B, N, L] float64, in the user's units
    target: Tensor  # [B, N] which target column each is
    known: Tensor  # [B, L + H, input]
    observed: Tensor  # [B, L, input]
    static: Tensor  # [B, input]
    calendar: Tensor  # [B, L + H, cycle or marker]
    span: Span | None = None  # of a window to forecast from; training learns every length at once
    number: int = 0  # its place among the chunks of one forecast

    def advanced(self, values: Tensor) -> Self:
        """The window some steps later, had the targets taken these `[B, N, steps]` values."""
        steps, length = values.shape[-1], self.past.shape[-1]
        unobserved = self.observed.new_full((len(values), steps, self.observed.shape[-1]), torch.nan)
        later = replace(
            self,
            past=torch.cat([self.past, values], -1)[..., -length:],
            observed=torch.cat([self.observed, unobserved], 1)[:, -length:],
            known=self.known[:, steps:],
            calendar=self.calendar[:, steps:],
        )
        return later.within(replace(self.span, clock=self.span.clock + steps)) if self.span else later

    def within(self, span: Span) -> Self:
        """With all that is older than the span masked."""
        length, places = self.past.shape[-1], torch.arange(self.known.shape[1], device=self.past.device)
        old = (places < length - span.steps[:, None])[..., None]
        return replace(
            self,
            past=self.past.masked_fill(old[:, :length].mT, torch.nan),
            observed=self.observed.masked_fill(old[:, :length], torch.nan),
            known=self.known.masked_fill(old, torch.nan),
            calendar=self.calendar.masked_fill(old, torch.nan),
            span=span,
        )

    def trimmed(self, block: int) -> Self:
        """Without the oldest blocks, as far as they hold nothing in any of the windows."""
        length = self.past.shape[-1]
        held = ~torch.cat([self.past.mT, self.known[:, :length], self.observed], -1).isnan()
        start = int(held.any(-1).any(0).int().argmax()) // block * block
        by_step = {name: getattr(self, name)[:, start:] for name in ("known", "observed", "calendar")}
        return replace(self, past=self.past[..., start:], **by_step)

    def repeated(self, times: int) -> Self:
        """Each window so many times in a row."""
        tensors = {name: x.repeat_interleave(times, 0) for name, x in vars(self).items() if isinstance(x, Tensor)}
        span = self.span and replace(self.span, clock=self.span.clock.repeat_interleave(times))
        return replace(self, **tensors, span=span)  # type: ignore[arg-type]


class WindowCutter:
    """A panel's arrays as tensors, from which any window can be gathered."""

    def __init__(self, panel: Panel, lookback: int, block: int = 1, device: torch.device | str = "cpu") -> None:
        """Windows are padded at their old end to a whole number of blocks."""
        self.panel, self.lookback, self.device = panel, lookback, torch.device(device)
        self.length = -(-lookback // block) * block
        by_row = panel.targets, panel.known, panel.observed, panel.calendar
        memory = torch.cuda.get_device_properties(self.device).total_memory if self.device.type == "cuda" else 0
        fits = not memory or sum(array.nbytes for array in by_row) <= RESIDENT_SHARE * memory
        self.resident = fits and not panel.issues  # which are looked up on the processor
        self.values_at_once = VALUES_AT_ONCE * max(memory >> 31, 1)
        self.targets, self.known, self.observed, self.calendar = map(self.table, by_row)
        self.offsets, self.static = self.tensor(panel.offsets), self.tensor(panel.static)
        self.to_calendar = None if panel.to_calendar is None else self.tensor(panel.to_calendar)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def table(self, array: np.ndarray) -> Tensor:
        """One with a row for each step, to `look_up` in. If the panel is too large for a GPU, it stays where it is."""
        return self.tensor(array) if self.resident else torch.from_numpy(np.ascontiguousarray(array))

    def at_once(self, cost: int) -> int:
        """How many windows of this cost make a chunk."""
        return max(self.values_at_once // cost, 1)

    def rows(self, series: Tensor, step: Tensor, ahead: int, stop: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`[B, L + ahead]` twice: each position's row, and whether it lies outside the series or past step `stop`."""
        start = self.offsets[series]
        end = self.offsets[series + 1] if stop is None else start + stop
        origin = start + step
        rows = origin[:, None] + torch.arange(1 - self.length, ahead + 1, device=self.device)
        oldest = torch.maximum(start, origin + 1 - self.lookback)
        return rows.clamp(0, len(self.targets) - 1), (rows < oldest[:, None]) | (rows >= end[:, None])

    def values(self, rows: Tensor, outside: Tensor, target: Tensor) -> Tensor:
        """`[B, N, position]`: the targets at these rows."""
        cells = rows[:, None] * self.targets.shape[1] + target[..., None]
        return look_up(self.targets, cells).masked_fill_(outside[:, None], torch.nan)

    def cut(self, series: Tensor, step: Tensor, target: Tensor, ahead: int) -> Window:
        rows, outside = self.rows(series, step, ahead)
        history = rows[:, : self.length], outside[:, : self.length]
        dates = rows
        if self.to_calendar is not None:
            dates = (rows + self.to_calendar[series, None]).clamp_(0, len(self.calendar) - 1)
        known = _gather(self.known, rows, outside)
        if self.panel.issues:
            later, origins = rows[:, self.length :].cpu().numpy(), Origins(series.cpu().numpy(), step.cpu().numpy())
            issued = self.tensor(self.panel.known_at(later, origins))
            known[:, self.length :] = issued.masked_fill_(outside[:, self.length :, None], torch.nan)
        return Window(
            past=self.values(*history, target),
            target=target,
            known=known,
            observed=_gather(self.observed, *history),
            static=self.static[series],
            calendar=_gather(self.calendar, dates, outside),
        )

    def at(self, origins: Origins, ahead: int, jump: int = 1) -> Window:
        """The windows to forecast from. One that holds no reading of a target borrows the latest earlier one."""
        every = torch.arange(self.targets.shape[1], device=self.device).expand(len(origins.series), -1)
        window = self.cut(self.tensor(origins.series), self.tensor(origins.step), every, ahead)
        span = Span(self.lookback, jump, self.tensor(self.panel.timeline.clock(*origins)))
        window = window.within(span) if jump > 1 else replace(window, span=span)
        for index, target in window.past.isnan().all(-1).nonzero().tolist():
            latest = self.panel.latest(origins.series[index], origins.step[index], target)
            window.past[index, target, -int(span.steps[index])] = latest
        return window


def look_up(table: Tensor, cells: Tensor) -> Tensor:
    return table.take(cells.to(table.device)).to(cells.device)


def _gather(table: Tensor, rows: Tensor, outside: Tensor) -> Tensor:
    if not table.shape[1]:
        return rows.new_empty((*rows.shape, 0), dtype=table.dtype)
    found = torch.nn.functional.embedding(rows.to(table.device), table).to(rows.device)
    return found.masked_fill_(outside[..., None], torch.nan)
