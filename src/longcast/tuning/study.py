"""A search through a space with optuna: each trial is scored fold by fold, and dropped once it falls behind."""

import logging
import math
import sqlite3
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.trial import TrialState

from longcast.errors import LongcastError
from longcast.tuning.spaces import Space
from longcast.tuning.verdict import Verdict, rematches

log = logging.getLogger("longcast")
FREE_SETTINGS = 2
Changes = dict[str, Any]  # from the defaults
Score = Callable[[Changes, int], float]  # the loss on one fold, over that of the defaults
Rescore = Callable[[Changes, int, int], float]  # the same, with the seed of that repeat


class Study:
    def __init__(self, study: optuna.Study, seed: int) -> None:
        self.study = study
        seed = (seed + len(study.trials)) % 2**32
        self.random = np.random.default_rng(seed)
        # Few candidates keep it trying new rungs; with many it would propose the best trial again and again.
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=4, n_ei_candidates=2, multivariate=False, seed=seed)
        study.pruner = optuna.pruners.MedianPruner(n_startup_trials=1)

    @classmethod
    @contextmanager
    def opened(cls, path: Path | None, subjects: list[str], seed: int) -> Iterator["Study"]:
        """Each of `subjects` stands for the data and the settings. A file resumes only the search that made it."""
        level = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            with warnings.catch_warnings(action="ignore"):
                storage = _storage(path) if path else None
                study = optuna.create_study(storage=storage, study_name="longcast", load_if_exists=True)
                if study.user_attrs.get("subject", subjects[0]) not in subjects:
                    raise LongcastError(
                        f"The study {path} belongs to a search with other data or settings. "
                        "Delete it to start afresh, or name another file."
                    )
                study.set_user_attr("subject", subjects[0])
                yield cls(study, seed)
        except optuna.exceptions.StorageInternalError as error:
            raise LongcastError(f"Cannot write the study {path}. Check that its disk has room.") from error
        finally:
            optuna.logging.set_verbosity(level)

    def remembered(self, name: str, make: Callable[[], Any]) -> Any:
        if name not in self.study.user_attrs:
            self.study.set_user_attr(name, make())
        return self.study.user_attrs[name]

    def run(self, space: Space, score: Score, folds: int, trials: int, deadline: float, seconds: float) -> None:
        """It leaves time to confirm its best trial, and for the last fit. One with the defaults takes `seconds`."""
        rungs = {name: optuna.distributions.IntDistribution(0, len(all_) - 1) for name, (_, all_) in space.items()}
        if not self.study.trials:
            start = {name: values.index(usual) for name, (usual, values) in space.items()}
            scores: dict[str, Any] = {"value": 1.0, "intermediate_values": dict.fromkeys(range(folds), 1.0)}
            self.study.add_trial(optuna.create_trial(params=start, distributions=dict(rungs), **scores))
        self.space, self.longest = space, seconds
        for _ in range(20 * trials):  # a small space runs out of new trials
            ended = self._ended()
            if len(ended) >= min(trials, math.prod(len(v) for _, v in space.values())) or self._late(deadline, folds):
                break
            # With every setting free at once, nearly every trial has one that spoils it.
            free = self.random.permutation(list(space))[:FREE_SETTINGS]
            self.study.enqueue_trial({name: rung for name, rung in self.study.best_params.items() if name not in free})
            trial = self.study.ask(dict(rungs))
            if any(trial.params == earlier.params for earlier in ended):
                self.study.tell(trial, state=TrialState.FAIL)
            else:
                self._try(trial, score, folds, deadline)

    def verdict(self, score: Rescore, folds: int, deadline: float) -> Verdict:
        """On the best trial, from as many new fits as there is time for. A study remembers them."""
        name = f"rematches of trial {self.study.best_trial.number}"
        ratios = self.study.user_attrs.get(name, [])
        for repeat, fold in rematches(folds)[len(ratios) :]:
            if self._late(deadline, repeat > 1):  # after the first repeat, the defaults are fitted again too
                break
            ratios = [*ratios, score(self.best[0], fold, repeat)]
            self.study.set_user_attr(name, ratios)
        return Verdict(ratios, folds, takes_log="log1p" in self.best[0])

    @property
    def best(self) -> tuple[Changes, float]:
        return self._changes(self.study.best_params), self.study.best_value

    def table(self) -> pd.DataFrame:
        rows = [
            {"trial": number, "state": trial.state.name.lower(), "loss": trial.value}
            | {name.rpartition(".")[2]: values[trial.params[name]] for name, (_, values) in self.space.items()}
            for number, trial in enumerate(self._ended())
        ]
        return pd.DataFrame(rows).sort_values(["state", "loss"], kind="stable", ignore_index=True)

    def _try(self, trial: optuna.Trial, score: Score, folds: int, deadline: float) -> None:
        changes, ratios, state = self._changes(trial.params), [], TrialState.COMPLETE
        for fold in range(folds):
            if self._late(deadline, folds):
                self.study.tell(trial, state=TrialState.FAIL)
                return
            started = time.perf_counter()
            ratios.append(score(changes, fold))
            self.longest = max(self.longest, time.perf_counter() - started)
            trial.report(mean := sum(ratios) / len(ratios), fold)
            if mean == math.inf or (fold < folds - 1 and trial.should_prune()):
                state = TrialState.PRUNED
                break
        self.study.tell(trial, mean if state == TrialState.COMPLETE else None, state)
        log.info("Trial %d, %s at %.3f: %s.", len(self._ended()) - 1, state.name.lower(), mean, described(changes))

    def _changes(self, rungs: dict[str, int]) -> Changes:
        return {
            name: values[rungs[name]] for name, (usual, values) in self.space.items() if values[rungs[name]] != usual
        }

    def _ended(self) -> list[optuna.trial.FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))

    def _late(self, deadline: float, others: int) -> bool:
        """Whether there is no time for one fit, so many others, and the last."""
        return time.perf_counter() + (2 + others) * self.longest > deadline


def described(changes: Changes) -> str:
    return ", ".join(f"{name.rpartition('.')[2]}={value}" for name, value in changes.items()) or "the defaults"


def _storage(path: Path) -> optuna.storages.RDBStorage:
    from sqlalchemy.exc import DatabaseError

    try:  # by a connection, since a path cannot be trusted inside a URL
        return optuna.storages.RDBStorage("sqlite://", {"creator": lambda: sqlite3.connect(path.expanduser())})
    except DatabaseError as error:
        raise LongcastError(f"Cannot open {path} as a study: {error.orig}. Name another file.") from None
