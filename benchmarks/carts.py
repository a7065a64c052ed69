"""How fast the service answers a grocer's carts, and lists its whole catalogue. It needs wrk."""

import asyncio
import json
import random
import re
import subprocess
import tempfile
import time
from collections import deque
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import numpy as np
import uvloop

from benchmarks.common import FIM, print_table, public_path, timed
from fim_core import read_baskets
from fim_core.recommend.evaluation import hold_out
from tests import servers

PATH = "/v1/recommendations"
ROUNDS, SECONDS, CONNECTIONS, OVERLOAD = 5, 3, 1000, 1.5
SCRIPT = """
local requests, at = {}, 0
init = function()
  for path in io.lines(%s) do requests[#requests + 1] = wrk.format("GET", path) end
end
request = function() at = at %% #requests + 1; return requests[at] end
"""


def wrk(service, paths):
    """Requests a second from 8 connections, and their p90 in ms."""
    with tempfile.TemporaryDirectory() as folder:
        (listed := Path(folder, "paths")).write_text("\n".join(random.sample(paths, len(paths))))
        (script := Path(folder, "carts.lua")).write_text(SCRIPT % json.dumps(str(listed)))
        command = ["wrk", "-t1", "-c8", f"-d{SECONDS}", "--latency", "-s", script, service.url]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in report, report
    p90, unit = re.search(r"90%\s+([\d.]+)(\w+)", report).groups()
    rate = float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])
    return rate, float(p90) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]


class Connection(asyncio.Protocol):
    """Plain sockets, since an HTTP library would cost more than the service that is measured."""

    def __init__(self, idle, delays):
        self.idle, self.delays, self.answer = idle, delays, b""

    def connection_made(self, transport):
        self.transport = transport
        self.idle.append(self)

    def ask(self, request, due):
        self.due = due
        self.transport.write(request)

    def data_received(self, data):
        self.answer += data
        head, ended, body = self.answer.partition(b"\r\n\r\n")
        if ended and len(body) == int(head.partition(b"content-length: ")[2].split()[0]):
            self.delays[int(head.split()[1])].append(time.perf_counter() - self.due)
            self.answer = b""
            self.idle.append(self)


async def flood(port, paths, rate):
    """Asks at this rate, whatever the answers. A delay counts from when the request was due."""
    requests = [f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() for path in paths]
    loop, idle, delays = asyncio.get_running_loop(), deque(), {200: [], 429: []}
    for _ in range(CONNECTIONS):
        await loop.create_connection(lambda: Connection(idle, delays), servers.HOST, port)
    await asyncio.sleep(0.5)
    for due in (time.perf_counter() + np.arange(rate * SECONDS) / rate).tolist():
        while time.perf_counter() < due or not idle:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        idle.popleft().ask(random.choice(requests), due)
    while len(idle) < CONNECTIONS:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    for connection in idle:
        connection.transport.close()
    return delays


def measure_carts(service, trials):
    def paths(query_of):
        return [f"{PATH}?{urlencode(query_of(trial), doseq=True)}" for trial in trials]

    plain = paths(lambda it: {"item": it.cart})
    personal = paths(lambda it: {"item": it.cart, "customer": it.customer})
    rounds = [[wrk(service, it) for it in (["/healthz"], plain, personal)] for _ in range(ROUNDS)]
    (probes, _), *carts = np.median(rounds, axis=0)
    titles = {"Carts": "≥ 25%, p90 ≤ 7 ms", "Carts with a customer": ""}
    for (title, target), (rate, p90) in zip(titles.items(), carts, strict=True):
        measured = (
            f"{rate:,.0f}/s, {rate / probes:.0%} of `/healthz`'s {probes:,.0f}; p90 {p90:.1f} ms"
        )
        yield f"{title}, from `wrk`", measured, target

    rate = round(OVERLOAD * carts[0][0])
    served, refused = uvloop.run(flood(service.port, plain, rate)).values()
    measured = (
        f"{len(served) / SECONDS:,.0f}/s served, p90 {1000 * np.percentile(served, 90):.0f} ms"
    )
    if refused:
        measured += f"; 429 for the rest, p90 {1000 * np.percentile(refused, 90):.0f} ms"
    yield f"Carts at {rate:,} a second", measured, "p90 ≤ 50 ms"


def main():
    lines, catalog = (public_path(f"journey/{it}.parquet") for it in ("transactions", "products"))
    trials = hold_out(read_baskets(lines), 0.5, 20_000, seed=0).trials
    with servers.Service("--catalog", catalog) as service, tempfile.TemporaryDirectory() as folder:

        def seconds(*arguments):
            command = [FIM, *arguments, "--url", service.url]
            return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]

        publishing = seconds("publish", lines)
        rows = list(measure_carts(service, trials))
        listing = median(seconds("recommend", "--all", "-o", f"{folder}/all.csv") for _ in range(3))
    measured = f"{listing:.1f} s, {listing / publishing:.1f}× the {publishing:.1f} s to publish"
    rows.append(("The whole catalogue, as CSV", measured, "≤ 10×"))
    print_table(["Measure", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
