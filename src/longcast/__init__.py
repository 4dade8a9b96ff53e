"""Long-context Transformer forecasting for your own tables."""
