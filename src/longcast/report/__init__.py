"""Pictures, drawn from plain tables. Never computes a forecast."""
