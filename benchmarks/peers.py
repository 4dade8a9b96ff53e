"""neuralforecast and pytorch-forecasting behind one small interface. They need the `bench` extra.

Both run without logger, progress bar or checkpoint files, and are given their best validation weights.
"""

import copy
import time

import lightning.pytorch
import numpy as np
import pandas as pd
import pytorch_lightning
import torch
from neuralforecast import NeuralForecast
from neuralforecast.losses.pytorch import MQLoss
from neuralforecast.models import TFT
from pytorch_forecasting import (
    GroupNormalizer,
    NaNLabelEncoder,
    QuantileLoss,
    TemporalFusionTransformer,
    TimeSeriesDataSet,
)

QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False, "enable_model_summary": False}


class Watch(lightning.pytorch.Callback, pytorch_lightning.Callback):
    """Times each step, stops after `seconds` of training, and restores the weights of the lowest `metric`."""

    def __init__(self, seconds=np.inf, metric=None):
        self.seconds, self.metric, self.times, self.best, self.weights = seconds, metric, [], np.inf, None

    def __deepcopy__(self, memo):
        return self  # neuralforecast copies its models, and this must be read afterwards

    def on_train_batch_end(self, trainer, *_):
        self.times.append(time.perf_counter())
        trainer.should_stop |= self.times[-1] - self.times[0] > self.seconds

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking and (loss := trainer.callback_metrics.get(self.metric, np.inf)) < self.best:
            self.best, self.weights = float(loss), copy.deepcopy(module.state_dict())

    def on_train_end(self, trainer, module):
        if self.weights:
            module.load_state_dict(self.weights)


def for_neuralforecast(table, inputs=()):
    """Missing targets are masked, in the way that it documents."""
    table = table.rename(columns={"id": "unique_id", "time": "ds"})
    if "y" in table:
        table = table.assign(available_mask=table.y.notna() * 1.0, y=table.y.groupby(table.unique_id).ffill())
    return table[[name for name in ("unique_id", "ds", "y", "available_mask", *inputs) if name in table]]


class NeuralForecastTFT:
    name = "neuralforecast"

    def __init__(self, task, *, levels, lookback, width, batch, rate, steps=10**6, seconds=np.inf, validation=0):
        self.task, self.levels, self.validation, self.watch = task, levels, validation, Watch(seconds, "ptl/val_loss")
        self.static = (
            pd.get_dummies(task.table.groupby("id")[task.static].first()).astype(float)
            if task.static
            else pd.DataFrame()
        )
        self.static = ((self.static - self.static.mean()) / self.static.std()).rename_axis("unique_id")
        model = TFT(
            h=task.horizon,
            input_size=lookback,
            hidden_size=width,
            n_head=4,
            dropout=0.1,
            futr_exog_list=task.known,
            hist_exog_list=task.observed,
            stat_exog_list=list(self.static),
            loss=MQLoss(quantiles=levels),
            learning_rate=rate,
            max_steps=steps,
            val_check_steps=100 if validation else steps,
            batch_size=min(batch, 32),
            valid_batch_size=1024,
            windows_batch_size=batch,
            start_padding_enabled=bool(
                task.table.groupby("id").size().min() < lookback + 2 * validation + task.horizon
            ),
            inference_windows_batch_size=256,
            callbacks=[self.watch],
            num_sanity_val_steps=0,
            **QUIET,
        )
        self.model = NeuralForecast([model], freq=task.freq)
        self.static = self.static.reset_index() if task.static else None

    def fit(self, history):
        table = for_neuralforecast(history, self.task.known + self.task.observed)
        long_enough = table.groupby("unique_id").y.transform("size") > self.validation + 1
        static = (
            self.static
            if self.static is None
            else self.static[self.static.unique_id.isin(table.unique_id[long_enough])]
        )
        self.model.fit(table[long_enough], static, val_size=self.validation)
        return self

    def predict(self, history, future):
        table = for_neuralforecast(history, self.task.known + self.task.observed)
        result = self.model.predict(table, self.static, for_neuralforecast(future, self.task.known))
        return result.set_axis(["id", "time", *(f"q{level}" for level in self.levels)], axis=1)


