"""Chronos with tiny random weights, against its makers' own pipelines."""

import json
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BLOCK, LEVELS, daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal
from safetensors.torch import load_file, save_file
from tiny_chronos import SIZES, write_random, write_weights

import longcast as lc
from longcast.data.config import CONFIGS
from longcast.extend import check_model
from longcast.model import storage
from longcast.predictors.chronos import Chronos2, Chronos2Predictor, Chronos3

EXACT = {"precision": "fp32", "calibrate": False}
UNBOUNDED = {"lower_bound": None, "upper_bound": None, "training": EXACT}
FAMILIES = {2: Chronos2, 3: Chronos3}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {number: write_weights(tmp_path_factory.mktemp("weights"), number) for number in FAMILIES}


@pytest.fixture
def weights(folders, tmp_path):
    """A copy, which a test may change."""
    return str(shutil.copytree(folders[2], tmp_path / "weights"))


def shops(count=3, days=60, ahead=0):
    """With every kind of input. The category has 20 values, and each has an effect of its own."""
    random, tables = np.random.default_rng(0), []
    for number in range(count):
        length = days + ahead - 5 * (number % 3)
        event, (price, visits) = random.integers(20, size=length), random.normal(5, 2, (2, length))
        y = np.round(wave(length, number, 20 + number) + event + np.arange(length) * number)
        y[[7, *range(length - ahead, length)]] = np.nan
        inputs = {"event": [f"kind {code}" for code in event], "price": price, "visits": visits, "z": y / 3}
        start = pd.Timestamp("2024-01-01") + pd.Timedelta(days=5 * (number % 3))
        tables.append(daily(y, start, store=f"{number:02}", region="NS"[number % 2], **inputs))
    return pd.concat(tables, ignore_index=True)


def medians(fitted, table):
    return fitted.predict(table).median[..., 0]


@pytest.mark.parametrize("number", FAMILIES)
@pytest.mark.parametrize(
    ("count", "target", "known", "horizon", "cross_learning"),
    [
        (3, ["y"], ["event", "price"], 7, True),
        (3, ["y"], ["event", "price"], 7, False),
        (34, ["y", "z"], ["price"], 7, True),  # more than one group
        (2, ["y"], ["price"], 70, True),  # more than one pass
    ],
)
@pytest.mark.filterwarnings("ignore:We recommend keeping", "ignore:Values in")
def test_forecasts_are_the_pipeline_s(folders, number, count, target, known, horizon, cross_learning):
    import chronos

    table = shops(count, 200 if "event" in known else 40, horizon)[["store", "date", "visits", *target, *known]]
    ahead = table.date > table.dropna().date.max()
    history, future = table[~ahead], table.loc[ahead, ["store", "date", *known]]
    config = FAMILIES[number](weights=folders[number], cross_learning=cross_learning)
    model = forecaster(config, id="store", target=target, known=known, observed="visits", horizon=horizon, **UNBOUNDED)
    ours = model.forecast(history, future).to_pandas().sort_values(["store", "target", "date"])[LEVELS]

    options = {"cross_learning": cross_learning, "batch_size": config.group_size, "prediction_length": horizon}
    pipeline = getattr(chronos, f"Chronos{number}Pipeline").from_pretrained(folders[number])
    theirs = pipeline.predict_df(history, future, id_column="store", timestamp_column="date", target=target, **options)
    assert ours.to_numpy() == pytest.approx(np.sort(theirs.iloc[:, -9:])[:, [0, 4, 8]], rel=2e-3, abs=2e-3)


@pytest.mark.parametrize("number", FAMILIES)
def test_it_keeps_the_contract_and_leaves_the_user_s_generator_alone(folders, number):
    before = torch.get_rng_state()
    check_model(FAMILIES[number](weights=folders[number]))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("settings", "moved"),
    [({}, [1, 1, 1, 1]), ({"group_by_static": True}, [1, 0, 1, 0]), ({"cross_learning": False}, [1, 0, 0, 0])],
)
def test_a_series_moves_the_forecasts_of_its_group_alone(folders, settings, moved):
    table, config = shops(4), Chronos2(weights=folders[2], **settings)
    fitted = forecaster(config, id="store", static="region" if config.cross_learning else None, **UNBOUNDED).fit(table)
    changed = table.assign(y=table.y.where(table.store != "00", table.y**2))
    assert (np.abs(medians(fitted, changed) - medians(fitted, table)).max(1) > 1e-3).tolist() == moved
    assert np.array_equal(medians(fitted, table.sample(frac=1, random_state=0)), medians(fitted, table))


