"""What `Forecaster.explain` returns, and the report of any result."""

from typing import TYPE_CHECKING

from longcast.disk.files import PathLike
from longcast.errors import LongcastError
from longcast.evaluation.backtest import Backtest
from longcast.explain.briefing import briefing
from longcast.explain.briefing.scoring import Rivals
from longcast.explain.references import References
from longcast.explain.tables import Tables
from longcast.ingest.source import Source
from longcast.model.fitted import Fitted
from longcast.model.forecast import Forecast
from longcast.model.showing import heading
from longcast.report.contents import Kind

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SENTENCES, MOST_ROWS = 4, 12


class Explanation(Tables):
    """Tables that explain a forecast, and their picture and report. docs/explaining.md reads them."""

    def plot(self, path: PathLike | None = None, *, series: object = None, ax: "Axes | None" = None) -> "Figure":
        """Importance, and for one series (the largest by default) the effects, the attention and the heads.

        On `ax` it draws the effects alone, or the importance where there are no known inputs.
        """
        from longcast.report import charts, pictures

        origin, timeline = self.origin_of(series), self.forecast.panel.timeline
        own, title = self.effects_at(origin), timeline.title(int(origin.series[0]))
        against = {lever.name: lever.against(value[0]) for lever, value in zip(own.levers, own.references, strict=True)}
        effects = own.to_pandas().assign(against=lambda table: table["variable"].map(against))
        if ax is None:
            attention = self.attention_map(series) if self.has("attention") else None
            parts = self.importance, effects, attention, self.heads_at(origin)
            return pictures.explanation_figure(*parts, timeline.like.name, title).saved(path)
        if len(effects):
            pictures.draw_why(ax, effects, timeline.like.name, title)
        else:
            charts.draw_importance(ax, self.importance)
        return pictures.finished([ax], path)

    def report(self, path: PathLike, *, adds_up: bool | None = None) -> None:
        """Write one self-contained HTML page, which leads with what each known input adds."""
        _write("explanation", self, self.forecast, path, (), adds_up)

    def sentences(self) -> list[str]:
        """The largest effect of each of the strongest few inputs on the first target, in words."""
        effects = self.all_effects
        examples = [effects.example(0, lever) for lever in effects.strongest(0)[:MOST_SENTENCES]]
        return examples or ["No known input moves this forecast."]

    def _repr_html_(self) -> str:
        from longcast.report.notebook import card

        lines = self.sentences()
        lines.append("Importance is the share by which the error rises without an input.")
        return card(heading(self.forecast, "Explanation"), lines, [], self.importance.iloc[:MOST_ROWS, :3])


def write_report(
    fitted: Fitted,
    source: Source,
    result: Forecast,
    path: PathLike,
    *,
    shown: Forecast | None = None,
    reference: References | None = None,
    beside: Rivals = (),
    adds_up: bool | None = None,
) -> None:
    """The page of a forecast or backtest that the model made. `shown` is the same with any series added to it."""
    is_backtest = isinstance(result, Backtest)
    if reference if is_backtest else beside:
        raise LongcastError("reference= is for the report of a forecast, and beside= for that of a backtest.")
    tables = Tables(fitted, source, result, reference)
    _write("backtest" if is_backtest else "forecast", tables, shown or result, path, beside, adds_up)


def _write(kind: Kind, tables: Tables, result: Forecast, path: PathLike, rivals: Rivals, adds_up: bool | None) -> None:
    from longcast.report.page import check_page, write_page

    check_page(path)
    write_page(briefing(kind, tables, result, rivals, adds_up), path)
