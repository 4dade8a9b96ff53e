"""Backtests as the tables that the command prints."""

import pandas as pd

import longcast as lc

SUMMARY = ["model", "relative_loss", "low", "high", "chance_best", "mae", "mase", "wql", "coverage"]


def summary(backtests: list["lc.Backtest"]) -> str:
    table = lc.compare(backtests)[SUMMARY].to_string(index=False, na_rep="", float_format="{:.4g}".format)
    return f"{table}\nrelative_loss is the quantile loss over seasonal naive's; low and high bound its 95% interval."


def backtest_table(backtests: list["lc.Backtest"], view: str) -> pd.DataFrame:
    if view == "scores":
        return lc.compare(backtests)
    method = {"series": "by_series", "steps": "by_step", "forecasts": "to_pandas"}[view]
    tables = [(backtest.model, getattr(backtest, method)()) for backtest in backtests]
    if view != "forecasts":
        tables.append(("seasonal naive", getattr(backtests[0], method)(baseline=True)))
    for name, table in tables:
        table.insert(0, "forecaster" if "model" in table else "model", name)  # a user's id may be called "model"
    return pd.concat([table for _, table in tables], ignore_index=True)
