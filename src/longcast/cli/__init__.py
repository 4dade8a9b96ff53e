"""The command line: a thin shell over the front door. Nothing heavy is imported until a command runs."""

import logging
import os
import sys
import warnings
from functools import partial

import longcast as lc
from longcast.cli.commands import app
from longcast.errors import LongcastError


def main() -> None:
    """Results go to standard output and all else to standard error. A user's mistake is one message and code 2."""
    log = logging.getLogger("longcast")
    log.addHandler(handler := logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
            if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun has started this command several times
                lc.on_workers(partial(app, prog_name="longcast"))
            else:
                app(prog_name="longcast")
    except LongcastError as error:
        log.error("error: %s", error)
        sys.exit(2)
    except MemoryError:
        log.error("error: out of memory. Use fewer series, or lower --lookback or --batch-size.")
        sys.exit(2)
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
