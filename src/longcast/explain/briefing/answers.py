"""What a page leads with, for each target: how much, against when, how far off, and whether to trust it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from longcast.explain.briefing.entries import Entries
from longcast.explain.briefing.ledger import Ledger
from longcast.explain.briefing.remarks import USELESS
from longcast.explain.briefing.scoring import BASELINE
from longcast.explain.briefing.trust import range_in_words, verdict
from longcast.explain.effects import change
from longcast.model.showing import well_scored
from longcast.report.contents import Answer, Driver, Entry, Line, Mention, Plot, Tile
from longcast.report.wording import NOTHING, brief, counted, share

MOST_MENTIONS, MOST_DRIVERS, SAME = 5, 8, 5e-4
SURE = 0.95
UNLIMITED = 10**9


@dataclass(frozen=True)
class Answers:
    ledger: Ledger
    entries: Entries
    places: dict[tuple[int, int], int]  # of each series and target that the page lists

    def answer(self, target: int) -> Answer:
        ledger, score = self.ledger, self.ledger.whole.score(0, target)
        ranking = ledger.test.ranking(target) if ledger.test and score.points else None
        if ranking is not None and ledger.test and ledger.test.is_slight(score):  # so few cannot show their own doubt
            ranking = ranking.assign(low=np.nan, high=np.nan, chance_best=np.nan)
        whole = self.entries.entry(ledger.whole, 0, target, UNLIMITED)
        troubled = self._troubled(target) if len(ledger.timeline.keys) > 1 and ledger.is_backtest else {}
        lead = self._counts(target, troubled) if ledger.is_backtest else [self._amount(target), self._earlier(target)]
        return Answer(
            target=ledger.targets[target],
            tiles=[self._error(target), *lead] if ledger.is_backtest else [*lead, self._error(target)],
            verdict=verdict(ledger.test, score, ranking, ledger.rule),
            caption=self._caption(target, whole),
            whole=whole,
            drivers=self._drivers(target),
            ranking=ranking,
            winner=self._winner(ranking) if ranking is not None else "",
            mentions={heading: self._mentions(target, heading, own) for heading, own in troubled.items() if own},
        )

    def by_step(self, target: int) -> Plot | None:
        """The average error at each step ahead, beside the baseline's."""
        if self.ledger.test is None or self.ledger.test.is_slight(self.ledger.whole.score(0, target)):
            return None
        tables = (self.ledger.test.backtest.by_step(baseline=baseline) for baseline in (False, True))
        own, other = (well_scored(table[table["target"] == self.ledger.targets[target]]) for table in tables)
        lines = [
            Line("Forecast", "forecast", own["mae"].to_numpy()),
            Line("Simple rule", "other", other["mae"].to_numpy()),
        ]
        return Plot(pd.Index(own["step"]), lines) if len(own) > 1 else None

    def _amount(self, target: int) -> Tile:
        ledger, figures, measure = self.ledger, self.ledger.whole, self.ledger.measures[target]
        amount, nominal = figures.amount[0, target], ledger.result.nominal
        count, members = figures.count[0, target], figures.members[0, target]
        ranged = bool(amount[0] == amount[0])
        label = f"{measure.noun.capitalize()} over {ledger.length}"
        if len(ledger.timeline.keys) > 1:
            label += ", all series together" if measure.over_series else ", across the series"
        meaning = [range_in_words(nominal)] if ranged and nominal else []
        if nominal and count and not ranged:
            meaning.append("The series are forecast for different dates, so this has no range.")
        if measure.over_time and count > members:
            meaning.append(f"The total comes to {brief(amount[1] / count * members)} per {ledger.dates.step}.")
        if measure.guessed:
            low, total, high = map(brief, amount * count)
            meaning.append(f"Added up, it is {total}" + f" ({low} to {high})" * ranged + ".")
        detail = f"Likely {brief(amount[0])} to {brief(amount[2])}" * ranged
        return Tile(label, brief(amount[1]), detail, " ".join(meaning))

    def _earlier(self, target: int) -> Tile:
        ledger, tracks, label = self.ledger, self.ledger.tracks, self.entries.earlier
        before, (difference, rise) = ledger.whole.earlier[0, target], ledger.change(ledger.whole, 0, target)
        if tracks.lag is None or np.isnan(difference):
            return Tile(label, NOTHING, "", "Too much of the earlier period is missing to compare with it.")
        size = share(abs(rise)) if rise == rise else brief(abs(difference))
        detail = f"The forecast is {size} {'higher' if difference > 0 else 'lower'}"
        if abs(difference) <= SAME * abs(before):
            detail = "The forecast is the same"
        times = tracks.times(0, tracks.lag)[ledger.whole.steps[0, :, target]]
        then = f"for {ledger.dates.span(times[0], times[-1])}" if tracks.together.all() else "then, in each series"
        return Tile(label, brief(before), detail, f"What was recorded {then}.")

    def _error(self, target: int) -> Tile:
        ledger, score = self.ledger, self.ledger.whole.score(0, target)
        if not score.points:
            return Tile("Typical error", NOTHING, "", "There is no past forecast to measure it on.")
        unit = ", as a share of the actual values" * (score.size > 0)
        detail = f"About {brief(score.error / score.points)} per {ledger.each}"
        return Tile("Typical error", score.in_words(), detail, f"How far off past forecasts were on average{unit}.")

    def _troubled(self, target: int) -> dict[str, list[int]]:
        """The series that lost, and those that missed their range. Those that cost most come first."""
        figures, nominal = self.ledger.series, self.ledger.result.nominal
        scores = {series: figures.score(series, target) for series in range(len(figures.count))}
        lost = sorted(
            (s for s, own in scores.items() if own.lost), key=lambda s: scores[s].baseline_error - scores[s].error
        )
        missed = sorted((s for s, own in scores.items() if own.missed(nominal)), key=lambda s: -scores[s].error)
        return {"lost": lost} | ({"missed": missed} if nominal else {})

    def _counts(self, target: int, troubled: dict[str, list[int]]) -> list[Tile]:
        score, nominal = self.ledger.whole.score(0, target), self.ledger.result.nominal
        if not troubled:
            rule = Tile("Simple rule's error", score.in_words(baseline=True), "", f"The rule {self.ledger.rule}.")
            if not nominal:
                return [rule]
            return [
                rule,
                Tile(
                    "Inside the range", share(score.coverage), f"It aims for {share(nominal)}", range_in_words(nominal)
                ),
            ]
        scored = f"of {counted((self.ledger.series.count[:, target] > 0).sum(), 'series')}"
        tiles = [
            Tile(
                "Lost to the simple rule",
                f"{len(troubled['lost']):,}",
                scored,
                "In these, the simple rule's typical error was smaller than the model's.",
            )
        ]
        if nominal:
            meaning = f"{range_in_words(nominal)} In these it fell outside over twice as often as it should."
            tiles.append(Tile("Missed their range", f"{len(troubled['missed']):,}", scored, meaning))
        return tiles

    def _mentions(self, target: int, flag: str, troubled: list[int]) -> list[Mention]:
        figures, mentions = self.ledger.series, []
        for series in troubled[:MOST_MENTIONS]:
            score = figures.score(series, target)
            against = f"{score.in_words()} against {score.in_words(baseline=True)}"
            text = against if flag == "lost" else f"{score.inside:,.0f} of {score.points:,.0f} inside"
            mentions.append(Mention(" · ".join(figures.groups.ids[series]), text, self.places.get((series, target))))
        return mentions

    def _winner(self, ranking: pd.DataFrame) -> str:
        """Which model did best, and how sure that is."""
        best = ranking.iloc[0]
        name = "The simple rule" if best["model"] == BASELINE else best["model"]
        if not np.nan_to_num(np.ptp(ranking["relative_loss"].to_numpy())):
            return "No model did better than another."
        if np.isnan(best["chance_best"]):
            return f"{name} did best, but there was too little testing to say how sure that is."
        # The verdict rests on the intervals, so they must agree.
        clear = (ranking["low"].iloc[1:] > 1).all() if best["model"] == BASELINE else best["high"] < 1
        if clear and best["chance_best"] >= SURE:
            return f"{name} did best, by more than luck would explain."
        if best["high"] < 1 and len(ranking) > 2:
            second = ranking["model"].iloc[1]
            return f"{name} did best. It clearly beat the simple rule, but its lead over {second} could be luck."
        return f"{name} did best, but that could be luck."

    def _caption(self, target: int, whole: Entry) -> str:
        ledger, count = self.ledger, len(self.ledger.timeline.keys)
        if whole.plot is None:
            return ""
        times, forecast = whole.plot.times, whole.plot.values("forecast")
        made, joined = np.flatnonzero(forecast == forecast), np.count_nonzero(ledger.tracks.together)
        every = "Both series" if count == 2 else f"All {count:,} series"
        which = every if joined == count else f"The {joined:,} series that reach the latest dates"
        sentences = [f"{which}, {'added up' if ledger.measures[target].over_series else 'averaged'}."] * (count > 1)
        if ledger.is_backtest and len(made):
            sentences.append(f"The forecasts drawn are those for {ledger.dates.span(times[made[0]], times[made[-1]])}.")
        elif len(made) > 2 and np.ptp(forecast[made]):
            top = int(np.nanargmax(forecast))
            sentences.append(f"The forecast is highest {ledger.dates.during(times[top])}, at {brief(forecast[top])}.")
        return " ".join(sentences)

    def _drivers(self, target: int) -> list[Driver]:
        ledger, effects, drivers = self.ledger, self.ledger.effects, []
        if effects is None:
            return []
        importance = ledger.tables.importance.set_index("variable")["importance"]
        size = np.nansum(np.abs(effects.forecast.median[..., target]))
        for index in effects.strongest(target)[:MOST_DRIVERS]:
            lever, net = effects.levers[index], float(ledger.whole.net_effects[0, target, index])
            moved = np.nansum(np.abs(effects.amounts[:, target, index])) / size if size else np.nan
            summary = f"Against {lever.standard}, it {change(net)} {ledger.measures[target].adverb}."
            if importance[lever.name] < USELESS:
                summary += " It did not make recent forecasts more accurate, so take that with care."
            colour = self.entries.colour(target, index)
            drivers.append(Driver(lever.name, colour, moved, effects.example(target, index), summary))
        return drivers
