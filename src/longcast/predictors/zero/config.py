"""The settings of `timer-xl-zero`."""

from typing import ClassVar

from longcast.data.config import ModelConfig
from longcast.data.problem import Problem

SEASONS_READ, LEAST_READ, MOST_READ = 6, 1024, 2**16
STEPS_FOR_INPUTS, STEPS_FOR_HOLIDAYS = 8192, 20_000  # of hourly readings: nearly a year, and over two


class TimerXLZero(ModelConfig):
    """A Timer-XL that has learnt from generated series, and so forecasts with no training.

    Args:
        finetune: also train it briefly on the table, in every fit.
        weights: a file that `longcast pretrain` wrote, in place of the weights that come with longcast.
    """

    name: ClassVar[str] = "timer-xl-zero"
    held_out: ClassVar[int] = 3  # it needs no training data, so its intervals can have more

    finetune: bool = False
    weights: str | None = None

    def with_lookback(self, problem: Problem) -> Problem:
        """It reads whatever history there is, so the table of the fit sets no limit."""
        if problem.lookback_is_set:
            return problem
        wanted = seasons_read(problem.seasons)
        if problem.known and problem.step_days < 1:
            wanted = max(wanted, STEPS_FOR_HOLIDAYS if problem.holidays else STEPS_FOR_INPUTS)
        return problem.replace(lookback=wanted)


def seasons_read(seasons: tuple[int, ...]) -> int:
    """The steps that the network itself reads."""
    return min(max(SEASONS_READ * max(seasons, default=0), LEAST_READ), MOST_READ)
