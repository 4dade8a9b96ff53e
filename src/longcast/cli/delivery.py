"""Writing a result where the flags say, and ending with what was written and its headline numbers."""

import logging
from typing import TYPE_CHECKING, Any

import longcast as lc
from longcast.cli.options import Flags

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("longcast")
DESTINATIONS = {"out": "the table", "plot": "the picture", "report": "the report"}


def deliver(
    result: "lc.Forecast | lc.Explanation",
    table: "pd.DataFrame | None",
    forecaster: "lc.Forecaster",
    settings: Flags,
    **for_report: Any,
) -> None:
    """`table` is written in place of the result's own."""
    from longcast.report.wording import enumerated
    from longcast.tables import write

    if isinstance(result, lc.Forecast) and table is None:
        result.write(settings.get("out"), across=bool(settings.get("across")))
    else:
        write(table, settings.get("out"))
    if "plot" in settings:
        result.plot(settings["plot"])
    if "report" in settings:
        result.report(settings["report"], adds_up=settings.get("adds_up"), **for_report)
    if written := [f"{what} to {settings[flag]}" for flag, what in DESTINATIONS.items() if flag in settings]:
        log.info("Wrote %s.", enumerated(written))
    if log.isEnabledFor(logging.INFO):
        log.info("%s", "\n  ".join(_headline(result, forecaster, settings)))


def _headline(result: "lc.Forecast | lc.Explanation", forecaster: "lc.Forecaster", settings: Flags) -> list[str]:
    from longcast.model import headline
    from longcast.model.showing import heading

    if isinstance(result, lc.Explanation):
        return [heading(result.forecast, "Explanation"), *result.sentences()]
    if isinstance(result, lc.Backtest):
        return [
            heading(result, "Backtest"),
            *headline.errors(result.model, result.by_target(), result.by_target(baseline=True)),
        ]
    totals = headline.totals(result, forecaster.layout, settings.get("adds_up"), ranged="report" in settings)
    return [heading(result, "Forecast"), *totals]
