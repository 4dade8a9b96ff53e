"""The Temporal Fusion Transformer. Start at `model.py`."""

from longcast.networks.tft.model import TFT

__all__ = ["TFT"]
