"""The service's settings. Each is declared here once, and is both a flag and a variable."""

import re
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from fim_core.choices import Algorithm
from fim_core.errors import InputError
from fim_core.messages.mapping import Mapping
from fim_core.reading.labels import read_labels
from fim_core.reading.options import MessageOptions, flag
from fim_core.units import parse_duration, parse_share, parse_size
from fim_service.config.addresses import is_loopback
from fim_service.config.kafka_access import KAFKA_GROUP, TopicOptions, check_servers


def _group(title: str) -> Parameter:
    return Parameter(group=Group.create_ordered(title), negative=())


_SERVING, _STORE, _COUNTER, _HISTORY = map(
    _group, ("Serving", "Store", "Counter", "History and snapshots")
)
_KAFKA = Parameter(group=KAFKA_GROUP)
# A password that ended the host early would be shown as the host or the port in an error.
_REDIS_URL = re.compile(
    r"(rediss?|unix)://([^/?#\[\]]*@)?([\w.-]*|\[[\da-fA-F:.]+\])(:\d{1,5})?([/?][^@#]*)?", re.ASCII
)


@dataclass(frozen=True, kw_only=True)
class Settings(MessageOptions, TopicOptions):
    host: Annotated[str, _SERVING] = "127.0.0.1"
    """The address to listen on. Beyond loopback it needs --api-token or --no-auth."""
    port: Annotated[int, _SERVING] = 8000
    """The port to listen on."""
    api_token: Annotated[str | None, _SERVING] = field(default=None, repr=False)
    """The bearer token that may do everything."""
    read_token: Annotated[str | None, _SERVING] = field(default=None, repr=False)
    """A bearer token that cannot write or see dead letters."""
    no_auth: Annotated[bool, _SERVING] = False
    """Listen beyond loopback with no token."""
    allowed_hosts: Annotated[tuple[str, ...], _SERVING] = ()
    """Host names that are served without a token, beside the loopback names."""
    role: Annotated[Literal["all", "worker", "api"], _SERVING] = "all"
    """A worker consumes; an api replica only answers. Both need --redis."""
    log_format: Annotated[Literal["auto", "text", "json"], _SERVING] = "auto"
    """With auto, logs are text on a terminal and a JSON object a line elsewhere."""

    kafka: Annotated[str | None, _KAFKA] = None
    """Bootstrap servers, such as localhost:9092. Without them, baskets come only by POST."""
    topic: Annotated[str, _KAFKA] = "baskets"
    """The topic to consume."""
    trend_topic: Annotated[str | None, _KAFKA] = None
    """A topic that gets an event when a set starts or stops trending."""
    dead_letter_topic: Annotated[str | None, _KAFKA] = None
    """A topic that gets each rejected record, whole, with the reason in its headers."""

    redis: Annotated[str | None, _STORE] = field(default=None, repr=False)
    """A Redis URL, such as redis://localhost. Without it, the store is SQLite in --data-dir."""
    volatile_redis: Annotated[bool, _STORE] = False
    """Take POSTs though Redis could lose them."""
    data_dir: Annotated[Path, _STORE] = Path("fim-data")
    """The folder for the embedded store, and by default for the history."""
    stream: Annotated[str, _STORE] = "default"
    """Names the store's keys and the consumer group."""
    journal_limit: Annotated[str, _STORE] = "256MiB"
    """Ingest pauses when the store holds this much journal. At half of it, it is rotated."""

    decay: Annotated[float | None, _COUNTER] = None
    """The share of every count that each basket takes away: 0.0001 unless --half-life is set."""
    half_life: Annotated[str | None, _COUNTER] = None
    """Decay by the baskets' times instead, such as 6h."""
    trend_ratio: Annotated[float, _COUNTER] = 10
    """How many times shorter the trending window is."""
    max_size: Annotated[int, _COUNTER] = 4
    """The largest itemset."""
    min_tracked_support: Annotated[str, _COUNTER] = "0"
    """Track a set only once its subsets have this support, such as 0.25%."""
    memory: Annotated[str, _COUNTER] = "1GiB"
    """The counter's memory budget."""

    history: Annotated[str | None, _HISTORY] = field(default=None, repr=False)
    """A folder, or an s3:// or gs:// URL, that all workers share. By default DATA_DIR/history."""
    rotate_every: Annotated[str, _HISTORY] = "15m"
    """Seal the journal into a Parquet file when its oldest basket has waited this long."""
    rotate_baskets: Annotated[int, _HISTORY] = 1_000_000
    """Or when it holds this many baskets."""
    retention: Annotated[str | None, _HISTORY] = None
    """Delete files and snapshots older than this, such as 30d, unless the window needs them."""
    snapshot_algorithm: Annotated[Algorithm, _HISTORY] = "pcy"
    """The miner that runs after each rotation."""
    snapshot_min_support: Annotated[str, _HISTORY] = "0.001"
    """A snapshot's threshold. It is never under 5 baskets."""
    snapshot_span: Annotated[str, _HISTORY] = "24h"
    """A snapshot mines this much of the stream's time, and all that none has mined yet."""
    snapshot_memory: Annotated[str, _HISTORY] = "1GiB"
    """The memory for a snapshot job, and for an exact query."""
    snapshot_timeout: Annotated[str, _HISTORY] = "15m"
    """A job that takes longer fails."""
    dask: Annotated[str | None, _HISTORY] = None
    """The address of a Dask scheduler. Snapshots then run SON on its workers."""

    def __post_init__(self) -> None:
        MessageOptions.__post_init__(self)
        TopicOptions.__post_init__(self)
        outputs = [name for name in ("trend_topic", "dead_letter_topic") if getattr(self, name)]
        self._require("port", 0 < self.port < 65536, "must be from 1 to 65535")
        for name in ("stream", "topic", *outputs):
            is_plain = re.fullmatch(r"\w[\w.-]{0,200}", getattr(self, name), re.ASCII)
            self._require(name, is_plain, "may hold only letters, digits, '.', '_' and '-'")
        self._require(
            "redis",
            not self.redis or self.redis.startswith(("redis://", "rediss://", "unix://")),
            "must be a URL that starts with redis://, rediss:// or unix://",
        )
        self._require(
            "redis",
            not self.redis or _REDIS_URL.fullmatch(self.redis),
            "must be like redis://USER:PASSWORD@HOST:6379/0, with any / ? # [ ] or other special "
            "character of the password percent-encoded",
        )
        self._require(
            "history",
            not re.match(r"\w+://[^/?#]*[/?#].*@", self.history or ""),
            "must have any / ? or # of its key, and any @ of its path, percent-encoded",
        )
        for name in outputs:
            self._require(name, self.kafka, "needs --kafka")
            self._require(name, getattr(self, name) != self.topic, "must differ from --topic")
        are_apart = len({getattr(self, name) for name in outputs}) == len(outputs)
        self._require("dead_letter_topic", are_apart, "must differ from --trend-topic")
        if self.kafka:
            check_servers(self.kafka)
        self._require("role", self.role == "all" or self.redis, f"{self.role} needs --redis")
        self._require("read_token", not self.read_token or self.api_token, "needs --api-token")
        is_apart = not self.read_token or self.read_token != self.api_token
        self._require("read_token", is_apart, "must differ from --api-token, or it could write")
        self._require(
            "host",
            is_loopback(self.host) or self.api_token or self.no_auth,
            f"{self.host} is beyond loopback: set --api-token, or --no-auth to let everyone in",
        )
        self._require(
            "decay", self.decay is None or not self.half_life, "cannot be set with --half-life"
        )
        self._require("rotate_baskets", self.rotate_baskets > 0, "must be at least 1")
        # Each of these refuses a bad value now, and not when it is first needed.
        _ = self.counter_options, self.expiry(), self.share("snapshot_min_support")
        for name in ("rotate_every", "snapshot_span", "snapshot_timeout"):
            self.seconds(name)
        for name in ("journal_limit", "snapshot_memory"):
            self.size(name)
        _ = self.display_names, Mapping(self, Counter())

    @cached_property
    def display_names(self) -> dict[str, str]:
        return read_labels(self.labels) if self.labels else {}

    @property
    def counter_options(self) -> dict[str, Any]:
        """The arguments of DecayingCounter, in one spelling, so that they can be compared."""
        if self.half_life:
            decay = {"half_life": self.seconds("half_life")}
        else:
            decay = {"decay": 1e-4 if self.decay is None else self.decay}
        return decay | {
            "trend_ratio": self.trend_ratio,
            "max_size": self.max_size,
            "min_tracked_support": self.share("min_tracked_support"),
            "memory": self.size("memory"),
        }

    @property
    def counted_with(self) -> dict[str, Any]:
        """Every setting whose change rebuilds the counter."""
        return self.counter_options | {"ignore": sorted(self.ignore)}

    @property
    def history_location(self) -> str:
        return self.history or str(self.data_dir / "history")

    def expiry(self) -> float:
        """Return the time before which files and snapshots are past retention."""
        return time.time() - self.seconds("retention") if self.retention else 0

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    def seconds(self, name: str) -> float:
        return parse_duration(getattr(self, name), flag(name)).total_seconds()

    def size(self, name: str) -> int:
        return parse_size(getattr(self, name), flag(name))

    def share(self, name: str) -> float:
        return float(parse_share(getattr(self, name), flag(name)))

    @staticmethod
    def _require(name: str, holds: object, problem: str) -> None:
        if not holds:
            raise InputError(f"{flag(name)} {problem}")
