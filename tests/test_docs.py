"""Every Python block and every `longcast` command in the docs runs, page by page in an empty folder."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from helpers import BLOCK, BUILT_IN

from longcast.data.panel import INPUT_ROLES
from longcast.predictors import neural

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    complete = neural.complete
    monkeypatch.setattr(neural, "complete", lambda *given: complete(*given).replace(steps=12))
    monkeypatch.setattr("longcast.predictors.zero.finetuning.MOST_STEPS", 10)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, cli, monkeypatch):
    names = {}
    monkeypatch.syspath_prepend(Path.cwd())
    for language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).write_text(code)
        elif language == "python":
            exec(code, names)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else ():
            if line.startswith("longcast "):
                status, _, errors = cli(*shlex.split(line, comments=True)[1:])
                assert status == 0, errors


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_demo_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["demo.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "demo.py"))
    assert {path.name for path in tmp_path.iterdir()} == {"forecast.csv", "forecast.png"}
    assert "seasonal naive" in capsys.readouterr().out


def test_the_table_of_inputs_is_what_the_models_declare():
    rows = re.findall(
        r"^\| `(\S+)` \| `(\w+)` \| (\w+) \| (\w+) \| (\w+) \|$", (ROOT / "docs/models.md").read_text("utf-8"), re.M
    )
    assert set(rows) == {
        (name, config.__name__, *("yes" if role in config().roles else "no" for role in INPUT_ROLES))
        for name, config in BUILT_IN.items()
    }
