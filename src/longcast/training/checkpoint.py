"""Saving a fit as it runs, and picking it up again."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Self

from longcast.data.config import ModelConfig
from longcast.disk.archive import digest, read_archive, write_archive
from longcast.disk.files import check_writable
from longcast.disk.fingerprints import fingerprint, json_in_version_1, repr_in_version_1
from longcast.errors import LongcastError
from longcast.training.sampling import Sampler
from longcast.training.settings import OF_THE_RUN, Training
from longcast.training.state import State

AFTER_SAVING: ContextVar[Callable[[Path], None] | None] = ContextVar("after saving", default=None)
OF_THE_PROBLEM = {"horizon", "lookback", "levels", "seasons", "centre"}  # the rest follows from the data


class Checkpoint:
    """A file that resumes only the same fit on the same data."""

    def __init__(self, path: Path, manifest: dict[str, str]) -> None:
        """`manifest` tells this fit from any other."""
        check_writable(path)
        self.path = path.expanduser()
        self.manifest = manifest

    @classmethod
    def of(cls, path: Path, model: ModelConfig, sampler: Sampler, training: Training) -> Self:
        """Of a fit on a panel."""
        panel, device = sampler.windows.panel, sampler.windows.device.type
        names = ("offsets", "targets", "known", "observed", "static", "weights")
        data = {name: getattr(panel, name) for name in names if getattr(panel, name) is not None}
        data["calendar"] = panel.by_row(panel.calendar)
        free = {*OF_THE_RUN, "time_limit", "calibrate", "memory"}
        if begun_in_version_1(path):
            text = repr_in_version_1(model) + repr_in_version_1(sampler.problem) + json_in_version_1(training, free)
            return cls(path, {"fit_in_version_1": digest(text + device, data)})
        problem = sampler.problem.model_dump_json(include=OF_THE_PROBLEM)
        text = model.name + fingerprint(model) + problem + fingerprint(training, free)
        return cls(path, {"fit": digest(text + device, data | {"train_ends": sampler.train_ends.cpu().numpy()})})

    def resume(self, state: State) -> None:
        if not self.path.exists():
            return
        manifest, arrays = read_archive(self.path, "checkpoint")
        if manifest != self.manifest:
            raise LongcastError(
                f"The checkpoint {self.path} belongs to a fit with other data or settings. "
                "Delete it to start afresh, or name another file."
            )
        state.load_state_dict(arrays)

    def save(self, state: State) -> None:
        write_archive(self.path, "checkpoint", self.manifest, state.state_dict())
        if after := AFTER_SAVING.get():
            after(self.path)


def begun_in_version_1(path: Path | None) -> bool:
    """Such a fit goes on as it began, since its weights have the shapes of that time."""
    if path is None or not path.expanduser().is_file():
        return False
    return "fit_in_version_1" in read_archive(path, "checkpoint")[0]
