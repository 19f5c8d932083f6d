"""Draws the rows that `./dev compare --csv` wrote: python -m benchmarks.plot ROWS.csv PLOT.svg"""

import csv
import sys
from collections import defaultdict

from matplotlib import pyplot


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    speedups = defaultdict(list)
    with open(sys.argv[1], newline="") as file:
        for row in csv.DictReader(file):
            speedups[row["group"]].append(float(row["peer_us"]) / float(row["ours_us"]))

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(8, 1 + 0.2 * len(speedups)), layout="constrained")
    for place, values in enumerate(speedups.values()):
        axes.scatter(
            values, [place] * len(values), s=14, c=["C3" if value < 1 else "C0" for value in values]
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(speedups)), list(speedups), fontsize=8)
    axes.set_ylim(len(speedups), -1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("the peer's time over ours; one dot a row")
    axes.grid(alpha=0.3)
    figure.savefig(sys.argv[2], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
