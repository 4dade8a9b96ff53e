"""The command line: a thin shell over the front door. Nothing heavy is imported until a command runs."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import longcast as lc
from longcast.cli.commands import app
from longcast.errors import LongcastError


def main() -> None:
    """Results go to standard output and all else to standard error. A user's mistake is one message and code 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows gives redirected output a code page that lacks most letters
        sys.stdout.reconfigure(encoding="utf-8")
    atexit.register(gc.freeze)  # or Python spends half a second at exit on searching torch's objects for garbage
    log = logging.getLogger("longcast")
    log.addHandler(handler := logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(), _flushing():
            warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
            if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun has started this command several times
                lc.on_workers(partial(app, prog_name="longcast"))
            else:
                with _stopping_cleanly():
                    app(prog_name="longcast")
    except LongcastError as error:
        log.error("error: %s", error)
        sys.exit(2)
    except OSError as error:
        log.error("error: %s. Check the disk, and where the output goes.", error)
        sys.exit(2)
    except MemoryError:
        log.error("error: out of memory. Use fewer series, or lower --lookback or --batch-size.")
        sys.exit(2)
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


@contextmanager
def _flushing() -> Iterator[None]:
    """A result that cannot be written is an error now, and not a traceback as Python exits."""
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # which takes what is still buffered
            if not isinstance(error, BrokenPipeError):  # a reader such as `head` has all that it wants
                raise LongcastError(f"Cannot write standard output: {error.strerror}. Send it elsewhere.") from None


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """A scheduler's SIGTERM unwinds as Ctrl-C does, so that no half-written file stays behind."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier or signal.SIG_DFL)
