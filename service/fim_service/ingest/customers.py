"""A stream knows a customer only by a keyed hash of the shop's id."""

import re
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.baskets.provenance import Rule
from fim_core.io.messages.batch import Line
from fim_service.store.chunk import Chunk

_DIGEST_BYTES = 8
_ID_PARTS = re.compile(r"(?:[^|\\]|\\.)+")


class CustomerHasher:
    def __init__(self, secret: bytes) -> None:
        self._keyed = blake2b(key=blake2b(secret.strip()).digest(), digest_size=_DIGEST_BYTES)

    def of(self, customer: str) -> str:
        hasher = self._keyed.copy()
        hasher.update(customer.encode(errors="surrogatepass"))
        return hasher.hexdigest()

    def in_chunk(self, chunk: Chunk) -> Chunk:
        """Replace each customer, also where it is a part of the order's id."""
        customers, ids = chunk.baskets.customers, chunk.baskets.ids
        if customers is None:
            return chunk
        if customers.null_count == len(customers):
            return chunk.with_columns(customers=None)
        if ids is not None and (is_part := chunk.provenance.has(Rule.CUSTOMER_IN_ID)).any():
            texts, own = ids.to_pylist(), customers.to_pylist()
            for row in np.flatnonzero(is_part & chunk.has_id).tolist():
                texts[row] = self._in_id(texts[row], own[row])
            ids = pa.array(texts, pa.string())
        coded = customers.dictionary_encode()
        hashes = string_array(map(self.of, coded.dictionary.to_pylist()))
        return chunk.with_columns(ids=ids, customers=hashes.take(coded.indices))

    def in_lines(self, lines: Iterable[Line], is_in_group: bool) -> None:
        for line in lines:
            if line.customer:
                if is_in_group:
                    line.group = self._in_id(line.group, line.customer)
                line.customer = self.of(line.customer)

    def _in_id(self, order_id: str, customer: str | None) -> str:
        def replaced(part: re.Match[str]) -> str:
            is_customer = re.sub(r"\\(.)", r"\1", part[0]).removesuffix(".0") == customer
            return self.of(customer) if customer and is_customer else part[0]

        return self.of(customer) if order_id == customer else _ID_PARTS.sub(replaced, order_id)
