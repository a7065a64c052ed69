"""What the history costs: ingest beside a snapshot job, and the store's size."""

import argparse
import json
import time
from statistics import median

import redis

from benchmarks.common import print_table, read_public_baskets
from tests import servers
from tests.service.talk import NDJSON, status

REQUEST_BASKETS = 20_000


def as_bodies(baskets):
    lines = [json.dumps(basket).encode() for basket in baskets]
    starts = range(0, len(lines), REQUEST_BASKETS)
    return [b"\n".join(lines[start : start + REQUEST_BASKETS]) for start in starts]


def send(service, bodies):
    """Returns the seconds until queries show the baskets."""
    start = time.monotonic()
    for body in bodies:
        path = f"/v1/baskets?wait={body is bodies[-1]}"
        while (answer := service.http.post(path, content=body, headers=NDJSON)).status_code == 429:
            time.sleep(0.02)
        answer.raise_for_status()
    return time.monotonic() - start


def job_state(service):
    return (status(service)["snapshot"] or {}).get("state")


def share_of_rate_beside_a_job():
    bodies = as_bodies(read_public_baskets("retail.dat"))
    # A low threshold over much history, so that the job outlasts each measurement.
    with servers.Service("--snapshot-min-support", "0.0001") as service:
        usual = median([send(service, bodies) for _ in range(7)][-3:])
        service.http.post("/v1/snapshots").raise_for_status()
        service.wait_until(lambda: job_state(service) == "running")
        beside = []
        while len(beside) < 3:
            seconds = send(service, bodies)
            if job_state(service) != "running":
                break
            beside.append(seconds)
        service.stop()  # Unlike a kill, this also ends the job.
    assert beside, "the job ended too soon to measure"
    return usual / median(beside)


def store_sizes(total, on_redis):
    """The store's largest size in MiB during each fifth of the stream."""
    baskets = read_public_baskets("retail.dat")
    bodies, peaks = as_bodies(baskets), [0] * 5
    with (
        servers.RedisServer() as server,
        redis.Redis.from_url(server.url) as client,
        servers.Service(*(["--redis", server.url] if on_redis else [])) as service,
    ):
        for sent in range(0, total, len(baskets)):
            send(service, bodies)
            size = sum(path.stat().st_size for path in service.data_dir.glob("*.sqlite*"))
            size = client.info("memory")["used_memory"] if on_redis else size
            peaks[5 * sent // total] = max(peaks[5 * sent // total], size >> 20)
    return ", ".join(map(str, peaks)) + " MiB"


def measure(parts, total):
    if "job" in parts:
        yield "Ingest beside a snapshot job", "≥ 60%", f"{share_of_rate_beside_a_job():.0%}"
    for store in ("redis", "sqlite"):
        if store in parts:
            what = f"Size of {store}, peak in each fifth of {total:,} baskets"
            yield what, "flat", store_sizes(total, store == "redis")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["job"], help="also redis, sqlite")
    parser.add_argument("--baskets", type=int, default=10_000_000)
    options = parser.parse_args()
    print_table(["Measure", "Target", "Measured"], measure(options.parts, options.baskets))


if __name__ == "__main__":
    main()
