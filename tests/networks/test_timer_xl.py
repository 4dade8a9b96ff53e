from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import daily, forecast, forecaster, wave

import longcast as lc
from longcast.data.problem import Problem
from longcast.data.scaling import normalise
from longcast.data.windows import Window, WindowSpec
from longcast.networks.timer_xl import kernels

L, H, P = 48, 10, 6
LEADS = torch.arange(1, H + 1).expand(L // P, H)
SMALL = {"width": 16, "heads": 2, "patch": P, "output": H}


def build(config, targets=3):
    problem = Problem(
        horizon=H,
        lookback=L,
        levels=(0.1, 0.5, 0.9),
        seasons=(4, 12),
        cycles=("day",),
        known=(0, 3) if "known" in config.roles else (),
        observed=(0, 3),
        static=(),
        deviation=[1] * targets,
        variation=[0.1] * targets,
        values=1000,
        longest=1000,
    )
    config = config.resolved(problem)
    torch.manual_seed(0)
    network = config.build(problem).eval()
    for weight in network.parameters():  # weights that start at zero would hide a leak
        torch.nn.init.normal_(weight, std=0.3)
    if config.variables == "grouped":
        network.stack.groups.copy_(torch.tensor([[2, 0], [1, -1]]))

    def run(window):
        batch, scale = normalise(window, problem, config.window_spec(problem))
        median = network.dense(batch, LEADS)[..., 1]
        return (scale.centre[..., None] + scale.deviation[..., None] * median).detach()

    return run


def window(seed, targets=3):
    torch.manual_seed(seed)

    def inputs(steps):
        return torch.stack([torch.randn(2, steps), torch.randint(3, (2, steps)).float()], -1)

    past = torch.randn(2, targets, L).double().cumsum(-1)
    past[..., 3::7] = torch.nan
    identity = torch.arange(targets).expand(2, -1)
    return Window(past, identity, inputs(L + H), inputs(L), torch.zeros(2, 0), torch.rand(2, L + H, 1))


SWITCHES = ("decay", "relative_bias", "gate", "layer_scale", "spectral_filter")
VARIANTS = [
    *({"form": form, "variables": how} for form in ("extended", "published") for how in ("joint", "independent")),
    *({switch: True} for switch in SWITCHES),
    *({"attention": kind} for kind in ("pooled", "window", "bigbird", "performer")),
    {"variables": "grouped", "group_size": 2},
    {"attention": "pooled", "variables": "grouped", "group_size": 2, **dict.fromkeys(SWITCHES, True)},
]


@pytest.mark.parametrize("settings", VARIANTS, ids=str)
@pytest.mark.parametrize(("token", "padding"), [(0, 0), (3, 0), (6, 0), (3, 2 * P)])
def test_no_token_sees_the_future(settings, token, padding, monkeypatch):
    monkeypatch.setattr(kernels, "BLOCK", 2)
    monkeypatch.setattr(kernels, "_runs", kernels._runs.__wrapped__)
    run, first, other, end = build(lc.TimerXL(**settings, **SMALL)), window(1), window(2), (token + 1) * P
    first.past[..., :padding] = torch.nan
    real = slice(padding // P, token + 1)
    changed = replace(
        first,
        past=torch.cat([first.past[..., :end], 5 * other.past[..., end:]], -1),
        observed=torch.cat([first.observed[:, :end], other.observed[:, end:]], 1),
        known=torch.cat([first.known[:, : end + H], other.known[:, end + H :]], 1),
    )
    before, after = run(first), run(changed)
    torch.testing.assert_close(before[:, :, real], after[:, :, real], atol=2e-3, rtol=1e-3)
    assert not torch.allclose(before[:, :, token + 1], after[:, :, token + 1], atol=0.1)


def test_whole_window_statistics_reach_earlier_tokens_as_published():
    run, first = build(lc.TimerXL.published(**SMALL)), window(1)
    changed = replace(first, past=torch.cat([first.past[..., :-1], first.past[..., -1:] + 50], -1))
    assert not torch.allclose(run(first)[:, :, 0], run(changed)[:, :, 0], atol=0.1)


@pytest.mark.parametrize("form", ["extended", "published"])
def test_the_order_of_columns_is_idle(form):
    run, first, order = build(lc.TimerXL(form=form, variables="joint", **SMALL)), window(1), [2, 0, 1]
    permuted = replace(first, past=first.past[:, order], target=first.target[:, order])
    torch.testing.assert_close(run(permuted), run(first)[:, order], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("variables", "reads_others"), [("joint", True), ("grouped", True), ("independent", False)])
def test_the_dependency_mask(variables, reads_others):
    run, first = build(lc.TimerXL(variables=variables, group_size=2, **SMALL)), window(1)
    changed = replace(first, past=torch.stack([first.past[:, 0], window(2).past[:, 1], first.past[:, 2]], 1))
    assert torch.allclose(run(first)[:, 0], run(changed)[:, 0], atol=1e-5) != reads_others


def test_running_statistics_match_numpy_on_a_large_level():
    first = window(1)
    past = first.past + 1e9
    problem = Problem.model_construct(deviation=(1,) * 3, variation=(1,) * 3)
    _, scale = normalise(replace(first, past=past), problem, WindowSpec(H, P))
    for token in range(L // P):
        seen = past.numpy()[..., : (token + 1) * P]
        np.testing.assert_allclose(scale.centre[..., token], np.nanmean(seen, -1), rtol=1e-14)
        np.testing.assert_allclose(scale.deviation[..., token], np.nanstd(seen, -1), rtol=1e-6)


def test_a_lookback_that_the_patch_does_not_divide_keeps_the_newest_steps():
    table = daily(wave())
    fitted = forecaster(lc.TimerXL(patch=8), lookback=30).fit(table)

    def with_step_changed(back):
        return fitted.predict(table.assign(y=table.y + 5 * (table.index == 240 - back))).to_pandas().forecast

    plain = with_step_changed(0)
    assert plain.equals(with_step_changed(31))
    assert not plain.equals(with_step_changed(30))
    assert not plain.equals(with_step_changed(1))


def test_one_target_informs_another():
    lead = np.random.default_rng(0).normal(size=3004)
    table = daily(lead[:-4], early=lead[4:])
    fitted = forecaster(
        lc.TimerXL(patch=4, variables="joint"), target=["y", "early"], horizon=4, lookback=16, steps=300
    )
    assert fitted.backtest(table, windows=50).by_target().mse["y"] < 0.3  # 1 from its own history


def test_a_short_output_is_rolled_to_the_horizon():
    signal = np.sin(2 * np.pi * np.arange(428) / 7)
    result = forecast(lc.TimerXL(output=5), daily(signal[:400]), horizon=28, lookback=28, steps=100)
    assert result.forecast.to_numpy() == pytest.approx(signal[400:], abs=0.15)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"width": 30}, "multiple of 16"), ({"widht": 64}, "Did you mean 'width'"), ({"dropout": 1}, "dropout=1")],
)
def test_impossible_settings_are_refused_when_the_config_is_made(settings, message):
    with pytest.raises(lc.LongcastError, match=message):
        lc.TimerXL(**settings)
