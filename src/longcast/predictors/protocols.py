"""What a predictor may do besides forecasting. It has an ability as soon as it has the methods."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self, runtime_checkable

from torch import Tensor

from longcast.data.panel import Origins, Panel
from longcast.data.windows import Window, WindowSpec
from longcast.networks.base import Internals
from longcast.predictors.base import Predictor
from longcast.training.settings import Training


@runtime_checkable
class Caching(Protocol):
    def with_cache(self) -> Self:
        """A copy for one stream, which may keep what it worked out for one forecast to speed up the next."""


@runtime_checkable
class Finetunable(Protocol):
    def finetuned(self, panel: Panel, training: Training) -> Self:
        """A copy that has briefly learnt from all of this panel too; or itself, if it could not."""


@runtime_checkable
class Explainable(Protocol):
    def internals(self, panel: Panel, origins: Origins) -> Iterator[Internals]:
        """What it attends to and selects, a chunk of origins at a time."""


@runtime_checkable
class Exportable(Protocol):
    spec: WindowSpec

    def traceable(self) -> Callable[[Window], Tensor]:
        """`predict` for its own horizon, on the processor and in torch alone, with no branch on a tensor's value."""


@runtime_checkable
class Dated(Protocol):
    """A predictor that takes more from the dates than a panel's calendar has. An exported file is given that too."""

    date_names: tuple[str, ...]

    def dated(self, panel: Panel) -> Panel:
        """With those columns at the end of its calendar."""


@runtime_checkable
class Composite(Protocol):
    """A predictor that is made of others."""

    def before_refit(self) -> Predictor[Any]:
        """Without whatever trained on the held-out data too, so that it can be scored there."""

    def explained(self) -> Predictor[Any]:
        """The part whose internals explain the whole."""


def with_cache(predictor: Predictor[Any]) -> Predictor[Any]:
    return predictor.with_cache() if isinstance(predictor, Caching) else predictor


def finetuned(predictor: Predictor[Any], panel: Panel, training: Training) -> Predictor[Any]:
    return predictor.finetuned(panel, training) if isinstance(predictor, Finetunable) else predictor


def date_names(predictor: Predictor[Any]) -> tuple[str, ...]:
    return predictor.date_names if isinstance(predictor, Dated) else ()


def before_refit(predictor: Predictor[Any]) -> Predictor[Any]:
    return predictor.before_refit() if isinstance(predictor, Composite) else predictor


def explained(predictor: Predictor[Any]) -> Predictor[Any]:
    return predictor.explained() if isinstance(predictor, Composite) else predictor
