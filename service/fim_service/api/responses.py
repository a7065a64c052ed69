"""What answers have in common."""

import time
from collections.abc import Mapping
from typing import Any

from fastapi import Response
from msgspec import json

from fim_core.parsing.times import format_time
from fim_core.query.answer import SliceSummary
from fim_service.stream.live_view import PublishedView
from fim_service.stream.parts import Stream

CSV_TOO: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}


def json_response(content: object, status: int = 200) -> Response:
    """Answer without FastAPI's validation, which would cost more than the query."""
    return Response(json.encode(content), status, media_type="application/json")


def csv_response(content: bytes, name: str, told: Mapping[str, str] = {}) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"', **told}
    return Response(content, headers=headers, media_type="text/csv")


def iso_time(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds * 1000)


def with_slice(about: dict[str, Any], facts: SliceSummary | None) -> dict[str, Any]:
    """Add what a slice came to. Supports are over its weight, so that is the window's too."""
    if facts is None:
        return about
    return about | {"window": about["window"] | {"weight": facts.weight}, "slice": facts.describe()}


def describe_window(stream: Stream, published: PublishedView | None = None) -> dict[str, Any]:
    """Return the `window` of an answer about this view, or the latest."""
    published = published or stream.live.published
    window, stamp, report = published.view.window, published.stamp, stream.ownership.report
    return {
        "baskets": window.baskets,
        "weight": window.weight,
        "decay": window.decay,
        "half_life_seconds": window.half_life_seconds,
        "max_size": window.max_size,
        "tracked": window.tracked,
        "as_of": None if window.clock_ms is None else format_time(window.clock_ms),
        "catching_up": stamp.catching_up or stream.readiness.step is not None,
        "age_seconds": round(max(0, time.time() - stamp.made_at), 3),
        "stale": bool(stream.readiness.outages.reasons or (report and report.waiting_for)),
    }
