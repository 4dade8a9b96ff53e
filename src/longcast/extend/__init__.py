"""All that a model of your own is made from. docs/adding-a-model.md has three whole examples.

A network subclasses `NetworkConfig` and `Network`, and is scaled, trained and exported as ours are. A pretrained
family subclasses `FoundationConfig` and `FoundationPredictor`. Any other model subclasses `ModelConfig` and one of the
predictors. Defining it registers it.
"""

from longcast.data.batch import Batch
from longcast.data.config import LookbackRule, ModelConfig
from longcast.data.panel import Origins, Panel
from longcast.data.problem import Problem
from longcast.data.scaling import normalise
from longcast.data.windows import Window, WindowSpec
from longcast.extend.checks import check_model
from longcast.layers.dropout import Dropout
from longcast.networks.base import DenseNetwork, Internals, Network, NetworkConfig
from longcast.networks.family import FamilyConfig, FamilyNetwork
from longcast.predictors.base import Outcome, Predictor, StateDict
from longcast.predictors.foundation.config import FoundationConfig
from longcast.predictors.foundation.contexts import Context
from longcast.predictors.foundation.predictor import FoundationPredictor
from longcast.predictors.protocols import Caching, Explainable, Exportable, Finetunable
from longcast.predictors.rolling import RollingPredictor
from longcast.predictors.windowed import WindowedPredictor

__all__ = [
    "Batch",
    "Caching",
    "Context",
    "DenseNetwork",
    "Dropout",
    "Explainable",
    "Exportable",
    "FamilyConfig",
    "FamilyNetwork",
    "Finetunable",
    "FoundationConfig",
    "FoundationPredictor",
    "Internals",
    "LookbackRule",
    "ModelConfig",
    "Network",
    "NetworkConfig",
    "Origins",
    "Outcome",
    "Panel",
    "Predictor",
    "Problem",
    "RollingPredictor",
    "StateDict",
    "Window",
    "WindowSpec",
    "WindowedPredictor",
    "check_model",
    "normalise",
]
