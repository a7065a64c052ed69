"""The store in Redis: the journal is a stream, and each write is one script."""

import asyncio
import logging
from collections.abc import Awaitable, Iterator
from typing import Any, Self

from redis import ReadOnlyError, RedisError, ResponseError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection

from fim_core.errors import InputError
from fim_service.config.trust import NOT_CHECKED
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import FORMAT, RefusedError, Store, Write, check_format

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_REWRITE_SECONDS = 30
_REWRITING = ("aof_rewrite_in_progress", "aof_rewrite_scheduled")
_JOURNALS_TO_MAXMEMORY = 4

# Redis does not roll a script back, so each checks everything first, ACLs included. With the
# shebang, a full server refuses the script before its first write.
_APPLY = """#!lua
local token, number = unpack(redis.call('HMGET', KEYS[1], 'token', 'number'))
if token ~= ARGV[1] then return 0 end
if number == ARGV[3] then return 1 end
if number ~= ARGV[2] then return 0 end
local commands, at = {}, 4
while at <= #ARGV do
    local length = tonumber(ARGV[at])
    table.insert(commands, {unpack(ARGV, at + 1, at + length)})
    at = at + length + 1
end
table.insert(commands, {'HSET', KEYS[1], 'number', ARGV[3]})
for _, command in ipairs(commands) do
    if not redis.acl_check_cmd(unpack(command)) then
        return redis.error_reply('NOPERM the user may not run ' .. command[1] .. ' ' .. command[2])
    end
end
for _, command in ipairs(commands) do redis.call(unpack(command)) end
return 1
"""
_CLAIM = """#!lua
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then
    redis.call('HSET', KEYS[1], 'token', ARGV[1], 'number', '0', 'format', ARGV[2])
end
"""
# The lease is renewed in a full server too, or the owner would change for no gain.
_LEASE = """#!lua flags=allow-oom
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return redis.call('PEXPIRETIME', KEYS[1]) end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
"""
_RELEASE = """#!lua flags=allow-oom
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
"""


