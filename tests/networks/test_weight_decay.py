"""Which weights an update shrinks, in real networks."""

import re

import pytest
import torch

import longcast as lc
from longcast.data.problem import Problem
from longcast.training.state import State

SIZES = {"horizon": 4, "lookback": 32, "levels": (0.1, 0.5, 0.9), "seasons": (7,), "values": 99, "longest": 99}
INPUTS = {"known": (0, 3), "observed": (0,), "static": (4,), "cycles": ("week",)}
PROBLEM = Problem(deviation=(1, 1, 1), variation=(1, 1, 1), **SIZES, **INPUTS)
ANCHOR = "levels.(level|widening|by_noise)"


@pytest.mark.parametrize(
    ("config", "also_kept"),
    [
        (lc.TimerXL(), "same_variable"),
        (
            lc.TimerXLDecay(variables="grouped", group_size=2, layer_scale=True, spectral_filter=True),
            "same_variable|outside|scales|distance.table",
        ),
        (lc.TFT(), "transforms.(biases|gain|shift)"),
        (lc.PatchTST(positions="relative"), f"{ANCHOR}|bias.table"),
        (lc.Informer(), ANCHOR),
        (lc.FEDformer(), ANCHOR),
    ],
    ids=["timer-xl", "switches", "tft", "patchtst", "informer", "fedformer"],
)
def test_all_weights_decay_but_vectors_biases_and_gains(config, also_kept):
    network = config.resolved(PROBLEM).build(PROBLEM)
    state = State(network, torch.device("cpu"), 0)
    for weight in network.parameters():
        torch.nn.init.ones_(weight)
        weight.grad = torch.zeros_like(weight)
    state.update(0.1, 0.5, 1)

    weights = dict(network.named_parameters())
    found = {name: weight.unique().item() for name, weight in weights.items()}
    kept = {name for name, weight in weights.items() if weight.ndim == 1 or re.search(also_kept, name)}
    assert found == pytest.approx({name: 1 if name in kept else 1 - 0.1 * 0.5 for name in weights})
