"""A network's attention, selection weights and gates, as tables in the user's names and times."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd
from torch import Tensor

from longcast.data.flags import AGES
from longcast.data.panel import Origins, Panel
from longcast.errors import LongcastError
from longcast.explain.samples import spaced_origins
from longcast.model.fitted import Fitted
from longcast.networks.base import Internals

REGIME_DISTANCE = 0.3  # the threshold in the TFT paper
REGIME_WINDOWS, REGIME_VALUES = 20_000, 2**25
PARTS = {  # a field of `Internals`: what the user calls it, and where to find it
    "attention": ("attention", "'timer-xl' and 'tft' have it"),
    "between": ("variable_attention", "'itransformer' has it"),
    "selection": ("selection", "'tft' has it"),
    "gates": ("gates", "'tft' has it, and 'timer-xl-decay' has head_gates"),
    "rates": ("half_lives", "'timer-xl-decay' has them"),
    "bias": ("bias", "'timer-xl-decay' has it"),
    "head_gates": ("head_gates", "'timer-xl-decay' has them"),
    "groups": ("groups", "Timer-XL with variables='grouped' has them"),
}


def read(fitted: Fitted, panel: Panel, origins: Origins, part: str) -> Iterator[Internals]:
    """The internals at these origins, if the model has that part."""
    chunks = fitted.internals(panel, origins)
    first = next(chunks, None)
    if first is None or not first.has(part):
        name, others = PARTS[part]
        found = [shown for field, (shown, _) in PARTS.items() if first and first.has(field)]
        has = " and ".join([", ".join(["importance", *found]), "effects"])
        raise LongcastError(f"The model {fitted.model.name!r} has no {name}; {others}. This one offers {has}.")
    return chain([first], chunks)


def _forecasting(internals: Internals) -> np.ndarray:
    """`[window, layer, head, query, key]` for the queries that make the forecast."""
    return internals.attention[..., -internals.forecasting :, :].cpu().numpy()


def attention(fitted: Fitted, panel: Panel, origins: Origins) -> pd.DataFrame:
    chunks = [(_forecasting(chunk).mean(3), chunk.keys.numpy()) for chunk in read(fitted, panel, origins, "attention")]
    return _by_time(panel, origins, chunks, "weight")


def head_gates(fitted: Fitted, panel: Panel, origins: Origins) -> pd.DataFrame:
    chunks = [(_array(c.head_gates), c.keys.numpy()) for c in read(fitted, panel, origins, "head_gates")]
    return _by_time(panel, origins, chunks, "gate")


def variable_attention(fitted: Fitted, panel: Panel, origins: Origins) -> pd.DataFrame:
    chunks = [{k: _array(v).sum(0) for k, v in c.between.items()} for c in read(fitted, panel, origins, "between")]
    means = {field: np.sum([chunk[field] for chunk in chunks], 0) / len(origins.series) for field in chunks[0]}
    names = [_name(fitted, field, column) for field, mean in means.items() for column in range(mean.shape[-1])]
    weights, targets = np.concatenate(list(means.values()), -1), fitted.schema.layout.roles.target
    levels = [*map(range, weights.shape[:2]), targets, names]
    index = pd.MultiIndex.from_product(levels, names=["layer", "head", "target", "variable"])
    return pd.DataFrame({"weight": weights.ravel()}, index).reset_index()


def half_lives(fitted: Fitted, panel: Panel, origin: Origins) -> pd.DataFrame:
    rates = _array(next(read(fitted, panel, origin, "rates")).rates)
    layer, head = np.indices(rates.shape).reshape(2, -1)
    return pd.DataFrame({"layer": layer, "head": head, "half_life": np.log(2) / rates.ravel()})


def bias(fitted: Fitted, panel: Panel, origin: Origins) -> pd.DataFrame:
    chunk = next(read(fitted, panel, origin, "bias"))
    values, lags = _array(chunk.bias)[..., ::-1], -chunk.keys.numpy()[::-1]
    layer, head, key = np.indices(values.shape).reshape(3, -1)
    return pd.DataFrame({"layer": layer, "head": head, "lag": lags[key], "bias": values.ravel()})


def groups(fitted: Fitted, panel: Panel, origin: Origins) -> pd.DataFrame:
    members = _array(next(read(fitted, panel, origin, "groups")).groups)
    targets = pd.Index(fitted.schema.layout.roles.target).take(members[members >= 0])
    return pd.DataFrame({"group": np.nonzero(members >= 0)[0], "target": targets})


def _array(tensor: Tensor | None) -> np.ndarray:
    assert tensor is not None, "`read` has checked it"
    return tensor.cpu().numpy()


def _by_time(panel: Panel, origins: Origins, chunks: list[tuple[np.ndarray, np.ndarray]], name: str) -> pd.DataFrame:
    """A table of `[window, layer, head, key]` values, each given with the steps of its keys."""
    values, keys = np.concatenate([values for values, _ in chunks]), chunks[0][1]
    real = np.broadcast_to((origins.step[:, None] + keys >= 0)[:, None, None], values.shape)  # not padding
    origin, layer, head, key = np.nonzero(real)
    table = panel.timeline.frame(origins.series[origin], origins.step[origin] + keys[key])
    return table.assign(layer=layer, head=head, lag=-keys[key], **{name: values[real]})


def attention_by_step(fitted: Fitted, panel: Panel, origins: Origins) -> pd.DataFrame:
    total = 0.0
    for chunk in read(fitted, panel, origins, "attention"):
        total += _forecasting(chunk).mean((1, 2)).sum(0) / len(origins.series)
    steps = pd.Index(chunk.queries[-chunk.forecasting :].numpy(), name="step")
    return pd.DataFrame(total, steps, pd.Index(-chunk.keys.numpy(), name="lag"))


def attention_map(fitted: Fitted, panel: Panel, origin: Origins, layer: int | None, head: int | None) -> pd.DataFrame:
    chunk = next(read(fitted, panel, origin, "attention"))
    weights = chunk.attention[0].cpu().numpy()
    for name, chosen in (("layer", layer), ("head", head)):
        if chosen is not None and chosen not in range(len(weights)):
            raise LongcastError(f"There is no {name} {chosen!r}. Choose from 0 to {len(weights) - 1}.")
        weights = weights.mean(0) if chosen is None else weights[chosen]
    queries, keys = (origin.step[0] + steps.numpy() for steps in (chunk.queries, chunk.keys))
    rows, columns = (panel.timeline.times(origin.series, steps[steps >= 0]) for steps in (queries, keys))
    return pd.DataFrame(weights[queries >= 0][:, keys >= 0], rows.rename("from"), columns.rename("to"))


def selection(fitted: Fitted, panel: Panel, origins: Origins) -> pd.DataFrame:
    chunks = [chunk.selection for chunk in read(fitted, panel, origins, "selection")]
    rows = []
    for role, variables in fitted.explained.config.selected(fitted.explained.problem).items():
        if variables:
            weights = np.concatenate([chunk[role].flatten(0, 1).cpu().numpy() for chunk in chunks])
            weights = weights[~np.isnan(weights[:, 0])]
            summary = np.vstack([weights.mean(0, np.float64), np.percentile(weights, [10, 50, 90], axis=0)]).T
            ranked = sorted(zip(variables, summary, strict=True), key=lambda pair: -pair[1][0])
            rows += [(_name(fitted, *variable), role, *numbers) for variable, numbers in ranked]
    return pd.DataFrame(rows, columns=["variable", "role", "mean", "p10", "p50", "p90"])


def gates(fitted: Fitted, panel: Panel, origins: Origins) -> pd.DataFrame:
    chunks = [{k: v.cpu().numpy() for k, v in chunk.gates.items()} for chunk in read(fitted, panel, origins, "gates")]
    activity = pd.concat(map(pd.DataFrame, chunks))
    summary = {"mean": activity.mean(), **{f"p{p}": activity.quantile(p / 100) for p in (10, 50, 90)}}
    return pd.DataFrame(summary).rename_axis("block").reset_index()


def regimes(fitted: Fitted, history: Panel, series: np.ndarray) -> pd.DataFrame:
    """How far each window's attention lies from its series' average (Lim et al., 2021, equations 28 to 30)."""
    problem, tables = fitted.explained.problem, []
    count = int(np.clip(REGIME_WINDOWS // len(series), 8, 200))
    season = next(iter(problem.seasons), 1)
    together = max(REGIME_VALUES // (count * problem.horizon * (problem.lookback + problem.horizon)), 1)
    for start in range(0, len(series), together):
        origins = spaced_origins(history, series[start : start + together], problem.lookback, season, count)
        rows = np.concatenate([_forecasting(c).mean((1, 2)) for c in read(fitted, history, origins, "attention")])
        _, first, owner, counts = np.unique(origins.series, return_index=True, return_inverse=True, return_counts=True)
        average = np.add.reduceat(rows, first) / counts[:, None, None]
        distance = np.sqrt(np.maximum(1 - np.sqrt(rows * average[owner]).sum(-1), 0)).mean(-1)
        tables.append(history.timeline.frame(*origins).assign(distance=distance, unusual=distance > REGIME_DISTANCE))
    return pd.concat(tables, ignore_index=True)


def _name(fitted: Fitted, field: str, column: int) -> str:
    schema, roles = fitted.schema, fitted.schema.layout.roles
    cycles = [f"time of {cycle}" for cycle in schema.cycles]
    ages = [age.format(roles.known[flag]) for flag in fitted.problem.flags for age in AGES]
    names = {"past": roles.target, "known": schema.known_names, "calendar": (*cycles, *schema.markers, *ages)}
    return names[field][column] if field in names else getattr(roles, field)[column]
