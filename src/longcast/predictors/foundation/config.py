"""The settings that all pretrained models from elsewhere share."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import field_validator, model_validator

from longcast.data.config import ModelConfig
from longcast.data.problem import Problem


def absolute(weights: str) -> str:
    """A folder must still be found from another working directory. A name on the hub stays as it is."""
    folder = Path(weights).expanduser()
    return str(folder.absolute()) if weights and folder.is_dir() else weights


class FoundationConfig(ModelConfig):
    """A model that comes with its weights, and forecasts with no training.

    Args:
        weights: a folder, or a name on the Hugging Face hub that `fit` downloads.
        revision: a commit, tag or branch on the hub. A fit records the commit that it used.
        cross_learning: whether series that are forecast from the same date read each other.
        group_by_static: whether only series with equal static inputs do so.
    """

    architecture: ClassVar[str] = ""  # as the config.json of its weights names it; empty if any will do
    context: ClassVar[int]  # the most steps that it reads
    group_size: ClassVar[int] = 100  # the targets and inputs that fill a group of series

    weights: str
    revision: str | None = None
    cross_learning: bool = True
    group_by_static: bool = False

    @field_validator("weights")
    @classmethod
    def _absolute(cls, weights: str) -> str:
        return absolute(weights)

    @model_validator(mode="after")
    def _groups_need_cross_learning(self) -> Self:
        if self.group_by_static and not self.cross_learning:
            raise ValueError("group_by_static forms the groups of cross_learning, which is off. Leave one of them out.")
        return self

    @property
    def roles(self) -> tuple[str, ...]:
        return ("known", "observed", "static") if self.cross_learning else ("known", "observed")

    def with_lookback(self, problem: Problem) -> Problem:
        return problem.replace(
            lookback=min(problem.lookback, self.context) if problem.lookback_is_set else self.context
        )
