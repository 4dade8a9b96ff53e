"""Each network beside the fastest peer that has it, at the same sizes, batch and precision, with three quantiles.

Training is timed by the step, without set-up, and prediction from the table in to the table out. `share` is the
arithmetic of our steps over what the device does in one large matrix product. Time is in plain steps, so neither side
has a calendar. The family reads ETTh1 at horizon 96; the peer's PatchTST has its residual scores off, as ours has,
which is quicker. TFT reads generated data: 168 steps in and 24 out, with 8 past, 4 future and 1 static input.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from common import LongHorizon, arguments, judged, median_seconds, show_table
from neuralforecast import NeuralForecast, models
from neuralforecast.losses.pytorch import MQLoss
from peers import QUIET, NeuralForecastTFT, PytorchForecastingTFT, Watch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import longcast as lc
from longcast.layers.linear import FastLinear

given = arguments(__doc__, steps=11, models=["all"], precision="fp32")
GPU, LEVELS = torch.cuda.is_available(), [0.1, 0.5, 0.9]
QUIET["precision"] = {"fp32": "32-true", "bf16": "bf16-mixed"}[given.precision]
SIZES = {"width": 128, "heads": 4, "layers": 2, "feedforward": 32, "dropout": 0.05, "label": 48}
PATCHED = lc.PatchTST(width=128, heads=16, layers=3, feedforward=256, patch=16, stride=8)
INVERTED = {"hidden_size": 256, "d_ff": 256, "n_heads": 8, "n_series": 7}
RECURRENT = lc.LSTM(width=128, layers=2, dropout=0)
FAMILY = {  # ours; the peer's class and each setting to try; the lookback and the batch
    "patchtst": (PATCHED, models.PatchTST, [{"res_attention": False}], 512, 128),
    "patchtst-4096": (PATCHED, models.PatchTST, [{"res_attention": False}], 4096, 8),
    "itransformer": (lc.ITransformer.published(), models.iTransformer, [INVERTED], 96, 32),
    "transformer": (lc.Transformer(**SIZES, patch=1), models.VanillaTransformer, [{}], 96, 32),
    "informer": (lc.Informer(**SIZES, patch=1), models.Informer, [{"factor": 5}], 96, 32),
    "autoformer": (lc.Autoformer(**SIZES), models.Autoformer, [{}], 96, 32),
    "fedformer": (lc.FEDformer(**SIZES | {"heads": 8}), models.FEDformer, [{}], 96, 32),
    "lstm": (RECURRENT, models.LSTM, [{"recurrent": True}, {}], 96, 32),
    "lstm-unpatched": (RECURRENT.replace(patch=1), models.LSTM, [{"recurrent": True}, {}], 96, 32),
}


def product_rate():
    """Operations a second, by the quicker of torch's own route and ours."""
    size, dtype = 8192 if GPU else 2048, {"fp32": torch.float32, "bf16": torch.bfloat16}[given.precision]
    x = torch.randn(size, size, device="cuda" if GPU else "cpu").to(dtype)
    with torch.no_grad():
        routes = [x.matmul, FastLinear(size, size, device=x.device, dtype=dtype)]
        return max(2 * size**3 / median_seconds(lambda: route(x)[0, 0].item(), 5) for route in routes)


def operations(fit):
    """Of one window's step. The fused kernels are off, since they would hide theirs from the counter."""
    counts = []
    for batch in (1, 2):
        plain = torch.backends.mkldnn.flags(enabled=False), sdpa_kernel(SDPBackend.MATH)
        with plain[0], plain[1], FlopCounterMode(display=False) as counter:
            fit(steps=1, batch_size=batch, device="cpu", precision="fp32")
        counts.append(counter.get_total_flops())
    return counts[1] - counts[0]


def fitted(config, table, settings, **training):
    training = {"validation": 0, "precision": given.precision, "calibrate": False} | training
    return lc.Forecaster(config, **settings, training=lc.Training(**training)).fit(table)


