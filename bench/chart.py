"""Draws docs/performance.svg from the tables of docs/performance.md. It needs matplotlib.

Each table after a line `<!-- chart: TITLE -->` is a panel. Its first column names the rows, and
every other column is a series of ratios, unless its head ends in "ms". A cell's first number
counts.
"""

import argparse
import math
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from textwrap import shorten

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
MARKED_TABLE = re.compile(r"^<!-- chart: (.+?) -->\s*((?:^\|.*\n?)*)", re.MULTILINE)
# The colours stay apart for colour-blind readers, and the shapes in print.
STYLES = [("#0072b2", "o"), ("#d55e00", "D"), ("#009e73", "s"), ("#cc79a7", "^")]
GREY = "#e4e4e4"
ROW_INCHES, ROWS_AROUND_PANEL, LABEL_LETTERS = 0.2, 5, 30


@dataclass
class Panel:
    title: str
    rows: list[str]
    series: dict[str, list[float]]


def ratio_in(cell: str) -> float:
    number = re.match(r"\d+(\.\d+)?", cell)
    return float(number[0]) if number else math.nan


def read_panel(title: str, table: str) -> Panel:
    lines = [
        [cell.strip().replace("`", "") for cell in line.strip()[1:-1].split("|")]
        for line in table.splitlines()
    ]
    if len(lines) < 3 or any(len(line) != len(lines[0]) for line in lines):
        raise SystemExit(f"{title!r} must be followed by a table whose rows have equal lengths")
    head, _, *body = lines
    columns = [i for i in range(1, len(head)) if not head[i].endswith("ms")]
    for before, i in pairwise(columns):  # "bf16, 1 thread" qualifies a "2 threads" after it
        if "," in head[before] and "," not in head[i]:
            head[i] = f"{head[before].rpartition(',')[0]}, {head[i]}"
    series = {head[i]: [ratio_in(line[i]) for line in body] for i in columns}
    if not 0 < len(columns) == len(series) <= len(STYLES):
        raise SystemExit(f"{title!r} must have 1 to {len(STYLES)} ratios, with different heads")
    return Panel(
        title, [shorten(line[0], LABEL_LETTERS, placeholder=" ...") for line in body], series
    )


def draw_panel(axes: Axes, panel: Panel) -> None:
    places = range(len(panel.rows))
    for (name, ratios), (colour, marker) in zip(panel.series.items(), STYLES, strict=False):
        axes.plot(ratios, places, marker, color=colour, markersize=5, alpha=0.85, label=name)
    ratios = [1, *(r for series in panel.series.values() for r in series if r > 0)]
    low, high = min(ratios) / 1.1, max(2, *ratios) * 1.1
    ticks = [t for t in (0.25, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 50) if low <= t <= high]
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks([])  # plain texts and one line take far fewer bytes than ticks
    for place, row in enumerate(panel.rows):
        axes.text(low, place, f"{row}\N{NO-BREAK SPACE}", ha="right", va="center")
    rules = [y for place in places for y in (place, place, math.nan)]
    axes.plot([low, high, math.nan] * len(places), rules, color=GREY, linewidth=0.8, zorder=1)
    axes.set(xlim=(low, high), ylim=(len(places) - 0.4, -0.6))
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(color=GREY)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    legend_lines = 1 if len("".join(panel.series)) < 40 else 2
    axes.set_title(panel.title, loc="left", fontweight="bold", pad=10 + 13 * legend_lines)
    legend = axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=len(STYLES) // legend_lines,
        frameon=False,
        borderaxespad=0,
        handletextpad=0,
        columnspacing=0.8,
    )
    legend.set_in_layout(False)


def draw(panels: list[Panel]) -> Figure:
    pairs = [panels[i : i + 2] for i in range(0, len(panels), 2)]
    heights = [max(len(panel.rows) for panel in pair) for pair in pairs]
    inches = ROW_INCHES * (sum(heights) + ROWS_AROUND_PANEL * len(pairs))
    figure = Figure(figsize=(11, inches), layout="constrained")
    grid = figure.add_gridspec(len(pairs), 2, height_ratios=heights)
    for place, panel in enumerate(panels):
        draw_panel(figure.add_subplot(grid[place]), panel)
    figure.supxlabel("The peer's time over kilnn's: right of the black line, kilnn is faster")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", nargs="?", type=Path, default=DOCS / "performance.md")
    parser.add_argument("-o", "--output", type=Path, help="default: the page's name with .svg")
    options = parser.parse_args()
    text = options.page.read_text(encoding="utf-8")
    panels = [read_panel(*found) for found in MARKED_TABLE.findall(text)]
    if not panels:
        raise SystemExit(f"{options.page} has no table after a line <!-- chart: TITLE -->")
    # Text stays text, and neither the date nor random names go into the file.
    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "kilnn"})
    output = options.output or options.page.with_suffix(".svg")
    draw(panels).savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main()
