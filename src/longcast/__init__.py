"""Long-context Transformer forecasting for your own tables.

Names are imported on first use, so that `longcast --help` and `read` never wait for torch.
"""

import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from longcast.cluster import on_ray as on_ray
    from longcast.cluster.workers import on_workers as on_workers
    from longcast.errors import LongcastError as LongcastError
    from longcast.errors import LongcastWarning as LongcastWarning
    from longcast.evaluation.backtest import Backtest as Backtest
    from longcast.evaluation.comparison import compare as compare
    from longcast.evaluation.totals import score as score
    from longcast.examples import example as example
    from longcast.explain.explanation import Explanation as Explanation
    from longcast.forecaster import Forecaster as Forecaster
    from longcast.forecaster import load as load
    from longcast.ingest.inspection import inspect as inspect
    from longcast.model.forecast import Forecast as Forecast
    from longcast.networks.family.autoformer import Autoformer as Autoformer
    from longcast.networks.family.autoformer import FEDformer as FEDformer
    from longcast.networks.family.itransformer import ITransformer as ITransformer
    from longcast.networks.family.lstm import LSTM as LSTM
    from longcast.networks.family.patchtst import PatchTST as PatchTST
    from longcast.networks.family.transformer import Informer as Informer
    from longcast.networks.family.transformer import Transformer as Transformer
    from longcast.networks.tft import TFT as TFT
    from longcast.networks.timer_xl import TimerXL as TimerXL
    from longcast.networks.timer_xl import TimerXLDecay as TimerXLDecay
    from longcast.online.stream import Stream as Stream
    from longcast.predictors.chronos import Chronos2 as Chronos2
    from longcast.predictors.chronos import Chronos3 as Chronos3
    from longcast.predictors.linear import Linear as Linear
    from longcast.predictors.naive import Naive as Naive
    from longcast.predictors.naive import SeasonalNaive as SeasonalNaive
    from longcast.predictors.recent import RecentRidge as RecentRidge
    from longcast.predictors.structural import TrendAndSeason as TrendAndSeason
    from longcast.predictors.zero.config import TimerXLZero as TimerXLZero
    from longcast.pretraining.run import pretrain as pretrain
    from longcast.selection.auto import Auto as Auto
    from longcast.tables import read as read
    from longcast.training.settings import Training as Training

__version__ = "0.2.0"

_HOMES = {
    "Auto": "selection.auto",
    "Autoformer": "networks.family.autoformer",
    "Backtest": "evaluation.backtest",
    "Chronos2": "predictors.chronos",
    "Chronos3": "predictors.chronos",
    "Explanation": "explain.explanation",
    "FEDformer": "networks.family.autoformer",
    "Forecast": "model.forecast",
    "Forecaster": "forecaster",
    "ITransformer": "networks.family.itransformer",
    "Informer": "networks.family.transformer",
    "LSTM": "networks.family.lstm",
    "Linear": "predictors.linear",
    "LongcastError": "errors",
    "LongcastWarning": "errors",
    "Naive": "predictors.naive",
    "PatchTST": "networks.family.patchtst",
    "RecentRidge": "predictors.recent",
    "SeasonalNaive": "predictors.naive",
    "Stream": "online.stream",
    "TFT": "networks.tft",
    "TimerXL": "networks.timer_xl",
    "TimerXLDecay": "networks.timer_xl",
    "TimerXLZero": "predictors.zero.config",
    "Training": "training.settings",
    "Transformer": "networks.family.transformer",
    "TrendAndSeason": "predictors.structural",
    "compare": "evaluation.comparison",
    "example": "examples",
    "inspect": "ingest.inspection",
    "load": "forecaster",
    "on_ray": "cluster",
    "on_workers": "cluster.workers",
    "pretrain": "pretraining.run",
    "read": "tables",
    "score": "evaluation.totals",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'longcast' has no attribute {name!r}")
    return getattr(_imported(f"longcast.{_HOMES[name]}"), name)


def _imported(module: str) -> ModuleType:
    """Importing torch makes half a million lasting objects, and searching them for garbage would add a third to it."""
    if module in sys.modules or not gc.isenabled():
        return import_module(module)
    gc.disable()
    try:
        return import_module(module)
    finally:
        if not gc.get_freeze_count():  # what the program has frozen itself must stay so
            gc.freeze()
            gc.unfreeze()  # into the oldest generation, which is seldom searched
        gc.enable()


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
