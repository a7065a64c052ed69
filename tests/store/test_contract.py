"""What both stores must do."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from fim_service.runtime.outages import Outages, UnavailableError
from fim_service.store.base import FencedError, Write
from fim_service.store.checkpoint import Checkpoint, load_part, save_checkpoint
from fim_service.store.claim import Claim


async def test_an_empty_store_has_nothing(store):
    assert await store.get("head") is None
    assert await store.get_list("letters", 0, 10) == []
    assert await store.journal(0, 100) == []
    assert await store.fence() == ("", 0)
    assert not await store.apply("nobody", 1, Write(put={"key": b"x"}))


async def test_a_write_is_seen_whole_by_another_process(store, open_store):
    await store.claim("one")
    write = Write(append={0: b"\x00a", 5: b"b"}, put={"head": b"h"}, push={"list": [b"1", b"2"]})
    assert await store.apply("one", 1, write)
    other = await open_store()
    assert await other.journal(0, 100) == [b"\x00a", b"b"]
    assert await other.get("head") == b"h"
    assert await other.get_list("list", 1, 5) == [b"2"]


async def test_a_repeated_write_changes_nothing(store):
    await store.claim("one")
    write = Write(append={0: b"a"}, push={"list": [b"1"]})
    assert await store.apply("one", 1, write)
    await store.claim("one")
    assert await store.apply("one", 1, write)
    assert await store.journal(0, 9) == [b"a"]
    assert await store.get_list("list", 0, 9) == [b"1"]


async def test_a_write_out_of_turn_is_refused(store):
    await store.claim("one")
    for number in (1, 2):
        assert await store.apply("one", number, Write(put={"key": b"%d" % number}))
    assert not await store.apply("one", 1, Write(put={"key": b"delayed"}))
    assert not await store.apply("one", 4, Write(put={"key": b"skipping"}))
    assert await store.get("key") == b"2"


async def test_a_stalled_owner_is_fenced(store, open_store):
    async with Claim(store, Outages()) as stalled:
        await stalled.write(Write(append={0: b"a"}))
        async with Claim(await open_store(), Outages()) as successor:
            await successor.write(Write(put={"head": b"new"}))
            with pytest.raises(FencedError):
                await stalled.write(Write(append={1: b"b"}, put={"head": b"old"}))
            with pytest.raises(FencedError):
                await stalled.verify()
            await successor.verify()
    assert await store.journal(0, 9) == [b"a"]
    assert await store.get("head") == b"new"


async def test_a_write_whose_reply_was_lost_is_made_once(store):
    apply, replies_to_lose = store.apply, [1, 2]

    async def lose_replies(*arguments):
        applied = await apply(*arguments)
        if replies_to_lose and replies_to_lose.pop():
            raise UnavailableError("timed out")
        return applied

    store.apply = lose_replies
    outages = Outages()
    async with Claim(store, outages) as claim:
        await claim.write(Write(push={"list": [b"1"]}))
        await claim.write(Write(push={"list": [b"2"]}))
    assert await store.get_list("list", 0, 9) == [b"1", b"2"]
    assert not outages.reasons


async def test_a_cancelled_write_does_not_upset_the_next(store):
    async with Claim(store, Outages()) as claim:
        writing = asyncio.create_task(claim.write(Write(push={"list": [b"1"]})))
        await asyncio.sleep(0)
        writing.cancel()
        await claim.write(Write(push={"list": [b"2"]}))
    assert await store.get_list("list", 0, 9) == [b"1", b"2"]


async def test_the_journal_is_read_and_trimmed_by_first_basket(store):
    await store.claim("one")
    await store.apply("one", 1, Write(append={0: b"a", 3: b"b", 7: b"c", 2**53 + 1: b"d"}))
    assert await store.journal(3, 7) == [b"b"]
    assert await store.journal(3, 8) == [b"b", b"c"]
    assert await store.journal(2**53 + 1, 2**53 + 2) == [b"d"]
    await store.apply("one", 2, Write(trim_below=7))
    assert await store.journal(0, 100) == [b"c"]


async def test_lists_are_cut_and_keys_deleted(store):
    await store.claim("one")
    lists = {"cut": [b"1", b"2", b"3"], "short": [b"1"], "gone": [b"1"]}
    await store.apply("one", 1, Write(put={"k": b""}, push=lists, keep_last={"cut": 2, "short": 2}))
    await store.apply("one", 2, Write(delete=["k", "gone", "never"]))
    assert [await store.get_list(key, 0, 9) for key in lists] == [[b"2", b"3"], [b"1"], []]
    assert await store.get("k") is None


async def test_any_process_can_count_a_request(store, open_store):
    assert [await each.increment("requests") for each in (store, await open_store())] == [1, 2]
    assert await store.get("requests") == b"2"


async def test_any_process_can_join_a_list_that_the_owner_takes_from(store, open_store):
    await store.claim("one")
    for each, value in ((store, b"1"), (await open_store(), b"2"), (store, b"3")):
        await each.enqueue("waiting", value)
    for _retry in range(2):
        await store.apply("one", 1, Write(drop_first=["waiting", "empty"]))
    assert await store.get_list("waiting", 0, 9) == [b"2", b"3"]


async def test_the_lease_has_one_holder_until_it_is_released(store, open_store):
    other = await open_store()
    assert await store.lease("one", 30) is None
    mark = await other.lease("two", 30)
    await other.release("two")
    assert await store.lease("one", 60) is None
    assert await other.lease("two", 30) not in (None, mark)
    await store.release("one")
    assert await other.lease("two", 30) is None


async def test_a_half_written_checkpoint_leaves_the_old_one(store):
    def crashing():
        yield b"half"
        raise KeyError

    async def save(old, chunks):
        checkpoint = Checkpoint(Checkpoint.slot_beside(old), {}, 1, 1)
        await save_checkpoint(claim, checkpoint, {"counter": chunks}, thread, asyncio.Event())
        return checkpoint

    async def stored():
        return await load_part(claim, await Checkpoint.load(store), "counter", list)

    with ThreadPoolExecutor(1) as thread:
        async with Claim(store, Outages()) as claim:
            first = await save(None, iter([b"a", b"b"]))
            with pytest.RaisesGroup(KeyError):
                await save(first, crashing())
            assert await stored() == [b"a", b"b"]
            await save(first, iter([b"c"]))
            assert await stored() == [b"c"]
            assert await load_part(claim, first, "counter", list) == []
