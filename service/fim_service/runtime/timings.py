"""How long this process's work takes. Every other metric is read from the state when scraped."""

from contextlib import AbstractContextManager
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram

from fim_core.choices import AnswerSource

TimedStep = Literal["append", "count", "view", "checkpoint", "rotation", "recount"]

_SECONDS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1, 5, 30)


class Timings:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        steps = self._histogram("fim_step_duration_seconds", "Steps of work.", "step")
        # Made now, since Prometheus cannot see a rise in a series that starts at 1.
        self._steps = {step: steps.labels(step) for step in get_args(TimedStep)}
        self._requests = self._histogram("fim_request_duration_seconds", "HTTP requests.", "route")
        self._answers = Counter(
            "fim_requests", "HTTP answers, by class of status.", ["status"], registry=self.registry
        )
        for status in ("2xx", "4xx", "5xx"):
            self._answers.labels(status)
        self._sources = Counter(
            "fim_answers",
            "Queries of sets and rules, by source.",
            ["source"],
            registry=self.registry,
        )
        for source in get_args(AnswerSource):
            self._sources.labels(source)

    def _histogram(self, name: str, meaning: str, label: str) -> Histogram:
        return Histogram(name, meaning, [label], registry=self.registry, buckets=_SECONDS)

    def step(self, step: TimedStep) -> AbstractContextManager[object]:
        """Time a `with` block."""
        return self._steps[step].time()

    def answered_from(self, source: AnswerSource) -> None:
        self._sources.labels(source).inc()

    def answered(self, route: str, status: int, seconds: float) -> None:
        """`route` becomes a label, so it must not be text from the request."""
        self._requests.labels(route).observe(seconds)
        self._answers.labels(f"{status // 100}xx").inc()
