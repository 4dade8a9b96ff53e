"""Each switch, aid and lookback of Timer-XL against the default: MAE at horizon 96 over the default's mean.

The defaults were chosen by this table, so it is scored on the validation rows and never reads the test rows.
"""

from itertools import product

import pandas as pd
from common import LongHorizon, arguments, on_each_core

import longcast as lc

given = arguments(__doc__, sets=["elia_load_15min", "ETTh1", "exchange_rate"], seeds=3, steps=400)
ALL = {"decay": True, "relative_bias": True, "gate": True}
VARIANTS = {  # the model's settings, and the fit's
    "default": ({}, {}),
    **{switch: ({switch: True}, {}) for switch in (*ALL, "layer_scale", "spectral_filter")},
    "all three switches": (ALL, {}),
    "cutout=100": ({}, {"cutout": 100}),
    "random_lookback": ({}, {"random_lookback": True}),
    "growing_lookback": ({}, {"growing_lookback": True}),
    "output=24": ({"output": 24}, {}),
    "output=24, scheduled_sampling=0.5": ({"output": 24}, {"scheduled_sampling": 0.5}),
    **{f"lookback={steps}": ({}, {"lookback": steps}) for steps in (96, 672, 2688, 8760, 35_040)},
}
DATA = {name: LongHorizon.load(given.data, name).before_test() for name in given.sets}


def run(job):
    variant, name, seed = job
    (model, fit), data = VARIANTS[variant], DATA[name]
    if fit.get("lookback", 0) > data.train:
        return {"variant": variant, "data": name}
    forecaster = data.fit(96, lc.TimerXL(**model), seed=seed, steps=given.steps, calibrate=False, **fit)
    stride = (len(data.table) - data.test) // 2000 * 6 + 5  # a few hundred windows, at every time of day
    return {"variant": variant, "data": name, "mae": data.score(forecaster, stride)["mae"]}


scores = pd.DataFrame(on_each_core(run, product(VARIANTS, given.sets, range(given.seeds))))
default = scores[scores.variant == "default"].groupby("data").mae.mean()
ratios = (scores.mae / scores.data.map(default)).groupby([scores.variant, scores.data], sort=False)
print(default, ratios.apply(lambda r: f"{r.mean():.3f} ± {r.std():.3f}").unstack(sort=False).to_string(), sep="\n")
