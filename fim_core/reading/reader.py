"""The one reader behind `read_baskets`, `mine` and every command that takes files."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import groupby, islice

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128

from fim_core.baskets.arrow import as_numpy, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import clean_names, labels_of
from fim_core.errors import InputError
from fim_core.itemsets.export import join
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.native.arrays import Int64s
from fim_core.parsing.units import some
from fim_core.reading import identity
from fim_core.reading.account import SPANNING, WHOLESALE, Account, RemarkCounts, describe, remarks
from fim_core.reading.base import MESSAGE_IDS, Context, File
from fim_core.reading.column_names import listed
from fim_core.reading.files import CHUNK_BYTES, list_files, open_file
from fim_core.reading.grouping import Orders
from fim_core.reading.line_groups import LineGroups
from fim_core.reading.losses import refuse_lost_rows, refuse_no_baskets
from fim_core.reading.options import ReadingOptions
from fim_core.reading.ordering import Timeline
from fim_core.reading.parts import FILE_SHIFT, Part
from fim_core.reading.products import read_labels
from fim_core.reading.reuse import STORE, Reuse
from fim_core.reading.shared_ids import SharedIds
from fim_core.reading.text import FilePath

_WHOLESALE_SIZES = (100, 200, 500, 1_000)
_FEW = 0.05
# Joining or sorting baskets takes several times their size, and a miner needs room beside it.
_SHARE_OF_MEMORY = 1 / 16


class Reader:
    """Reads its files once. With `sample`, only the first chunk of each.

    With `is_share`, others read more files, so these may well have no baskets.
    """

    def __init__(
        self,
        paths: Iterable[FilePath],
        options: ReadingOptions,
        *,
        chunk_bytes: int = CHUNK_BYTES,
        memory: float = math.inf,
        sample: bool = False,
        is_share: bool = False,
    ) -> None:
        self.accounts: list[Account] = []
        self.digests: list[str] = []
        """For each file, a hash of its content and of all that chose its baskets, if asked for."""
        self.is_partial = False
        """Whether a sample has left something unread."""
        self._paths, self._options, self._sample = list_files(paths), options, sample
        self._context = Context(options, chunk_bytes, has_several_files=len(self._paths) > 1)
        self._memory = memory * _SHARE_OF_MEMORY
        self.labels = self._context.titles.labels
        self._given_labels = read_labels(options.labels) if options.labels else {}
        self._tally: RemarkCounts = Counter()
        self._sizes = np.zeros(MAX_BASKET_ITEMS + 1, np.int64)
        self._is_share = is_share
        self._reuse, self._shared_ids = Reuse(self.accounts, options), SharedIds()
        self._codes: dict[str, str] = {}
        """For the names that stood in for a code."""
        self._doubt: str | None = None
        self._advance: Callable[[int], object] | None = None

    def chunks(self) -> Iterator[Baskets]:
        """Yield the baskets for mining: items alone, and in the same order on every reading."""
        for part in self._parts(self._files(hashed=False)):
            baskets = self._labelled(replace(part.baskets, ids=None))
            step = max(1, len(baskets) * self._context.chunk_bytes // (2 * len(baskets.codes) + 1))
            if step >= len(baskets):
                yield baskets
            else:
                yield from (baskets[at : at + step] for at in range(0, len(baskets), step))

    def in_order(
        self,
        *,
        needs_times: bool = False,
        to_publish: bool = False,
        advance: Callable[[int], object] | None = None,
    ) -> Iterator[tuple[Baskets, Int64s]]:
        """Read all, and return the baskets by time or else by row, with their files' numbers.

        With either flag, the times must be clear. To publish, `digests` is filled. `advance`
        hears of progress.
        """
        self._advance = advance
        self._context = replace(self._context, is_in_order=True)
        timeline = Timeline(self._parts(self._files(hashed=to_publish)), self._memory)
        try:
            self._doubt = timeline.sort_by_time(
                self.accounts, self._options.day_first, to_publish or needs_times
            )
        except InputError as error:
            if not self._sample:
                raise
            self._doubt = f"The times are left out, since in these rows {error}"
        for account in self.accounts if timeline.day_first is not None else ():
            if ", times in " in account.how:
                account.how += f"; dates have the {'day' if timeline.day_first else 'month'} first"
        settled = self._context.census.settled
        return ((self._labelled(settled(baskets)), files) for baskets, files in timeline)

    def whole(self, report: Callable[[str], object] | None = None) -> Baskets:
        """Return all baskets in order, and tell `report` how they were read."""
        baskets = Baskets.concat([baskets for baskets, _ in self.in_order()])
        if report:
            self.tell(report)
        return baskets

    def tell(self, report: Callable[[str], object]) -> None:
        for line in self.rejections + self.notes:
            report(line)

    @property
    def notes(self) -> list[str]:
        """Say how the files were read, and what was left out."""
        lines = [describe(list(run)) for _, run in groupby(self.accounts, lambda each: each.how)]
        if lines:
            lines[-1] = "; ".join([lines[-1], *remarks(self._tally)])
        lines += self._context.census.notes + self._misses + self._shared_ids.notes
        return lines + list(
            filter(None, [self._reuse.note, self._doubt, _wholesale_note(self._sizes)])
        )

    @property
    def _misses(self) -> list[str]:
        where = " in the first rows" * self.is_partial
        return self._context.misses.notes(self.labels, where)

    @property
    def rejections(self) -> list[str]:
        """The first few bad rows of each file, if they were skipped."""
        return [line for account in self.accounts for line in account.rejections]

    def _files(self, hashed: bool) -> Iterator[File]:
        for path in self._paths:
            hasher = xxh3_128()
            with open_file(path, self._context, hasher.update if hashed else None) as file:
                yield file
            if hashed:
                hasher.update(identity.suffix(file.account.selection, self._options))
                self.digests.append(hasher.hexdigest())

    def _parts(self, files: Iterable[File]) -> Iterator[Part]:
        orders: dict[tuple[str, ...], Orders] = {}
        groups = LineGroups(self._memory)
        for number, file in enumerate(files):
            self.accounts.append(file.account)
            self.labels.update(file.labels)
            parts = file.parts()
            for part in islice(parts, 1 if self._sample else None):
                file.account.rows += 0 if file.account.shape else len(part)
                file.account.stop_if_bad()
                if self._advance:
                    self._advance(len(part))
                if part.baskets.labels and part.baskets.labels is not file.labels:
                    self.labels.update(part.baskets.labels)
                places = part.places + (number << FILE_SHIFT) if number else part.places
                if part.lines:
                    groups.add(part.lines, places)
                    continue
                part = Part(replace(part.baskets, labels={}), places, part.times)
                ids = part.baskets.ids if file.key else None
                if ids is None:
                    yield from self._finished(part)
                    continue
                if ids.null_count:
                    is_named = as_numpy(ids.is_valid().cast(pa.int8()))
                    yield from self._finished(part.take(np.flatnonzero(is_named == 0)))
                    part = part.take(np.flatnonzero(is_named))
                if self._options.separate_files:
                    part = _with_file_in_ids(part, file.account.name)
                if file.key not in orders:
                    watch = self._shared_ids if file.key == MESSAGE_IDS else self._reuse
                    orders[file.key] = Orders(self._memory, watch)
                orders[file.key].add(part)
            file.account.stop_if_bad()
            if self._sample:
                before = deepcopy(vars(file.account))
                self.is_partial |= next(parts, None) is not None
                vars(file.account).update(before)
                del parts
        refuse_lost_rows(self.accounts, self._options)
        self._codes = self._context.titles.codes_of_uncoded()
        for part in groups.joined(self._context):
            self.labels.update(part.baskets.labels)
            yield from self._finished(part)
        for each in orders.values():
            for part in each.joined():
                yield from self._finished(part)
            self._tally += each.tally
        self._reuse.check_files(self._tally[SPANNING])
        self._refuse_unknown_segments()
        # A sample is there to show the bad rows, and a later row may pass where these did not.
        if not (self._is_share or self.is_partial or (self._sample and self.rejections)):
            refuse_no_baskets(self.accounts, self._tally, self._misses)

    def _refuse_unknown_segments(self) -> None:
        """Only some files of a history may have a segment, but one of them must."""
        files = self.accounts
        for name in files[0].lacks if files else ():
            if all(name in file.lacks for file in files):
                known = list(dict.fromkeys(each for file in files for each in file.lacks[name]))
                them = f"only {listed(known)}" if known else "or any other"
                raise InputError(
                    f"`where=`: the history has no segment {name!r}, {them}", choices=known
                )

    def _finished(self, part: Part) -> Iterator[Part]:
        """Apply what needs the whole basket, and yield what is left, if any is."""
        part = replace(part, baskets=self._renamed(part.baskets))
        self._context.misses.see_items(part.baskets.names)
        if most := self._options.max_basket_items:
            is_kept = without_attributes(part.baskets, self._options).sizes <= most
            self._tally[WHOLESALE] += len(part) - int(is_kept.sum())
            part = part.take(np.flatnonzero(is_kept))
        if self._options.ignore:
            part = replace(part, baskets=part.baskets.without(self._options.ignored_items))
        if not len(part):
            return
        baskets = part.baskets
        sizes = np.bincount(baskets.sizes)
        if len(sizes) > len(self._sizes):
            row = int(baskets.sizes.argmax())
            which = "a basket" if baskets.ids is None else f"basket {baskets.ids[row].as_py()!r}"
            raise InputError(
                f"{self.accounts[part.places[row] >> FILE_SHIFT].name}: {which} has "
                f"{len(sizes) - 1:,} items; the limit is {MAX_BASKET_ITEMS:,}. Check "
                "`basket_column=`, or leave it out with `max_basket_items=`"
            )
        self._sizes[: len(sizes)] += sizes
        counts = [len(part)] if len(self.accounts) == 1 else np.bincount(part.places >> FILE_SHIFT)
        for account, count in zip(self.accounts, counts, strict=False):
            account.baskets += int(count)
        yield part

    def _renamed(self, baskets: Baskets) -> Baskets:
        if STORE in baskets.segments:
            segments = {name: it for name, it in baskets.segments.items() if name != STORE}
            baskets = replace(baskets, segments=segments)
        if not (self._codes or self._options.upper_case):
            return baskets
        names = [self._codes.get(name, name) for name in baskets.names.to_pylist()]
        for at, name in enumerate(names if self._options.upper_case else ()):
            names[at] = name.upper()
            if name in self.labels:
                self.labels.setdefault(names[at], self.labels[name])
        distinct, new_codes = clean_names(string_array(names))
        return baskets.recoded(new_codes, distinct)

    def _labelled(self, baskets: Baskets) -> Baskets:
        self.labels.update(labels_of(baskets.names, self._given_labels))
        return replace(baskets, labels=self.labels)


def _with_file_in_ids(part: Part, name: str) -> Part:
    ids = join(name.encode(errors="replace").decode() + "|", part.baskets.ids)
    return replace(part, baskets=replace(part.baskets, ids=ids))


def without_attributes(baskets: Baskets, options: ReadingOptions) -> Baskets:
    given = (*options.attribute_column, *options.attribute_path)
    starts = tuple(text.partition("=")[0].strip().replace("[]", "") + "=" for text in given)
    starts = tuple(map(str.upper, starts)) if options.upper_case else starts
    names = baskets.names.to_pylist() if starts else []
    return baskets.without([name for name in names if name.startswith(starts)])


def _wholesale_note(baskets_by_size: Int64s) -> str | None:
    """Point out a few baskets that are so large that they hold most of the pairs."""
    sizes = np.arange(len(baskets_by_size))
    pairs = baskets_by_size * sizes * (sizes - 1)
    for most in _WHOLESALE_SIZES:
        large, their_pairs = int(baskets_by_size[most + 1 :].sum()), pairs[most + 1 :].sum()
        if 0 < large <= _FEW * baskets_by_size.sum() and 2 * their_pairs > pairs.sum():
            return (
                f"{their_pairs / pairs.sum():.0%} of all pairs come from {some(large, 'basket')} "
                f"of over {most:,} items. If that is wholesale, `max_basket_items={most!r}` "
                "leaves it out."
            )
    return None
