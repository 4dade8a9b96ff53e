"""Timer-XL beside neuralforecast's PatchTST on ETTh1 at horizon 96: the time to reach its error.

PatchTST has lookback 512, 128 windows a step and its defaults otherwise. It is scored with its last weights and with
those of its best validation loss, and the better of the two is the bar.
Both sides are scored on every seventh test window.
"""

import copy
import time

from common import LongHorizon, arguments, show, timed
from neuralforecast import NeuralForecast
from neuralforecast.models import PatchTST
from peers import QUIET, Watch

given = arguments(__doc__, seconds=600.0, limits=[1.5, 3.0, 6.0])
HORIZON, STRIDE = 96, 7
data = LongHorizon.load(given.data, "ETTh1")
WINDOWS = (len(data.table) - data.test - HORIZON) // STRIDE + 1
long = data.table.melt("date", var_name="unique_id", value_name="y").rename(columns={"date": "ds"})
history = long[long.ds < data.table.date[data.test]]


class KeepBoth(Watch):
    """Validation is not counted against its time."""

    def on_validation_start(self, *_):
        self.before = time.perf_counter()

    def on_validation_end(self, trainer, module):
        super().on_validation_end(trainer, module)
        self.seconds += time.perf_counter() - self.before

    def on_train_end(self, trainer, module):
        self.last = copy.deepcopy(module.state_dict())


watch = KeepBoth(given.seconds, "ptl/val_loss")
model = PatchTST(HORIZON, 512, windows_batch_size=128, max_steps=10**6, val_check_steps=100, callbacks=[watch], **QUIET)
peer = NeuralForecast([model], freq="h")
peer.fit(history, val_size=data.test - data.train)

rows = []
for name, weights in {"last": watch.last, "best": watch.weights or watch.last}.items():
    peer.models[0].load_state_dict(weights)
    tested = peer.cross_validation(long, n_windows=WINDOWS, step_size=STRIDE, use_fitted=True)
    rows.append(
        {
            "model": f"PatchTST, {name} weights",
            "seconds": given.seconds,
            "mse": ((tested.y - tested.PatchTST) ** 2).mean(),
        }
    )
for limit in given.limits:
    ours, seconds = timed(lambda: data.fit(HORIZON, time_limit=limit))
    rows.append(
        {"model": f"Timer-XL, time_limit={limit:g}", "seconds": seconds, "mse": data.score(ours, STRIDE)["mse"]}
    )
show(rows)
