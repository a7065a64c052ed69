"""The lists of baskets that were taken back, which lie in a folder beside the rotated files."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fim_core.baskets.arrow import as_numpy, string_array
from fim_core.native.arrays import Int64s

RETRACTED = "_retracted"
# After a store was lost, two files can have the same numbers, so a row names its file too.
SCHEMA = pa.schema({"file": pa.string(), "seq": pa.int64()})


def read_list(source: pa.NativeFile) -> pa.Table:
    return pq.ParquetFile(source, page_checksum_verification=True).read(SCHEMA.names)


def numbers_in(lists: Iterable[pa.Table], file_name: str) -> Int64s:
    """Return the sequence numbers that the lists take out of one rotated file, ascending."""
    name = string_array([file_name])[0]
    found = (it["seq"].filter(pc.equal(it["file"], name)).combine_chunks() for it in lists)
    return np.unique(np.concatenate([np.empty(0, np.int64), *map(as_numpy, found)]))


def retracted_from(path: Path) -> Int64s:
    """Return the sequence numbers that no longer count, of the rotated file at this path."""
    lists = []
    for each in (path.parent / RETRACTED).glob("*.parquet"):
        with pa.OSFile(str(each)) as source:
            lists.append(read_list(source))
    return numbers_in(lists, path.name)
