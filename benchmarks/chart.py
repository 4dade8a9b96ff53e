"""Draw the README's chart of accuracy against time, from the last row of the table in docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
OURS, PEER, PUBLISHED = "#1f6fb2", "#c4561a", "#767676"
MODELS = {  # in the order of the table's columns
    "longcast timer-xl-zero\n(no training)": OURS,
    "longcast auto\n(the default)": OURS,
    "Chronos-2": PEER,
    "longcast auto\nwith Chronos-2": OURS,
}
UNTIMED = {"TFT or PatchTST, trained for each task": 1.30, "The best published model": 0.925}

row = re.search(r"^\| All twenty \|(.*)", (DOCS / "benchmarks.md").read_text("utf-8"), re.MULTILINE)[1]
figures = [float(figure.replace(",", "")) for figure in re.findall(r"\d[\d,.]*", row)]

figure = Figure(figsize=(8, 4.6), layout="constrained")
ax = figure.subplots()
for (name, colour), score, seconds in zip(MODELS.items(), figures[::2], figures[1::2], strict=True):
    ax.plot(seconds / 60, score, "o", color=colour, markersize=9)
    label = f"{name}\n{score:.3f}"
    ax.annotate(label, (seconds / 60, score), (0, 10), textcoords="offset points", ha="center", color=colour)
for name, score in UNTIMED.items():
    ax.axhline(score, color=PUBLISHED, linestyle=":", linewidth=1)
    label = f"{name}: {score:.3f} (not timed)"
    ax.text(0.01, score + 0.005, label, color=PUBLISHED, transform=ax.get_yaxis_transform())
ax.set(xscale="log", xlim=(0.5, 110), ylim=(0.9, 1.34))
ax.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], map(str, ticks))
ax.set_xlabel("Minutes of one processor core, for all fits and forecasts")
ax.set_ylabel("Error, as a share of Chronos-2's published error")
ax.set_title("Twenty public forecasting tasks: lower and further left is better", loc="left")
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "accuracy.png", dpi=130)
