"""The connections to Redis, which follow its address to a new primary."""

from typing import Any, Self

from redis import RedisError
from redis.asyncio import BlockingConnectionPool
from redis.asyncio.connection import AbstractConnection

from fim_core.errors import InputError
from fim_service.config.trust import NOT_CHECKED

_TIMEOUT_SECONDS = 5


class Pool(BlockingConnectionPool):
    """After a failover the address leads to the new primary, but open connections stay with the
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
