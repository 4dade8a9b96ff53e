"""The base of every model's settings, and the register of those that have been defined."""

from typing import Any, ClassVar, NamedTuple

from longcast.data.problem import MAX_LOOKBACK, Problem
from longcast.errors import LongcastError
from longcast.settings import Settings


class LookbackRule(NamedTuple):
    """The history that a model reads by default: the longest of this many steps, horizons and seasons."""

    steps: int
    horizons: int
    seasons: int
    most: int = 4096  # what it can afford; a longer season is not reached for
    learnt: bool = True  # whether it must learn to read so far, and so can read no more than training shows


class ModelConfig(Settings):
    """A model's settings, and what it declares of itself. Defining a subclass registers it under its `name`."""

    name: ClassVar[str]
    lookback_rule: ClassVar[LookbackRule] = LookbackRule(steps=96, horizons=7, seasons=4)
    held_out: ClassVar[int] = 1  # the horizons that validate it by default, at least

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not hasattr(cls, "name"):  # a base for others
            return
        if "name" not in vars(cls):  # a variant must not load as the model that it came from
            cls.name = cls.__name__
        holder = CONFIGS.get(cls.name, cls)
        redefined = holder.__name__ == cls.__name__ and not is_built_in(holder)  # as when a notebook's cell runs again
        if holder is not cls and not redefined:
            raise LongcastError(f"The name {cls.name!r} belongs to {holder!r}. Give {cls.__name__} another.")
        CONFIGS[cls.name] = cls

    @property
    def roles(self) -> tuple[str, ...]:
        """The kinds of input that the model uses. Any other is refused, never ignored."""
        return ("known", "observed", "static")

    @property
    def parts(self) -> tuple["ModelConfig", ...]:
        """The other models that its settings name."""
        return ()

    def with_lookback(self, problem: Problem) -> Problem:
        """With the lookback that it would like, but no more than training can show, unless the user set one."""
        if problem.lookback_is_set:
            return problem
        rule, horizon = self.lookback_rule, self.pass_length(problem)
        seasons = [season for season in problem.seasons if season < problem.longest and season <= rule.most]
        wanted = max(rule.steps, rule.horizons * horizon, *(rule.seasons * season for season in seasons))
        affordable = max(rule.most, 2 * horizon)
        shown = problem.longest if rule.learnt else wanted
        return problem.replace(lookback=min(wanted, affordable, shown, MAX_LOOKBACK))

    def pass_length(self, problem: Problem) -> int:
        """The steps that it forecasts at once, which are the horizon that its lookback is measured in."""
        return problem.horizon


CONFIGS: dict[str, type[ModelConfig]] = {}


def is_built_in(config: type[ModelConfig]) -> bool:
    return config.__module__.startswith("longcast.")
