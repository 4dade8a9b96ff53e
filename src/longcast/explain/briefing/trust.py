"""Whether to trust a model, from how it did on the past."""

import pandas as pd

from longcast.explain.briefing.scoring import Score, Test
from longcast.report.contents import Verdict
from longcast.report.wording import counted, odds, share

COVERAGE_SLACK, ROUGH = 0.08, 0.5


def verdict(test: Test | None, score: Score, ranking: pd.DataFrame | None, rule: str) -> Verdict:
    """The model is called better or worse only if its typical error and the whole doubt of its loss both say so."""
    if test is None or ranking is None:
        reason = "The table is too short, or the model trained on all of it, so nothing was left to test it on."
        return Verdict("unknown", "It could not be tested.", [reason])
    own, nominal = ranking[ranking["own"]].iloc[0], test.backtest.nominal
    reasons = [
        f"Its typical error was {score.in_words()}. A simple rule, which {rule}, had {score.in_words(baseline=True)}."
    ]
    if test.is_slight(score) and not test.trained_on:
        tested = f"{counted(score.points, 'value')} from {counted(len(test.backtest.values), 'past forecast')}"
        return Verdict("unknown", "There is too little to tell.", [*reasons, f"That rests on only {tested}."])
    if not score.error and not score.baseline_error:
        return Verdict("good", "Yes, as long as nothing changes.", ["It made no error, and nor did a simple rule."])
    narrow = nominal is not None and score.coverage < nominal - COVERAGE_SLACK
    if nominal is not None:
        wide = ", so it is wider than it needs to be" * (score.coverage > nominal + COVERAGE_SLACK)
        whose = "Its range, which was set from these same errors," if test.calibrated_on else "Its range"
        held = f"{whose} held {share(score.coverage)} of the actual values, and aims for {share(nominal)}"
        reasons.append(f"{held}{', so it is too narrow' if narrow else wide}.")

    if test.trained_on:
        return Verdict("unknown", "This was not a fair test.", [*reasons, "The model had trained on these values."])
    if own["low"] > 1 and score.lost:
        return Verdict("poor", "No. A simple rule did better.", reasons)
    if own["high"] < 1 and score.error >= score.baseline_error:
        return Verdict("fair", "With care. Its range beat a simple rule's, but its typical error did not.", reasons)
    if not (own["high"] < 1):
        luck = ["The difference could be luck."] * (score.error != score.baseline_error and not own["low"] > 1)
        answer = "With care. It was not clearly better than a simple rule."
        return Verdict("fair", answer, [reasons[0], *luck, *reasons[1:]])
    if narrow:
        return Verdict("fair", "Yes, but allow more room than its range does.", reasons)
    if score.typical() > ROUGH:
        return Verdict("fair", "As a rough guide. It beat a simple rule, but its errors are large.", reasons)
    held = ", and its range held" if nominal and not test.calibrated_on else ""
    return Verdict("good", f"Yes. It beat a simple rule{held}.", reasons)


def range_in_words(nominal: float) -> str:
    return f"The real figure should fall in the likely range {odds(nominal)}."
