"""The service's settings. Each is declared here once, and is both a flag and a variable."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, Token

from fim_core.choices import Algorithm
from fim_core.errors import InputError
from fim_core.io.options import MessageOptions
from fim_core.parsing.paths import JsonPath
from fim_core.parsing.spelling import normal
from fim_core.parsing.units import parse_duration, parse_share, parse_size
from fim_service.config.kafka_access import KAFKA_GROUP, TopicOptions, check_servers
from fim_service.config.trust import is_loopback
from fim_service.runtime.wording import flag


def _group(title: str) -> Parameter:
    return Parameter(group=Group.create_ordered(title), negative=())


_SERVING, _LINES, _STORE, _COUNTER, _HISTORY = map(
    _group, ("Serving", "With --group-by", "Store", "Counter", "History and snapshots")
)
_KAFKA = Parameter(group=KAFKA_GROUP)
# A password that ended the host early would be shown as the host or the port in an error.
_REDIS_URL = re.compile(
    r"(rediss?|unix)://([^/?#\[\]]*@)?([\w.-]*|\[[\da-fA-F:.]+\])(:\d{1,5})?([/?][^@#]*)?", re.ASCII
)

_VISITOR = re.compile(
    r"user|\buid\b|visitor|customer|shopper|client|member|device|anonymous|cookie"
)
_ONE_BASKET = re.compile(r"order|invoice|receipt|transaction|basket|cart|session|visit(?!or)")


def _parsed(default: str | None, parse: Callable[[Any, str], float]) -> Any:
    """A field that takes text such as 6h from Python too."""
    value = None if default is None else parse(default, "a default")
    return field(default=value, metadata={"parse": parse})


def _typed(
    parse: Callable[[Any, str], float], metavar: str, show: Callable[[Any], str]
) -> Parameter:
    def convert(_: type, tokens: Sequence[Token]) -> float:
        return parse(tokens[0].value, "")

    return Parameter(
        converter=convert, metavar=metavar, show_default=lambda it: show(it) if it else it
    )


def _seconds(value: str | float, name: str) -> float:
    return parse_duration(value, name).total_seconds()


def _share(value: str | float, name: str) -> float:
    return float(parse_share(value, name))


def _require(name: str, holds: object, problem: str) -> None:
    if not holds:
        raise InputError(f"{flag(name)} {problem}")


_DURATION = _typed(_seconds, "DURATION", lambda s: f"{s / 60:g}m" if s < 3600 else f"{s / 3600:g}h")
_SIZE = _typed(parse_size, "SIZE", lambda size: f"{size >> 20}MiB")
_SHARE = _typed(_share, "SHARE", str)


@dataclass(frozen=True, kw_only=True)
class ProcessSettings:
    """How one process serves. The processes of a stream may differ in these."""

    host: Annotated[str, _SERVING] = "127.0.0.1"
    """The address to listen on. Beyond loopback it needs --api-token or --no-auth."""
    port: Annotated[int, _SERVING] = 8000
    """The port to listen on."""
    advertised_host: Annotated[str | None, _SERVING] = None
    """The host that other processes name as the owner's, if it is not --host."""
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
    metrics_segment: Annotated[str | None, _SERVING] = None
    """A segment, such as Country. /metrics then has the top sets of its ten commonest values."""
    log_format: Annotated[Literal["auto", "text", "json"], _SERVING] = "auto"
    """With auto, logs are text on a terminal and a JSON object a line elsewhere."""

    def __post_init__(self) -> None:
        _require("port", 0 < self.port < 65536, "must be from 1 to 65535")
        is_name = not re.search(r"=|[!<>]\s*$|^\s+$", self.metrics_segment or "")
        _require("metrics_segment", is_name, "must be a segment's name, such as Country")
        _require("read_token", not self.read_token or self.api_token, "needs --api-token")
        is_apart = not self.read_token or self.read_token != self.api_token
        _require("read_token", is_apart, "must differ from --api-token, or it could write")
        _require(
            "host",
            is_loopback(self.host) or self.api_token or self.no_auth,
            f"{self.host} is beyond loopback: set --api-token, or --no-auth to let everyone in",
        )

    @property
    def url(self) -> str:
        return self.url_at(self.host)

    def url_at(self, host: str) -> str:
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class StreamSettings(MessageOptions, TopicOptions):
    """How a stream is read, counted and kept. Durations are in seconds, and sizes in bytes."""

    day_first: Annotated[bool | None, Parameter(negative="--no-day-first")] = None
    catalog: Annotated[Path | None, _SERVING] = None
    """A table with the item, perhaps a name, and other columns as levels, such as a category."""
    never_offer: Annotated[tuple[str, ...], _SERVING] = ()
    """Suggest no item that passes this in the catalogue, such as in_stock=false. Repeatable."""

    kafka: Annotated[str | None, _KAFKA] = None
    """Bootstrap servers, such as localhost:9092. Without them, baskets come only by POST."""
    topic: Annotated[str, _KAFKA] = "baskets"
    """The topic to consume."""
    trend_topic: Annotated[str | None, _KAFKA] = None
    """A topic that gets an event when a set starts or stops trending."""
    dead_letter_topic: Annotated[str | None, _KAFKA] = None
    """A topic that gets each rejected record, whole, with the reason in its headers."""

    group_gap: Annotated[float, _LINES, _DURATION] = _parsed("5m", _seconds)
    """A group becomes a basket after this long without a line."""
    group_as: Annotated[Literal["auto", "order", "visit"], _LINES] = "auto"
    """An order counts once, and a visitor at each visit. With auto, --group-by's name tells."""
    max_open_groups: Annotated[int, _LINES] = 100_000
    """Past this many, the longest idle group closes early."""

    redis: Annotated[str | None, _STORE] = field(default=None, repr=False)
    """A Redis URL, such as redis://localhost. Without it, the store is SQLite in --data-dir."""
    volatile_redis: Annotated[bool, _STORE] = False
    """Take POSTs though Redis could lose them."""
    data_dir: Annotated[Path, _STORE] = Path("fim-data")
    """The folder for the embedded store, and by default for the history."""
    stream: Annotated[str, _STORE] = "default"
    """Names the store's keys and the consumer group."""
    journal_limit: Annotated[int, _STORE, _SIZE] = _parsed("256MiB", parse_size)
    """Ingest pauses when the store holds this much journal. At half of it, it is rotated."""

    decay: Annotated[float | None, _COUNTER] = None
    """The share of every count that each basket takes away: 0.0001 unless --half-life is set."""
    half_life: Annotated[float | None, _COUNTER, _DURATION] = _parsed(None, _seconds)
    """Decay by the baskets' times instead, such as 6h."""
    trend_ratio: Annotated[float, _COUNTER] = 10
    """How many times shorter the trending window is."""
    max_size: Annotated[int, _COUNTER] = 4
    """The largest itemset."""
    min_tracked_support: Annotated[float, _COUNTER, _SHARE] = _parsed("0", _share)
    """Track a set only once its subsets have this support, such as 0.25%."""
    memory: Annotated[int, _COUNTER, _SIZE] = _parsed("1GiB", parse_size)
    """The counter's memory budget."""
    recent_memory: Annotated[int, _COUNTER, _SIZE] = _parsed("256MiB", parse_size)
    """The memory for the recent baskets, which recounts read."""

    history: Annotated[str | None, _HISTORY] = field(default=None, repr=False)
    """A folder, or an s3:// or gs:// URL, that all workers share. By default DATA_DIR/history."""
    rotate_every: Annotated[float, _HISTORY, _DURATION] = _parsed("15m", _seconds)
    """Seal the journal into a Parquet file when its oldest basket has waited this long."""
    rotate_baskets: Annotated[int, _HISTORY] = 1_000_000
    """Or when it holds this many baskets."""
    retention: Annotated[float | None, _HISTORY, _DURATION] = _parsed(None, _seconds)
    """Delete files and snapshots older than this, such as 30d, unless the window needs them."""
    snapshot_algorithm: Annotated[Algorithm, _HISTORY] = "pcy"
    """The miner that runs after each rotation."""
    snapshot_min_support: Annotated[float, _HISTORY, _SHARE] = _parsed("0.001", _share)
    """A snapshot's threshold. It is never under 5 baskets."""
    snapshot_span: Annotated[float, _HISTORY, _DURATION] = _parsed("24h", _seconds)
    """A snapshot mines this much of the stream's time, and all that none has mined yet."""
    snapshot_memory: Annotated[int, _HISTORY, _SIZE] = _parsed("1GiB", parse_size)
    """The memory for a snapshot job, and for a recount."""
    snapshot_timeout: Annotated[float, _HISTORY, _DURATION] = _parsed("15m", _seconds)
    """A job that takes longer fails."""
    query_timeout: Annotated[float, _HISTORY, _DURATION] = _parsed("1m", _seconds)
    """A query of the history that takes longer is refused. A snapshot job can mine its slice."""
    dask: Annotated[str | None, _HISTORY] = None
    """The address of a Dask scheduler. Snapshots and large periods then run SON on its workers."""

    def __post_init__(self) -> None:
        MessageOptions.__post_init__(self)
        TopicOptions.__post_init__(self)
        for option in fields(self):
            value = getattr(self, option.name)
            if (parse := option.metadata.get("parse")) and value is not None:
                object.__setattr__(self, option.name, parse(value, option.name))
        outputs = [name for name in ("trend_topic", "dead_letter_topic") if getattr(self, name)]
        for name in ("stream", "topic", *outputs):
            is_plain = re.fullmatch(r"\w[\w.-]{0,200}", getattr(self, name), re.ASCII)
            _require(name, is_plain, "may hold only letters, digits, '.', '_' and '-'")
        _require(
            "redis",
            not self.redis or self.redis.startswith(("redis://", "rediss://", "unix://")),
            "must be a URL that starts with redis://, rediss:// or unix://",
        )
        _require(
            "redis",
            not self.redis or _REDIS_URL.fullmatch(self.redis),
            "must be like redis://USER:PASSWORD@HOST:6379/0, with any / ? # [ ] or other special "
            "character of the password percent-encoded",
        )
        _require(
            "history",
            not re.match(r"\w+://[^/?#]*[/?#].*@", self.history or ""),
            "must have any / ? or # of its key, and any @ of its path, percent-encoded",
        )
        for name in outputs:
            _require(name, self.kafka, "needs --kafka")
            _require(name, getattr(self, name) != self.topic, "must differ from --topic")
        are_apart = len({getattr(self, name) for name in outputs}) == len(outputs)
        _require("dead_letter_topic", are_apart, "must differ from --trend-topic")
        if self.kafka:
            check_servers(self.kafka)
        _require(
            "decay", self.decay is None or not self.half_life, "cannot be set with --half-life"
        )
        _require("rotate_baskets", self.rotate_baskets > 0, "must be at least 1")
        is_one = not (self.catalog and self.labels)
        _require("labels", is_one, "cannot go with --catalog; give the catalogue a column `name`")
        _require("group_gap", self.group_gap >= 0.001, "must be at least 1ms")
        _require("max_open_groups", self.max_open_groups > 0, "must be at least 1")
        is_known = self.currency or not self.currency_path
        _require("currency_path", is_known, "needs --currency, since values are never converted")
        for condition in self.conditions:
            JsonPath.parse(condition.column, "where")

    @property
    def start(self) -> str | int:
        return self.start_in(self.zone)

    @property
    def groups_are_visits(self) -> bool:
        """Whether a line after its group has closed starts another basket."""
        if self.group_as != "auto":
            return self.group_as == "visit"
        ends = " ".join(re.findall(r"[^.]+(?:\.id)?$", path.lower())[0] for path in self.group_by)
        return bool(_VISITOR.search(ends)) and not _ONE_BASKET.search(ends)

    @property
    def counter_options(self) -> dict[str, Any]:
        """The arguments of DecayingCounter, in one spelling, so that they can be compared."""
        if self.half_life:
            decay = {"half_life": self.half_life}
        else:
            decay = {"decay": 1e-4 if self.decay is None else self.decay}
        return decay | {
            "trend_ratio": self.trend_ratio,
            "max_size": self.max_size,
            "min_tracked_support": self.min_tracked_support,
            "memory": self.memory,
        }

    @property
    def counted_with(self) -> dict[str, Any]:
        """Every setting whose change rebuilds the counter."""
        return self.counter_options | {"ignore": sorted(map(normal, self.ignore))}

    def expiry(self) -> float:
        """Return the time before which files and snapshots are past retention."""
        return time.time() - self.retention if self.retention else 0


@dataclass(frozen=True, kw_only=True)
class Settings(ProcessSettings, StreamSettings):
    def __post_init__(self) -> None:
        StreamSettings.__post_init__(self)
        ProcessSettings.__post_init__(self)
        _require("role", self.role == "all" or self.redis, f"{self.role} needs --redis")
