"""The networks that read a whole window and give the whole horizon at once. Start at `base.py`."""

from longcast.networks.family.base import FamilyConfig, FamilyNetwork

__all__ = ["FamilyConfig", "FamilyNetwork"]
