"""One name for each item, in baskets that 0.1.0 stored."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fim_core.native.arrays import Int32s
from fim_core.parsing.spelling import normal, normal_keys

_Baskets = TypeVar("_Baskets", bound=Any)


def merge_names(names: pa.StringArray) -> tuple[Int32s, pa.StringArray]:
    """Return each name's code among the distinct names in NFC, and those names."""
    merged: dict[str, int] = {}
    new_codes = [merged.setdefault(normal(name), len(merged)) for name in names.to_pylist()]
    return np.array(new_codes, np.int32), pa.array(list(merged), pa.string())


def migrate_baskets(baskets: _Baskets) -> _Baskets:
    """Return the `Baskets` with each item's spellings merged."""
    merged: _Baskets = baskets.recoded(*merge_names(baskets.names))
    return replace(merged, labels=normal_keys(baskets.labels))
