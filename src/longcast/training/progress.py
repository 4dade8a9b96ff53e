"""The progress bar. It goes to standard error, and by default only when a person is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[float, str | None], None]


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Show]:
    """Yield a function of the share done and, when they have changed, the losses to print beside it."""
    if not (wanted if wanted is not None else "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        yield lambda done, losses: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = ("Training", BarColumn(24), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, losses: bar.update(task, completed=done, description=losses)
