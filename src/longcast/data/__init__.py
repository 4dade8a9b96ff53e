"""From a table to arrays: column roles, the time grid, the panel, windows and scaling. Knows no model."""