class _Pool(BlockingConnectionPool):
    """Connections that follow Redis's address to a new primary.

    After a failover the address leads to the new primary, but open connections stay with the
    old one. redis-py drops them only under Sentinel.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._renewed: set[AbstractConnection] = set()

    @classmethod
    def to(cls, url: str) -> Self:
        options: dict[str, Any] = dict.fromkeys(
            ("socket_timeout", "socket_connect_timeout"), _TIMEOUT_SECONDS
        )
        if url.startswith("rediss://"):
            options["ssl_exclude_verify_flags"] = [NOT_CHECKED]
        try:
            pool = cls.from_url(url, **options)
            # It does not connect yet, but takes the URL's options.
            pool.connection_class(**pool.connection_kwargs)
        except (ValueError, TypeError, RedisError):
            # The library's message can repeat a part of the password.
            raise InputError(
                "--redis has a port, or an option after ?, that is not valid"
            ) from None
        return pool

    def renew(self) -> None:
        """Make each connection connect again before its next use. No command is interrupted."""
        self._renewed.clear()

    async def ensure_connection(self, connection: AbstractConnection) -> None:
        if connection not in self._renewed:
            await connection.disconnect(nowait=True)
            self._renewed.add(connection)
        await super().ensure_connection(connection)


class RedisStore(Store):
    def __init__(self, url: str, stream: str) -> None:
        self._prefix = f"fim:{stream}:"
        self._pool = _Pool.to(url)
        self._redis = Redis.from_pool(self._pool)
        self._apply, self._claim, self._lease, self._release = map(
            self._redis.register_script, (_APPLY, _CLAIM, _LEASE, _RELEASE)
        )

    async def check(self) -> None:
        info = await self._call(self._redis.info())
        if int(str(info["redis_version"]).split(".")[0]) < 7:
            raise RefusedError(f"Redis is version {info['redis_version']}; 7 or later is needed")
        if info.get("cluster_enabled"):
            raise RefusedError("Redis is in cluster mode; a single primary is needed")
        # A process that only reads gets no error from a primary that has become a replica.
        if info.get("role") == "slave":
            self._pool.renew()
        # A volatile policy evicts only keys that expire: here, just the lease and the pulse.
        policy = info.get("maxmemory_policy", "noeviction")
        if not policy.startswith(("noeviction", "volatile-")):
            raise RefusedError(
                f"Redis could evict the stream's keys (maxmemory-policy is {policy}): "
                "set `maxmemory-policy noeviction`"
            )
        if found := await self._call(self._redis.hget(self._prefix + "fence", "format")):
            check_format("The stream in Redis", int(found))
        # Trimming takes a rotation and a checkpoint, which a full server would refuse for ever.
        self.journal_room = info.get("maxmemory", 0) // _JOURNALS_TO_MAXMEMORY or None
        if info.get("aof_enabled") and await self._call(self._syncs_every_write()):
            self.volatile_reason = None
        else:
            self.volatile_reason = (
                "Redis could lose an acknowledged basket: set `appendonly yes`, "
                "`appendfsync always` and `no-appendfsync-on-rewrite no` in Redis, "
                "or accept the risk with --volatile-redis"
            )

    async def _syncs_every_write(self) -> bool:
        try:
            found = await self._redis.config_get("*appendfsync*")
        except ResponseError:
            # Hosted servers disable CONFIG, which leaves what INFO says of persistence.
            return True
        skips_some = found.get("no-appendfsync-on-rewrite") == "yes"
        return bool(found.get("appendfsync") == "always") and not skips_some

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def claim(self, token: str) -> None:
        # A new owner must not load the stream through a connection to a former primary.
        self._pool.renew()
        await self._call(self._claim([self._prefix + "fence"], [token, FORMAT]))

    async def fence(self) -> tuple[str, int]:
        token, number = await self._call(
            self._redis.hmget(self._prefix + "fence", ["token", "number"])
        )
        return (token or b"").decode(), int(number or 0)

    async def apply(self, token: str, number: int, write: Write) -> bool:
        keys = {self._prefix + "fence": None}
        arguments: list[Any] = [token, number - 1, number]
        for name, key, *rest in _commands(write):
            keys[self._prefix + key] = None
            arguments += [2 + len(rest), name, self._prefix + key, *rest]
        return bool(await self._call(self._apply(list(keys), arguments)))

    async def scrub(self) -> None:
        await self._call(self._rewrite_log())

    async def _rewrite_log(self) -> None:
        async def until_idle() -> None:
            while any(map((await self._redis.info("persistence")).get, _REWRITING)):  # noqa: ASYNC110
                await asyncio.sleep(0.02)

        if not (await self._redis.info("persistence")).get("aof_enabled"):
            return
        try:
            async with asyncio.timeout(_REWRITE_SECONDS):
                await until_idle()  # One that is under way began with the deleted keys.
                await self._redis.bgrewriteaof()
                await until_idle()
        except (ResponseError, TimeoutError) as error:  # Hosted servers disable the command.
            log.warning(
                "Redis keeps deleted baskets in its append-only file until it rewrites that: %s",
                str(error) or "it takes long",
            )

    async def get(self, key: str) -> bytes | None:
        value: bytes | None = await self._call(self._redis.get(self._prefix + key))
        return value

    async def increment(self, key: str) -> int:
        return int(await self._call(self._redis.incr(self._prefix + key)))

    async def enqueue(self, key: str, value: bytes) -> None:
        await self._call(self._redis.rpush(self._prefix + key, value))

    async def get_list(self, key: str, start: int, stop: int) -> list[bytes]:
        return list(await self._call(self._redis.lrange(self._prefix + key, start, stop - 1)))

    async def journal(self, start: int, stop: int) -> list[bytes]:
        entries = await self._call(self._redis.xrange(self._prefix + "journal", start, f"{stop}-0"))
        return [fields[b"entry"] for _, fields in entries]

    async def lease(self, holder: str, seconds: float) -> str | None:
        expiry = await self._call(
            self._lease([self._prefix + "lease"], [holder, int(seconds * 1000)])
        )
        return None if expiry is None else str(expiry)

    async def release(self, holder: str) -> None:
        await self._call(self._release([self._prefix + "lease"], [holder]))

    async def pulse(self, seconds: float) -> None:
        await self._call(self._redis.set(self._prefix + "pulse", 1, px=int(seconds * 1000)))

    async def has_pulse(self) -> bool:
        return await self.get("pulse") is not None

    async def _call(self, command: Awaitable[Any]) -> Any:
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            return await command
        except (RedisError, OSError) as error:
            if isinstance(error, ReadOnlyError):
                self._pool.renew()
            raise UnavailableError(f"Redis: {error}") from error
        finally:
            # The client sends through `wait_for`, which on Python 3.11 can swallow a cancellation.
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError


def _commands(write: Write) -> Iterator[tuple[Any, ...]]:
    if write.clear_journal:
        yield "UNLINK", "journal"
    for start, entry in write.append.items():
        yield "XADD", "journal", f"{start}-1", "entry", entry
    if write.trim_below is not None:
        yield "XTRIM", "journal", "MINID", write.trim_below
    for key in write.delete:
        yield "UNLINK", key
    for key, value in write.put.items():
        yield "SET", key, value
    for key, values in write.push.items():
        for value in values:
            yield "RPUSH", key, value
    for key, length in write.keep_last.items():
        yield "LTRIM", key, -length, -1
    for key in write.drop_first:
        yield "LTRIM", key, 1, -1
    if write.top is not None:
        yield "DEL", "top"
        for itemset, count in write.top.items():
            yield "ZADD", "top", count, itemset
