"""What a request may ask of a forecast besides its steps. Each is a method of `Forecast`, with that one's arguments."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Name = Annotated[str, Field(max_length=1000)]
Levels = Annotated[list[float] | None, Field(max_length=199, description="Such as [0.5, 0.95]. They need no new fit.")]
Over = Annotated[
    int | Name, Field(description='"horizon", a number of steps, or a calendar period such as "D", "W", "MS" or "YS".')
]
By = Annotated[
    list[Name] | None,
    Field(max_length=100, description="The id or static columns to keep; the rest are summed. [] sums all series."),
]


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Total(Question):
    """The sum over each period. A period under way includes its readings so far."""

    over: Over = "horizon"
    by: By = None
    quantiles: Levels = None


class Peak(Total):
    """The highest step of each period."""

    over: Over = "D"


class AllLevels(Question):
    """The total at every level of the model's hierarchy, and of each series."""

    over: Over = 1
    quantiles: Levels = None


class Chance(Question):
    """The probability of a value above or below a limit: at each step, or at least once over a period."""

    above: float | None = None
    below: float | None = None
    over: Over | None = None
    by: By = None
    total: Annotated[bool, Field(description="Whether it is the period's total that passes the limit.")] = False


class Paths(Question):
    """Possible futures, each with a value for every row of the forecast."""

    count: Annotated[int, Field(gt=0)] = 200
    seed: int = 0
