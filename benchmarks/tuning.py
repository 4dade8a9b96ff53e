"""`tune` beside the model's defaults on tasks of the suite. It sees only the data before the first cutoff.

Each task has one core. The settings found are then fitted with several seeds, as the defaults are.
"""

import numpy as np
from common import arguments, on_each_core, show, timed
from tasks import Task

given = arguments(
    __doc__, tasks=["price_nordpool", "sales_walmart", "beer_stallion"], model="timer-xl", trials=12, seeds=2
)


def run(name):
    task = Task(given.data, name)
    history = task.history(task.cutoffs[0])
    tuned, seconds = timed(lambda: task.forecaster(given.model).tune(history, trials=given.trials))
    print(name, tuned.choice, tuned.trials.to_string(), sep="\n", flush=True)
    request, losses = tuned._request, {"defaults": [], "tuned": []}
    for seed in range(given.seeds):
        if seed:
            tuned._request = request.replace(training=request.training.replace(seed=seed))
            tuned.fit(history)
        for kind, fitted in {"defaults": task.fit(given.model, seed=seed), "tuned": tuned}.items():
            losses[kind].append(task.score(task.forecasts(fitted))["wql"])
    print(name, losses, flush=True)
    kept = tuned.choice.startswith("Tuning kept")
    means = {kind: np.mean(scores) for kind, scores in losses.items()}
    return {
        "task": name,
        **means,
        "validation ratio": tuned.trials.loss[0],
        "kept the defaults": kept,
        "seconds": seconds,
    }


show(list(on_each_core(run, given.tasks)))
