"""Requests that change the stream must come to its owner."""

from fim_service.api.problems import ProblemError
from fim_service.runtime.outages import UnavailableError
from fim_service.store.claim import WRITES
from fim_service.store.records import NO_OWNER
from fim_service.stream.ownership import Owner
from fim_service.stream.parts import Stream

SHOW_SECONDS = 120
"""How long `wait` waits for queries to show a change."""


def taking_owner(stream: Stream, to_post: bool = True) -> Owner:
    if stream.ownership.owner is None:
        if stream.readiness.step or stream.ownership.report is None:
            raise UnavailableError(f"Not ready: {'; '.join(stream.readiness.why_not())}")
        if stream.ownership.report.waiting_for == [NO_OWNER]:
            raise UnavailableError(NO_OWNER)
        owner = stream.ownership.report.owner
        raise ProblemError(409, f"Send this to the stream's owner, {owner}", owner=owner)
    if to_post and stream.storage.store.volatile_reason and not stream.settings.volatile_redis:
        raise ProblemError(409, stream.storage.store.volatile_reason)
    if reason := stream.readiness.outages.reasons.get(
        WRITES
    ) or stream.readiness.outages.reasons.get("store"):
        raise UnavailableError(reason)
    return stream.ownership.owner
