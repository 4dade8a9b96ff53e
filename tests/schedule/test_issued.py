"""Known inputs as they were issued."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import daily, forecaster
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.data.windows import WindowSpec
from longcast.engine import Engine
from longcast.training.sampling import Sampler

DAYS, DAY = 1200, pd.Timedelta(days=1)
SETTINGS = {"horizon": 3, "known": "heat", "issued": "issued"}


@pytest.fixture(scope="module")
def tables():
    """The load is 5 times the heat. An issue's error in the heat has a deviation of 0.1 for each day ahead."""
    random = np.random.default_rng(0)
    heat = random.normal(size=DAYS + 4)
    table = daily(100 + 5 * heat, heat=heat)
    issues = [
        table[["date"]].assign(issued=table.date - lead * DAY, heat=heat + random.normal(0, 0.1 * lead, len(heat)))
        for lead in range(5)
    ]
    return table[:DAYS], pd.concat(issues, ignore_index=True)


@pytest.mark.parametrize(("model", "lookback"), [("linear", 14), ("timer-xl-zero", 128)])
def test_the_error_is_that_of_the_issue_then_available_and_the_intervals_hold(tables, model, lookback):
    table, weather = tables
    model = forecaster(model, lookback=lookback, training={"validation": 300}, **SETTINGS)
    backtest = model.backtest(table, 100, future=weather)
    expected = 5 * 0.1 * np.arange(1, 4) * np.sqrt(2 / np.pi)
    assert backtest.by_step().mae.to_numpy() == pytest.approx(expected, rel=0.25)
    assert 0.72 < backtest.metrics["coverage"] < 0.88
    assert backtest.by_step().coverage.between(0.68, 0.93).all()  # at each age of the issue, and not just on average


@pytest.mark.parametrize("model", ["linear", "timer-xl", "auto"])
@pytest.mark.parametrize("columns", [["date", "y", "heat"], ["date", "y"]], ids=["measured", "only issued"])
def test_later_rows_and_later_issues_change_no_forecast(tables, model, columns):
    table, weather = tables[0][columns][:150], tables[1]
    cutoff = table.date[140]
    poisoned = table.copy()
    poisoned.loc[table.date > cutoff, columns[1:]] = 1e9
    spoilt = weather.assign(heat=weather.heat.mask(weather.issued > cutoff, 1e9))
    model = forecaster(model, steps=3, **SETTINGS)
    with pytest.warns(lc.LongcastWarning, match="far outside"):
        rows = model.backtest(poisoned, future=spoilt, cutoffs=[cutoff]).to_pandas()
    expected = model.forecast(table[:141], weather[weather.issued <= cutoff]).to_pandas()
    assert_frame_equal(rows.drop(columns="actual"), expected, rtol=1e-5)


def test_a_training_example_reads_the_issue_of_its_own_origin(tables):
    table, weather = tables
    weather = weather.assign(heat=(weather.date - weather.issued) / DAY)  # each says how old it is
    fitted = forecaster("linear", **SETTINGS).fit(table, weather).fitted
    source = Engine(table, fitted.schema.layout, weather).source
    panel = fitted.schema.panel(source, np.array([0]), np.array([DAYS]))
    sampler = Sampler(panel, panel.ends - 9, fitted.problem, WindowSpec(3, block=7, patch=7), torch.device("cpu"))
    picks, leads = sampler.draw(50, torch.Generator())
    ahead = sampler.examples(picks, leads, sampler.train_ends).batch.known[:, -3:, 0].numpy()
    assert len(leads) == 1
    encoder = fitted.schema.known[0]
    assert ahead * encoder.deviation + encoder.mean == pytest.approx(np.tile([1, 2, 3], (50, 1)), abs=1e-4)


class TestFitted:
    @pytest.fixture(scope="class")
    @classmethod
    def fitted(cls, tables, tmp_path_factory):
        path = tmp_path_factory.mktemp("issued") / "model"
        forecaster("linear", lookback=14, **SETTINGS).fit(tables[0][:300], tables[1]).save(path)
        return lc.load(path)

    def test_a_time_within_a_step_reads_that_mornings_issue(self, fitted, tables):
        table, weather = tables
        morning = weather.assign(issued=weather.issued + pd.Timedelta(hours=6))
        noon = table.date[400] + pd.Timedelta(hours=12)
        expected = fitted.predict(table[:401], weather).to_pandas()
        assert_frame_equal(fitted.predict(table, morning, as_of=noon).to_pandas(), expected)
        rows = fitted.backtest(table, 2, future=morning, start=noon).to_pandas()
        assert rows.forecast[:3].tolist() == pytest.approx(expected.forecast.tolist())
        assert not fitted.predict(table[:401], morning).to_pandas().equals(expected)

    def test_a_step_with_no_issue_yet_is_named(self, fitted, tables):
        table, weather = tables
        message = "no issue for the series at 2025-02-09 that had come out by the cutoff, 2025-02-04"
        with pytest.raises(lc.LongcastError, match=message):
            fitted.predict(table[:401], weather, horizon=5)
        with pytest.raises(lc.LongcastError, match=message):
            fitted.backtest(table, future=weather, cutoffs=["2025-02-04"], horizon=5)

    def test_issues_that_nothing_tells_apart_ask_for_their_column(self, tables):
        with pytest.raises(lc.LongcastError, match=r"several rows for the series at 2024-01-01.*issued= \(--issued\)"):
            forecaster("linear", known="heat").fit(*tables)

    def test_an_issue_with_longer_steps_names_the_first_time_that_it_lacks(self, fitted, tables):
        table, weather = tables
        every_other = weather[:40:2].assign(date=lambda rows: rows.date + 401 * DAY, issued=table.date[400])
        with pytest.raises(lc.LongcastError, match="no issue for the series at 2025-02-06"):
            fitted.predict(table[:401], every_other)

    def test_it_explains_and_reports(self, fitted, tables, tmp_path):
        explanation = fitted.explain(tables[0][:401], tables[1])
        assert explanation.importance.variable[0] == "heat"
        assert len(explanation.effects) == 3
        fitted.backtest(tables[0][:401], 3, future=tables[1]).report(tmp_path / "page.html")
        assert "heat" in (tmp_path / "page.html").read_text()

    def test_it_needs_its_issues(self, fitted, tables):
        table = tables[0]
        for call in (fitted.predict, fitted.backtest, forecaster("linear", **SETTINGS).fit):
            with pytest.raises(lc.LongcastError, match="Pass that table as future="):
                call(table)
        assert len(fitted.predict(table, fitted.future(table).assign(heat=0)).to_pandas()) == 3
