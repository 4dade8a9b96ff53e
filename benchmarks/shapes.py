"""Generated tables that no setting was chosen on, and the time and memory of a piece of work. Linux only."""

import ctypes
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from common import figure, timed

HORIZON = 12
SHAPES = {"150 steps": (1, 150, 1), "A million steps": (1, 10**6, 1), "10,000 series": (10**4, 250, 1)}
SHAPES["200 variables"] = (1, 3000, 200)


def generated(series, length, variables):
    """Readings every half hour, with a daily wave on a wandering level; and the columns' roles."""
    random, size = np.random.default_rng(7), (series, length, variables)
    wave = np.sin(2 * np.pi * (np.arange(length)[:, None] / 48 + random.random((series, 1, variables))))
    values = (100 + 5 * wave + 0.05 * random.normal(size=size).cumsum(1) + random.normal(size=size)).round(3)
    targets = [f"v{number}" for number in range(variables)] if variables > 1 else ["y"]
    table = pd.DataFrame(values.reshape(-1, variables), columns=targets)
    table.insert(0, "ds", np.tile(pd.date_range("1970-02", periods=length, freq="30min"), series))
    table.insert(0, "unique_id", pd.Index([f"s{number:05}" for number in range(series)]).repeat(length))
    return table, {"id": "unique_id", "time": "ds", "target": targets}


def megabytes(field, process="self"):
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def measured(work, process="self"):
    """Its seconds, at the best of three if it is quick; and the MB by which the process grew at its peak."""
    ctypes.CDLL(None).malloc_trim(0)
    Path(f"/proc/{process}/clear_refs").write_text("5")
    before, seconds = megabytes("VmRSS", process), timed(work)[1]
    grown = megabytes("VmHWM", process) - before
    return min([seconds, *(timed(work)[1] for _ in range(2 * (seconds < 0.4)))]), grown


def run(*command, folder=None):
    """The seconds of a fresh process, and its peak MB: resident, and private."""
    fields, peaks, started = ("VmHWM", "RssAnon"), [0, 0], time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
        while process.poll() is None:  # its own count of its peak would start from that of this process
            with suppress(IndexError):
                peaks = [max(peak, megabytes(field, process.pid)) for peak, field in zip(peaks, fields, strict=True)]
            time.sleep(0.005)
        log.seek(0)
        assert process.returncode == 0, log.read().decode()
    return time.perf_counter() - started, *peaks


def shown(seconds, grown, *_):
    return f"{figure(1000 * seconds)} ms, {grown:,.0f} MB" if seconds < 1 else f"{seconds:.1f} s, {grown:,.0f} MB"
