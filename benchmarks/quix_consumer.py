"""The peer of `benchmarks.service`: a Quix Streams application that only decodes a topic's JSON.

`python quix_consumer.py ADDRESS TOPIC PARTITIONS COUNT` prints a line after its first message, then
the seconds that it took from the first to the last of COUNT more. It runs in an environment of its
own, since Quix Streams pins an older confluent-kafka than the tests do.
"""

import sys
import time

FIRST_LINE = "decoded the first message"
LAST_LINE = "seconds for the rest:"


def main(address, topic, partitions, count):
    from quixstreams import Application
    from quixstreams.models.topics import TopicAdmin, TopicConfig

    # The mock cluster has no controller to describe a topic.
    TopicAdmin.inspect_topics = lambda _, topic_names, **__: dict.fromkeys(
        topic_names, TopicConfig(partitions, 1)
    )
    app = Application(
        address, consumer_group=f"peer-{topic}", auto_offset_reset="earliest", loglevel="WARNING"
    )
    seen = start = 0

    def note(_):
        nonlocal seen, start
        if seen == 0:
            print(FIRST_LINE, flush=True)
        elif seen == 1:
            start = time.monotonic()
        elif seen == count:
            print(f"{LAST_LINE} {time.monotonic() - start}", flush=True)
        seen += 1

    app.dataframe(app.topic(topic, value_deserializer="json")).update(note)
    app.run()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
