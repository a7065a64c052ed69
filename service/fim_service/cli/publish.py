"""`fim publish`."""

import os
import time
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from fim_core.errors import InputError
from fim_core.parsing.times import parse_time
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.output import explain_compiling
from fim_service.cli.reading import READING_FLAGS, Reading
from fim_service.config.kafka_access import KafkaAccess, KafkaAccessFlags

_Switch = Annotated[bool, Parameter(negative="")]


class _Unsaid(str):
    """A default that can be told from the same text when it is typed."""

    __slots__ = ()


@dataclass(frozen=True, kw_only=True)
class _Reading(Reading):
    timezone: Annotated[str, Parameter(show_default=False)] = _Unsaid("UTC")
    """The zone of times with no offset, such as Europe/London, if it is not the service's."""


def publish(
    *files: str,
    url: Url = LOCAL_URL,
    token: Token = None,
    kafka: str | None = None,
    topic: str | None = None,
    rate: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=1e12))] = None,
    ids: Literal["auto", "column", "new", "file", "none"] = "auto",
    from_: Annotated[str | None, Parameter(name="--from")] = None,
    dry_run: _Switch = False,
    keep_stored: _Switch = False,
    allow_retracted: _Switch = False,
    allow_late: _Switch = False,
    allow_repeats: _Switch = False,
    reading: Annotated[_Reading | None, READING_FLAGS] = None,
    access: KafkaAccessFlags = None,
) -> None:
    """Send files of baskets to the service or to a Kafka topic, in time order if they have times.

    Nothing is sent unless every file can be read. The command ends when all baskets are
    acknowledged; with the service, once its queries show them.

    Parameters
    ----------
    files
        Files of any shape, or folders of them; - is standard input.
    kafka
        Send to these bootstrap servers, such as localhost:9092, in place of the service.
    topic
        The Kafka topic, if it is not "baskets".
    rate
        Send this many baskets a second, not as fast as possible.
    ids
        How an order is known again. With auto, by its store and number, as far as times and items
        agree; without a number, by its place in a file that begins alike. With column, by store and
        number alone. With new, no order of another file is the same. With file, by its place in
        this very file. With none, never.
    from_
        Send only the baskets from this date or time on.
    dry_run
        Only say how many orders are new, known and changed.
    keep_stored
        Let no changed order replace the stored one.
    allow_retracted
        Bring back the orders that were taken back by their ids or customers.
    allow_late
        Count older orders as the latest, and not where their times belong.
    allow_repeats
        Send orders even if the stream may have forgotten that it has them.
    """
    if not files:
        raise InputError("name a file to publish, or - for standard input")
    if kafka is not None and url != os.environ.get("FIM_URL", LOCAL_URL):
        raise InputError("pass --url or --kafka, not both")
    if kafka is None and topic is not None:
        raise InputError("--topic needs --kafka")
    if kafka is not None and dry_run:
        raise InputError("--dry-run asks the service, so pass --url in place of --kafka")
    # Imported here, so that --help and bad usage answer at once.
    from fim_core.baskets.provenance import Rule
    from fim_service.cli.local_times import have_local_times
    from fim_service.cli.outbox import Outbox
    from fim_service.cli.preflight import Preflight, note_future_times
    from fim_service.cli.sending import foresee, parcel_baskets, send_to_kafka, send_to_service

    switches = {
        Rule.KEEP_STORED: keep_stored,
        Rule.ALLOW_RETRACTED: allow_retracted,
        Rule.ALLOW_LATE: allow_late,
    }
    rules = Rule(sum(rule for rule, is_set in switches.items() if is_set))
    reading = reading or _Reading()
    has_zone = not isinstance(reading.timezone, _Unsaid)
    with Client(url, token) as client, explain_compiling():
        if kafka is None and not has_zone:
            reading = replace(reading, timezone=client.check_import()["timezone"])
        outbox = Outbox(files, reading, ids, _since(from_, reading), rules)
        are_local = [] if has_zone or kafka is None else have_local_times(files, reading)
        outbox.read_as_local(are_local)
        if not any(are_local):
            note_future_times(outbox)

        started = time.monotonic()
        if kafka is None:
            preflight = Preflight(outbox, client, parcel_baskets(rate))
            if dry_run or not preflight.is_stream_empty:
                preflight.check(allow_repeats)
            if dry_run:
                print(f"Would publish: {foresee(outbox, preflight).orders}")
                return
            outcome = send_to_service(outbox, client, preflight, rate)
        else:
            outcome = send_to_kafka(
                outbox, kafka, access or KafkaAccess(), topic or "baskets", rate
            )
    print(f"{outcome} ({time.monotonic() - started:,.1f} s)")
    if kafka is None:
        print(f"Orders: {outcome.orders}")
    outcome.raise_if_rejected()


def _since(from_: str | None, reading: Reading) -> int | None:
    try:
        return None if from_ is None else parse_time(from_, reading.zone)
    except InputError as error:
        raise InputError(f"--from: {error}") from None
