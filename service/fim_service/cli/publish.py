"""`fim publish`."""

import os
import time
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from fim_core.errors import InputError
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.compiling import explain_compiling
from fim_service.cli.reading import Reading, ReadingFlags
from fim_service.config.kafka_access import KafkaAccess, KafkaAccessFlags


def publish(
    *files: str,
    url: Url = LOCAL_URL,
    token: Token = None,
    kafka: str | None = None,
    topic: str | None = None,
    rate: Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=1e12))] = None,
    ids: Literal["file", "column", "none"] = "file",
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
        With file, ids are made from each file's content, so a rerun counts nothing twice. With
        column they are the order numbers, so a backfill may overlap a live topic.
    """
    if not files:
        raise InputError("name a file to publish, or - for standard input")
    if kafka is not None and url != os.environ.get("FIM_URL", LOCAL_URL):
        raise InputError("pass --url or --kafka, not both")
    if kafka is None and topic is not None:
        raise InputError("--topic needs --kafka")
    # Imported here, so that --help and bad usage answer at once.
    from fim_service.cli.outbox import Outbox
    from fim_service.cli.sending import send_to_kafka, send_to_service

    with Client(url, token) as client, explain_compiling():
        outbox = Outbox(files, reading or Reading(), ids)
        started = time.monotonic()
        if kafka is None:
            outcome = send_to_service(outbox, client, rate)
        else:
            outcome = send_to_kafka(
                outbox, kafka, access or KafkaAccess(), topic or "baskets", rate
            )
    print(f"{outcome} ({time.monotonic() - started:,.1f} s)")
    outcome.raise_if_rejected()