class PytorchForecastingTFT:
    name = "pytorch-forecasting"

    def __init__(
        self, task, *, levels, lookback, width, batch, rate, steps=-1, seconds=np.inf, validation=0, inner=None
    ):
        """`inner` is the width of each number's own GRN. The paper's is `width`; this library's default is 8."""
        self.task, self.levels, self.lookback, self.batch, self.steps = task, levels, lookback, batch, steps
        self.validation, self.watch = validation, Watch(seconds, "val_loss")
        self.sizes = {"hidden_size": width, "hidden_continuous_size": inner or width, "learning_rate": rate}

    def _table(self, table):
        table = table.sort_values(["id", "time"], ignore_index=True)
        table = table.assign(step=self.task.grid.get_indexer(table.time), weight=table.y.notna() * 1.0)
        calendar = {name: getattr(table.time.dt, name).astype(str) for name in self.task.calendar}
        return table.assign(**table.groupby("id")[["y", *self.task.observed, *self.task.static]].ffill(), **calendar)

    def fit(self, history):
        task, table = self.task, self._table(history)
        text = [name for name in task.static if table[name].dtype.kind == "O"]
        last, long = table.step.max() - self.validation, table.groupby("id").size().min() > 4 * self.lookback
        self.data = TimeSeriesDataSet(
            table[table.step <= last],
            time_idx="step",
            target="y",
            group_ids=["id"],
            weight="weight",
            max_encoder_length=self.lookback,
            min_encoder_length=self.lookback if long else self.lookback // 2,
            max_prediction_length=task.horizon,
            static_categoricals=text,
            static_reals=[name for name in task.static if name not in text],
            time_varying_known_categoricals=list(task.calendar),
            time_varying_known_reals=task.known,
            time_varying_unknown_reals=["y", *task.observed],
            target_normalizer="auto" if long else GroupNormalizer(groups=["id"]),
            categorical_encoders={
                "__group_id__id": NaNLabelEncoder().fit(table.id),
                "id": NaNLabelEncoder().fit(table.id),
            },
            add_relative_time_idx=bool(task.calendar),
            add_encoder_length=False,
        )
        self.model = TemporalFusionTransformer.from_dataset(
            self.data, attention_head_size=4, dropout=0.1, loss=QuantileLoss(self.levels), **self.sizes
        )
        loaders, checks = [self.data.to_dataloader(batch_size=self.batch)], {"limit_val_batches": 0}
        if self.validation:
            held = TimeSeriesDataSet.from_dataset(
                self.data, table, min_prediction_idx=last + 1, stop_randomization=True
            )
            some = torch.randperm(len(held), generator=torch.Generator().manual_seed(0))[:512].tolist()
            loaders.append(held.to_dataloader(train=False, batch_size=256, sampler=some))
            checks = {"val_check_interval": 100, "check_val_every_n_epoch": None, "num_sanity_val_steps": 0}
        trainer = lightning.pytorch.Trainer(
            max_steps=self.steps, max_epochs=-1, gradient_clip_val=0.1, callbacks=[self.watch], **checks, **QUIET
        )
        trainer.fit(self.model, *loaders)
        return self

    def predict(self, history, future):
        history = history.assign(y=history.groupby("id").y.ffill())
        table = self._table(pd.concat([history.groupby("id").tail(self.lookback), future]))
        shortest = int(table.groupby("id").size().min()) - self.task.horizon
        data = TimeSeriesDataSet.from_dataset(
            self.data, table, predict=True, stop_randomization=True, min_encoder_length=shortest
        )
        result = self.model.predict(
            data, mode="quantiles", return_index=True, batch_size=256, trainer_kwargs=dict(QUIET)
        )
        rows = result.index.loc[result.index.index.repeat(self.task.horizon)]
        steps = rows.step.to_numpy() + np.tile(np.arange(self.task.horizon), len(result.index))
        quantiles = {f"q{level}": result.output[..., i].flatten().numpy() for i, level in enumerate(self.levels)}
        return pd.DataFrame({"id": rows.id.to_numpy(), "time": self.task.grid[steps], **quantiles})