def test_a_fold_is_the_forecast_of_its_day_however_the_backtest_is_divided(folders, monkeypatch):
    table = shops(5)
    fitted = forecaster(Chronos2(weights=folders[2]), id="store", **UNBOUNDED).fit(table[table.date < "2024-02-05"])
    folds = fitted.backtest(table, windows=4, stride=3).to_pandas()
    for cutoff, fold in folds.groupby("cutoff"):
        then = fitted.predict(table[table.date <= cutoff]).to_pandas()
        assert fold[LEVELS].to_numpy() == pytest.approx(then[LEVELS].to_numpy(), rel=1e-5)


def test_a_series_that_runs_further_does_not_show_another_its_future(folders):
    early, late = wave(50), wave(60, seed=1)
    fitted = forecaster(Chronos2(weights=folders[2]), id="store", **UNBOUNDED).fit(stores(A=early, B=late))
    panel = fitted.predict(stores(A=early, B=late)).panel
    before = fitted.fitted.forecast(panel, panel.last_origins, 7).values
    panel.targets[panel.offsets[1] + 50 :] *= 100
    after = fitted.fitted.forecast(panel, panel.last_origins, 7).values
    assert after[0] == pytest.approx(before[0], rel=1e-5)
    assert after[1] != pytest.approx(before[1], rel=0.1)


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e30), (0, 1e-30)])
def test_any_level_or_unit_will_do_and_a_constant_stays(folders, shift, unit):
    table = stores(A=wave(50), B=np.full(50, 7.0))
    fitted = forecaster(Chronos2(weights=folders[2]), id="store", quantiles=[0.01, 0.2, 0.99], **UNBOUNDED).fit(table)
    usual, other = (fitted.predict(t).values for t in (table, table.assign(y=table.y * unit + shift)))
    assert (other - shift) / unit == pytest.approx(usual, abs=2e-3)
    assert (usual[1] == 7).all()


