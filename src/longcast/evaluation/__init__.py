"""Backtests and their metrics. Names no network."""
