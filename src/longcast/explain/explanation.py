"""What `Forecaster.explain` returns."""

from typing import TYPE_CHECKING

from longcast.disk.files import PathLike
from longcast.explain.tables import Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Explanation(Tables):
    """Tables that explain a forecast, and their picture and report. docs/explaining.md reads them."""

    def plot(self, path: PathLike | None = None, *, series: object = None) -> "Figure":
        """Importance, and for one series (the largest by default) the effects, the attention and the heads."""
        from longcast.report.pictures import explanation_figure

        origin, timeline = self.origin_of(series), self.forecast.panel.timeline
        attention = self.attention_map(series) if self.has("attention") else None
        title = timeline.title(int(origin.series[0]))
        parts = self.importance, self.effects_at(origin), attention, self.heads_at(origin)
        return explanation_figure(*parts, timeline.like.name, title).saved(path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        from longcast.explain.briefing import briefing
        from longcast.report.page import check_page, write_page

        check_page(path)
        write_page(briefing(self), path)
