"""For whoever made the forecast: how the table was read, every metric, and the model's insides."""

import pandas as pd

from longcast.errors import listing
from longcast.explain.briefing.ledger import Ledger
from longcast.explain.tables import Tables
from longcast.report.contents import Insides

MOST_TARGETS, MOST_SELECTED = 3, 5


def facts(tables: Tables) -> dict[str, str]:
    fitted, source = tables.fitted, tables.source
    layout, problem = fitted.schema.layout, fitted.problem
    found = {"File": source.frame.attrs.get("longcast", ""), "Table": f"{len(source.frame):,} rows: {source.rows}"}
    for role, names in layout.roles:
        found[role.capitalize()] = listing([names] if isinstance(names, str) else names or (), 30)
    found["Combined"] = f"by {layout.aggregate} in each step" if layout.aggregate else ""
    found["Missing codes"] = listing(layout.reading.missing)
    found["Holidays"] = layout.country or ""
    found["Seasons"] = " and ".join(map(str, problem.seasons)) + " steps" if problem.seasons else "none found"
    settings = ", ".join(f"{name}={value}" for name, value in fitted.predictor.config.__repr_args__() if value)
    model = f"{fitted.model.name} ({settings})" if settings else fitted.model.name
    found["Model"] = f"{model}, reading {problem.lookback:,} steps of history"
    found["Choice"] = fitted.outcome.choice
    return {name: text for name, text in found.items() if text}


def metrics(ledger: Ledger) -> dict[str, pd.DataFrame]:
    """For the first few targets: a row for the model, and one for the baseline."""
    if ledger.test is None:
        return {}
    backtest = ledger.test.backtest
    own, baseline = backtest.by_target(), backtest.by_target(baseline=True)
    return {
        name: pd.DataFrame([own.loc[name], baseline.loc[name]], [backtest.model, "simple rule"])
        for name in ledger.targets[:MOST_TARGETS]
    }


def insides(tables: Tables) -> Insides:
    origin, timeline, selects = tables.origin_of(None), tables.forecast.panel.timeline, tables.has("selection")
    return Insides(
        example=timeline.title(origin.series[0]),
        time=timeline.like.name,
        attention=tables.attention_map() if tables.has("attention") else None,
        heads=tables.heads_at(origin),
        selection=tables.selection.groupby("role", sort=False).head(MOST_SELECTED) if selects else None,
        gates=tables.gates if selects else None,
        training=tables.fitted.outcome.by_step,
    )
