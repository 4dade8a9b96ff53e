"""What the accuracy benchmarks share: the model that their flags name, Chronos' own pipeline, and running the tasks."""

import json
import multiprocessing
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache, partial

import pandas as pd
import torch

import longcast as lc
from longcast.predictors.foundation import predictor

OPTIONS = {"model": "auto", "pretrained": 0, "weights": "", "device": "cpu", "own-device": "", "processes": 0}
HELP = """
--pretrained 1 adds Chronos-2 to `auto`. --weights names other weights, for that, for --model and for the pipeline.
--device is where all models run. --own-device puts all but Chronos somewhere else.
--processes tasks run at once, with one thread each. The default is one for each core.
"""
FULL_STRENGTH = {"cross_learning": True, "batch_size": 100}  # as Chronos-2's authors run it on fev-bench


def model_of(given):
    if given.pretrained:
        return lc.Auto(pretrained=given.weights or True)
    return {"name": given.model} | (
        {"weights": given.weights} if given.model.startswith("chronos") and given.weights else {}
    )


def device_of(given):
    """For `Training`."""
    if given.own_device:
        predictor.pick_device = lambda _: torch.device(given.device)
    return given.own_device or given.device


@cache
def pipeline(weights, device):
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained(weights or "amazon/chronos-2", device_map=device, dtype=torch.float32)


def rows_of(work, tasks, processes):
    """A row for each task that ends well. Each is printed as soon as it is made, and a failure stops no other task."""
    context, one_thread = multiprocessing.get_context("fork"), partial(torch.set_num_threads, 1)
    rows = {}
    with ProcessPoolExecutor(processes or None, context, initializer=one_thread) as pool:
        jobs = {pool.submit(work, task): task.name for task in tasks}
        for job in as_completed(jobs):
            if error := job.exception():
                print(f"{jobs[job]} FAILED:", *traceback.format_exception(error.__cause__ or error), flush=True)
                continue
            rows[jobs[job]] = row = {"task": jobs[job], **job.result()}
            print(json.dumps({k: round(x, 5) if isinstance(x, float) else x for k, x in row.items()}), flush=True)
    if failed := [task.name for task in tasks if task.name not in rows]:
        print(f"These tasks FAILED, and are in none of the figures below: {' '.join(failed)}")
    return pd.DataFrame(rows[name] for name in sorted(rows, key=str.lower)).drop(columns="choice", errors="ignore")
