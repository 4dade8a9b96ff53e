"""Reading a fit's history, and naming what went wrong in plain words."""

import numpy as np
import pandas as pd

from longcast.errors import Finding


def diverged(rate: float, what: str) -> str:
    return f"Training diverged: {what}. Lower learning_rate (it was {rate:g}), and look for wild values in the data."


def diagnose(history: pd.DataFrame, *, movement: float) -> list[Finding]:
    """`movement` is how much the validation forecasts vary over the horizon, as a share of how much the truth does."""
    if len(history) < 20:
        return []
    findings = []
    loss, validation = history["loss"].to_numpy(), history["validation_loss"].dropna()
    tenth = len(loss) // 10
    first, last = loss[0], np.median(loss[-tenth:])
    peak = pd.Series(loss).rolling(tenth).median().max()
    if peak > max(3 * first, 1.5):  # 1 is an error as large as the series' own deviation
        what = f"the loss rose from {first:.3g} to {peak:.3g}"
        return [Finding("divergence", diverged(history["learning_rate"].max(), what))]

    stuck = validation.min() > 0.98 * validation.iloc[0] if len(validation) > 1 else True
    if first > 0 and stuck and last > 0.95 * np.median(loss[:tenth]):
        findings.append(
            Finding(
                "plateau",
                f"Training hit a plateau: the loss stayed near {last:.3g} from the start. Raise learning_rate or "
                "steps, or add inputs that explain the target. If nothing helps, the series may be noise.",
            )
        )
    if len(validation) > 1:
        best = int(validation.idxmin())
        rise = validation.iloc[-1] / max(validation.min(), 1e-30) - 1
        if rise > 0.1 and last < np.median(loss[max(best - tenth, 0) : best + 1]):
            findings.append(
                Finding(
                    "overfitting",
                    f"The model began overfitting: after step {best + 1} the training loss fell while the validation "
                    f"loss rose by {rise:.0%}. The weights of that step were kept. For a better model add data, "
                    "raise dropout or weight_decay, or lower width.",
                )
            )
    if movement < 0.05:
        findings.append(
            Finding(
                "constant forecast",
                "The model gives a nearly constant forecast although the target moves. Make lookback cover a season "
                "or two, add known inputs, or raise steps. For noise or a random walk, constant is the right answer.",
            )
        )
    return findings
