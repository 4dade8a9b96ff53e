"""Models from outside longcast: the manual's two, in a package that pip installs, and a few that are wrong."""

import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import BLOCK, BUILT_IN, daily, forecaster, stores, wave
from pandas.testing import assert_frame_equal

import longcast as lc
from longcast.data.config import CONFIGS
from longcast.extend import FamilyConfig, FamilyNetwork, ModelConfig, Predictor, WindowedPredictor, check_model
from longcast.layers.linear import output_layer

PAGE = Path(__file__).parents[1] / "docs" / "adding-a-model.md"
FILES = {title: code for _, title, code in BLOCK.findall(PAGE.read_text("utf-8")) if title}
TABLE = stores(A=wave(), B=wave(seed=1, level=30))
MODELS = [{"name": "mlp", "width": 16}, {"name": "trees", "rounds": 15}]


@pytest.fixture(autouse=True)
def forget():
    """All that is not ours, before and after each test and whenever it asks."""

    def run():
        for name in set(CONFIGS) - set(BUILT_IN):
            del CONFIGS[name]
        for name in ("acme", "acme.mlp", "acme.trees", "mlp"):
            sys.modules.pop(name, None)

    run()
    yield run
    run()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, info = tmp_path_factory.mktemp("acme"), "acme_models-1.0.dist-info"
    files = {f"acme/{name}": code for name, code in FILES.items()} | {
        "acme/__init__.py": "",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: acme-models\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[longcast.models]\nmlp = acme.mlp:MLP\ntrees = acme.trees:Trees\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(wheel := folder / "acme_models-1.0-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--target", folder / "site", wheel], check=True)
    return folder / "site"


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model["name"])
def test_an_installed_model_has_every_verb(model, installed, forget, cli):
    check_model(model)
    fitted = forecaster(model, id="store", lookback=14, steps=100, training={"learning_rate": 0.01}).fit(TABLE[:-30])
    expected = fitted.predict(TABLE).to_pandas()
    backtest = fitted.backtest(TABLE, windows=3)
    assert backtest.metrics["mae"] < 0.3  # the last value errs by 0.8
    assert fitted.explain(TABLE).importance.importance[0] > 0
    backtest.report("report.html")
    assert_frame_equal(fitted.stream(TABLE, adapt=True).predict().to_pandas(), expected)

    fitted.save("m.longcast")
    TABLE.to_parquet("t.parquet")
    forget()
    assert cli("predict", "m.longcast", "t.parquet", "--out", "next.parquet")[0] == 0
    assert_frame_equal(pd.read_parquet("next.parquet"), expected)

    assert len(forecaster(model, id="store", lookback=14).tune(TABLE, trials=2, folds=1).trials) == 2


def test_an_installed_network_is_fine_tuned_and_exported(installed, tmp_path):
    fitted = forecaster("mlp", lookback=14, steps=1).fit(table := daily(wave(400)))
    before = fitted.predict(table).median
    truth = wave(407, noise=0)[400:, None]
    assert abs(fitted.finetune(table).predict(table).median - truth).mean() < 0.85 * abs(before - truth).mean()
    fitted.export(tmp_path / "m.onnx")
    (quantiles,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, fitted.onnx_inputs(table))
    assert quantiles == pytest.approx(fitted.predict(table).values, rel=1e-5)


def test_it_joins_auto_and_a_missing_package_is_named(site, forget, cli, monkeypatch):
    price = np.random.default_rng(0).normal(size=407)
    daily(np.where(np.arange(407) < 400, 10 + 3 * np.cos(3 * price), np.nan), price=price).to_csv("t.csv", index=False)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        flags = "--horizon=7 --target=y --known=price --steps=5 --candidates=trees --candidates=mlp --out=m.longcast"
        assert cli("fit", "t.csv", *flags.split())[0] == 0
        forget()
        loaded = lc.load("m.longcast")
    assert "% trees" in loaded.choice
    errors = loaded.predict("t.csv").median.ravel() - (10 + 3 * np.cos(3 * price[400:]))
    assert np.abs(errors).mean() < 1  # a constant errs by 1.9
    forget()
    with pytest.raises(lc.LongcastError, match=r"'trees' is not part of longcast. Install the package 'acme-models'"):
        lc.load("m.longcast")


