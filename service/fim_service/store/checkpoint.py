"""The checkpoint: written in chunks beside the old one, then switched to in one write."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from itertools import count
from typing import Any, TypeVar

from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import Record

T = TypeVar("T")


class Checkpoint(Record, frozen=True):
    """Says which of the two slots holds the checkpoint, and what it covers."""

    key = "checkpoint"

    slot: str
    settings: dict[str, Any]
    """The counter settings that it was counted with."""
    counter_end: int
    seen_end: int
    """The ids are saved as of the journal's head, which may be ahead of the counter."""

    @staticmethod
    def slot_beside(old: "Checkpoint | None") -> str:
        return "b" if old and old.slot == "a" else "a"


PARTS = ("counter", "seen")
_CHUNKS_AHEAD = 16
# More than are remembered, so that a new block replaces one that no checkpoint needs.
_ID_BLOCK_KEYS = 176


def _list_key(slot: str, part: str) -> str:
    return f"checkpoint:{slot}:{part}"


def id_block_key(block: int) -> str:
    """Checkpoints share the full blocks of ids, so each is written once."""
    return f"checkpoint:ids:{block % _ID_BLOCK_KEYS}"


def checkpoint_keys() -> list[str]:
    lists = [_list_key(slot, part) for slot in "ab" for part in PARTS]
    return [Checkpoint.key, *lists, *map(id_block_key, range(_ID_BLOCK_KEYS))]


async def save_checkpoint(
    claim: Claim,
    checkpoint: Checkpoint,
    parts: dict[str, Iterator[bytes]],
    thread: Executor,
    all_made: asyncio.Event,
    id_blocks: Iterable[tuple[int, bytes]] = (),
) -> None:
    """Store the chunks of each part, and then switch to them.

    They are made on `thread`, ahead of the store, so `all_made` is set well before the end.
    """
    made: asyncio.Queue[Write | None] = asyncio.Queue(_CHUNKS_AHEAD)

    async def make() -> None:
        for part, chunks in parts.items():
            while (
                chunk := await asyncio.wrap_future(thread.submit(next, chunks, None))
            ) is not None:
                await made.put(Write(push={_list_key(checkpoint.slot, part): [chunk]}))
        all_made.set()
        await made.put(None)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(make())
        await claim.write(Write(delete=[_list_key(checkpoint.slot, part) for part in PARTS]))
        while write := await made.get():
            await claim.write(write)
    for block, data in id_blocks:
        await claim.write(Write(put={id_block_key(block): data}))
    old_lists = [_list_key(Checkpoint.slot_beside(checkpoint), part) for part in PARTS]
    await claim.write(Write(delete=old_lists, put=checkpoint.keyed()))


async def load_part(
    claim: Claim, checkpoint: Checkpoint, part: str, build: Callable[[Iterator[bytes]], T]
) -> T:
    """Run `build` on a thread, over chunks that are fetched only as it asks for them."""
    loop = asyncio.get_running_loop()
    key = _list_key(checkpoint.slot, part)
    is_abandoned = False

    async def fetch(index: int) -> list[bytes]:
        return [] if is_abandoned else await claim.store.get_list(key, index, index + 1)

    def chunks() -> Iterator[bytes]:
        for index in count():
            if not (found := asyncio.run_coroutine_threadsafe(fetch(index), loop).result(60)):
                return
            yield found[0]

    try:
        return await claim.read(lambda _: asyncio.to_thread(build, chunks()))
    finally:
        is_abandoned = True