def test_a_saved_model_finds_its_folder_from_elsewhere_and_notices_any_change(weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted = forecaster(Chronos2(weights="weights")).fit(table := daily(wave()))
    fitted.save(path := tmp_path / "m")
    monkeypatch.chdir(weights)
    assert_frame_equal(lc.load(path).predict(table).to_pandas(), fitted.predict(table).to_pandas())

    (tmp_path / "moved").mkdir()
    moved = Path(shutil.move(weights, tmp_path / "moved"))
    with pytest.raises(lc.LongcastError, match=r"must hold config\.json"):
        lc.load(path)
    monkeypatch.chdir(tmp_path / "moved")
    assert lc.load(path).config.weights == str(moved)

    tensors = {name: tensor.clone() for name, tensor in load_file(moved / "model.safetensors").items()}
    tensors["encoder.final_layer_norm.weight"][0] += 1e-3
    save_file(tensors, moved / "new")
    (moved / "new").replace(moved / "model.safetensors")
    with pytest.raises(lc.LongcastError, match="other weights than at the fit"):
        lc.load(path)


@pytest.fixture
def hub(folders, tmp_path, monkeypatch):
    """A stand-in for the hub and its cache. It lists what was downloaded."""

    class Hub(list):
        main = "a" * 40

    def snapshot_download(name, *, revision, allow_patterns, local_files_only):
        folder = tmp_path / "cache" / (revision or state.main)
        if not folder.exists():
            if local_files_only or name != "acme/model":
                raise FileNotFoundError(name)
            state.append(folder.name)
            write_weights(folder, seed=ord(folder.name[0]))
        return str(folder)

    state = Hub()
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    return state


def test_only_a_fit_downloads_and_a_saved_model_keeps_its_revision(hub, tmp_path):
    forecaster("auto").fit(table := daily(wave(60)))
    with pytest.raises(lc.LongcastError, match="hf download acme/typo --local-dir"):
        forecaster(lc.Auto(pretrained="acme/typo")).fit(table)
    assert hub == []
    fitted = forecaster(Chronos2(weights="acme/model")).fit(table)
    fitted.save(tmp_path / "m")
    hub.main = "b" * 40
    assert np.array_equal(medians(lc.load(tmp_path / "m"), table), medians(fitted, table))
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(lc.LongcastError, match=f"hf download acme/model --revision {'a' * 40}"):
        lc.load(tmp_path / "m")
    assert hub == ["a" * 40]


def test_a_model_of_format_version_1_opens_and_still_forecasts_each_series_alone(weights):
    table = shops()
    fitted = forecaster(Chronos2(weights=weights, cross_learning=False), id="store", **UNBOUNDED).fit(table)
    manifest, arrays = storage.packed(fitted.fitted)
    manifest |= {"model": {"name": "chronos-2", "weights": weights}, "resolved": {"weights": weights}, "state": {}}
    bias = load_file(Path(weights) / "model.safetensors")["output_patch_embedding.output_layer.bias"].numpy()
    arrays |= {"weights/full_precision": np.array(True), "weights/fingerprint": bias}
    old, panel = storage.unpacked(manifest, arrays, "m", "cpu"), fitted.predict(table).panel
    again = storage.unpacked(*storage.packed(old), "m", "cpu")
    assert np.array_equal(again.forecast(panel, panel.last_origins, 7).values, fitted.predict(table).values)
    with pytest.raises(lc.LongcastError, match="other weights"):
        storage.unpacked(manifest, arrays | {"weights/fingerprint": bias + 1}, "m", "cpu")


def test_wrong_weights_are_named_before_any_training(folders, weights, tmp_path, monkeypatch):
    monkeypatch.setattr("longcast.selection.search.Search._among_own", None)

    def refused(model, message):
        with pytest.raises(lc.LongcastError, match=message):
            forecaster(lc.Auto(pretrained=model)).fit(daily(wave()))

    refused(str(tmp_path), r"must hold config\.json")
    refused(Chronos2(weights=folders[3]), "Use the model 'chronos-3'")
    config = json.loads((path := Path(weights) / "config.json").read_text())
    path.write_text(json.dumps(config | {"num_layers": 2}))
    refused(weights, "are damaged, or not a Chronos2Model's")
    (Path(weights) / "model.safetensors").write_bytes(b"cut short")
    refused(weights, "are damaged")
    monkeypatch.setitem(sys.modules, "chronos", None)
    refused(weights, r"pip install 'longcast\[pretrained\]'")
    with pytest.raises(lc.LongcastError, match="one of candidates="):
        lc.Auto(pretrained="tft")


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_finetune_keeps_a_winner_saves_it_and_leaves_the_shared_weights_alone(folders, tmp_path, precision):
    table, truth = daily(wave(400), kind=[*"ab"] * 200), wave(407, noise=0)[400:]
    training = {"learning_rate": 0.02, "precision": precision, "batch_size": 8}
    fitted, untouched = (
        forecaster(Chronos2(weights=folders[2]), observed="kind", lookback=32, training=training).fit(table)
        for _ in range(2)
    )
    before = medians(fitted, table)
    after = medians(fitted.finetune(table, steps=100), table)
    assert np.abs(after - truth).mean() < 0.5 * np.abs(before - truth).mean()
    assert np.array_equal(medians(untouched, table), before)
    fitted.save(tmp_path / "m")
    loaded = lc.load(tmp_path / "m")
    assert np.array_equal(medians(loaded, table), after)
    with pytest.warns(lc.LongcastWarning, match="changed nothing: its error on the held-out end"):
        loaded.finetune(table, steps=1)
    assert np.array_equal(medians(loaded, table), after)


def test_finetune_ends_at_its_time_limit_and_chronos_3_says_that_it_has_none(folders):
    table = daily(wave(200))
    fitted = forecaster(Chronos2(weights=folders[2]), training={"time_limit": 0.3, "learning_rate": 1e-9}).fit(table)
    with pytest.warns(lc.LongcastWarning, match="its error on the held-out end"):
        fitted.finetune(table, steps=10**9)
    with pytest.warns(lc.LongcastWarning, match="'chronos-3' has no weights to tune"):
        forecaster(Chronos3(weights=folders[3])).fit(table).finetune(table)


@pytest.fixture
def seasonal(monkeypatch):
    """Chronos-2 as a good forecaster of weekly seasons, which lists the windows that it is given."""
    seen = []

    def forecast(self, contexts, horizon, together):
        seen.extend(context.targets.tobytes() for context in contexts)
        weeks = np.stack([context.targets[:, -28:].reshape(-1, 4, 7).mean(1) for context in contexts])
        return weeks[..., np.arange(horizon) % 7].transpose(0, 2, 1)[..., None] + np.linspace(-0.7, 0.7, 9)

    monkeypatch.setattr(Chronos2Predictor, "forecast", forecast)
    return seen


def test_auto_blends_several_drops_the_useless_and_comes_back_whole(folders, seasonal, tmp_path):
    table = stores(A=wave(400, noise=0.5), B=wave(400, 1, noise=0.5))
    fitted = forecaster(lc.Auto(pretrained=[folders[2], folders[3]]), id="store").fit(table)
    chosen, errors = fitted.choice.split("held-out forecasts")[:2]
    assert ("% chronos-2" in chosen, "% chronos-3" in chosen, "% our own models" in chosen) == (True, False, True)
    assert "chronos-3" in errors
    fitted.save(tmp_path / "m")
    assert_frame_equal(lc.load(tmp_path / "m").predict(table).to_pandas(), fitted.predict(table).to_pandas())


def test_auto_keeps_to_its_budget_and_forecasts_no_window_twice(folders, seasonal):
    table = stores(A=wave(400), B=wave(400, 1))
    forecaster(lc.Auto(pretrained=folders[2], pretrained_budget=10), id="store").fit(table)
    assert len(seasonal) == len(set(seasonal)) == 20


def test_auto_stops_its_held_out_forecasts_when_their_time_is_up(folders, seasonal, monkeypatch):
    clock = time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + 100 * len(seasonal))  # so long takes each window
    fitted = forecaster(lc.Auto(pretrained=folders[2]), training={"time_limit": 1000}).fit(daily(wave(400)))
    assert len(seasonal) == 4
    assert "On 4 held-out forecasts" in fitted.choice


