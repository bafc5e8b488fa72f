"""A report as a bar chart."""

from pathlib import Path

from .engines import ENGINES
from .report import Entry


def draw(summary: Entry, path: Path) -> None:
    """Shows each engine's speed as a multiple of the fastest peer's."""
    import matplotlib
    from matplotlib.figure import Figure

    models, engines = summary["models"], summary["settings"]["engines"]
    figure = Figure(figsize=(max(len(models), 6) + 1, 3.6), layout="constrained")
    axes = figure.add_subplot()
    width = 0.84 / len(engines)
    for position, engine in enumerate(engines):
        places = [index + (position - (len(engines) - 1) / 2) * width for index in range(len(models))]
        heights = [entry["engines"][engine].get("speedup", 0) for entry in models.values()]
        bars = axes.bar(places, heights, width, label=ENGINES[engine].title)
        if not ENGINES[engine].is_peer:
            axes.bar_label(bars, fmt="%.2f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.6)
    axes.set_xticks(range(len(models)), [*models])
    axes.set_ylabel("Speed over the fastest peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(engines), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ingot"}):
        figure.savefig(path, metadata={"Date": None})
