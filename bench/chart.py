"""The README's chart of the eight entries."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from bench.report import Table

COLOURS = {"polc": "#d1495b", "JAX": "#00798c", "torch.compile": "#edae49", "eager": "#9aa5b1"}


def draw(table: Table, machine: str, path: Path) -> None:
    """One panel for each entry, since their times differ by four orders of magnitude."""
    columns = min(4, len(table.rows))
    rows = -(-len(table.rows) // columns)
    figure = Figure(figsize=(2.7 * columns + 1, 1.55 * rows + 0.7), layout="constrained")
    panels = np.ravel(figure.subplots(rows, columns, sharey=True, squeeze=False))
    for panel in panels[len(table.rows) :]:
        panel.set_axis_off()
    for panel, row in zip(panels, table.rows, strict=False):
        times = [float(row[name] or 0) for name in COLOURS]
        bars = panel.barh(list(COLOURS), times, color=list(COLOURS.values()), height=0.72)
        labels = [f"{time:,.0f}" if time >= 100 else f"{time:.1f}" for time in times]
        panel.bar_label(bars, labels, padding=3, fontsize=9)
        lead = min(times[1:]) / times[0]
        panel.set_title(f"{row['entry']}: {lead:.1f}x", loc="left", fontsize=10, weight="bold")
        panel.set(xlim=(0, 1.3 * max(times)), ylim=(len(times) - 0.4, -0.6), xticks=[])
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(
        f"Microseconds a call on one core ({machine}), and polc's speed over the best peer's",
        fontsize=11,
        wrap=True,
    )
    with matplotlib.rc_context({"svg.hashsalt": "polc"}):
        figure.savefig(path, dpi=130, metadata={"Date": None})
