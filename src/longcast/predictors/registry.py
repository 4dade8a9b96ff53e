"""Every single model's config and predictor. A new network needs one line here."""

from typing import Any

from longcast.networks.family.autoformer import Autoformer, FEDformer
from longcast.networks.family.itransformer import ITransformer
from longcast.networks.family.lstm import LSTM
from longcast.networks.family.patchtst import PatchTST
from longcast.networks.family.transformer import Informer, Transformer
from longcast.networks.tft import TFT
from longcast.networks.timer_xl import TimerXL, TimerXLDecay
from longcast.predictors.base import Predictor
from longcast.predictors.chronos import Chronos2, ChronosPredictor
from longcast.predictors.linear import Linear, LinearPredictor
from longcast.predictors.naive import Naive, NaivePredictor, SeasonalNaive
from longcast.predictors.neural import NeuralPredictor
from longcast.predictors.recent import Recent, RecentPredictor
from longcast.predictors.structural import Structural, StructuralPredictor
from longcast.settings import ModelConfig

Registry = dict[type[ModelConfig], type[Predictor[Any]]]

PREDICTORS: Registry = {
    TimerXL: NeuralPredictor,
    TimerXLDecay: NeuralPredictor,
    TFT: NeuralPredictor,
    PatchTST: NeuralPredictor,
    ITransformer: NeuralPredictor,
    Transformer: NeuralPredictor,
    Informer: NeuralPredictor,
    Autoformer: NeuralPredictor,
    FEDformer: NeuralPredictor,
    LSTM: NeuralPredictor,
    Chronos2: ChronosPredictor,
    Linear: LinearPredictor,
    SeasonalNaive: NaivePredictor,
    Naive: NaivePredictor,
}
# Each suits only some data, so `auto` decides when to use them.
SPECIALISTS: Registry = {Recent: RecentPredictor, Structural: StructuralPredictor}
