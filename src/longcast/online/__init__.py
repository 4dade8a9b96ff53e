"""Forecasting live: streams, the watching of their errors, and adapting to drift. Names no network."""
