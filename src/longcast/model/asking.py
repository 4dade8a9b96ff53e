"""What the questions put to one forecast share. Nothing here is made until the first of them."""

from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from longcast.errors import LongcastError
from longcast.model import tabulating
from longcast.model.answers import Answers
from longcast.model.grouping import By, Groups, check_names, columns_named, described
from longcast.model.periods import Over, Period
from longcast.model.sampling import Sampler
from longcast.model.under_way import Past

if TYPE_CHECKING:
    from longcast.model.forecast import Forecast

MOST_PATH_ROWS = 10**8


class Asking:
    def __init__(self, forecast: "Forecast") -> None:
        self.forecast, self.every = forecast, np.arange(len(forecast.values))
        columns = described(forecast.panel.timeline, forecast.static())
        self.sampler = Sampler(forecast.panel, forecast.origins, forecast.distributions, forecast.residuals, columns)

    def answers(self, over: Over, by: By) -> Answers:
        forecast, columns = self.forecast, self.sampler.columns
        period = Period.of(over, forecast.panel.timeline.grid)
        if by is None:
            groups = Groups.each(forecast.panel.timeline, forecast.origins, self.every)
        else:
            kept = columns[columns_named(by, list(columns), "by")]
            groups = Groups.of(forecast.panel, forecast.origins, self.every, kept, by_cutoff=forecast.is_scored)
        return Answers(self.sampler, groups, period, forecast.targets, forecast.means, self._past, forecast.is_scored)

    def paths(self, count: int, seed: int) -> pd.DataFrame:
        forecast, timeline = self.forecast, self.forecast.panel.timeline
        if not (isinstance(count, Integral) and count > 0 and isinstance(seed, Integral) and 0 <= seed < 2**63):
            raise LongcastError("Give the number of paths as 1 or more, and seed= as a whole number from 0.")
        count, rows = int(count), int(np.count_nonzero(~np.isnan(forecast.median)))
        if rows * count > MOST_PATH_ROWS:
            raise LongcastError(
                f"{count:,} paths of this forecast are over {MOST_PATH_ROWS:,} rows. Ask for fewer paths or series, "
                "or use total, peak or chance, which need no table of paths."
            )
        check_names([*timeline.keys, timeline.like.name], ("path", "value"))
        # Each cell's place goes through the table as its `actual`, and so comes out in the order of the rows.
        table = tabulating.table(forecast, self.every, np.arange(forecast.median.size).reshape(forecast.median.shape))
        values = self.sampler.paths(count, int(seed)).reshape(-1, count)[table["actual"]].ravel()
        table = table.loc[:, :"target"].drop(columns=[] if forecast.is_scored else "cutoff")
        table = table.take(np.arange(rows).repeat(count)).reset_index(drop=True)
        return table.assign(path=np.tile(np.arange(count), rows), value=values)

    def _past(self) -> Past:
        forecast = self.forecast
        panel = forecast.history() if forecast.history else forecast.panel
        columns = described(panel.timeline, forecast.static()).set_axis(panel.timeline.labels())
        is_whole = forecast.history or forecast.is_scored
        return Past(panel, columns, columns.index.isin(forecast.shortened) | (not is_whole))
