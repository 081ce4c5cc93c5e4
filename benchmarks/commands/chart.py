"""Draw the README's chart from the training table of docs/benchmarks.md."""

import argparse
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
BARS = {"Speed": ("Training", "#1f6fb2"), "Whole": ("With binning", "#9cc3e6")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=DOCS / "training.svg", help="the picture to write")


def run(arguments: argparse.Namespace) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    section = (DOCS / "benchmarks.md").read_text().partition("## Training\n")[2].partition("\n## ")[0]
    header, _, *lines = (line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|"))
    rows = [dict(zip(map(str.strip, header), map(str.strip, line), strict=True)) for line in lines]
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.subplots()
    for shift, (column, (label, colour)) in zip((-0.2, 0.2), BARS.items(), strict=True):
        speeds = [float(row[column].strip("*x")) for row in rows]
        bars = axes.barh(
            [place + shift for place in range(len(rows))], speeds, 0.4, label=label, color=colour
        )
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.set_yticks(range(len(rows)), [f"{row['Table']}, {row['Trees']}" for row in rows])
    axes.set_xlabel("Speed over the fastest peer, on two CPU cores")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpuboost"}):
        figure.savefig(arguments.out, metadata={"Date": None})
