"""Results as a bar chart: each contestant's speed as a multiple of the first peer's."""

import statistics
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.results import Results, Row, headline, threads_title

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
    panels = {threads: headline(rows) for threads, rows in results.rows_by_threads.items()}
    groups = 1 + max(map(len, panels.values()))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 1.2 + 0.55 * groups), layout="constrained")
        grid = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (threads, rows) in zip(grid, panels.items(), strict=True):
            axes.set_title(threads_title(threads))
            _draw_panel(axes, rows, peers)
        grid[0].invert_yaxis()
        labels = ["Ingot", *(f"{peer} {results.peer_versions[peer]}" for peer in peers)]
        figure.legend(
            grid[0].containers, labels, loc="outside lower center", ncols=len(labels), frameon=False
        )
        figure.suptitle(f"Speed relative to {peers[0]} (longer is faster)\n{results.cpu}")
        figure.savefig(path, metadata={"Date": None})


def _draw_panel(axes: Axes, rows: list[Row], peers: list[str]) -> None:
    times = [[row.ingot_ms for row in rows], *([row.peer_ms[p] for row in rows] for p in peers)]
    positions = np.arange(len(rows) + 1)
    height = 0.8 / len(times)
    for index, milliseconds in enumerate(times):
        speeds = [row.peer_ms[peers[0]] / ms for row, ms in zip(rows, milliseconds, strict=True)]
        speeds.append(statistics.geometric_mean(speeds))
        bars = axes.barh(positions + index * height, speeds, height, color=COLOURS[index])
        axes.bar_label(bars, fmt="%.2f×", padding=3, fontsize=8)
    titles = [*(row.title for row in rows), "Geometric mean"]
    axes.set_yticks(positions + height * (len(times) - 1) / 2, titles)
    axes.margins(x=0.15, y=0.02)
