"""The one reader behind `read_baskets`, `mine` and every command that takes files."""

import math
import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128

from fim_core.data.baskets import Baskets, labels_of
from fim_core.data.columns import as_numpy
from fim_core.errors import InputError
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.native.arrays import Int64s
from fim_core.reading.account import SPANNING, WHOLESALE, Account, RemarkCounts, describe, remarks
from fim_core.reading.base import MESSAGE_IDS, Context, File
from fim_core.reading.column_names import listed
from fim_core.reading.files import CHUNK_BYTES, list_files, open_file
from fim_core.reading.grouping import Orders
from fim_core.reading.line_groups import LineGroups
from fim_core.reading.options import ReadingOptions
from fim_core.reading.ordering import Timeline
from fim_core.reading.parts import FILE_SHIFT, Part
from fim_core.reading.products import read_labels
from fim_core.reading.text import FilePath
from fim_core.results.export import join
from fim_core.units import some

_WHOLESALE_SIZES = (100, 200, 500, 1_000)
_FEW, _MANY = 0.05, 0.2
# Joining or sorting baskets takes several times their size, and a miner needs room beside it.
_SHARE_OF_MEMORY = 1 / 16


def read_baskets(
    paths: FilePath | Iterable[FilePath],
    *,
    report: Callable[[str], object] | None = None,
    **options: Any,
) -> Baskets:
    """Read files or folders of any shape, in time order if they have times. "-" is standard input.

    The options are those of `ReadingOptions`, such as `basket_column`, `items_path` or `where`.
    `report`, such as `print`, gets lines that say how each file was read and what was left out.
    """
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return Reader(several, ReadingOptions.of(options)).whole(report)


class Reader:
    """Reads its files once. With `sample`, only the first chunk of each."""

    def __init__(
        self,
        paths: Iterable[FilePath],
        options: ReadingOptions,
        *,
        chunk_bytes: int = CHUNK_BYTES,
        memory: float = math.inf,
        sample: bool = False,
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
        lines += self._context.census.notes
        return lines + list(filter(None, [self._doubt, _wholesale_note(self._sizes)]))

    @property
    def rejections(self) -> list[str]:
        """The first few bad rows of each file, if they were skipped."""
        return [line for account in self.accounts for line in account.rejections]

    def _files(self, hashed: bool) -> Iterator[File]:
        options = self._options
        for path in self._paths:
            hasher = xxh3_128()
            with open_file(path, self._context, hasher.update if hashed else None) as file:
                yield file
            # Other baskets from the same file must not be taken for the ones that were sent before.
            chosen = (
                options.max_basket_items,
                sorted(options.ignore),
                options.sheet,
                options.separate_files,
                *(each.bound for each in options.conditions if each.is_time),
            )
            hasher.update(repr((file.account.selection, chosen)).encode(errors="replace"))
            self.digests += [hasher.hexdigest()] * hashed

    def _parts(self, files: Iterable[File]) -> Iterator[Part]:
        orders: dict[tuple[str, ...], Orders] = {}
        groups = LineGroups(self._memory)
        for number, file in enumerate(files):
            self.accounts.append(file.account)
            self.labels.update(file.labels)
            parts = file.parts()
            for part in islice(parts, 1 if self._sample else None):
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
                    orders[file.key] = Orders(
                        self._memory, self._refuse_reuse, file.key == MESSAGE_IDS
                    )
                orders[file.key].add(part)
            if self._sample:
                tally, rejections = file.account.tally.copy(), list(file.account.rejections)
                self.is_partial |= next(parts, None) is not None
                file.account.tally, file.account.rejections = tally, rejections
                del parts
        for part in groups.joined(self._context):
            self.labels.update(part.baskets.labels)
            yield from self._finished(part)
        for each in orders.values():
            for part in each.joined():
                yield from self._finished(part)
            self._tally += each.tally
        self._refuse_undated_reuse()
        self._refuse_unknown_segments()

    def _refuse_unknown_segments(self) -> None:
        """Only some files of a history may have a segment, but one of them must."""
        files = self.accounts
        for name in files[0].lacks if files else ():
            if all(name in file.lacks for file in files):
                known = list(dict.fromkeys(each for file in files for each in file.lacks[name]))
                them = f"only {listed(known)}" if known else "or any other"
                raise InputError(f"--where: the history has no segment {name!r}, {them}")

    def _refuse_undated_reuse(self) -> None:
        """Cutting an export into files parts few orders. Without dates, that is all to go by."""
        joined, files = self._tally[SPANNING], self.accounts
        is_many = joined >= max(1, len(files), _MANY * sum(file.baskets for file in files))
        is_dated = all(file.date_column for file in files)
        if is_many and not (is_dated or self._options.basket_column or self._options.time_column):
            raise InputError(
                f"{some(joined, 'order')} are in several files. If the numbers start again in "
                "each, pass --separate-files; if not, name their column with --basket-column"
            )

    def _refuse_reuse(self, order: str, first_file: int, other_file: int) -> None:
        first, other = self.accounts[first_file], self.accounts[other_file]
        if first is other and self._options.basket_column:
            return
        where = "" if first is other else f" in {other.name}"
        names = filter(None, [*first.key_columns, first.date_column])
        columns = " ".join(f"--basket-column {shlex.quote(name)}" for name in names)
        raise InputError(
            f"basket {order!r} has one date in {first.name} and another{where}. If the numbers "
            f"start again each day, pass {columns}; if it is one basket, --time-column none"
        )

    def _finished(self, part: Part) -> Iterator[Part]:
        """Apply what needs the whole basket, and yield what is left, if any is."""
        if most := self._options.max_basket_items:
            is_kept = _without_attributes(part.baskets, self._options).sizes <= most
            self._tally[WHOLESALE] += len(part) - int(is_kept.sum())
            part = part.take(np.flatnonzero(is_kept))
        if self._options.ignore:
            part = replace(part, baskets=part.baskets.without(self._options.ignore))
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
                "--basket-column, or leave it out with --max-basket-items"
            )
        self._sizes[: len(sizes)] += sizes
        counts = [len(part)] if len(self.accounts) == 1 else np.bincount(part.places >> FILE_SHIFT)
        for account, count in zip(self.accounts, counts, strict=False):
            account.baskets += int(count)
        yield part

    def _labelled(self, baskets: Baskets) -> Baskets:
        self.labels.update(labels_of(baskets.names, self._given_labels))
        return replace(baskets, labels=self.labels)


def _with_file_in_ids(part: Part, name: str) -> Part:
    ids = join(name.encode(errors="replace").decode() + "|", part.baskets.ids)
    return replace(part, baskets=replace(part.baskets, ids=ids))


def _without_attributes(baskets: Baskets, options: ReadingOptions) -> Baskets:
    given = (*options.attribute_column, *options.attribute_path)
    starts = tuple(text.partition("=")[0].strip().replace("[]", "") + "=" for text in given)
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
                f"of over {most:,} items. If that is wholesale, --max-basket-items {most} leaves "
                "it out."
            )
    return None