def measured(name, fit, batch, tables, peers):
    """`tables` are ours for a few series and for many; a peer has its steps' ends, and a prediction for each."""
    ours = fit(steps=given.steps, batch_size=batch)
    pace, *paces = (np.median(np.diff(ends[4:])) for ends in (ours.history.seconds, *(peer[0] for peer in peers)))
    row = {"Model": f"`{name}`", "Lookback, batch": f"{ours.lookback:,}, {batch}", "Windows a second": batch / pace}
    row["Training ratio"] = judged(min(paces) / pace, 5 if GPU else 3 if name == "tft" else 2)
    row["Share"] = f"{operations(fit) * batch / pace / RATE:.0%}"
    for index, (size, table) in enumerate(zip(("Few", "Many"), tables, strict=False)):
        sides = [lambda: ours.predict(*table).to_pandas(), *(peer[1][index] for peer in peers)]
        rounds, repeats = (2, 1) if index or ours.lookback > 512 else (3, 7)
        seconds, *theirs = np.min([[median_seconds(side, repeats) for side in sides] for _ in range(rounds)], axis=0)
        target = (3 if name == "tft" else 2) if index else 5
        row |= {f"{size}, ms": 1000 * seconds, f"{size}, ratio": judged(min(theirs) / seconds, target)}
    return row


def long(table):
    return table.melt("date", var_name="unique_id", value_name="y").rename(columns={"date": "ds"})


def family(name, config, peer, choices, lookback, batch):
    """7 series, and 224."""
    data = LongHorizon.load(given.data, "ETTh1")
    wide = data.table[: data.train].assign(date=range(data.train))
    roles, shaped = ({"target": data.targets}, pd.DataFrame) if config.joint else ({"id": "unique_id"}, long)
    few = long(wide[-lookback:])
    many = [pd.concat([few.assign(unique_id=few.unique_id + str(copy)) for copy in range(32)], ignore_index=True)]
    many = [] if config.joint or lookback > 512 else many
    peers = []
    for choice in choices:
        watch, loss = Watch(), MQLoss(quantiles=LEVELS)
        batches = {"windows_batch_size": batch, "inference_windows_batch_size": 256 if GPU else 32}
        batches["valid_batch_size"] = 7 if config.joint else batches["inference_windows_batch_size"]
        model = peer(96, lookback, loss=loss, max_steps=given.steps, callbacks=[watch], **batches, **choice, **QUIET)
        (theirs := NeuralForecast([model], freq=1)).fit(long(wide))
        peers.append((watch.times, [partial(theirs.predict, table) for table in (few, *many)]))
    fit = partial(fitted, config, shaped(wide), {"horizon": 96, "lookback": lookback, **roles})
    return measured(name, fit, batch, [[table] for table in (shaped(wide[-lookback:]), *many)], peers)


def tft(lookback=168, horizon=24, width=64, batch=64, length=800, count=512):
    """8 series, and 512."""
    random = np.random.default_rng(0)
    roles = {"known": ["k0", "k1", "k2", "k3"], "observed": ["o0", "o1", "o2"], "static": ["size"]}
    table = pd.DataFrame(
        {name: random.normal(size=count * length) for name in ("y", *roles["known"], *roles["observed"])}
    )
    table["id"] = np.repeat([f"s{number:04}" for number in range(count)], length)
    table["time"], table["size"] = np.tile(np.arange(length), count), random.normal(size=count).repeat(length)
    task = SimpleNamespace(table=table, horizon=horizon, freq=1, grid=pd.RangeIndex(length), calendar=(), **roles)
    history, future = table[table.time < length - horizon], table[table.time >= length - horizon]
    parts = history[history.time >= length - horizon - lookback], future[["id", "time", *roles["known"]]]
    tables = [[part[part.id < f"s{series:04}"] for part in parts] for series in (8, count)]
    sizes = {"levels": LEVELS, "lookback": lookback, "width": width, "batch": batch, "rate": 1e-3, "steps": given.steps}
    peers = [peer(task, **sizes).fit(history) for peer in (NeuralForecastTFT, PytorchForecastingTFT)]
    peers = [(peer.watch.times, [partial(peer.predict, *pair) for pair in tables]) for peer in peers]
    settings = {"horizon": horizon, "lookback": lookback, "id": "id", "target": "y", **roles}
    return measured("tft", partial(fitted, lc.TFT(width=width), history, settings), batch, tables, peers)


RATE = product_rate()
print(f"A matrix product on {torch.cuda.get_device_name() if GPU else 'the processor'}: {RATE / 1e9:,.0f} GFLOP/s\n")
CASES = {"tft": tft} | {name: partial(family, name, *case) for name, case in FAMILY.items()}
show_table(
    "networks on a GPU" if GPU else "networks",
    (case() for name, case in CASES.items() if {"all", name} & set(given.models)),
)
