"""Saving a fit as it runs, and picking it up again."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from longcast.disk.archive import digest, read_archive, write_archive
from longcast.disk.files import check_writable
from longcast.errors import LongcastError
from longcast.training.sampling import Sampler
from longcast.training.settings import Training
from longcast.training.state import State

AFTER_SAVING: ContextVar[Callable[[Path], None] | None] = ContextVar("after saving", default=None)


class Checkpoint:
    def __init__(self, path: Path, model: str, sampler: Sampler, training: Training) -> None:
        """`model` describes the network. A checkpoint resumes only the same fit on the same data."""
        check_writable(path)
        self.path = path.expanduser()
        panel = sampler.windows.panel
        names = ("offsets", "targets", "known", "observed", "static", "weights")
        data = {name: getattr(panel, name) for name in names if getattr(panel, name) is not None}
        data["calendar"] = panel.by_row(panel.calendar)
        free = {"time_limit", "calibrate", "checkpoint", "progress", "device", "memory"}
        settings = training.model_dump_json(exclude=free)
        self.fit = digest(f"{model}{sampler.problem!r}{settings}{sampler.windows.device.type}", data)

    def resume(self, state: State) -> None:
        if not self.path.exists():
            return
        manifest, arrays = read_archive(self.path, "checkpoint")
        if manifest["fit"] != self.fit:
            raise LongcastError(
                f"The checkpoint {self.path} belongs to a fit with other data or settings. "
                "Delete it to start afresh, or name another file."
            )
        state.restore(arrays)

    def save(self, state: State) -> None:
        write_archive(self.path, "checkpoint", {"fit": self.fit}, state.arrays())
        if after := AFTER_SAVING.get():
            after(self.path)
