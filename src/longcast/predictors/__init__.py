"""Models behind one small protocol: fit on a panel, give quantiles at origins, save some arrays."""