def test_with_no_evidence_the_pretrained_model_leads(folders, seasonal):
    fitted = forecaster(lc.Auto(pretrained=folders[2]), training={"validation": 0}).fit(daily(wave(60)))
    assert fitted.choice.startswith("Chose 60% chronos-2 + 40% our own models.")


def test_auto_tells_it_of_an_event_that_is_older_than_its_context(folders, seasonal, monkeypatch, tmp_path):
    monkeypatch.setattr(Chronos2, "context", 56)
    sale = np.isin(np.arange(407), [30, 75, 130, 180, 220, 270, 403])
    table = daily(np.where(np.arange(407) < 400, wave(407, noise=0.3) + 10 * sale, np.nan), sale=sale)
    fitted = forecaster(lc.Auto(pretrained=folders[2]), known="sale").fit(table)
    ensemble = fitted.fitted.predictor
    missed = ensemble.blend.shares[[member.config.name for member in ensemble.members].index("chronos-2")]
    assert missed > 0.2
    assert medians(fitted, table)[0, 3] - wave(407, noise=0)[403] > 10 * (1 - missed) + 1  # more than the others give
    fitted.save(tmp_path / "m")
    assert np.array_equal(medians(lc.load(tmp_path / "m"), table), medians(fitted, table))


def test_the_command_line_takes_a_folder(weights, cli):
    daily(wave(60)).to_csv("t.csv", index=False)
    code, _, err = cli("backtest", "t.csv", "--horizon=2", "--model=auto", "--model=chronos-2", "--weights", weights)
    assert code == 0
    assert "our own models" in err
    assert (
        "--pretrained is for --model auto" in cli("forecast", "t.csv", "--horizon=2", "--model=tft", "--pretrained")[2]
    )


def test_the_manual_s_third_family_keeps_the_contract_and_joins_auto(tmp_path, monkeypatch):
    from chronos.chronos_bolt import ChronosBoltModelForForecasting
    from transformers import T5Config

    page = (Path(__file__).parents[2] / "docs" / "adding-a-model.md").read_text("utf-8")
    (code,) = (code for _, title, code in BLOCK.findall(page) if title == "bolt.py")
    monkeypatch.setitem(CONFIGS, "chronos-bolt", None)  # so that it is forgotten afterwards
    del CONFIGS["chronos-bolt"]
    exec(code, names := {"__name__": "bolt"})

    settings = {"context_length": 2048, "prediction_length": 64, "input_patch_size": 16, "input_patch_stride": 16}
    settings |= {"quantiles": [0.1, 0.5, 0.9], "use_reg_token": True}
    config = T5Config(**SIZES, decoder_start_token_id=0, chronos_config=settings)
    folder = write_random(ChronosBoltModelForForecasting(config), tmp_path / "bolt")
    check_model(names["Bolt"](weights=folder))
    assert "chronos-bolt" in forecaster(lc.Auto(pretrained=folder)).fit(daily(wave())).choice
