"""The progress bar. It goes to standard error, and by default only when a person is watching."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("longcast")
Show = Callable[[float, str | None], None]


def _watched(wanted: bool | None) -> bool:
    return wanted if wanted is not None else "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def announce(text: str, wanted: bool | None) -> None:
    """Log it; and where the log is silent but the bar is not, print it."""
    if text and log.isEnabledFor(logging.INFO):
        log.info("%s", text)
    elif text and _watched(wanted):
        print(text, file=sys.stderr)


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Show]:
    """Yield a function of the share done and, when they have changed, the losses to print beside it."""
    if not _watched(wanted):
        yield lambda done, losses: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("Training", BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, losses: bar.update(task, completed=done, description=losses)
