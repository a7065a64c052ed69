"""`/metrics`, for Prometheus.

Every process reports on itself. It reports the stream's totals too while it can read them, so that
`max` over the processes has no gap in a failover. Only the owner reports itemsets.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Request, Response
from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fim_core.query.dataset import WindowDataset
from fim_service.api.set_metrics import PacedMetrics, SegmentMetrics, affinity_metrics, set_metrics
from fim_service.runtime.timings import Timings
from fim_service.store.records import Head, Report
from fim_service.stream.parts import Stream
from fim_service.stream.storage import HistoryRecords

router = APIRouter(tags=["Operations"])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(request: Request) -> Response:
    """This process and its stream, in Prometheus's text format."""
    exporter: Exporter = request.app.state.exporter
    return Response(await exporter.scrape(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class Exporter:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._process = ProcessCollector(registry=None)
        # Scrapes take turns on a thread, apart from the queries: they must work when those queue.
        self._turn = asyncio.Lock()
        self._sets_text: WeakKeyDictionary[WindowDataset, bytes] = WeakKeyDictionary()
        self._paced = [PacedMetrics(affinity_metrics, self._text)]
        if segment := stream.settings.metrics_segment:
            self._paced.append(PacedMetrics(SegmentMetrics(segment), self._text))

    async def scrape(self) -> bytes:
        stream = self._stream
        of_sets, _ = await asyncio.gather(self._of_sets(), self._refresh_records())
        metrics = [*_process_metrics(stream), *_stream_metrics(stream)]
        metrics += [*stream.timings.registry.collect(), *self._process.collect()]
        return self._text(metrics) + of_sets

    async def _refresh_records(self) -> None:
        if "store" not in self._stream.outages.reasons:
            await self._stream.storage.refresh_records()

    async def _of_sets(self) -> bytes:
        async with self._turn:
            if self._stream.ownership.owner is None:
                return b""
            dataset = (await self._stream.recent.backed_view()).dataset
            if dataset not in self._sets_text:
                self._sets_text[dataset] = await asyncio.to_thread(self._text, set_metrics(dataset))
            of_recounts = await asyncio.gather(*(it.text(dataset) for it in self._paced))
            return self._sets_text[dataset] + b"".join(of_recounts)

    def _text(self, metrics: Iterable[Metric]) -> bytes:
        return generate_latest(_OfStream(self._stream.settings.stream, metrics))


@dataclass
class _OfStream:
    """Gives every sample the `stream` label, and drops the client's `_created` series."""

    stream: str
    metrics: Iterable[Metric]

    def collect(self) -> Iterator[Metric]:
        for metric in self.metrics:
            metric.samples = [
                sample._replace(labels=sample.labels | {"stream": self.stream})
                for sample in metric.samples
                if sample.name != f"{metric.name}_created"
            ]
            yield metric


def _metric(name: str, meaning: str, value: float | None) -> Metric:
    """An unknown value has no sample."""
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return family(f"fim_{name}", meaning, value)


def _process_metrics(stream: Stream) -> Iterator[Metric]:
    yield _metric("ready", "1 if /readyz answers 200.", not stream.why_not_ready())
    roles = GaugeMetricFamily("fim_role", "1 for this process's role.", labels=["role"])
    for role in ("owner", "standby", "api"):
        roles.add_metric([role], role == stream.ownership.role)
    yield roles
    baskets, nbytes = stream.recent.held
    yield _metric("recent_baskets", "The baskets that this process holds for recounts.", baskets)
    yield _metric("recent_bytes", "Their memory.", nbytes)


def _stream_metrics(stream: Stream) -> Iterator[Metric]:
    # Zeros would look like a counter's reset, and old ages would win over the owner's.
    if stream.ownership.head is None or (stream.ownership.owner is None and stream.outages.reasons):
        return
    yield from _ingest_metrics(stream.ownership.head, stream.ownership.report or Report(""))
    yield from _history_metrics(stream.ownership.head, stream.storage.records)
    if stream.live.has_view:
        yield from _counter_metrics(stream, stream.ownership.head)


def _ingest_metrics(head: Head, report: Report) -> Iterator[Metric]:
    age = head.appended_at and max(0, time.time() - head.appended_at)
    lag = report.lag if head.topic else report.lag or 0
    yield _metric("baskets_total", "Baskets in the journal, since the stream began.", head.end)
    yield _metric("retracted_baskets_total", "Baskets that were taken back.", head.retracted)
    yield _metric("corrected_baskets_total", "Baskets that were replaced.", head.corrected)
    yield _metric("duplicates_total", "Messages dropped for a repeated id.", head.duplicates)
    yield _metric("dead_letters_total", "Rejected messages.", head.dead_letters)
    yield _metric("future_times_total", "Times in the future, replaced.", head.future_times)
    yield _metric("open_groups", "Baskets that wait for more lines.", head.open_groups)
    yield _metric("late_lines_total", "Lines whose order had closed.", head.late_lines)
    yield _metric(
        "groups_closed_early_total", "Groups closed at a limit.", head.groups_closed_early
    )
    yield _metric("consumer_lag_messages", "Messages in the topic and not in the journal.", lag)
    yield _metric("last_basket_age_seconds", "Time since a basket was journalled.", age)
    yield _metric("rejecting", "1 if a new stream has only rejects.", bool(report.rejecting))


def _counter_metrics(stream: Stream, head: Head) -> Iterator[Metric]:
    window = stream.live.view.window
    uncounted = max(0, head.end - stream.live.published.end)
    yield _metric("uncounted_baskets", "Journalled baskets that queries do not show.", uncounted)
    yield _metric("tracked_itemsets", "Sets in the counter.", window.tracked)
    yield _metric("window_weight", "The decayed sum of all baskets.", window.weight)
    yield _metric("gate", "The count that a set's subsets need for it to start.", window.gate)
    yield _metric("late_baskets_total", "Baskets too late to start sets.", window.late_baskets)
    yield _metric("long_baskets_total", "Baskets too long for every size.", window.cut_baskets)
    yield _metric("memory_bytes", "The counter's memory.", window.memory_bytes)
    if stream.ownership.owner:  # Another process's settings need not be the counter's.
        budget, limit = stream.settings.memory, stream.storage.journal_limit
        yield _metric("memory_budget_bytes", "The counter's memory budget.", budget)
        yield _metric("journal_limit_bytes", "Ingest pauses here.", limit)


def _history_metrics(head: Head, records: HistoryRecords) -> Iterator[Metric]:
    index, snapshots, audit, _ = records
    journal_bytes = max(0, head.bytes_appended - index.trimmed_bytes)
    sealed_at = index.files[-1].sealed_at if index.files else None
    yield _metric("journal_bytes", "The journal that is not yet trimmed.", journal_bytes)
    yield _metric("rotated_files", "Files in the history.", len(index.files))
    yield _metric("last_rotation_timestamp_seconds", "When the last file was sealed.", sealed_at)

    latest = snapshots.jobs[-1] if snapshots.jobs else None
    is_running = latest is not None and latest.state == "running"
    yield _metric("snapshot_running", "1 while a snapshot job runs.", is_running)
    yield _metric("snapshot_failures", "Jobs that have failed in a row.", snapshots.failures)
    if done := next((job for job in reversed(snapshots.regular) if job.state == "done"), None):
        seconds = done.duration_seconds or 0
        ended_at = done.started_at + seconds
        yield _metric("snapshot_duration_seconds", "What the last snapshot took.", seconds)
        yield _metric("snapshot_itemsets", "Sets in the last snapshot.", done.itemsets)
        yield _metric("last_snapshot_timestamp_seconds", "When it was done.", ended_at)

    for name, meaning in (
        ("recall", "The share of truly frequent sets that the last audit found frequent live."),
        ("largest_error", "The last audit's largest distance from a count to the true count."),
        ("broken_bounds", "Sets whose true count the last audit found outside their bounds."),
    ):
        yield _metric(f"audit_{name}", meaning, getattr(audit, name) if audit else None)


class Timed:
    """Times each request, under its route's pattern. All that match no route share one label."""

    def __init__(self, app: ASGIApp, timings: Timings) -> None:
        self._app = app
        self._timings = timings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            route = scope.get("route")
            is_known = scope.get("method") in (getattr(route, "methods", None) or ())
            name = f"{scope['method']} {route.path}" if route and is_known else "other"
            self._timings.answered(name, status, time.perf_counter() - started)
