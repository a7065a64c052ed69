"""Rules against mlxtend, a page of rules on a live view, and the whole `fim mine` command.

python -m benchmarks.rules [peer] [live] [command] [millions]
"""

import subprocess
import sys
from dataclasses import replace

import numpy as np

from benchmarks.common import FIM, STREAM_FILES, print_table, public_path, timed
from fim_core import DecayingCounter, mine, read_baskets

MIN_CONFIDENCE = 0.5
# mlxtend has no limit on the items on the right, so both make every rule.
MAX_CONSEQUENT = 100
# The file, the least count and the largest set.
PEER_ROWS = [
    ("groceries.csv", 10, None),
    ("retail.dat", 88, None),
    ("retail.dat", 9, 2),
    ("T10I4D100K.dat", 100, None),
]
# mlxtend takes half a minute for it, so it runs only by name.
MILLIONS_ROW = "retail.dat", 9, None
PAGES = {
    "no threshold": lambda view: view.rules().page(0, 100),
    "by count": lambda view: view.rules().page(0, 100, "count"),
    "confidence 0.5": lambda view: view.rules(0.5).page(0, 100),
    "lift 1, by lift": lambda view: view.rules(min_lift=1).page(0, 100, "lift"),
    "support 0.2%": lambda view: view.filter(min_support=0.002).rules(0.5).page(0, 100),
}
COMMANDS = ["", "--min-support 1% --rules", "--min-support 0.1% --algorithm pcy --format csv"]


def peer_row(name, min_count, max_size):
    """From itemsets to a sorted data frame of rules with every measure, index included."""
    from mlxtend.frequent_patterns import association_rules

    found = mine(public_path(name), min_count=min_count, max_size=max_size)
    frame = found.to_pandas()[["support", "itemsets"]]
    options = {"min_confidence": MIN_CONFIDENCE, "max_consequent": MAX_CONSEQUENT}
    ours, rules = timed(lambda: replace(found).rules(**options).to_pandas(), 21)
    theirs, expected = timed(
        # Its division of rounded supports can fall just short of the threshold.
        lambda: association_rules(frame, int(found.weight), min_threshold=MIN_CONFIDENCE - 1e-12),
        5 if len(found) < 10_000 else 1,
    )
    paired = rules.merge(expected, on=["antecedents", "consequents"])
    assert len(rules) == len(paired) == len(expected)
    for measure in ("confidence", "lift", "leverage", "jaccard", "kulczynski", "zhangs_metric"):
        np.testing.assert_allclose(paired[f"{measure}_x"], paired[f"{measure}_y"], atol=1e-9)
    case = f"{name}, {min_count}" + (f", sets of {max_size}" if max_size else "")
    figures = f"{1e3 * ours:,.1f} ms", f"{1e3 * theirs:,.0f} ms", f"{theirs / ours:,.1f}×"
    return case, f"{len(rules):,}", f"{len(expected):,}", *figures, "≥ 10×"


def live_row(name):
    """Each run gets a copy of the view without its index, as after a replacement."""
    counter = DecayingCounter()
    counter.update(read_baskets(public_path(name)))
    view = counter.view().itemsets
    times = [timed(lambda page=page: page(replace(view)).to_rows(), 21) for page in PAGES.values()]
    return name, f"{len(view.rules()):,}", *(f"{1e3 * seconds:.1f} ms" for seconds, _ in times)


def command_row(options):
    command = [FIM, "mine", public_path("groceries.csv")]

    def run():
        subprocess.run([*command, *options.split()], check=True, capture_output=True)

    run()
    label = f"`fim mine groceries.csv {options}".strip() + "`"
    return label, f"{timed(run, 5)[0]:.2f} s"


def main(parts):
    if rows := PEER_ROWS * ("peer" in parts) + [MILLIONS_ROW] * ("millions" in parts):
        header = [
            "File, least count",
            "Our rules",
            "Its rules",
            "Ours",
            "mlxtend",
            "Ratio",
            "Target",
        ]
        print_table(header, (peer_row(*row) for row in rows))
    if "live" in parts:
        print_table(["A page of 100 on the view of", "Rules", *PAGES], map(live_row, STREAM_FILES))
    if "command" in parts:
        print_table(["Command", "Wall time"], map(command_row, COMMANDS))


if __name__ == "__main__":
    main(sys.argv[1:] or ["peer", "live", "command"])
