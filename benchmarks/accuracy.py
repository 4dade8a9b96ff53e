"""Default settings on the ten tasks, beside Chronos-2 and seasonal naive."""

from statistics import geometric_mean

from common import arguments, show, timed
from tasks import SPECS, Task

given = arguments(__doc__, tasks=list(SPECS), model="timer-xl", seed=0)
rows = []
for name in given.tasks:
    task = Task(given.data, name)
    forecaster, seconds = timed(lambda: task.fit(given.model, seed=given.seed))
    scores = task.score(task.forecasts(forecaster))
    ratios = {f"over {peer}": scores["wql"] / task.spec[peer] for peer in ("chronos_2", "seasonal_naive")}
    rows.append({"task": name, **scores, **ratios, "fit seconds": seconds})
show(rows)
print(f"Geometric mean over Chronos-2: {geometric_mean(row['over chronos_2'] for row in rows):.3f}")
