"""Timer-XL. Start at `model.py`."""

from longcast.networks.timer_xl.model import TimerXL, TimerXLDecay

__all__ = ["TimerXL", "TimerXLDecay"]
