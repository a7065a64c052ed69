"""Draws the ratios in docs/performance.md beside their targets: python -m benchmarks.chart"""

from matplotlib.figure import Figure

from benchmarks import page

# A line of the chart: its label, its parts, and words that its rows hold.
LINES = [
    ("Counter, from lists / plain Python", ["counter"], "lists"),
    ("Topic to HTTP with a gate / Quix Streams", ["service"], "gate"),
    ("Topic to HTTP / Quix Streams", ["service"], "default"),
    ("Nested orders to HTTP / Quix Streams", ["service"], "mapping"),
    ("Rules / mlxtend", ["rules"], ""),
    ("Batch mining / fastest peer", ["mining", "mining-other"], " ms"),
]
MET, MISSED, INK = "#2a6fb0", "#d9600f", "#333333"


def ratios(parts, words):
    """Each ratio that has a target, with that target."""
    for row in (row for part in parts for row in page.read_rows(part)):
        target = dict(row).get("Target", "")
        if target.endswith("×") and any(words in cell for _, cell in row):
            yield from ((factor(cell), factor(target)) for title, cell in row if title == "Ratio")


def factor(cell):
    return float(cell.strip("≥ ×").replace(",", ""))


def draw():
    lines = {label: found for label, *where in LINES if (found := list(ratios(*where)))}
    points = [(y, *point) for y, found in enumerate(lines.values()) for point in found]
    if not points:
        return
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(lines)), layout="constrained")
    axes = figure.subplots()
    targets = [(target, y) for y, _, target in points]
    axes.scatter(*zip(*targets, strict=True), 220, INK, marker="|", linewidths=2, label="Target")
    for label, is_met, colour, marker in (("Met", True, MET, "o"), ("Missed", False, MISSED, "X")):
        if chosen := [(ratio, y) for y, ratio, target in points if (ratio >= target) == is_met]:
            x, y = zip(*chosen, strict=True)
            axes.scatter(x, y, 36, colour, marker=marker, alpha=0.75, label=label)
    axes.axvline(1, color="#999999", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.set_xlabel("Our speed over the peer's; a point for each input")
    axes.set_yticks(range(len(lines)), lines)
    axes.set_ylim(len(lines) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(page.PAGE.with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    draw()
