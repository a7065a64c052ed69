"""`fim publish`."""

import os
import time
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from fim_core.errors import InputError
from fim_core.parsing.times import parse_time, parse_zone
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.output import explain_compiling
from fim_service.cli.reading import Reading, ReadingFlags
from fim_service.config.kafka_access import KafkaAccess, KafkaAccessFlags


def publish(
    *files: str,
    url: Url = LOCAL_URL,
    token: Token = None,
    kafka: str | None = None,
    topic: str | None = None,
    rate: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=1e12))] = None,
    ids: Literal["auto", "file", "column", "none"] = "auto",
    from_: Annotated[str | None, Parameter(name="--from")] = None,
    allow_late: Annotated[bool, Parameter(negative="")] = False,
    allow_repeats: Annotated[bool, Parameter(negative="")] = False,
    reading: ReadingFlags = None,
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
        What makes a basket a repeat. With auto, its order number and time (with no times, its
        number and items), or without a number, its place in the same file. With column, its number
        alone; with file, its place alone; with none, nothing.
    from_
        Send only the baskets from this date or time on.
    allow_late
        Send new baskets even if they are far behind the stream.
    allow_repeats
        Send orders even if the stream may have forgotten that it has them.
    """
    if not files:
        raise InputError("name a file to publish, or - for standard input")
    if kafka is not None and url != os.environ.get("FIM_URL", LOCAL_URL):
        raise InputError("pass --url or --kafka, not both")
    if kafka is None and topic is not None:
        raise InputError("--topic needs --kafka")
    # Imported here, so that --help and bad usage answer at once.
    from fim_service.cli.outbox import Outbox
    from fim_service.cli.preflight import PreflightChecks, note_future_times
    from fim_service.cli.sending import send_to_kafka, send_to_service

    reading = reading or Reading()
    try:
        since = None if from_ is None else parse_time(from_, parse_zone(reading.timezone))
    except InputError as error:
        raise InputError(f"--from: {error}") from None
    with Client(url, token) as client, explain_compiling():
        outbox = Outbox(files, reading, ids, since)
        note_future_times(outbox)
        started = time.monotonic()
        if kafka is None:
            precautions = PreflightChecks(outbox, client)
            if not allow_repeats:
                precautions.refuse_superseded()
                precautions.refuse_forgotten()
            if not allow_late:
                precautions.refuse_late()
            outcome = send_to_service(outbox, client, rate, precautions.weightless)
        else:
            outcome = send_to_kafka(
                outbox, kafka, access or KafkaAccess(), topic or "baskets", rate
            )
    print(f"{outcome} ({time.monotonic() - started:,.1f} s)")
    outcome.raise_if_rejected()
