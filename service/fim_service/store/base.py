"""The one interface of the two stores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fim_core.errors import InputError

WHOLE_LIST = 1 << 40
FORMAT = 3
"""Format 2 adds segments and values, and 3 customers and amendments. A claim marks the store."""


class FencedError(Exception):
    """The store no longer follows from this worker's writes, so the worker must reload."""


class RefusedError(InputError):
    """The store cannot be used as it is. Nothing in it was changed."""


class DamagedError(RefusedError):
    """Stored bytes are not what was written. No request is at fault."""


@dataclass(frozen=True)
class Write:
    """Changes that are made together or not at all, in the order of these fields."""

    clear_journal: bool = False
    """Drops every journal entry, so that the next may start at any number."""
    append: Mapping[int, bytes] = field(default_factory=dict)
    """Journal entries, by the sequence number of their first basket."""
    trim_below: int | None = None
    """Drops the journal entries that start below this sequence number."""
    delete: Sequence[str] = ()
    put: Mapping[str, bytes] = field(default_factory=dict)
    push: Mapping[str, Sequence[bytes]] = field(default_factory=dict)
    """Values to add to the end of lists."""
    keep_last: Mapping[str, int] = field(default_factory=dict)
    """Lists to cut down to their last values."""
    drop_first: Sequence[str] = ()
    """Lists to take the first value from."""
    top: Mapping[str, float] | None = None
    """The top itemsets, for people who look into the store."""


class Store(ABC):
    """A journal, values and lists, which only the holder of the latest token can change.

    Every method raises UnavailableError while the store is away or full.
    """

    volatile_reason: str | None = None
    """Why an acknowledged write could be lost, as of the last `check`."""
    journal_room: int | None = None
    """The most bytes that the journal should take, if the store has a limit."""

    @abstractmethod
    async def check(self) -> None:
        """Prepare the store for use, or raise RefusedError. It is called again now and then."""

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    async def claim(self, token: str) -> None:
        """Make `token` the only one that can write. Its first write has the number 1."""

    @abstractmethod
    async def fence(self) -> tuple[str, int]:
        """Return the latest token and the number of its last write."""

    @abstractmethod
    async def apply(self, token: str, number: int, write: Write) -> bool:
        """Make `write` if it is the token's next, and return whether it is now the last one made.

        So a retry of a write that had succeeded changes nothing, and returns true.
        """

    @abstractmethod
    async def scrub(self) -> None:
        """Have the store's files lose the bytes of all that has been deleted."""

    @abstractmethod
    async def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    async def increment(self, key: str) -> int:
        """Add one to a value and return it. Any process may, so it needs no token."""

    @abstractmethod
    async def enqueue(self, key: str, value: bytes) -> None:
        """Add a value to the end of a list. Any process may."""

    @abstractmethod
    async def get_list(self, key: str, start: int, stop: int) -> list[bytes]:
        """Return the values of a list from index `start` up to, and without, `stop`."""

    @abstractmethod
    async def journal(self, start: int, stop: int) -> list[bytes]:
        """Return the entries whose first basket is numbered from `start` up to `stop`."""

    @abstractmethod
    async def lease(self, holder: str, seconds: float) -> str | None:
        """Take or renew the lease and return None, or return a mark of the other holder.

        The mark changes each time that the other holder shows that it is alive.
        """

    @abstractmethod
    async def release(self, holder: str) -> None:
        """Give up the lease, if `holder` has it."""

    @abstractmethod
    async def pulse(self, seconds: float) -> None:
        """Write a heartbeat that lasts this long. An idle owner writes nothing else."""

    @abstractmethod
    async def has_pulse(self) -> bool: ...


def check_format(what: str, found: int, newest: int = FORMAT) -> None:
    """Refuse stored data of a format that this version does not know."""
    if not 1 <= found <= newest:
        raise RefusedError(
            f"{what} has format {found}, and this version reads up to format {newest}: "
            "use the version of fim-stream that wrote it, or a later one"
        )
