"""The pretrained network's parts against their formulas, and the run that trains it."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import longcast as lc
from longcast.networks.zero.loss import Lesson, lesson_loss
from longcast.networks.zero.model import LEVELS
from longcast.networks.zero.profiles import PROFILES, Season
from longcast.networks.zero.summary import MEMORIES, PATCH, Summary, tamed
from longcast.networks.zero.weights import SHIPPED, network_of, read_weights
from longcast.pretraining import lessons
from longcast.pretraining.dice import Dice
from longcast.pretraining.series import generate
from longcast.training.checkpoint import Checkpoint
from longcast.training.muon import orthogonalised

CALENDARS = st.sampled_from([(), (4,), (12,), (52,), (7, 364, 365), (24, 168)])
NETWORK = network_of(read_weights(SHIPPED), torch.device("cpu")).requires_grad_(False)


def generated(seed, seasons, patches, count=6):
    return generate(Dice(torch.Generator().manual_seed(seed), count, patches * PATCH, seasons))


def forecast(series, seasons, tokens=1):
    """In the series' units, from each of the last tokens."""
    leads = torch.tensor([1, 2, 7, 30, 400]).expand(tokens, -1)
    quantiles, summary = NETWORK(series, torch.zeros(len(series), 1), seasons, leads)
    scale = (summary.scale * ~summary.is_flat)[:, -tokens:, None, None]
    return quantiles * scale + summary.centre[:, -tokens:, None, None], scale


@settings(max_examples=15)
@given(st.integers(0, 99), CALENDARS, st.integers(3, 30))
def test_a_token_reads_nothing_after_its_patch(seed, seasons, patches):
    series = generated(seed, seasons, patches)
    changed = torch.cat([series[:, : -2 * PATCH], 3 * generated(seed + 1, seasons, 2)], 1)
    (first, scale), (second, _) = (forecast(x, seasons, 3) for x in (series, changed))
    assert ((first - second)[:, 0].abs() <= 1e-3 * scale[:, 0] + 1e-6).all()
    assert not torch.allclose(first[:, 1], second[:, 1])


@settings(max_examples=15)
@given(st.integers(0, 99), CALENDARS, st.integers(1, 30))
def test_padding_and_units_change_nothing_and_quantiles_never_cross(seed, seasons, patches):
    series = generated(seed, seasons, patches)
    plain, scale = forecast(series, seasons)
    padded, _ = forecast(torch.nn.functional.pad(4 * series, (400, 0), value=torch.nan), seasons)
    assert ((padded / 4 - plain).abs() <= 0.02 * (scale + plain.diff().sum(-1, keepdim=True)) + 1e-5).all()
    assert plain.isfinite().all()
    assert (plain.diff() >= 0).all()


def test_profiles_are_the_statistics_that_they_are_named_for():
    season, values = 5, pd.Series(np.random.default_rng(0).normal(size=64))
    level = values.rolling(season).mean().bfill()
    by_phase = (values - level).groupby(np.arange(64) % season)
    expected = {
        "last": by_phase.shift(0),
        "second last": by_phase.shift(1),
        "median of 3": by_phase.transform(lambda x: x.rolling(3).median()),
        "median of 7": by_phase.transform(lambda x: x.rolling(7).median()),
        "recent mean": by_phase.transform(lambda x: x.ewm(alpha=0.28).mean()),
    }
    found = Season.of(tamed(torch.tensor(values)[None].float()), season)
    ahead = found.ahead(torch.tensor([63]), torch.arange(1, 2 * season + 1)[None])
    for name, series in expected.items():
        assert ahead.profiles[0, PROFILES.index(name), 0].tolist() == pytest.approx([*series[-season:]] * 2, abs=1e-5)


def test_levels_are_exponential_smoothing_without_the_wild_readings():
    values = pd.Series(np.random.default_rng(0).normal(size=96)).mask(np.arange(96) % 7 == 0)
    summary = Summary(torch.tensor(values.mask(values.index == 90, -9999))[None].float(), torch.zeros(1, 1), ())
    expected = [
        values.mask(values.index == 90).ewm(alpha=1 - np.exp(-1 / memory)).mean().iloc[-1] for memory in MEMORIES
    ]
    assert summary.levels[0, -1].tolist() == pytest.approx(expected, abs=1e-4)


def test_the_loss_is_least_at_the_true_quantiles():
    """A stand-in for the network stretches the right quantiles of skewed noise."""
    series = torch.randn(1, PATCH, generator=torch.Generator().manual_seed(0))
    actual = torch.linspace(0.0005, 0.9995, 1000).log().neg()[None, None] + 10
    lesson = Lesson(series + 10, actual, torch.ones(()), torch.ones(1, 1000).long(), ())

    def slope(relative):
        shift = torch.zeros(len(LEVELS), requires_grad=True)

        def network(series, zero, seasons, leads):
            summary, unit = Summary(series, zero, seasons), (series.std() / lesson.series.std())
            true = zero + unit * (10 - (1 - torch.tensor(LEVELS)).log())
            return ((true - summary.centre) / summary.scale + shift).expand(1, 1, 1000, -1), summary

        torch.div(*lesson_loss(network, lesson, relative=relative)).backward()
        return shift.grad.abs().max()

    assert slope(relative=True) < 3e-4
    assert slope(relative=False) < 3e-4


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_muon_keeps_the_directions_and_evens_out_their_sizes(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalised(matrix) @ right.T
    assert (sizes - sizes.diag().diag()).abs().max() < 1e-3
    assert sizes.diag().tolist() == pytest.approx([0.9] * 8, abs=0.3)


def test_generated_series_hold_what_real_tables_do():
    series = generated(0, (7, 364, 365), 12, count=400)
    readings = series.nan_to_num()
    shares = {
        "gaps": series.isnan().any(1),
        "counts": (readings == readings.round()).all(1),
        "mostly zero": (series == 0).float().mean(1) > 0.5,
        "negative": (series < 0).any(1),
    }
    assert all(0.02 < has.float().mean() < 0.4 for has in shares.values()), shares
    assert readings.isfinite().all()


def test_pretraining_learns_resumes_to_the_same_weights_and_can_be_used(cli, monkeypatch):
    monkeypatch.setattr(lessons, "CALENDARS", lessons.CALENDARS[2:4])
    monkeypatch.setattr(lessons, "ANY_SEASON", 0)
    monkeypatch.setattr(lessons, "TOKENS_A_LESSON", 30)
    monkeypatch.setattr(lessons, "DRAWS", 1)
    monkeypatch.setattr("longcast.pretraining.run.LESSONS_A_TERM", lessons.LESSONS_A_DRAW)
    checks = lc.pretrain("whole", steps=12).validation_loss.dropna()
    assert checks.iloc[-1] < 0.9 * checks.iloc[0]
    save = Checkpoint.save

    def interrupted(checkpoint, state):
        save(checkpoint, state)
        if len(state.history) > 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", interrupted)
        lc.pretrain("resumed", steps=12, checkpoint="state")
    assert cli("pretrain", "--steps", 12, "--checkpoint", "state", "--out", "resumed")[0] == 0
    np.testing.assert_equal(read_weights("resumed"), read_weights("whole"))

    lc.example("unemployment").to_csv("jobs.csv", index=False)
    command = ["forecast", "jobs.csv", "--horizon=2", "--id=industry", "--target=rate", "--model=timer-xl-zero"]
    ours, shipped = cli(*command, "--weights", "whole"), cli(*command)
    assert ours[0] == shipped[0] == 0
    assert ours[1] != shipped[1]


def test_the_weights_fit_in_the_wheel():
    assert SHIPPED.stat().st_size < 12e6
