"""What `fim publish` finds out from the service before it sends anything."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from fim_core.errors import InputError
from fim_core.limits import MOST_AHEAD_MILLISECONDS, NEGLIGIBLE_WEIGHT
from fim_core.parsing.times import format_time
from fim_core.parsing.units import some
from fim_service.cli.client import LOCAL_URL, Client
from fim_service.cli.outbox import Outbox
from fim_service.cli.output import note

# A window that decays by baskets takes those that come last for the latest, whatever their times.
_FAR_BEHIND_MILLISECONDS = 7 * 24 * 3600 * 1000
_NOTICEABLE_SHARE = 0.01
_FEWEST_TO_DISTURB = 5
_MOST_OF_A_TEST = 100


class _New(NamedTuple):
    baskets: int
    latest: int
    """Their latest time, if they have times."""


class PreflightChecks:
    def __init__(self, outbox: Outbox, client: Client) -> None:
        self._outbox, self._client = outbox, client
        self._stream: dict[str, Any] = client.check_import({})
        half_life = self._stream["half_life_seconds"]
        self._horizon_ms = math.ceil(-1000 * (half_life or 0) * math.log2(NEGLIGIBLE_WEIGHT))
        """The age at which a basket weighs nothing, or 0 if the window decays by baskets."""

    @property
    def weightless(self) -> int:
        """How many of the first baskets will be too old to weigh anything once all are sent."""
        if not self._horizon_ms or self._outbox.times is None:
            return 0
        past = self._outbox.times[: self._outbox.before(_soon())]
        clock = max(self._stream["clock"] or 0, int(past.max(initial=0)))
        return self._outbox.before(clock - self._horizon_ms)

    def refuse_superseded(self) -> None:
        """A file whose orders were run together has other ids now, so it would count again."""
        for import_id, name in self._outbox.superseded.items():
            if import_id in {
                each["id"] for each in self._client.get("/v1/imports", {}).json()["imports"]
            }:
                raise InputError(
                    f"{name} was published before, with different customers' or tills' orders run "
                    f"together. Nothing was sent. Take it back with `fim retract --import "
                    f"{import_id}`, and publish it again"
                )

    def refuse_forgotten(self) -> None:
        outbox, until = self._outbox, self._stream["forgotten_until"]
        if until is None or not outbox.has_order_numbers:
            return
        stop = outbox.total if outbox.times is None else outbox.before(until + 1)
        if new := self._find_new(0, stop).baskets:
            later = ""
            if stop < outbox.total:
                later = f"--from {format_time(until + 1)} sends only the later ones, and "
            raise InputError(
                f"the stream no longer remembers all order numbers up to {format_time(until)}, so "
                f"{some(new, 'order')} here could count twice. Nothing was sent. "
                f"{later}--allow-repeats sends them all the same"
            )

    def refuse_late(self) -> None:
        outbox, stream = self._outbox, self._stream
        if outbox.times is None or stream["clock"] is None:
            return
        if not self._horizon_ms and stream["baskets"] < _FEWEST_TO_DISTURB:
            return
        stop = outbox.before(stream["clock"] - (self._horizon_ms or _FAR_BEHIND_MILLISECONDS))
        late = self._find_new(0, stop)
        if not late.baskets or (
            not self._horizon_ms and late.baskets < _NOTICEABLE_SHARE * stream["weight"]
        ):
            return
        # A few stragglers in an export that is otherwise current are no mistake.
        if late.baskets > self._find_new(stop, outbox.total).baskets:
            raise InputError(self._why_late(late, int(outbox.times[stop - 1])))

    def _why_late(self, late: _New, last_behind: int) -> str:
        clock = self._stream["clock"]
        harm, otherwise = "pass for the latest", "A service with --half-life weighs them by age"
        if self._horizon_ms:
            harm, otherwise = "count for nothing", "They then count in slices of their period"
        why = (
            f"the stream is at {format_time(clock)}, so {some(late.baskets, 'new basket')} from "
            f"up to {format_time(late.latest)} would {harm} in live answers. Nothing was sent. "
            f"--allow-late sends them all the same. {otherwise}"
        )
        if self._stream["baskets"] <= _MOST_OF_A_TEST:
            url = "" if self._client.url == LOCAL_URL else " and the same --url"
            why += (
                ". If the later baskets were only a test, first take them back with "
                f"`fim retract --from {format_time(last_behind + 1000)}`{url}"
            )
        return why

    def _find_new(self, start: int, stop: int) -> _New:
        found = list(map(self._client.check_import, self._outbox.identities(start, stop)))
        latest = max((it["highest_mark"] for it in found), default=0)
        return _New(sum(it["new"] for it in found), latest)


def note_future_times(outbox: Outbox) -> None:
    if outbox.times is not None and (ahead := int(np.count_nonzero(outbox.times > _soon()))):
        note(
            f"The service replaces times that are in the future, as in {some(ahead, 'basket')} "
            "here. If they are local times, pass --timezone."
        )


def _soon() -> int:
    return int(time.time() * 1000) + MOST_AHEAD_MILLISECONDS
