"""What `fim publish` finds out from the service before it sends anything."""

import math
import sys
import time
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from fim_core.errors import InputError
from fim_core.limits import MOST_AHEAD_MILLISECONDS, NEGLIGIBLE_WEIGHT
from fim_core.parsing.times import format_time
from fim_core.parsing.units import some
from fim_service.cli.client import Client
from fim_service.cli.outbox import Outbox, Parcel
from fim_service.cli.output import note
from fim_service.cli.progress import progress_bar
from fim_service.ingest.published_orders import UNCLEAR

_REQUEST_BYTES = 1 << 20


class Preflight:
    def __init__(self, outbox: Outbox, client: Client, parcel_baskets: int = sys.maxsize) -> None:
        self._outbox, self._client, self._parcel_baskets = outbox, client, parcel_baskets
        self._stream = client.check_import()
        self.weightless = self._count_weightless()
        """So many of the first baskets will be too old to weigh anything once all are sent."""
        self.forecasts: list[dict[str, Any]] = []
        """For each parcel, once `check` has been called."""

    @property
    def is_stream_empty(self) -> bool:
        return bool(self._stream["is_empty"])

    def _count_weightless(self) -> int:
        outbox, half_life = self._outbox, self._stream["half_life_seconds"]
        if not half_life or outbox.times is None:
            return 0
        past = outbox.times[: outbox.before(_soon())]
        clock = max(self._stream["clock"] or 0, int(past.max(initial=0)))
        return outbox.before(clock - math.ceil(-1000 * half_life * math.log2(NEGLIGIBLE_WEIGHT)))

    def parcels(self) -> Iterator[Parcel]:
        return self._outbox.parcels(_REQUEST_BYTES, self._parcel_baskets, self.weightless)

    def check(self, allow_repeats: bool) -> None:
        """Fill `forecasts`, and refuse an export that could count wrongly."""
        if not allow_repeats:
            self._refuse_superseded()
        self._ask()
        self._refuse_unclear()
        if not allow_repeats:
            self._refuse_forgotten()

    def _ask(self) -> None:
        """Learn what would become of each order. A file is judged as a whole."""
        forecasts, check = self.forecasts, self._client.check_import
        with progress_bar("Comparing", self._outbox.total) as advance:
            for parcel in self.parcels():
                forecasts.append(check(parcel.body))
                advance(len(parcel.lines))
        # Its later orders may have overturned what its first ones suggested.
        final = {case: it for forecast in forecasts for case, it in forecast["verdicts"].items()}
        outdated = [not it["verdicts"].items() <= final.items() for it in forecasts]
        if any(outdated):
            for at, parcel in compress(enumerate(self.parcels()), outdated):
                forecasts[at] = check(parcel.body)

    def _total(self, name: str) -> int:
        return sum(forecast[name] for forecast in self.forecasts)

    def _refuse_unclear(self) -> None:
        if unclear := self._total("unclear"):
            raise InputError(
                f"it is unclear whether the stream has {some(unclear, 'order')} of this export, "
                f"so nothing was sent: {UNCLEAR}"
            )

    def _refuse_superseded(self) -> None:
        """A file whose orders were run together has other ids now, so it would count again."""
        for import_id, name in self._outbox.superseded.items():
            imports = self._client.get("/v1/imports", {}).json()["imports"]
            if any(each["id"] == import_id for each in imports):
                raise InputError(
                    f"{name} was published before, with different customers' or tills' orders run "
                    f"together. Nothing was sent. Take it back with `fim retract --import "
                    f"{import_id}`, and publish it again"
                )

    def _refuse_forgotten(self) -> None:
        outbox, until = self._outbox, self._stream["forgotten_until"]
        if forgotten := self._total("forgotten"):
            later = ""
            if outbox.times is not None and outbox.before(until + 1) < outbox.total:
                later = f"--from {format_time(until + 1)} sends only the later ones, and "
            raise InputError(
                f"the stream no longer remembers all order numbers up to {format_time(until)}, so "
                f"{some(forgotten, 'order')} here could count twice. Nothing was sent. "
                f"{later}--allow-repeats sends them all the same"
            )


def note_future_times(outbox: Outbox) -> None:
    if outbox.times is not None and (ahead := int(np.count_nonzero(outbox.times > _soon()))):
        note(
            f"The service replaces times that are in the future, as in {some(ahead, 'basket')} "
            "here. If they are local times, pass --timezone."
        )


def _soon() -> int:
    return int(time.time() * 1000) + MOST_AHEAD_MILLISECONDS
