"""What each training aid shows the network, and the splitting of a step that is too large for memory."""

import logging

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import daily, forecaster, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.training import window_step

RAMP = pd.DataFrame({"step": range(600), "y": np.arange(600.0)})


@pytest.fixture
def shown(monkeypatch):
    """Fit on a ramp, and return each step's history and labels in the ramp's own units."""

    def run(steps=20, model=None, **training):
        seen, outputs = [], window_step.outputs

        def watched(network, examples, leads):
            centre, deviation = examples.scale.centre[:, 0], examples.scale.deviation[:, 0]
            past = examples.batch.past[:, 0] * deviation[:, -1:] + centre[:, -1:]
            labels = examples.actual[:, 0, -1] * deviation[:, -1:] + centre[:, -1:] - leads[-1]
            seen.append((past, labels.masked_fill(examples.weight[:, 0, -1] == 0, torch.nan)))
            return outputs(network, examples, leads)

        with monkeypatch.context() as patch:
            patch.setattr(window_step, "outputs", watched)
            model = model or lc.TimerXL(patch=4, output=4, width=16, heads=2)
            forecaster(model, lookback=64, steps=steps, training=training).fit(RAMP)
        return seen[1:]  # the first measures memory

    return run


def ends_at_its_labels(past, labels):
    return (past[:, -1:] - labels).nan_to_num().abs().amax(1) < 1e-2


@pytest.mark.parametrize("statistics", ["running", "window"])
def test_a_random_lookback_is_whole_patches_of_the_newest_steps(shown, statistics):
    steps = shown(60, lc.TimerXL(patch=4, width=16, heads=2, statistics=statistics), random_lookback=True)
    assert {past.shape[1] for past, _ in steps} == set(range(36, 65, 4))
    assert all(ends_at_its_labels(*step).all() for step in steps)


def test_a_growing_lookback_doubles_three_times_over_half_of_the_fit(shown):
    lengths = [past.shape[1] for past, _ in shown(12, growing_lookback=True)]
    assert lengths == [12, 16, 24, 32, 48, *[64] * 7]


def test_cutout_masks_one_run_and_no_label(shown):
    steps = shown(cutout=10)
    for past, _ in steps:
        masked = past[past[:, -12:].nanmean(1) > 70].isnan().int()
        assert (masked.sum(1) == 10).all()
        assert (masked.diff().abs().sum(1) <= 2).all()
    assert steps[0][1].round().nan_to_num().equal(shown()[0][1].round().nan_to_num())


def test_scheduled_sampling_feeds_back_ever_more_forecasts_and_keeps_the_labels(shown):
    steps = shown(40, scheduled_sampling=1.0, learning_rate=1e-9)
    own = [1 - ends_at_its_labels(*step).float().mean() for step in steps]
    assert (np.mean(own[:10]), np.mean(own[-10:])) == pytest.approx((0.14, 0.89), abs=0.1)
    past, labels = steps[-1]
    assert ends_at_its_labels(past[:, :-4] + 4, labels).all()
    # An untrained network forecasts the mean of the window that ends four steps earlier.
    full = past[:, -5] > 70
    assert past[full, -1].numpy() == pytest.approx(past[full, -5].numpy() - 31.5, abs=1e-2)


def test_a_changing_lookback_is_refused_where_the_length_is_fixed():
    with pytest.raises(lc.LongcastError, match="random_lookback needs a model that reads any length"):
        forecaster("tft", training={"random_lookback": True}).fit(daily(wave()))


def test_a_step_too_large_for_memory_is_split_and_learns_the_same(caplog):
    def history(**training):
        return forecaster(lc.TimerXL(dropout=0), training=training).fit(daily(wave())).history.drop(columns="seconds")

    with caplog.at_level(logging.INFO, "longcast"):
        whole = history()
        assert "passes of" not in caplog.text
        assert_frame_equal(history(memory=0.006), whole, rtol=1e-3)
    assert "passes of" in caplog.text


def test_a_window_too_large_for_memory_is_refused_with_the_settings_to_change():
    with pytest.raises(lc.LongcastError, match=r"even one window needs more than the 0\.01 GB.*lookback.*patch"):
        forecaster(lc.TimerXL(patch=1), lookback=100_000, training={"memory": 0.01}).fit(daily(wave()))
