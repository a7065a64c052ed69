"""What it costs to publish a grocer's year again, to correct it, and to keep customers."""

import argparse
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import duckdb

from benchmarks.common import FIM, print_table, public_path, read_public_baskets, timed
from benchmarks.service import Feed, our_rate
from tests import servers

CORRECTED = 1000
CUSTOMERS = 50_000
BACKLOGS = 4
SAMPLE = f"""
COPY (
    WITH chosen AS (
        SELECT basket_id, row_number() OVER (ORDER BY hash(basket_id)) AS rank FROM '{{lines}}'
        WHERE quantity > 0 GROUP BY basket_id QUALIFY rank <= {CORRECTED}
    )
    SELECT * EXCLUDE (rank) REPLACE (sales_value + (rank <= {{changed}})::INT AS sales_value)
    FROM '{{lines}}' JOIN chosen USING (basket_id)
) TO '{{path}}'
"""


class PlainFeed(Feed):
    partitions = 16  # The mock cluster keeps only 5 MB of each.


class CustomerFeed(PlainFeed):
    def next_value(self):
        return b'%b,"customer":"c-%d"}' % (super().next_value()[:-1], self.sent * 7919 % CUSTOMERS)


def publish(service, path, expected):
    command = [FIM, "publish", path, "--url", service.url]
    seconds, done = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    assert expected in done.stdout.decode(), done.stdout
    return seconds


def settle(service):
    """As on the next day: all is in rotated files, and nothing is in a cache."""
    service.http.post("/v1/snapshots?wait=true&min_support=0.1", timeout=300).raise_for_status()
    service.restart()
    service.http.post("/v1/snapshots?wait=true", timeout=300).raise_for_status()


def publishing_seconds(lines, folder):
    """Of the first time, the second, one correction and a thousand."""
    with servers.Service() as service:
        seconds = [publish(service, lines, "155,518 new")]
        settle(service)
        seconds.append(publish(service, lines, "0 new, 155,518 known"))
        for changed, expected in ((1, 1), (CORRECTED, CORRECTED - 1)):
            duckdb.sql(
                SAMPLE.format(lines=lines, changed=changed, path=(path := folder / "some.parquet"))
            )
            settle(service)
            seconds.append(publish(service, path, f" {expected:,} changed"))
    return seconds


def rows(rounds):
    lines = public_path("journey/transactions.parquet")
    with tempfile.TemporaryDirectory() as folder:
        runs = [publishing_seconds(lines, Path(folder)) for _ in range(rounds)]
    first, again, one, many = map(median, zip(*runs, strict=True))
    yield (
        "The year again",
        f"{again:.2f} s",
        f"{first:.2f} s the first time",
        f"{again / first:.0%}",
        "≤ 100%",
    )
    yield (
        f"{CORRECTED:,} corrections",
        f"{many:.2f} s",
        f"{one:.2f} s for one",
        f"{many / one:.0%}",
        "About 100%",
    )

    baskets = read_public_baskets("retail.dat") * BACKLOGS
    runs = [
        [our_rate("mock", baskets, feed_kind=kind) for kind in (PlainFeed, CustomerFeed)]
        for _ in range(rounds)
    ]
    plain, known = map(median, zip(*runs, strict=True))
    yield (
        "Topic to HTTP with customers",
        f"{known:,.0f}/s",
        f"{plain:,.0f}/s without",
        f"{known / plain:.0%}",
        "≥ 90%",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    print_table(["Job", "Measured", "Beside", "Share", "Target"], rows(parser.parse_args().rounds))


if __name__ == "__main__":
    main()
