import numpy as np
import pandas as pd
import pytest
from helpers import daily, forecaster, stores, wave

import longcast as lc
from longcast.explain.internals import _forecasting

ROLES = {"id": "store", "known": ["promo", "noise"], "observed": "visits", "static": "size"}


def planted(seed=0, series=6, length=300):
    """A promotion adds 120 to a weekly cycle. The closing rows have one on their third day."""
    rng = np.random.default_rng(seed)
    table = stores(**{f"s{n:02}": 40 * wave(length, seed=seed + n, noise=0.25) for n in range(series)})
    ahead = table.groupby("store").cumcount(ascending=False)
    promo = np.where(ahead < 7, ahead == 4, rng.random(len(table)) < 0.2) * 1
    noise, visits = rng.normal(size=(2, len(table)))
    size = table.store.str[1:].astype(int) % 3
    return table.assign(y=(table.y + 120 * promo).mask(ahead < 7), promo=promo, noise=noise, visits=visits, size=size)


@pytest.fixture(scope="module", params=["tft", "timer-xl", "linear"])
def fitted(request):
    return forecaster(request.param, steps=200, lookback=56, **ROLES).fit(planted())


@pytest.fixture(scope="module")
def tft():
    return forecaster("tft", steps=200, **ROLES).fit(planted())


def test_a_planted_driver_outranks_noise(fitted):
    importance = fitted.explain(planted()).importance.set_index("variable")
    assert importance.role.to_dict() == {
        "promo": "known",
        "noise": "known",
        "visits": "observed",
        "size": "static",
        "y": "target",
    }
    assert importance.index[0] == "promo"
    assert importance.importance["promo"] > 1 > 10 * importance.importance[["noise", "visits", "size"]].abs().max()


def test_its_effect_is_recovered_in_the_target_s_units(fitted):
    effects = fitted.explain(planted()).effects
    assert list(effects) == ["store", "date", "target", "variable", "effect", "value", "reference"]
    by_day = effects.pivot_table("effect", "date", "variable")
    assert by_day.promo["2024-10-22"] == pytest.approx(120, rel=0.15)
    assert by_day.drop(pd.Timestamp("2024-10-22")).abs().max(axis=None) < 12


def test_an_effect_is_the_difference_of_two_forecasts(fitted):
    table = planted()
    without = table.assign(promo=table.promo.where(table.y.notna(), 0))
    moved = fitted.predict(table).to_pandas().forecast - fitted.predict(without).to_pandas().forecast
    assert fitted.explain(table).effects.query("variable == 'promo'").effect.to_numpy() == pytest.approx(
        moved, abs=1e-3
    )


def test_seventy_series_in_small_batches_give_seventy_results(fitted, monkeypatch):
    monkeypatch.setattr("longcast.data.windows.VALUES_AT_ONCE", 32 * 112)
    explanation = fitted.explain(planted(series=70, length=80))
    tables = ["effects", "attention", "regimes"] if explanation.has("attention") else ["effects"]
    assert {getattr(explanation, name).store.nunique() for name in tables} == {70}


@pytest.mark.parametrize("model", ["tft", "timer-xl", lc.TimerXL.published(width=16, heads=2, patch=7)], ids=str)
def test_attention_lies_on_real_times_and_padding_weighs_nothing(model):
    fitted = forecaster(model, id="store", lookback=56).fit(stores(A=wave()))
    explanation = fitted.explain(stores(long=wave(100), short=wave(9)))
    attention = explanation.attention
    assert attention.groupby(["store", "layer", "head"]).weight.sum().to_numpy() == pytest.approx(1, abs=1e-5)
    short = attention[attention.store == "short"]
    assert short.date.min() >= pd.Timestamp("2024-01-01")
    assert (short.date + pd.to_timedelta(short.lag, "D") == "2024-01-09").all()

    weights = explanation.attention_map("long", layer=0, head=1)
    assert (weights.to_numpy()[weights.index.to_numpy()[:, None] < weights.columns.to_numpy()] == 0).all()
    forecasting = weights.loc["2024-04-10":] if model == "tft" else weights.tail(1)
    expected = attention.query("store == 'long' and layer == 0 and head == 1").set_index("date").weight
    assert forecasting.mean().to_numpy() == pytest.approx(expected[weights.columns].to_numpy(), abs=1e-6)


