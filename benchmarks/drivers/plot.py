"""Draws the rows on stdin as a PNG. Usage: python plot.py FILE"""

import json
import statistics
import sys
from itertools import pairwise
from pathlib import Path

import matplotlib.pyplot as plt

WINDOW = 10

rows = {name.replace("`", ""): results for name, results in json.load(sys.stdin).items()}
figure, (times, sizes) = plt.subplots(1, 2, figsize=(11, 4), width_ratios=[3, 2], layout="constrained")
colours = []
for name, results in rows.items():
    gaps = [1000 * (later - earlier) for earlier, later in pairwise(results[-1]["arrivals"])]
    starts = range(0, len(gaps) - WINDOW + 1, WINDOW)
    medians = [statistics.median(gaps[at : at + WINDOW]) for at in starts]
    (line,) = times.plot([at + WINDOW for at in starts], medians, label=name)
    colours.append(line.get_color())
times.set(xlabel="step", ylabel=f"ms a step, median of {WINDOW}", ylim=0, title="Time")
times.legend(frameon=False, fontsize=9)
bars = sizes.barh(list(rows), [results[0]["history_bytes"] / 1e6 for results in rows.values()], color=colours)
sizes.bar_label(bars, fmt="%.1f", padding=3)
sizes.invert_yaxis()
sizes.set(xlabel="MB", title="History after 100 steps")
for axes in (times, sizes):
    axes.spines[["top", "right"]].set_visible(False)
Path(sys.argv[1]).parent.mkdir(exist_ok=True)
figure.savefig(sys.argv[1], dpi=110)
