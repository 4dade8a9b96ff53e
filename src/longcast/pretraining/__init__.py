"""Pretraining `timer-xl-zero` on generated series."""
