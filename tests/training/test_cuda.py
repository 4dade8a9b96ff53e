"""The CUDA path, against the plain step and against the processor. With a GPU, the whole suite runs on it too."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from helpers import BUILT_IN, LEVELS, forecaster, stores, wave
from pandas.testing import assert_frame_equal
from torch.utils._python_dispatch import TorchDispatchMode

import longcast as lc
from longcast.layers.kinds import KINDS
from longcast.training import window_step
from longcast.training.cuda_graph import Constants

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
NETWORKS = {name: config() for name, config in BUILT_IN.items() if hasattr(config, "build")} | {
    "published": lc.TimerXL.published(width=32, heads=2, patch=7),
    "pooled": lc.TimerXLDecay(attention="pooled", patch=1),
    "grouped": lc.TimerXL(variables="grouped", group_size=2, spectral_filter=True, layer_scale=True, noise=0.3),
    "plain tft": lc.TFT(tabulate=False),
    **{f"causal {kind}": lc.TimerXL(attention=kind, patch=1) for kind in ("window", "bigbird", "performer")},
    **{kind: lc.Transformer(attention=kind, patch=1) for kind in KINDS},
    **{name: lc.PatchTST(positions=name) for name in ("rotary", "relative", "calendar", "time2vec")},
}


def table():
    rows, random = stores(A=wave(), B=wave(seed=1, level=30)), np.random.default_rng(0)
    inputs = {"promo": random.random(480) < 0.2, "sky": random.choice(list("abc"), 480), "w": random.random(480)}
    y = rows.y.mask((rows.index % 17 == 5) | (rows.date > "2024-08-20"))
    return rows.assign(y=y, more=2 * y + random.random(480), most=y**2, region=rows.store, **inputs)


def fit(model, **training):
    inputs = {"known": "promo", "observed": "sky", "static": "region"}
    roles = {role: name for role, name in inputs.items() if role in model.roles}
    training = {"precision": "fp32", "cutout": 3} | training
    settings = {"id": "store", "target": ["y", "more", "most"], "weight": "w", "lookback": 140, "steps": 12}
    return forecaster(model, training=training, **settings, **roles).fit(table())


def forecasts(fitted):
    return fitted.predict(table()).to_pandas()[LEVELS].to_numpy()


def test_constants_are_made_once_and_change_no_result():
    def work():
        x = torch.arange(6.0).view(2, 3)
        return x.new_tensor([1, 2]), torch.tensor(np.arange(3)), x[..., [2, 0]], x[[-1]], x[:, []]

    with Constants():
        first, second = work(), work()
    torch.testing.assert_close(first, work())
    assert first[0] is second[0] and first[1] is second[1]


class NothingForTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        assert name not in ("_local_scalar_dense", "nonzero", "equal", "masked_select"), f"{name} would wait for a GPU"
        assert name != "lift_fresh" or not args[0].ndim, "this would be copied from the host"
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("model", NETWORKS.values(), ids=NETWORKS)
def test_the_routes_of_a_gpu_give_the_same_losses_and_could_be_captured(model, monkeypatch):
    usual, constants, update = (
        fit(model, steps=2, device="cpu", batch_size=4, calibrate=False),
        Constants(),
        window_step.WindowStepper._update,
    )

    def watched(*given):
        with NothingForTheHost() if constants.made else nullcontext(), constants:
            return update(*given)

    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(window_step.WindowStepper, "_update", watched)
    history = fit(model, steps=2, device="cpu", batch_size=4, calibrate=False).history
    assert_frame_equal(history.drop(columns="seconds"), usual.history.drop(columns="seconds"), rtol=1e-3)


@needs_a_gpu
@pytest.mark.parametrize("model", NETWORKS.values(), ids=NETWORKS)
def test_a_replayed_step_is_the_plain_one_and_a_processor_forecasts_alike(model, monkeypatch, tmp_path):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    replayed = fit(model)
    monkeypatch.setattr(window_step, "PLAIN_STEPS", 99)
    plain = fit(model)
    assert len(replays) == 10
    assert replayed.history.loss.to_numpy() == pytest.approx(plain.history.loss.to_numpy(), rel=2e-3)
    assert forecasts(replayed) == pytest.approx(forecasts(plain), rel=2e-3)
    replayed.save(tmp_path / "m")
    assert forecasts(lc.load(tmp_path / "m", device="cpu")) == pytest.approx(forecasts(replayed), rel=1e-3)


@needs_a_gpu
@pytest.mark.parametrize("model", NETWORKS.values(), ids=NETWORKS)
def test_bf16_follows_fp32(model):
    half, full = (fit(model, precision=precision).history.loss.to_numpy() for precision in ("bf16", "fp32"))
    assert half == pytest.approx(full, rel=0.1)


@needs_a_gpu
def test_a_panel_too_large_for_the_gpu_stays_on_the_host(monkeypatch):
    resident = forecasts(fit(lc.TimerXL()))
    monkeypatch.setattr("longcast.data.windows.RESIDENT_SHARE", 0)
    assert forecasts(fit(lc.TimerXL())) == pytest.approx(resident, rel=1e-3)


@needs_a_gpu
def test_a_step_is_captured_with_its_nccl_exchange(tmp_path):
    alone = forecasts(fit(lc.TimerXL(), steps=30))
    torch.distributed.init_process_group("gloo", init_method=f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        assert forecasts(lc.on_workers(lambda: fit(lc.TimerXL(), steps=30))) == pytest.approx(alone, rel=2e-3)
    finally:
        torch.distributed.destroy_process_group()
