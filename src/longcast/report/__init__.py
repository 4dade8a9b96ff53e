"""Pages and pictures, drawn from plain tables. Never computes a forecast."""
