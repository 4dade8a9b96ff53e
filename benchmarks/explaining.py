"""Whether explanations find a planted driver, over five seeds; and whether tabulating TFT costs any accuracy.

The first uses generated daily sales: a weekly cycle, a promotion that adds 120, and an input that is pure noise.
"""

import numpy as np
import pandas as pd
from common import arguments, show
from tasks import Task

import longcast as lc

given = arguments(__doc__, seeds=5, models=["tft", "timer-xl"], task="beer_stallion")
DAYS, EFFECT = 730, 120


def planted(seed):
    random, step = np.random.default_rng(seed), np.arange(DAYS + 7)
    promo = np.r_[random.random(DAYS) < 0.2, 0, 0, 1, 0, 0, 1, 0]
    sales = 400 + 60 * np.sin(2 * np.pi * step / 7) + EFFECT * promo + random.normal(0, 15, len(step))
    columns = {"sales": np.where(step < DAYS, sales, np.nan), "promo": promo, "noise": random.normal(size=len(step))}
    return pd.DataFrame({"date": pd.date_range("2022-01-01", periods=len(step)), **columns})


rows = []
for model in given.models:
    for seed in range(given.seeds):
        table, training = planted(seed), lc.Training(seed=seed)
        why = lc.Forecaster(model, horizon=7, known=["promo", "noise"], training=training).fit(table).explain(table)
        effect = why.effects.query("variable == 'promo'").effect.to_numpy()[[2, 5]]
        importance = why.importance.set_index("variable").importance[["promo", "noise"]]
        rows.append(
            {
                "model": model,
                "seed": seed,
                "effect": effect.mean(),
                "worst miss": max(abs(effect / EFFECT - 1)),
                **importance,
            }
        )
show(rows)

if given.task:
    task, rows = Task(given.data, given.task), []
    for tabulate in (True, False):
        losses = [
            task.score(task.forecasts(task.fit(lc.TFT(tabulate=tabulate), seed=seed)))["wql"] for seed in range(3)
        ]
        rows.append(
            {"task": task.name, "tabulate": tabulate, "wql": np.mean(losses), "sd of 3 seeds": np.std(losses, ddof=1)}
        )
    show(rows)
