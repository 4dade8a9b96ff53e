"""All that happens after a predictor: held-out errors, calibration, the inverse transform and the bounds."""
