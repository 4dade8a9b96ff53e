"""Scores of a backtest's totals, peaks and chances. docs/totals.md has the formulas."""

import re

import numpy as np
import pandas as pd

from longcast.errors import LongcastError
from longcast.evaluation.metrics import pinball

LEVEL = re.compile(r"q0\.\d+")


def score(answers: pd.DataFrame) -> pd.DataFrame:
    """A row of metrics for each target, from rows of a backtest's `total`, `peak`, `chance` or `all_levels`.

    A period that the horizon cuts short is left out, unless all are. Each `level` of a hierarchy is scored apart.
    """
    if not (isinstance(answers, pd.DataFrame) and {"actual", "target"} <= set(answers) and len(answers)):
        raise LongcastError("score takes rows that have `actual`, such as backtest.total('W') or backtest.peak('D').")
    if "complete" in answers and answers["complete"].any():
        answers = answers[answers["complete"]]
    keys = ["level", "target"] if answers.columns[0] == "level" else ["target"]
    metrics = _of_values if "forecast" in answers else _of_chances
    groups = answers.groupby(keys, sort=False)
    return pd.DataFrame([dict(zip(keys, key, strict=True)) | metrics(rows) for key, rows in groups])


def _of_values(rows: pd.DataFrame) -> dict[str, float]:
    names = [name for name in rows if LEVEL.fullmatch(name)]
    levels, values = [float(name[1:]) for name in names] or [0.5], rows[names or ["forecast"]].to_numpy()
    actual = rows["actual"].to_numpy()
    size, error = np.abs(actual).mean() or np.nan, np.abs(rows["forecast"].to_numpy() - actual).mean()
    scores = {
        "mae": error,
        "wape": error / size,
        "mean_bias": (rows["mean"].to_numpy() - actual).mean() / size,
        "wql": 2 * pinball(actual, values, levels).mean() / size,
        "coverage": np.mean((values[:, 0] <= actual) & (actual <= values[:, -1])) if len(levels) > 1 else np.nan,
        **{f"{name}_held": np.mean(actual <= rows[name]) for name in names},
    }
    if "actual_at" in rows:
        apart = (rows["at"] - rows["actual_at"]).abs()
        scores["at_error"] = apart.mean() / pd.Timedelta(hours=1) if apart.dtype.kind == "m" else apart.mean()
        scores["at_exact"] = (rows["at"] == rows["actual_at"]).mean()
    return scores | {"points": len(rows)}


def _of_chances(rows: pd.DataFrame) -> dict[str, float]:
    chance, happened = rows["chance"], rows["actual"].astype(float)
    brier = ((chance - happened) ** 2).mean()
    return {"chance": chance.mean(), "happened": happened.mean(), "brier": brier, "points": len(rows)}
