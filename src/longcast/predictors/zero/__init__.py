"""`timer-xl-zero` as a predictor: the pretrained network, with a regression on the inputs in front of it."""
