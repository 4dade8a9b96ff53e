"""How `--help` is laid out: an example, the few flags that most people need, and then the rest by subject."""

from pathlib import Path
from typing import Any

EXAMPLES = {  # each fits on a line of 80
    "forecast": "sales.csv --horizon 12 --target units --report next.html",
    "fit": "sales.csv --horizon 12 --target units --out model.longcast",
    "predict": "model.longcast sales.csv --out next.xlsx --report next.html",
    "backtest": "sales.csv --horizon 12 --target units --report past.html",
    "explain": "model.longcast sales.csv --show effects --report why.html",
    "tune": "sales.csv --horizon 12 --target units --model tft -o best.toml",
    "finetune": "model.longcast sales.csv --out tuned.longcast",
    "pretrain": "--out weights.safetensors",
    "serve": "model.longcast --port 8000",
    "export": "model.longcast --out model.onnx",
    "inspect": "sales.csv",
    "example": "unemployment --out jobs.csv",
}
MOST_USED = ("horizon", "target", "id", "known", "future", "windows", "show", "port", "out", "report", "plot")
FIRST = "What most people need"
PANELS = {  # each has some groups of flags
    "The table": ("Columns", "Inputs", "Time grid", "Reading"),
    "Dates and tests": ("Date", "Schedule", "Backtest"),
    "Other results": ("Answers", "Hierarchy", "Forecast", "Layout", "Pictures", "Reference"),
    "The model": ("Model", "Model settings", "Search", "Training", "Fine-tuning", "Pretraining"),
    "Running": ("Server", "Device", "Cluster", "General"),
}
VALUES = {  # what a flag's value is called, where its type does not say
    "COLUMN": "time target id known observed static categorical weight issued by hierarchy",
    "STEPS": "horizon stride refit validation gap delay lookback season",
    "PERIOD": "freq total peak over",
    "TIME": "as_of start cutoffs",
    "VALUE": "lower_bound upper_bound missing decimal",
    "INPUT=X": "reference",
}


def described(command: str, summary: str | None) -> str:
    return f"{summary}\n\n\b\nlongcast {command} {EXAMPLES[command]}"


def panel_of(name: str, group: str) -> str:
    return FIRST if name in MOST_USED else next(panel for panel, groups in PANELS.items() if group in groups)


def place_of(name: str, group: str) -> int:
    """Panels appear in the order of their first flags."""
    return MOST_USED.index(name) if name in MOST_USED else len(MOST_USED) + list(PANELS).index(panel_of(name, group))


def value_of(name: str, kind: Any) -> str:
    by_kind = {bool: " ", int: "N", float: "X", list[float]: "X", Path: "FILE", list[Path]: "FILE"}
    return next((word for word, names in VALUES.items() if name in names.split()), by_kind.get(kind, "NAME"))
