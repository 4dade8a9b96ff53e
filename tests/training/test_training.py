import gc
import itertools
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.training import loop, window_step
from longcast.training.checkpoint import Checkpoint
from longcast.training.diagnosis import diagnose
from longcast.training.sampling import Sampler
from longcast.training.state import State

TINY = lc.TimerXL(width=16, heads=2, layers=1, patch=7)
NOISE = np.random.default_rng(0).normal(size=240)


def fit(values=None, model=TINY, steps=40, **training):
    table = daily(wave() if values is None else values)
    return forecaster(model, steps=steps, lookback=28, training=training).fit(table)


def predicted(fitted):
    return fitted.predict(daily(wave())).to_pandas()


def test_the_history_has_every_step_with_a_warm_up_and_a_cosine():
    history = fit(steps=100, learning_rate=0.01, warmup=0.1).history
    assert list(history.step) == list(range(1, 101))
    assert (history[["loss", "gradient_norm"]] > 0).all(axis=None)
    rate = history.learning_rate.to_numpy()
    assert rate[:10] == pytest.approx(np.arange(0.5, 10) / 1000)
    assert rate[10:] == pytest.approx(1e-4 + 0.0099 * (1 + np.cos(np.pi * np.arange(0.5, 90) / 90)) / 2)
    assert history.validation_loss.iloc[-1] < 0.5 * history.validation_loss.iloc[0]


