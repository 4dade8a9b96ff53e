"""The ten tasks of the accuracy suite: fit once before the first cutoff, then forecast nine levels at each."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import longcast as lc

LEVELS = [level / 10 for level in range(1, 10)]
COLUMNS = [f"q{level}" for level in LEVELS]
SPECS = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text())


class Task:
    def __init__(self, folder, name):
        self.name, self.spec = name, SPECS[name]
        self.horizon, self.freq = self.spec["horizon"], self.spec["freq"]
        self.known, self.observed, self.static = (self.spec.get(role, []) for role in ("known", "observed", "static"))
        rows = self._rows(pd.read_parquet(folder / self.spec["file"]))
        self.grid = pd.date_range(rows.time.min(), rows.time.max(), freq=self.freq)
        self.cutoffs = self.grid[
            len(self.grid) - 1 - self.horizon - self.spec["step"] * np.arange(self.spec["windows"])
        ][::-1]

        # Every series that has begun by the first cutoff runs to the end, with NaN for the targets it lacks.
        begins = rows.dropna(subset="y").groupby("id").time.min().loc[lambda times: times <= self.cutoffs[0]]
        table = begins.reset_index(name="begin").merge(pd.DataFrame({"time": self.grid}), how="cross")
        table = table[table.time >= table.begin].drop(columns="begin").merge(rows, how="left")
        by_series = table.groupby("id")
        table[self.known] = table[self.known].astype(float).groupby(table.id).ffill().fillna(0)
        self.table = table.assign(**{name: by_series[name].transform("first") for name in self.static})

    def _rows(self, raw):
        spec, ids = self.spec, self.spec.get("id", [])
        rows = raw[self.known + self.observed + self.static].assign(
            y=raw[spec["target"]].astype(float), time=raw[spec["time"]]
        )
        rows["id"] = raw[ids[0]].astype(str).str.cat(raw[ids[1:]].astype(str), sep="/") if ids else "series"
        if rows.time.dtype.kind == "i":  # undated series all end together
            rows["time"] = pd.Timestamp("2020") + pd.to_timedelta(
                rows.time - rows.groupby("id").time.transform("max"), self.freq
            )
        return rows.assign(time=rows.time.dt.tz_localize(None).dt.as_unit("us")).drop_duplicates(["id", "time"])

    def history(self, cutoff):
        return self.table[self.table.time <= cutoff]

    def future(self, cutoff):
        steps = self.grid[self.grid > cutoff][: self.horizon]
        return self.table.loc[self.table.time.isin(steps), ["id", "time", *self.known]]

    def forecaster(self, model, **training):
        roles = {"known": self.known, "observed": self.observed, "static": self.static}
        return lc.Forecaster(
            model,
            horizon=self.horizon,
            target="y",
            id="id",
            **roles,
            quantiles=LEVELS,
            training=lc.Training(**training),
        )

    def fit(self, model, **training):
        return self.forecaster(model, **training).fit(self.history(self.cutoffs[0]))

    def predict(self, forecaster, history, future):
        return forecaster.predict(history, future if self.known else None).to_pandas()

    def forecasts(self, forecaster):
        return pd.concat(self.predict(forecaster, self.history(c), self.future(c)) for c in self.cutoffs)

    def score(self, forecasts):
        """`forecasts` has `id`, `time` and a column for each level."""
        wanted = (
            pd.concat(self.future(cutoff)[["id", "time"]] for cutoff in self.cutoffs)
            .merge(self.table)
            .dropna(subset="y")
        )
        quantiles = (
            wanted[["id", "time"]].merge(forecasts, how="left", on=["id", "time"], validate="1:1")[COLUMNS].to_numpy()
        )
        assert np.isfinite(quantiles).all()
        misses = wanted[["y"]].to_numpy() - quantiles
        loss = (misses * (np.array(LEVELS) - (misses < 0))).mean(axis=1)
        return {
            "wql": 2 * loss.sum() / wanted.y.abs().sum(),
            "coverage": np.mean((misses[:, 0] >= 0) & (misses[:, -1] <= 0)),
        }
