"""Los Angeles traffic, 207 sensors, 12 steps ahead: full attention, groups, and no attention between variables."""

from common import LongHorizon, arguments, show

import longcast as lc

given = arguments(__doc__, steps=300, lookback=96, patch=12, batch=4, kinds=["independent", "grouped", "joint"])
data, rows = LongHorizon.load(given.data, "la_traffic_speed"), []
for variables in given.kinds:
    batch = given.batch * (len(data.targets) if variables == "independent" else 1)  # the same values in a step
    model = lc.TimerXL(variables=variables, patch=given.patch)
    forecaster = data.fit(12, model, given.lookback, steps=given.steps, batch_size=batch, calibrate=False)
    pace = forecaster.history.seconds.diff().median()
    rows.append({"variables": variables, "seconds a step": pace, **data.score(forecaster)})
show(rows)