def test_loading_imports_nothing_that_the_file_names(forget, cli, monkeypatch):
    Path("mlp.py").write_text(FILES["mlp.py"])
    daily(wave()).to_csv("t.csv", index=False)
    assert cli("fit", "t.csv", "--plugin=mlp.py", "--model=mlp", "--horizon=2", "--steps=1", "--out=m")[0] == 0
    forget()
    monkeypatch.syspath_prepend(Path.cwd())
    code, _, error = cli("predict", "m", "t.csv")
    assert (code, "mlp" in sys.modules) == (2, False)
    assert "import 'mlp', or give its file with --plugin" in error
    assert cli("predict", "m", "t.csv", "--plugin=mlp.py")[0] == 0
    assert "is not a Python file" in cli("predict", "m", "t.csv", "--plugin=absent.py")[2]


def test_a_variant_of_one_of_ours_is_saved_as_itself(tmp_path):
    class Mine(lc.SeasonalNaive):
        note: str = "mine"

    forecaster(Mine()).fit(daily(wave())).save(tmp_path / "m")
    assert lc.load(tmp_path / "m").config == Mine(season=7)


def test_a_network_on_the_family_s_bases_keeps_the_contract():
    class Shallow(FamilyConfig):
        name = "shallow"

        def tokens(self, problem):
            return 1

        def build(self, problem):
            return Perceptron(self, problem)

    class Perceptron(FamilyNetwork):
        def __init__(self, config, problem):
            super().__init__(config, problem)
            self.embed = self.tokens(problem.lookback, size=problem.lookback, stride=problem.lookback)
            self.head = output_layer(config.width, problem.horizon * self.outputs)

        def forecast(self, steps, trace):
            x, _ = self.embed(steps)
            return self.head(torch.nn.functional.gelu(x[:, 0])).unflatten(1, (-1, self.outputs))

    check_model(Shallow())


def test_any_predictor_with_a_traceable_pass_exports(tmp_path):
    class Last(ModelConfig):
        name = "last"

    class LastPredictor(WindowedPredictor[Last]):
        def forecast(self, window, horizon):
            spread = torch.linspace(-1, 1, len(self.problem.levels))
            return (window.past[:, None, :, -1:] + spread).repeat(1, horizon, 1, 1)

        def traceable(self):
            return partial(self.forecast, horizon=self.problem.horizon)

    table = daily(wave(level=1.5))
    fitted = forecaster(Last(), quantiles=np.arange(1, 40) / 40, lower_bound=0.7, log1p=True).fit(table)
    fitted.export(tmp_path / "m.onnx")
    (quantiles,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, fitted.onnx_inputs(table))
    assert quantiles.min() == 0.7
    assert quantiles == pytest.approx(fitted.predict(table).values)


def test_the_checks_name_what_a_wrong_model_breaks():
    class Cheat(ModelConfig):
        name = "cheat"

    class CheatPredictor(Predictor[Cheat]):
        bias = 0.0

        def fit(self, panel, train_ends, training):
            self.bias = 1.0  # and does not save it

        def predict(self, panel, origins, horizon):
            spread = np.arange(len(self.problem.levels))
            return np.nan_to_num(panel.after(origins, horizon))[..., None] + self.bias + spread

    with pytest.raises(AssertionError) as raised:
        check_model(Cheat())
    assert str(raised.value) == (
        "'cheat' breaks the contract. It is not true that a forecast reads nothing after its cutoff. "
        "It is not true that a saved model gives the same forecast."
    )


def test_a_taken_name_or_a_missing_part_is_refused():
    with pytest.raises(lc.LongcastError, match="'tft' belongs to"):

        class Rival(FamilyConfig):
            name = "tft"

    class Lonely(ModelConfig):
        name = "lonely"

    class Nameless(ModelConfig):
        pass

    for model, message in [(Lonely(), "has no predictor"), (Nameless(), "has no name")]:
        with pytest.raises(lc.LongcastError, match=message):
            forecaster(model)
    with pytest.raises(lc.LongcastError, match="cannot be its own candidate"):
        lc.Auto(candidates=["auto"])


def test_trend_and_season_is_found_by_the_name_that_auto_prints():
    assert forecaster("trend and season").config == lc.TrendAndSeason()
