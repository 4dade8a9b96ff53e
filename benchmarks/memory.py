"""Peak memory of a whole process that fits hourly data with a year of lookback. Linux reports it in kilobytes."""

import resource

import pandas as pd
from common import arguments, show, timed

import longcast as lc

given = arguments(__doc__, lookback=8760)
table = pd.read_parquet(given.data / "epf_NP.parquet")
forecaster = lc.Forecaster(
    "timer-xl", horizon=24, target="OT", known=table.filter(like="forecast").columns, lookback=given.lookback
)
_, seconds = timed(lambda: forecaster.fit(table))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
show([{"lookback": given.lookback, "steps": len(forecaster.history), "seconds": seconds, "peak MB": peak}])
