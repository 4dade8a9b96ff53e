"""Forecasting live: streams, the watching of their errors, and fine-tuning. Names no network."""
