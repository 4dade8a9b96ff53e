"""Sharing one fit's time limit and checkpoint among the networks that it trains."""

import math
import time

from longcast.training.settings import Training

HURRIED, WINDOWS_A_SECOND = 20, 16  # under this many seconds, one network does better than a share for each of several
KEPT_BACK = 0.1  # of the time, for forecasting the held-out data and blending


class Budget:
    def __init__(self, training: Training, started: float) -> None:
        self.training = training
        self.shared = 0
        limit = training.time_limit or math.inf
        self.deadline = started + limit * (1 - KEPT_BACK)
        self.hurried = limit < HURRIED
        self.windows = int(min(32 + WINDOWS_A_SECOND * limit, 2**31))

    def share(self, among: int) -> Training:
        """The settings for the next of so many networks. What one does not use passes to the others."""
        self.shared += 1
        training = self.training.within((self.deadline - time.perf_counter()) / among)
        if training.checkpoint and self.shared > 1:
            training = training.replace(checkpoint=f"{training.checkpoint}.{self.shared}")
        return training
