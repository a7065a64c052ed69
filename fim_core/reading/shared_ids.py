"""Noticing an id, such as `(not set)`, under which different orders are dropped as repeats."""

from collections.abc import Hashable, Iterable

_IDS_WATCHED = 1_000
_BASKETS_KEPT = 1_000
_IDS_NAMED = 5


class SharedIds:
    """Hears of the messages that are dropped for their id. One other basket may be a correction."""

    def __init__(self) -> None:
        self._recent: dict[str, set[int]] = {}
        self.counts: dict[str, int] = {}
        """For the few ids with the most, how many different baskets were dropped at least."""

    def add(self, basket_id: str, items: Iterable[Hashable]) -> None:
        baskets = self._recent[basket_id] = self._recent.pop(basket_id, set())
        if len(self._recent) > _IDS_WATCHED:
            del self._recent[next(iter(self._recent))]
        if len(baskets) < _BASKETS_KEPT:
            baskets.add(hash(frozenset(items)))
        if len(baskets) > self.counts.get(basket_id, 1):
            most = sorted({**self.counts, basket_id: len(baskets)}.items(), key=lambda it: -it[1])
            self.counts = dict(most[:_IDS_NAMED])

    @property
    def notes(self) -> list[str]:
        return [
            f"At least {count:,} different baskets were dropped for having the id {basket_id!r}. "
            "If they are different orders, give `id_path=` a field that tells them apart."
            for basket_id, count in list(self.counts.items())[:1]
        ]
