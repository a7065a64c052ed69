import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core.errors import InputError
from fim_core.messages.messages import Message
from fim_service.ingest.known import KnownBaskets


def with_ids(*ids):
    return [Message([], 0, id=each) for each in ids]


def test_the_first_message_with_an_id_wins_and_others_always_pass():
    messages = with_ids("a", None, "a", "b", None)
    assert [m.id for m in KnownBaskets().admit(messages, {})] == ["a", None, "b", None]


def test_only_the_latest_ids_are_kept():
    seen = KnownBaskets(ids_kept=2)
    seen.admit(with_ids("a", "b", "c"), {})
    assert [m.id for m in seen.admit(with_ids("b", "c", "a"), {})] == ["a"]


def test_only_the_latest_files_are_kept():
    def from_files(names):
        return [Message([], 0, file=name) for name in names]

    seen, replayed, taken = KnownBaskets(files_kept=2), KnownBaskets(files_kept=2), {}
    seen.admit(from_files("abc"), taken)
    replayed.remember([], taken)
    assert list(seen.files) == list(replayed.files) == ["b", "c"]
    assert [m.file for m in seen.admit(from_files("bca"), {})] == ["a"]


@given(st.lists(st.lists(st.tuples(st.sampled_from("xy"), st.integers(0, 15)), max_size=8)))
def test_file_ranges_act_as_a_set_and_replay_to_the_same(batches):
    seen, replayed, naive = KnownBaskets(), KnownBaskets(), set()
    for batch in batches:
        taken = {}
        admitted = seen.admit([Message([], 0, file=file, n=n) for file, n in batch], taken)
        assert [(m.file, m.n) for m in admitted] == [
            p for p in dict.fromkeys(batch) if p not in naive
        ]
        naive.update(batch)
        replayed.remember([], taken)
        seen = KnownBaskets.from_chunks(seen.chunks())
    assert replayed.files == seen.files
    starts = {(file, n) for file, n in naive if (file, n - 1) not in naive}
    assert sum(map(len, seen.files.values())) == len(starts)


def test_saved_ids_come_back_and_damage_is_noticed():
    seen = KnownBaskets()
    seen.admit(with_ids("a"), {})
    header, digests = seen.chunks()
    assert not KnownBaskets.from_chunks(iter([header, digests])).admit(with_ids("a"), {})
    for chunks in ([], [header], [header, digests[::-1]], [b"\xc1", digests]):
        with pytest.raises(InputError, match="damaged"):
            KnownBaskets.from_chunks(iter(chunks))
