"""Gathering what a report says."""

import numpy as np
import pandas as pd

from longcast.explain.briefing import facts, remarks
from longcast.explain.briefing.answers import Answers
from longcast.explain.briefing.entries import Entries
from longcast.explain.briefing.ledger import Figures, Ledger
from longcast.explain.briefing.rollup import Rollup
from longcast.explain.briefing.scoring import Rivals
from longcast.explain.tables import Tables
from longcast.model.forecast import Forecast
from longcast.model.showing import heading, shown_history
from longcast.report.contents import Briefing, Kind, Listing
from longcast.report.wording import brief, counted, enumerated, share

# These keep a page under 5 MB. docs/reports.md states them.
MOST_NUMBERS, MOST_ROWS, MOST_GROUP_ROWS, MOST_TARGETS = 900_000, 4000, 400, 250
MOST_STEPS_DRAWN, MOST_IN_FULL, MOST_INPUTS, MOST_ROLLUPS = 1500, 6, 16, 6
LINES = 5  # that a chart has for each step ahead


def briefing(kind: Kind, tables: Tables, result: Forecast, rivals: Rivals, adds_up: bool | None) -> Briefing:
    targets, horizon, count = min(len(result.targets), MOST_TARGETS), result.values.shape[1], len(result.by_size)
    rows = max(min(count * targets, MOST_ROWS, MOST_NUMBERS // (LINES * horizon + shown_history(horizon))), targets)
    room = min(MOST_NUMBERS // (LINES * (rows + min(count - 1, MOST_GROUP_ROWS))), MOST_STEPS_DRAWN)
    ledger = Ledger(tables, result, room, rivals, adds_up)
    entries = Entries(ledger, kind)

    chosen = {"Each series": (ledger.series, _largest(ledger.series, targets, rows))}
    rollups = _rollups(ledger)
    for rollup in rollups:
        figures = ledger.figures(rollup)
        chosen[f"By {enumerated([*rollup.keys])}"] = (
            figures,
            _largest(figures, targets, MOST_GROUP_ROWS // len(rollups)),
        )
    allowance = MOST_NUMBERS // sum(len(pairs) for _, pairs in chosen.values())
    listings = [
        Listing(
            name,
            list(figures.groups.keys),
            [entries.entry(figures, *pair, allowance) for pair in pairs],
            _left_out(ledger, figures, pairs),
        )
        for name, (figures, pairs) in chosen.items()
    ]

    asked = Answers(ledger, entries, {pair: place for place, pair in enumerate(chosen["Each series"][1])})
    answers = [asked.answer(target) for target in range(targets)]
    moving = {driver.name for answer in answers for driver in answer.drivers}
    notes = list(remarks.for_the_reader(ledger))
    if rest := result.targets[targets:]:
        notes.append(f"This page has room for {targets} targets, and leaves out {enumerated(rest)}.")
    return Briefing(
        kind=kind,
        title=heading(result, kind.capitalize()),
        summary=_summary(ledger),
        dates=ledger.dates,
        time=ledger.timeline.like.name,
        quantiles=result.quantiles,
        nominal=result.nominal,
        rule=ledger.rule,
        earlier=entries.earlier,
        answers=answers,
        in_full=MOST_IN_FULL,
        notes=notes,
        columns=entries.columns,
        listings=listings,
        scoring=remarks.on_test(ledger),
        by_step={name: plot for n, name in enumerate(result.targets[:2]) if (plot := asked.by_step(n))},
        has_inputs=bool(tables.levers),
        importance=tables.importance.head(MOST_INPUTS),
        on_inputs=list(remarks.on_inputs(tables.importance, moving)),
        advice=list(remarks.for_the_analyst(ledger)),
        metrics=facts.metrics(ledger),
        insides=facts.insides(tables),
        facts=facts.facts(tables),
    )


def _rollups(ledger: Ledger) -> list[Rollup]:
    """By each level of a hierarchy, each id column and each static column of text, where that joins some series."""
    columns, ids = ledger.columns, ledger.timeline.keys
    single = [(name,) for name in columns if name in ids or not pd.api.types.is_numeric_dtype(columns[name])]
    levels = dict.fromkeys([*map(tuple, ledger.result.hierarchy), *single])
    rollups = (Rollup.by(columns, list(level)) for level in levels)
    return [rollup for rollup in rollups if 1 < len(rollup.keys) < len(ids)][:MOST_ROLLUPS]


def _summary(ledger: Ledger) -> str:
    keys, model = ledger.timeline.keys, ledger.tables.fitted.model.name
    each = f" for {counted(len(keys), 'series')}, one for each {enumerated([*keys])}" if len(keys) > 1 else ""
    each = each or (f" for {ledger.timeline.title(0)}" if keys.shape[1] else "")
    zone = getattr(ledger.timeline.like, "tz", None) if ledger.dates.grain in ("minute", "second") else None
    clock = f" Times are in {zone}." if zone else ""
    if ledger.is_backtest:
        count = np.bincount(ledger.result.origins.series).max()
        times = "once" if count == 1 else f"from {count:,} dates"
        return (
            f"A backtest tries a model on the past. The model “{model}” forecast {ledger.length} ahead{each}, "
            f"{times}, and this page sets that beside what then happened.{clock}"
        )
    cutoff = ledger.result.panel.timeline.times(*ledger.result.origins).max()
    return f"{ledger.length} ahead{each}, from data up to {ledger.dates.name(cutoff)}.{clock}"


def _largest(figures: Figures, targets: int, rows: int) -> list[tuple[int, int]]:
    """Groups and targets, with an equal number of rows for each target, since their units may differ."""
    ranked = np.argsort(-np.nan_to_num(np.abs(figures.amount[:, :targets, 1])), axis=0, kind="stable")
    kept = ranked[: max(rows // targets, 1)].T.tolist()
    return [(group, target) for target, own in enumerate(kept) for group in own if figures.count[group, target]]


def _left_out(ledger: Ledger, figures: Figures, pairs: list[tuple[int, int]]) -> str:
    """Which of the first target's rows there is no room for."""
    sizes = np.nan_to_num(np.abs(figures.amount[:, 0, 1]))
    rest = np.setdiff1d(np.flatnonzero(figures.count[:, 0]), [group for group, target in pairs if target == 0])
    if not len(rest):
        return ""
    rest = rest[np.argsort(-sizes[rest], kind="stable")]
    names = enumerated([" · ".join(figures.groups.ids[group]) for group in rest], 6)
    part = (
        f" Together they are {share(sizes[rest].sum() / sizes.sum())} of it."
        if ledger.measures[0].over_series and sizes.any()
        else ""
    )
    return (
        f"To stay small, this page and its download leave out the {len(rest):,} smallest of {len(sizes):,}, whose "
        f"{ledger.targets[0]} is {brief(sizes[rest[0]])} or less: {names}.{part} The figures at the top include them, "
        "and so does the table that longcast writes."
    )