def test_tft_s_selection_gates_and_attention_by_step(tft):
    explanation = tft.explain(planted())
    selection = explanation.selection
    assert selection.groupby("role")["mean"].sum().to_dict() == pytest.approx({"static": 1, "past": 1, "future": 1})
    assert (np.diff(selection[["p10", "p50", "p90"]]) >= 0).all()
    past, future = (selection[selection.role == role].set_index("variable")["mean"] for role in ("past", "future"))
    assert set(past.index) - set(future.index) == {"y", "visits"}
    assert {"time of week", "steps since promo began", "month end"} < set(future.index)
    assert future["promo"] > future["noise"]

    gates = explanation.gates.set_index("block")
    assert {"LSTM", "attention", "past selection"} < set(gates.index)
    assert gates["mean"].between(0.01, 0.99).all()
    by_step = explanation.attention_by_step
    assert (list(by_step.index), by_step.columns[0], by_step.columns[-1]) == ([1, 2, 3, 4, 5, 6, 7], 27, -7)
    assert by_step.sum(axis=1).to_numpy() == pytest.approx(1)


def test_regimes_use_the_paper_s_distance_and_flag_a_change(tft, monkeypatch):
    def two_habits(internals):
        weights = np.zeros_like(_forecasting(internals))
        weights[:-1, ..., 0] = weights[-1, ..., 1] = 1
        return weights

    explanation = tft.explain(planted(series=1))
    monkeypatch.setattr("longcast.explain.internals._forecasting", two_habits)
    regimes = explanation.regimes
    rare = 1 / len(regimes)
    assert regimes.distance.to_numpy()[[0, -1]] == pytest.approx(np.sqrt(1 - np.sqrt([1 - rare, rare])), abs=1e-5)
    assert list(regimes[regimes.unusual].date) == [pd.Timestamp("2024-10-19")]
    assert set(regimes.date.dt.day_name()) == {"Saturday"}


def test_near_duplicates_are_pointed_out():
    table = planted().assign(cents=lambda t: 100 * t.noise + t.visits)
    fitted = forecaster("linear", id="store", known=["promo", "noise"], observed=["cents", "visits"]).fit(table)
    alike = fitted.explain(table).importance.dropna().set_index("variable").similar_to
    assert alike.to_dict() == {"noise": "cents", "cents": "noise"}


def test_holidays_have_an_effect_on_their_day():
    days = pd.date_range("2019-01-01", "2024-12-21")
    table = daily(50 + wave(len(days)) - 20 * (days.strftime("%m-%d").isin(["01-01", "12-25", "12-26"])), "2019-01-01")
    explanation = forecaster("linear", country="DE").fit(table).explain(table)
    assert explanation.importance.variable.isin(["holidays (DE)"]).any()
    assert list(explanation.effects.nsmallest(2, "effect").date.dt.day.sort_values()) == [25, 26]


def test_a_model_with_no_inputs_and_a_history_too_short_to_score():
    fitted = forecaster("seasonal-naive").fit(daily(wave()))
    explanation = fitted.explain(daily(wave()))
    assert explanation.importance.importance[0] > 1
    assert explanation.effects.empty
    assert fitted.explain(daily([1.0])).importance.importance.isna().all()


@pytest.mark.parametrize(
    ("model", "ask", "message"),
    [
        ("linear", lambda e: e.attention, "no attention; 'timer-xl' and 'tft' have it.*importance and effects"),
        ("timer-xl", lambda e: e.selection, "no selection; 'tft' has it.*attention"),
        ("timer-xl", lambda e: e.attention_map(layer=5), "Choose from 0 to 1"),
        ("timer-xl", lambda e: e.attention_map("Z"), "no series 'Z'"),
    ],
)
def test_what_is_available_is_named(model, ask, message):
    table = stores(A=wave())
    with pytest.raises(lc.LongcastError, match=message):
        ask(forecaster(model, id="store").fit(table).explain(table))


def test_the_command(cli, tft):
    tft.save("m")
    planted().to_csv("t.csv", index=False)
    code, out, _ = cli("explain", "m", "t.csv", "--plot", "why.png")
    assert (code, out.splitlines()[1].split(",")[:2]) == (0, ["promo", "known"])
    cli("explain", "m", "t.csv", "--show", "selection", "--out", "selection.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("selection.parquet"), tft.explain("t.csv").selection)
    assert cli("explain", "m", "t.csv", "--show", "reasons")[0] == 2
