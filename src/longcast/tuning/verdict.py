"""Whether the best trial really beats the defaults.

The best of many trials is partly the luckiest. So it is fitted again with seeds that the search never used, and its
gain must stand clear of how much those fits disagree, from seed to seed and from fold to fold.
"""

import math
import statistics
from dataclasses import dataclass

REPEATS, FEWEST_RATIOS = 2, 4  # seeds on each fold; and more of them where the folds are few
STANDARD_ERRORS, LEAST_GAIN = 2, 0.01
LEAST_GAIN_OF_LOG = 0.1  # it turns a modest error into a huge one once a series leaves the levels of the folds


def rematches(folds: int) -> list[tuple[int, int]]:
    """The repeat and the fold of each new fit. The search's own were repeat 0."""
    repeats = max(REPEATS, math.ceil(FEWEST_RATIOS / folds))
    return [(repeat, fold) for repeat in range(1, repeats + 1) for fold in range(folds)]


@dataclass(frozen=True)
class Verdict:
    ratios: list[float]  # the loss of each new fit, over that of the defaults
    folds: int
    takes_log: bool = False

    @property
    def is_gain(self) -> bool:
        return self._is_measured and 1 - statistics.mean(self.ratios) > self._noise

    def __str__(self) -> str:
        if not self._is_measured:
            return "failed with new seeds" if math.inf in self.ratios else "had no time left to be confirmed"
        return (
            f"had {statistics.mean(self.ratios):.3f} of the defaults' validation loss with new seeds, "
            f"where a gain counts below {max(1 - self._noise, 0):.3f}"
        )

    @property
    def _is_measured(self) -> bool:
        return len(self.ratios) >= max(self.folds, 2) and all(map(math.isfinite, self.ratios))

    @property
    def _noise(self) -> float:
        """Fits on one fold share its luck, so only the folds count towards the standard error."""
        error = statistics.stdev(self.ratios) / math.sqrt(self.folds)
        return max(STANDARD_ERRORS * error, LEAST_GAIN_OF_LOG if self.takes_log else LEAST_GAIN)
