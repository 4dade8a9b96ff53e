"""Models behind one small contract: fit on a panel, give quantiles at origins, save a state. Start at `base.py`."""
