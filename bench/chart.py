"""Results as a bar chart: each contestant's speed as a multiple of the first peer's."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bench.results import Results, Row, groups, threads_title

COLOURS = ("#d9820b", "#52657a", "#aab7c4")  # Ingot's, then the peers'.
STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "ingot",  # Equal results give equal files.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "ytick.left": False,
}


def draw(results: Results, path: Path) -> None:
    peers = list(results.peer_versions)
    panels = {threads: groups(rows) for threads, rows in results.rows_by_threads.items()}
    lines = max(sum(len(rows) + 1 for rows in panel.values()) for panel in panels.values())
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 1.2 + 0.42 * lines), layout="constrained")
        grid = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (threads, panel) in zip(grid, panels.items(), strict=True):
            axes.set_title(threads_title(threads))
            _draw_panel(axes, panel, peers)
        grid[0].invert_yaxis()
        labels = ["Ingot", *(f"{peer} {results.peer_versions[peer]}" for peer in peers)]
        figure.legend(
            grid[0].containers, labels, loc="outside lower center", ncols=len(labels), frameon=False
        )
        figure.suptitle(f"Speed relative to {peers[0]} (longer is faster)\n{results.cpu}")
        figure.savefig(path, metadata={"Date": None})


def _speeds(rows: list[Row], peers: list[str]) -> NDArray[np.float64]:
    """[rows and then their mean, contestants]"""
    times = np.array([[row.ingot_ms, *(row.peer_ms[peer] for peer in peers)] for row in rows])
    speeds = times[:, 1:2] / times
    return np.vstack([speeds, np.exp(np.log(speeds).mean(0))])


def _draw_panel(axes: Axes, panel: dict[str, list[Row]], peers: list[str]) -> None:
    speeds = np.vstack([_speeds(rows, peers) for rows in panel.values()])
    positions = np.arange(len(speeds))
    height = 0.85 / (1 + len(peers))
    for index, own in enumerate(speeds.T):
        bars = axes.barh(positions + index * height, own, height, color=COLOURS[index])
        axes.bar_label(bars, fmt="%.2f×", padding=3, fontsize=7)
    titles = [
        title
        for name, rows in panel.items()
        for title in (*(row.title for row in rows), f"Mean of the {name}")
    ]
    axes.set_yticks(positions + height * len(peers) / 2, titles)
    for label in axes.get_yticklabels():
        label.set_fontweight("bold" if label.get_text().startswith("Mean") else "normal")
    axes.margins(x=0.15, y=0.02)
