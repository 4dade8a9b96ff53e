"""What a page says of one series or group: its row in the table, its chart, its numbers and its effects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longcast.explain.briefing.ledger import Figures, Ledger
from longcast.explain.effects import change
from longcast.report.contents import Cell, Entry, Kind, Line, Plot
from longcast.report.wording import NOTHING, brief, counted, share, signed

MOST_INPUTS, MOST_INPUT_COLUMNS, COLOURS = 4, 3, 8
SKEWED = 0.02  # where the medians' sum is further than this from the total, the means are listed too


@dataclass(frozen=True)
class Entries:
    ledger: Ledger
    kind: Kind

    @cached_property
    def columns(self) -> list[str]:
        """The headings of an entry's cells."""
        adds_up = [measure.over_time for measure in self.ledger.measures]
        amount = "Total" if all(adds_up) else "Total or average" if any(adds_up) else "Average"
        if self.kind == "backtest":
            return ["Actual", "Typical error", "Simple rule's error", *["Inside the range"] * bool(self.ledger.edges)]
        if self._inputs:
            return [amount, *(self.ledger.tables.levers[lever].name for lever in self._inputs)]
        return [amount, "Likely range", "Change", "Typical error"]

    @cached_property
    def earlier(self) -> str:
        """What the period that the forecast is compared with is called."""
        lag = self.ledger.tracks.lag
        return f"{self.ledger.dates.ago(lag)} earlier".capitalize() if lag else "Earlier"

    def entry(self, figures: Figures, group: int, target: int, allowance: int) -> Entry:
        """With about `allowance` numbers in its plots at most."""
        ledger, score, ids = self.ledger, figures.score(group, target), figures.groups.ids[group]
        plot = self._plot(figures, group, target, allowance)
        levers = _strongest(figures, group, target)
        spare = allowance - (sum(np.count_nonzero(own.values == own.values) for own in plot.lines) if plot else 0)
        drawn = levers[: max(spare, 0) // (2 * ledger.result.values.shape[1])]
        flags = {"lost": score.lost, "missed": score.missed(ledger.result.nominal)}
        return Entry(
            name=" · ".join(ids),
            ids=ids,
            target=ledger.targets[target],
            cells=self._cells(figures, group, target),
            flags=[flag for flag, raised in flags.items() if raised],
            facts=self._facts(figures, group, target),
            plot=plot,
            effects=self._effects(figures, group, target, drawn) if plot and drawn else None,
            reasons=[self._reason(figures, group, target, lever) for lever in levers],
            cutoff=ledger.cutoffs[figures.axis[group]],
        )

    def colour(self, target: int, lever: int) -> int:
        """An input keeps its colour throughout the page."""
        ranked = self._ranked[target]
        return (ranked.index(lever) if lever in ranked else lever) % COLOURS

    @cached_property
    def _ranked(self) -> list[list[int]]:
        """For each target, the inputs that move it."""
        effects = self.ledger.effects
        return [effects.strongest(target) if effects else [] for target in range(len(self.ledger.targets))]

    @cached_property
    def _inputs(self) -> list[int]:
        """Those that get a column, on an explanation's page."""
        ranked = [lever for own in self._ranked for lever in own] if self.kind == "explanation" else []
        return list(dict.fromkeys(ranked))[:MOST_INPUT_COLUMNS]

    def _cells(self, figures: Figures, group: int, target: int) -> list[Cell]:
        (low, middle, high), score = figures.amount[group, target].tolist(), figures.score(group, target)
        mixed = self.columns[0] == "Total or average" and not self.ledger.measures[target].over_time
        amount = Cell(brief(middle) + " avg" * mixed, middle)
        error = Cell(share(score.typical()), score.typical(), "poor" * (score.lost and self.kind == "backtest"))
        if self.kind == "backtest":
            baseline = score.typical(baseline=True)
            inside = Cell(share(score.coverage), score.coverage, "poor" * score.missed(self.ledger.result.nominal))
            return [amount, error, Cell(share(baseline), baseline), inside][: len(self.columns)]
        if self._inputs:
            return [amount, *(Cell(signed(net), net) for net in figures.net_effects[group, target, self._inputs])]
        difference, rise = self.ledger.change(figures, group, target)
        moved = Cell("+" * bool(rise > 0) + share(rise), rise)
        if self.ledger.measures[target].signed:
            moved = Cell(signed(difference), difference)
        between = Cell(f"{brief(low)} to {brief(high)}" if low == low else NOTHING, high - low)
        return [amount, between, moved, error]

    def _facts(self, figures: Figures, group: int, target: int) -> list[str]:
        (low, middle, high), score = figures.amount[group, target].tolist(), figures.score(group, target)
        facts, word = [], self.ledger.measures[target].noun
        if self.kind != "backtest":
            likely = f", and likely {brief(low)} to {brief(high)}" if low == low else ""
            before = figures.earlier[group, target]
            facts.append(
                f"The {word} is {brief(middle)}{likely}."
                + f" {self.earlier} it was {brief(before)}." * bool(before == before)
            )
        if not score.points:
            return [*facts, "It has no past forecast to be scored on."]
        whose = "Its" if figures.groups.are_series else f"Over its {figures.groups.sizes[group]:,} series, the"
        rule = score.in_words(baseline=True)
        facts.append(f"{whose} typical error was {score.in_words()}, and the simple rule's {rule}.")
        if self.ledger.edges:
            facts.append(f"The range held {score.inside:,.0f} of {counted(score.points, 'actual value')}.")
        return facts

    def _plot(self, figures: Figures, group: int, target: int, allowance: int) -> Plot | None:
        if figures.tracks is None:
            return None
        ledger, own = self.ledger, {name: track[group, :, target] for name, track in figures.tracks.items()}
        lines = [
            Line("Actual", "actual", own["actual"], "actual"),
            Line("Forecast", "forecast", own["forecast"], "forecast"),
        ]
        ends = zip(("low", "high"), ledger.edges, strict=False)
        lines += [Line("Likely range", style, own[name], name) for style, name in ends if name in own]
        if self.kind != "backtest" and "mean" in own:
            medians, means = np.nansum(own["forecast"]), np.nansum(own["mean"])
            skewed = ledger.measures[target].over_time and abs(medians - means) > SKEWED * abs(means)
            lines.append(Line("Mean", "listed" if skewed else "filed", own["mean"], "mean"))
        lines.append(Line("Simple rule" if ledger.is_backtest else self.earlier, "other", own["other"]))
        inner = [name for name in own if name.startswith("q") and name not in (*ledger.edges, "q0.5")]
        if (len(lines) + len(inner)) * len(own["actual"]) <= allowance:
            lines += [Line(name, "filed", own[name], name) for name in inner]
        present = [line for line in lines if not np.isnan(line.values).all()]
        return Plot(ledger.tracks.times(figures.axis[group]), present) if present else None

    def _effects(self, figures: Figures, group: int, target: int, levers: list[int]) -> Plot:
        ledger, series, lines = self.ledger, figures.axis[group], []
        assert ledger.effects
        start = int(np.isnan(figures.effects[group, target, levers[0]]).argmin())
        for index in levers:
            lever, amounts, notes = ledger.effects.levers[index], figures.effects[group, target, index, start:], None
            if figures.groups.are_series:
                values = ledger.effects.values[index][ledger.explained[series], start - ledger.first_leads[series] :]
                notes = [lever.spoken(value) for value in values[: len(amounts)].tolist()]
            lines.append(Line(lever.name, f"input{self.colour(target, index)}", amounts, notes=notes))
        return Plot(ledger.tracks.times(series, start=start), lines)

    def _reason(self, figures: Figures, group: int, target: int, index: int) -> str:
        ledger, series = self.ledger, figures.axis[group]
        assert ledger.effects
        net = f"{change(figures.net_effects[group, target, index])} {ledger.measures[target].adverb}"
        if not figures.groups.are_series:
            return f"{ledger.effects.levers[index].name}, against {ledger.effects.levers[index].standard}, {net}."
        return f"{ledger.effects.in_words(ledger.explained[series], target, index)}. It {net}."


def _strongest(figures: Figures, group: int, target: int) -> list[int]:
    """The few inputs that move this forecast by as much as shows in its numbers."""
    sizes = np.nansum(np.abs(figures.effects[group, target]), axis=1)
    if not len(sizes):
        return []
    slight = 1e-4 * abs(figures.amount[group, target, 1])
    return [lever for lever in np.argsort(-sizes, kind="stable")[:MOST_INPUTS].tolist() if sizes[lever] > slight]
