"""Numbering and counting single items, over chunks that each have their own dictionary."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.dictionary import Dictionary
from fim_core.baskets.names import codes_among
from fim_core.baskets.source import BasketSource
from fim_core.errors import TooLargeError
from fim_core.mining import blocks
from fim_core.mining.bernoulli_sample import BernoulliSample
from fim_core.mining.settings import MiningSettings
from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.threads import Threads

# A name, its count, and its slots in a hash table that is growing.
_BYTES_AN_ITEM = 160
# So many items are always allowed: they take little beside the interpreter itself.
_FEW_ITEMS = 100_000
_MAX_BASKETS = 2**31 - 1


class ItemCounts:
    """Items are numbered as they are first seen."""

    def __init__(self, memory: int, with_sample: bool = False) -> None:
        self.baskets = 0
        self.sample = BernoulliSample(memory) if with_sample else None
        self.labels: dict[str, str] = {}
        self._memory = memory
        self._counts = np.zeros(0, np.int64)
        self._dictionary = Dictionary()
        self._latest: tuple[pa.StringArray | None, Int32s] = None, np.empty(0, np.int32)

    def __len__(self) -> int:
        return self._dictionary.size

    @property
    def names(self) -> pa.StringArray:
        return self._dictionary.names(pa.string())

    @property
    def counts(self) -> Int64s:
        return self._counts[: len(self)]

    def add(self, chunk: Baskets) -> Int32s:
        """Count the items of a chunk, and return it as a block."""
        numbers = self._include(chunk.names, len(chunk), chunk.labels)
        if self.sample:
            self.sample.add(chunk)
        return blocks.flatten(chunk, numbers, self._counts)

    def merge(self, other: "ItemCounts") -> None:
        numbers = self._include(other.names, other.baskets, other.labels)
        self._counts[numbers] += other.counts
        if self.sample and other.sample:
            self.sample.merge(other.sample)

    def _include(self, names: pa.StringArray, baskets: int, labels: Mapping[str, str]) -> Int32s:
        self.baskets += baskets
        if self.baskets > _MAX_BASKETS:
            raise TooLargeError(f"at most {_MAX_BASKETS:,} baskets can be mined at once")
        self.labels.update(labels)
        if names is not self._latest[0]:
            self._latest = names, self._number(names)
        if len(self) > len(self._counts):
            self._counts = np.append(self._counts, np.zeros(len(self), np.int64))
        return self._latest[1]

    def _number(self, names: pa.StringArray) -> Int32s:
        is_first, numbers = not len(self), self._dictionary.encode(names)
        if not is_first and len(self) > max(_FEW_ITEMS, self._memory // _BYTES_AN_ITEM):
            raise TooLargeError(
                f"there are over {len(self):,} different items, whose names outgrow the memory "
                "limit",
                "raise `memory=`, or check that ids or times are not read as items",
            )
        return numbers


class FirstPass:
    """Counts the items of the chunks, and keeps them as blocks, so that text is parsed once."""

    def __init__(self, chunks: Iterable[Baskets], memory: int, with_sample: bool = False) -> None:
        self._unread = iter(chunks)
        self.seen, self.store = ItemCounts(memory, with_sample), blocks.BlockStore(memory // 8)

    def __iter__(self) -> Iterator[Int32s]:
        yield from self.store
        for chunk in self._unread:
            codes = self.seen.add(chunk)
            self.store.append(codes)
            yield codes


@dataclass(frozen=True)
class Recoded:
    """The blocks of some sources, with only these items, numbered in this order."""

    sources: Sequence[BasketSource]
    names: pa.StringArray
    settings: MiningSettings

    def __iter__(self) -> Iterator[Int32s]:
        threads, same = Threads(self.settings.threads), np.arange(len(self.names), dtype=np.int32)
        for source in self.sources:
            for chunk in source.chunks(self.settings.chunk_bytes):
                codes = blocks.flatten(chunk, codes_among(chunk.names, self.names))
                yield np.concatenate(blocks.trim(codes, same, 0, threads))