def test_an_update_is_torch_s_adamw():
    torch.manual_seed(0)
    state, theirs = State(torch.nn.Linear(3, 2), torch.device("cpu"), 0), torch.nn.Linear(3, 2)
    theirs.load_state_dict(state.network.state_dict())
    groups = [{"params": [theirs.weight], "weight_decay": 0.5}, {"params": [theirs.bias], "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, lr=0.1, betas=(0.9, 0.95))
    for x in torch.randn(5, 4, 3):
        optimiser.zero_grad()
        for network in (state.network, theirs):
            network(x).square().sum().backward()
        state.update(0.1, 0.5, ema_rate=1)
        optimiser.step()
    torch.testing.assert_close(state.ema.state_dict(), theirs.state_dict())


def test_gradients_are_clipped(monkeypatch):
    norms, update = [], State.update

    def watched(state, *arguments):
        norms.append(torch.cat([w.grad.flatten() for w in state.weights if w.grad is not None]).norm().item())
        update(state, *arguments)

    monkeypatch.setattr(State, "update", watched)
    assert fit(steps=5, clip=1e-3).history.gradient_norm.min() > 1e-2
    assert norms == pytest.approx([1e-3] * 5, rel=1e-3)


def test_accumulating_equals_one_large_batch():
    model = TINY.replace(dropout=0)
    whole, parts = fit(model=model, steps=10, batch_size=24), fit(model=model, steps=10, batch_size=8, accumulate=3)
    assert_frame_equal(whole.history[["loss", "gradient_norm"]], parts.history[["loss", "gradient_norm"]], rtol=1e-3)
    assert_frame_equal(predicted(whole), predicted(parts), atol=1e-4)


class TestValidation:
    @pytest.mark.parametrize("validation", [30, "2024-07-29", pd.Timestamp("2024-07-28 12:00")])
    def test_training_and_validation_share_no_target(self, validation, monkeypatch):
        labels, examples = {True: set(), False: set()}, Sampler.examples

        def watched(sampler, picks, leads, stops, generator=None, own=None):
            made = examples(sampler, picks, leads, stops, generator)
            ends = picks.step[:, None] - sampler.patch * torch.arange(len(leads) - 1, -1, -1)
            labels[generator is None] |= set((ends[..., None] + leads)[made.weight[:, 0] > 0].tolist())
            return made

        monkeypatch.setattr(Sampler, "examples", watched)
        fit(validation=validation)
        assert labels[True] == set(range(210, 240))
        assert max(labels[False]) == 209

    def test_a_date_is_the_same_for_series_that_end_apart(self):
        table = stores(A=wave(100), B=wave(150))
        by_date = forecaster(TINY, id="store", training={"validation": "2024-04-20"})
        changed = table.assign(y=table.y.mask(table.date >= "2024-04-20", 99))
        assert by_date.fit(table).history.loss.equals(by_date.fit(changed).history.loss)

    @pytest.mark.parametrize(
        ("validation", "message"),
        [
            (240, "nothing to train on"),
            ("2030-01-01", "after the last target"),
            ("soon", "not a date"),
            (235, "at least 243"),
        ],
    )
    def test_impossible_splits(self, validation, message):
        with pytest.raises(lc.LongcastError, match=message):
            fit(validation=validation)

    def test_without_validation_the_last_weights_are_kept(self):
        fitted = fit(steps=100, validation=0)
        assert fitted.history.validation_loss.isna().all()
        assert predicted(fitted).forecast.to_numpy() == pytest.approx(wave(247, noise=0)[240:], abs=0.25)


class TestStopping:
    def test_early_stopping_ends_sooner_and_stated_steps_all_run(self):
        assert len(fit(NOISE, steps=None, patience=2).history) < len(fit(NOISE, steps=None, patience=99).history)
        assert len(fit(NOISE, steps=150).history) == 150

    def test_the_best_weights_are_kept(self, monkeypatch):
        trainers, run = [], loop.Trainer.run
        monkeypatch.setattr(loop.Trainer, "run", lambda self, *rest: (trainers.append(self), run(self, *rest))[1])
        checks = fit(NOISE, steps=200, learning_rate=0.02).history.validation_loss.dropna()
        assert checks.min() < 0.98 * checks.iloc[-1]
        assert trainers[0].stepper._validator.score(trainers[0].state.network)[0] == pytest.approx(checks.min())

    def test_the_time_limit_ends_the_fit_after_a_whole_schedule(self, monkeypatch):
        ticks = itertools.count(step=0.01)
        monkeypatch.setattr("time.perf_counter", lambda: next(ticks))
        history = fit(steps=10**6, time_limit=1, learning_rate=0.01).history
        assert 0.8 < history.seconds.iloc[-1] <= 1
        assert history.learning_rate.max() > 0.009
        assert history.learning_rate.iloc[-1] < 0.001
        assert history.validation_loss.count() > 5


class TestCheckpoints:
    def test_an_interrupted_fit_resumes_to_the_same_weights(self, tmp_path, monkeypatch):
        path, save = tmp_path / "fit.checkpoint", Checkpoint.save

        def interrupted(checkpoint, state):
            save(checkpoint, state)
            if len(state.history) == 20:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Checkpoint, "save", interrupted)
            fit(checkpoint=path)
        steps, take = [], window_step.WindowStepper.take
        monkeypatch.setattr(window_step.WindowStepper, "take", lambda *given: (steps.append(1), take(*given))[1])
        resumed = fit(checkpoint=path)
        assert len(steps) == 20
        assert_frame_equal(predicted(resumed), predicted(straight := fit()), check_exact=True)
        assert resumed.history.loss.equals(straight.history.loss)

    @pytest.mark.parametrize(
        "change", [{"values": NOISE}, {"seed": 1}, {"validation": 50}, {"model": TINY.replace(layers=2)}]
    )
    def test_another_fit_s_checkpoint_is_refused_and_kept(self, tmp_path, change):
        fit(steps=2, checkpoint=(path := tmp_path / "fit.checkpoint"))
        before = path.read_bytes()
        with pytest.raises(lc.LongcastError, match="other data or settings"):
            fit(steps=2, checkpoint=path, **change)
        assert path.read_bytes() == before


class TestDiagnosis:
    def kinds(self, fitted):
        return [finding.kind for finding in fitted.findings]

    def test_a_healthy_fit_has_no_findings(self):
        assert fit(steps=100).findings == []

    def test_a_loss_that_is_not_finite_is_an_error(self):
        with pytest.raises(lc.LongcastError, match=r"diverged.*Lower learning_rate"):
            fit(learning_rate=1e20)

    def test_a_loss_that_climbs(self):
        with pytest.warns(lc.LongcastWarning, match=r"diverged.*Lower learning_rate"):
            assert self.kinds(fit(learning_rate=5.0)) == ["divergence"]

    def test_a_rate_too_small_gives_a_plateau_and_a_constant_forecast(self):
        with pytest.warns(lc.LongcastWarning) as caught:
            assert self.kinds(fit(learning_rate=1e-9)) == ["plateau", "constant forecast"]
        assert "Raise learning_rate" in str(caught[0].message)

    def test_overfitting(self):
        steps = np.arange(100)
        history = pd.DataFrame({"loss": 1 - steps / 200, "validation_loss": 1 + np.abs(steps - 30) / 100})
        (finding,) = diagnose(history, movement=1)
        assert "overfitting: after step 31" in finding.message
        assert "rose by 69%" in finding.message


def test_the_progress_bar_shows_the_loss_on_standard_error(capsys):
    loss = fit(steps=10, progress=True).history.validation_loss.iloc[-1]
    out, err = capsys.readouterr()
    assert out == ""
    assert f"validation {loss:.4f}" in err


def test_memory_is_flat_over_500_steps(monkeypatch):
    held, check = [], loop.Trainer._check

    def watched(trainer, pending):
        if len(trainer.state.history) in (25, 475):
            gc.collect()
            held.append(sum(item.nbytes for item in gc.get_objects() if type(item) is torch.Tensor))
        return check(trainer, pending)

    monkeypatch.setattr(loop.Trainer, "_check", watched)
    fit(steps=500, batch_size=2)
    assert held[1] == held[0]


@pytest.mark.parametrize("device", ["tpu", "cuda:99"])
def test_an_absent_device_is_named(device):
    with pytest.raises(lc.LongcastError, match=f"device='{device}' is not available"):
        fit(device=device)


def test_the_allocator_is_tuned_only_on_request(monkeypatch):
    calls = []
    monkeypatch.setattr("longcast.training.step.reusing_memory", lambda: calls.append(1) or nullcontext())
    forecaster(steps=1).fit(daily(wave()))
    assert calls == []
    forecaster(steps=1, training={"reuse_memory": True}).fit(daily(wave()))
    assert calls == [1]
